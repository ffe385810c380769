from copy import deepcopy

import numpy as np
import pytest

import paribus as pb
from benchmarks.invariance_designs import stacked
from paribus.runtime.output import csv_text

torch = pytest.importorskip("torch")
nn = torch.nn

from paribus.invariance.training.examples import Examples  # noqa: E402
from paribus.invariance.training.loop import Schedule, train  # noqa: E402
from paribus.invariance.training.objectives import ERM, IRM, GroupDRO, VREx  # noqa: E402


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def shortcut(flips, n=3000, seed=0):
    """Shape agrees with the label 75% of the time everywhere. Colour does better at first."""
    rng = np.random.default_rng(seed)

    def environment(flip):
        shape = rng.random(n) < 0.5
        label = shape ^ (rng.random(n) < 0.25)
        return {"shape": shape * 1.0, "colour": (label ^ (rng.random(n) < flip)) * 1.0, "Y": label}

    return stacked([environment(flip) for flip in flips])


def fit(table, **options):
    return pb.train_invariant(table, outcome="Y", environment="site", **options)


def test_the_default_rule_drops_a_shortcut_without_seeing_test_data():
    table, test = shortcut([0.25, 0.05]), shortcut([0.9], seed=1)
    result = fit(table, objectives="vrex", steps=300, test=test)
    accuracy = {n: e.record["test"]["accuracies"][0] for n, e in result.entries.items()}
    assert accuracy["erm"] < 0.2
    assert accuracy["vrex"] > 0.7
    assert result.best == "vrex"
    assert np.mean((result.predict(test) > 0.5) == test["Y"]) == pytest.approx(accuracy["vrex"])
    assert len(result.plot().axes) == 1


def test_only_the_oracle_selects_on_test_data():
    table, options = shortcut([0.25, 0.05], n=300), {"objectives": (), "steps": 60}
    tests = [shortcut([flip], n=300) for flip in (0.9, 0.05)]
    first, second = (fit(table, test=test, **options).predict(table) for test in tests)
    assert np.array_equal(first, second)
    oracles = [fit(table, test=test, selection="oracle", **options) for test in tests]
    assert oracles[0].entries["erm"].record["step"] < oracles[1].entries["erm"].record["step"]
    assert oracles[0].to_dict()["selected_on_test_data"]


def batch():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=40), rng.random(40) < 0.5
    tensors = [torch.tensor(v) for v in (x[:, None], y * 1.0, np.arange(40) % 2, np.ones(40))]
    return x, y, Examples(*tensors, "binary")


def test_objectives_match_their_formulas():
    x, y, examples = batch()
    risks = (np.logaddexp(0, x) - y * x).reshape(20, 2).mean(axis=0)
    slopes = ((1 / (1 + np.exp(-x)) - y) * x).reshape(20, 2).mean(axis=0)
    tilted = np.exp(5 * risks) / np.exp(5 * risks).sum()
    expected = {
        ERM(): risks.mean(),
        IRM(7): risks.mean() + 7 * np.mean(slopes**2),
        IRM(7, warm_up=9): risks.mean() + np.mean(slopes**2),
        VREx(7): risks.mean() + 7 * risks.var(ddof=1),
        GroupDRO(2, 5): tilted @ risks,
    }
    for objective, value in expected.items():
        assert objective(nn.Identity(), examples, 3).item() == pytest.approx(value)


def network():
    return nn.Sequential(
        nn.Linear(1, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 1)
    ).double()


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    examples, start = batch()[2], network()
    schedule, calls = Schedule(40, 0.01, batch_size=8), []

    def run(stop=None, checkpoint=None):
        def assess(model):
            calls.append(1)
            if len(calls) == stop:
                raise KeyboardInterrupt
            return {}

        calls.clear()
        options = {"assess": assess, "rank": lambda r: (-r["step"],), "checkpoint": checkpoint}
        return train(start, GroupDRO(2, 0.5), examples, schedule, **options).model.state_dict()

    with pytest.raises(KeyboardInterrupt):
        run(3, tmp_path / "run.pt")
    resumed = run(None, tmp_path / "run.pt")
    assert len(calls) == 2
    assert all(torch.equal(value, resumed[name]) for name, value in run().items())


def test_training_stops_when_patience_runs_out():
    options = {"assess": lambda model: {}, "rank": lambda r: (abs(r["step"] - 20),)}
    run = train(network(), ERM(), batch()[2], Schedule(500, 0.01, patience=3), **options)
    assert (run.selected["step"], run.history[-1]["step"]) == (20, 50)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_checkpoints_run_no_code_and_belong_to_one_run(tmp_path):
    table = shortcut([0.25, 0.05], n=100)
    options = {"objectives": (), "steps": 10, "checkpoints": tmp_path}
    fit(table, **options)
    assert len(fit(table, **options | {"steps": 30}).entries["erm"].history) == 3
    with pytest.raises(pb.DataError, match="differs in its data"):
        fit(shortcut([0.25, 0.05], n=100, seed=1), **options)
    torch.save(Payload(tmp_path / "ran"), tmp_path / "erm.pt")
    with pytest.raises(pb.DataError, match="not a checkpoint"):
        fit(table, **options)
    assert not (tmp_path / "ran").exists()


def test_any_module_on_images_leaves_its_inputs_and_the_global_seed_alone():
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    images = rng.normal(size=(300, 1, 6, 6)) + 2 * labels[:, None, None, None]
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Dropout(0.1), nn.Flatten(), nn.Linear(64, 3)
    )
    before, seed = deepcopy(model.state_dict()), torch.get_rng_state()
    names = np.array(["cat", "dog", "eel"])[labels]
    options = {"steps": 100, "strengths": 1, "learning_rate": 0.02, "batch_size": 16}
    result = pb.train_invariant(
        images, outcome=names, environment=np.arange(300) % 2, model=model, **options
    )
    assert list(result.models) == ["erm", "irm", "vrex", "group_dro"]
    assert np.mean(np.array(result.labels)[result.predict(images).argmax(axis=1)] == names) > 0.9
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    assert torch.equal(seed, torch.get_rng_state())


def test_amounts_come_back_in_their_own_units_and_weights_count():
    x = np.random.default_rng(0).normal(size=400)
    heavy = np.arange(400) < 200
    table = {"x": 1e6 + x, "Y": 5000 + 300 * x * np.where(heavy, 1, -1), "site": np.arange(400) % 2}
    result = fit(table, objectives=(), weights=np.where(heavy, 1e4, 1))
    assert result.predict({"x": [1e6, 1e6 + 1]}) == pytest.approx([5000, 5300], abs=5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selection": "oracle"}, "test="),
        ({"objectives": "rex"}, "Did you mean 'vrex'"),
        ({"model": nn.Linear(5, 1)}, "must turn a batch"),
        ({"model": nn.Linear(2, 3)}, "3 output"),
        ({"device": "abacus"}, "not available"),
        ({"steps": 0}, "whole number"),
        ({"learning_rate": 1e30}, "diverged"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pb.ParibusError, match=message):
        fit(shortcut([0.25, 0.05], n=50), **options)


def test_command(cli, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text(csv_text({k: v.tolist() for k, v in shortcut([0.25, 0.05], n=100).items()}))
    options = ("--train", "--steps", 10, "--test-data", path, "--json")
    facts = cli("invariance", path, "--outcome", "Y", "--environment", "site", *options).json
    assert facts["objectives"]["erm"]["test"]["accuracies"][0] > 0.7
