import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import paribus as pb
from paribus.structural import Bernoulli, Linear, Logistic, Normal

MODEL = pb.StructuralModel(
    {
        "a": Bernoulli(0.5),
        "z": Normal(),
        "m": Linear({"a": 2, "z": 1}),
        "w": Linear({"a": 1}),
        "y": Linear({"a": 1, "m": 1, "w": 1, "z": 1}),
    }
)
MARKED = MODEL.with_attributes(pb.Graph("a -> w [fair]"))
DATA = pd.DataFrame(MODEL.sample(1500))


def audit(predictor, model=MODEL, data=DATA, **options):
    result = pb.counterfactual_fairness(
        data, group="a", model=model, predictor=predictor, **options
    )
    return result, next(each for each in result.switches if each.group == 0)


def test_blindness_to_the_group_is_not_fairness():
    blind = LinearRegression().fit(DATA[["m", "z"]], DATA.y)
    result, switch = audit(blind)
    assert not result.fair
    assert switch.mean_change == pytest.approx(2 * blind.coef_[0])
    assert result.changes[1] == pytest.approx(2 * blind.coef_[0] * (1 - DATA.a))


def test_a_predictor_of_noise_and_non_descendants_is_fair():
    assert audit(lambda t: t["m"] - 2 * t["a"] + t["z"])[0].fair


def test_decisions_that_cross_a_threshold():
    m = DATA.m[DATA.a == 0]
    assert audit("m", threshold=1)[1].share_changed == pytest.approx(
        np.mean((m < 1) & (m + 2 >= 1))
    )


def test_a_fair_path_is_left_as_it_is():
    assert audit(lambda t: t["w"] + t["m"], MARKED)[1].mean_change == pytest.approx(2)
    assert audit(lambda t: t["w"], MARKED)[0].fair


def test_a_column_outside_the_model_is_an_error():
    with pytest.raises(pb.GraphError, match="'income', which is not in the model"):
        audit(lambda t: t["income"], data=DATA.assign(income=1))


@pytest.mark.parametrize(("model", "kept"), [(MODEL, 0), (MARKED, 1)])
def test_the_fair_predictor_removes_just_the_paths_that_are_not_fair(model, kept):
    predictor = pb.PathFairPredictor(model, group="a", outcome="y", baseline=0, n_jobs=1).fit(DATA)
    new = pd.DataFrame(MODEL.sample(500, random_state=1)).drop(columns="y")
    best = new.m + new.w + new.z - (3 - kept) * new.a
    predicted = pickle.loads(pickle.dumps(predictor)).predict(new)
    assert np.sqrt(np.mean((predicted - best) ** 2)) < 0.2
    assert np.abs(audit(predictor, model)[0].changes[1]).max() < 1e-6


def test_a_discrete_value_on_an_unfair_path_is_not_read():
    model = pb.StructuralModel(
        {
            "a": Bernoulli(0.5),
            "z": Normal(),
            "m": Logistic({"a": 2}),
            "y": Logistic({"m": 2, "z": 1}),
        }
    )
    data = model.sample(1000)
    predictor = pb.PathFairPredictor(model.graph, group="a", outcome="y", baseline=0, n_jobs=1).fit(
        data
    )
    assert predictor.to_dict()["left_out"] == ["m"]
    assert predictor.predict(data).mean() == pytest.approx(
        model.sample(20_000, do={"a": 0})["y"].mean(), abs=0.04
    )
    assert audit(predictor, model, data, draws=3)[0].fair
