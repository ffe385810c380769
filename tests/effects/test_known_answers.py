"""Closed forms, and the reference values of public data."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import paribus as pb
from benchmarks import designs

STONES = {"treatment": "treatment", "treated": "open", "outcome": "success"}
GRAPH = "size -> treatment; size -> success; treatment -> success"
GAINS = np.array([81 / 87 - 234 / 270, 192 / 263 - 55 / 80])


@pytest.fixture
def stones(examples):
    return pd.read_csv(examples / "stones.csv")


def test_kidney_stones_from_counts_and_from_rows(stones):
    counted = pb.estimate_effect(stones, graph=GRAPH, counts="patients", **STONES)
    rows = pb.estimate_effect(
        stones.loc[stones.index.repeat(stones.patients)], graph=GRAPH, **STONES
    )
    assert counted.estimate == pytest.approx(0.05367, abs=5e-6)
    assert counted.means["open"].estimate == pytest.approx(0.83255, abs=5e-6)
    assert (rows.estimate, rows.std_error) == pytest.approx((counted.estimate, counted.std_error))
    p, n = np.array([[81 / 87, 192 / 263], [234 / 270, 55 / 80]]), np.array([[87, 263], [270, 80]])
    variance = np.sum((n.sum(axis=0) / 700) ** 2 * p * (1 - p) / (n - 1))
    assert counted.std_error == pytest.approx(np.sqrt(variance), rel=1e-3)
    assert counted.to_dict()["simpsons_reversal"]


def test_size_as_a_mediator_leaves_the_raw_difference(stones):
    graph = "treatment -> size -> success; treatment -> success"
    effect = pb.estimate_effect(stones, graph=graph, counts="patients", **STONES)
    assert effect.estimate == pytest.approx(-0.04571, abs=5e-6)
    with pytest.raises(pb.NotIdentifiable, match="size"):
        pb.estimate_effect(stones, graph=graph, adjust=["size"], counts="patients", **STONES)


@pytest.mark.parametrize(
    "method", ["aipw", "regression", "stratification", "ipw", "entropy", "matching"]
)
@pytest.mark.parametrize(
    ("target", "weights"),
    [
        ("ate", [357, 343]),
        ("att", [87, 263]),
        ("atc", [270, 80]),
        ("overlap", [87 * 270 / 357, 263 * 80 / 343]),
    ],
)
def test_in_strata_every_method_gives_the_closed_form(stones, method, target, weights):
    options = STONES | {"adjust": ["size"], "counts": "patients", "target": target}
    effect = pb.estimate_effect(stones, method=method, **options)
    assert effect.estimate == pytest.approx(np.average(GAINS, weights=weights), abs=1e-6)
    assert effect.std_error == pytest.approx(
        pb.estimate_effect(stones, **options).std_error, rel=0.02
    )


def test_ratios_in_an_experiment_have_katz_and_woolf_intervals(stones):
    options = STONES | {"adjust": [], "counts": "patients"}
    risk, odds = (
        pb.estimate_effect(stones, scale=s, **options) for s in ("risk_ratio", "odds_ratio")
    )
    katz, woolf = np.sqrt(1 / 273 + 1 / 289 - 2 / 350), np.sqrt(1 / 273 + 1 / 77 + 1 / 289 + 1 / 61)
    sides = np.array([-1.96, 1.96])
    assert risk.interval == pytest.approx(273 / 289 * np.exp(sides * katz), rel=2e-3)
    assert odds.interval == pytest.approx(273 / 77 / (289 / 61) * np.exp(sides * woolf), rel=3e-3)


def test_an_arm_with_no_events_is_not_taken_as_certain():
    table = {"t": [1, 0], "y": [1, 0], "n": [10, 10]}
    effect = pb.estimate_effect(table, treatment="t", outcome="y", adjust=[], counts="n")
    assert effect.estimate == 1
    assert 0.6 < effect.interval[0] < 0.8  # Newcombe's interval starts at 0.61


def test_weighting_and_residual_identities():
    data, options, _ = designs.linear(np.random.default_rng(0))
    x, t, y = np.column_stack([data[c] for c in options["adjust"]]), data["t"], data["y"]
    e = LogisticRegression(C=np.inf, tol=1e-10).fit(x, t).predict_proba(x)[:, 1]
    weighted = pb.estimate_effect(data, method="ipw", **options)
    assert weighted.means[1].estimate == pytest.approx(np.average(y, weights=t / e), abs=1e-6)
    ry, rt = (v - LinearRegression().fit(x, v).predict(x) for v in (y, t))
    assert pb.estimate_effect(data, method="ols", **options).estimate == pytest.approx(
        ry @ rt / (rt @ rt)
    )


@pytest.mark.parametrize(
    "learner",
    [
        RandomForestRegressor(20, min_samples_leaf=5),
        (LinearRegression(), make_pipeline(StandardScaler(), LogisticRegression())),
    ],
)
def test_a_scikit_learn_estimator_replaces_the_default(learner):
    data, options, truth = designs.linear(np.random.default_rng(1), n=800)
    first, second = (pb.estimate_effect(data, learner=learner, **options) for _ in range(2))
    assert first.estimate == second.estimate == pytest.approx(truth, abs=0.25)
    assert "Regress" in first.description


class TestLaLonde:
    X = ("age", "education", "black", "hispanic", "married", "nodegree", "re74", "re75")

    def ask(self, shared, controls, **options):
        trial = pd.read_csv(shared / "lalonde" / "nsw_dw.csv")
        table = pd.concat([trial[trial.treat == 1], pd.read_csv(shared / "lalonde" / controls)])
        table = table.assign(u74=table.re74 == 0, u75=table.re75 == 0)
        options.setdefault("adjust", self.X)
        return pb.estimate_effect(table, treatment="treat", outcome="re78", **options)

    def test_the_experiment(self, shared):
        path = shared / "lalonde" / "nsw_dw.csv"
        effect = pb.estimate_effect(path, treatment="treat", outcome="re78", adjust=[])
        assert (effect.estimate, effect.std_error) == pytest.approx((1794.34, 671.00), abs=0.01)

    @pytest.mark.parametrize("method", ["auto", "ipw", "regression", "matching", "dml"])
    def test_the_average_effect_is_refused_for_the_effect_on_the_treated(self, shared, method):
        with pytest.raises(pb.NotEstimable, match="target='att'") as refusal:
            self.ask(shared, "cps1.csv", method=method)
        assert "att" in refusal.value.alternatives

    def test_the_effect_on_the_treated_is_steady_and_covers_the_experiment(self, shared):
        effects = [self.ask(shared, "cps1.csv", target="att", random_state=s) for s in range(3)]
        assert all(e.interval[0] < 1794 < e.interval[1] and e.std_error < 900 for e in effects)
        assert np.ptp([e.estimate for e in effects]) < 350

    @pytest.mark.parametrize(
        ("method", "value"),
        [("ols", 1066.38), ("regression", 1133.28), ("ipw", 1377.12), ("entropy", 1406)],
    )
    def test_named_methods_match_their_reference(self, shared, method, value):
        effect = self.ask(
            shared, "cps1.csv", adjust=[*self.X, "u74", "u75"], target="att", method=method
        )
        assert effect.estimate == pytest.approx(value, abs=0.01 if value % 1 else 1)


NHEFS = [
    "sex",
    "race",
    "age",
    "education",
    "smokeintensity",
    "smokeyrs",
    "exercise",
    "active",
    "wt71",
]


def test_nhefs_by_default(shared):
    effect = pb.estimate_effect(
        shared / "nhefs" / "nhefs.csv", treatment="qsmk", outcome="wt82_71", adjust=NHEFS
    )
    assert 3.3 < effect.estimate < 3.6
    assert effect.to_dict()["n_units"] == 1629


def test_nhefs_weighting_matches_the_book(shared):
    table = pd.read_csv(shared / "nhefs" / "nhefs.csv").dropna(subset="wt82_71")
    squares = {f"{c}2": table[c] ** 2 for c in ("age", "smokeintensity", "smokeyrs", "wt71")}
    effect = pb.estimate_effect(
        table.assign(**squares),
        treatment="qsmk",
        outcome="wt82_71",
        adjust=[*NHEFS, *squares],
        categorical=["education", "exercise", "active"],
        method="ipw",
    )
    assert effect.estimate == pytest.approx(3.44054, abs=1e-5)


def test_401k_eligibility(shared):
    adjust = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]
    path = shared / "sipp_401k" / "sipp_401k.csv"
    effect = pb.estimate_effect(path, treatment="e401", outcome="net_tfa", adjust=adjust)
    assert effect.estimate == pytest.approx(8000, abs=500)


def test_pennsylvania_bonus(shared):
    table = pd.read_csv(shared / "penn_bonus" / "penn_bonus.csv")
    table["weeks"] = np.log(table.inuidur1)
    options = {"treatment": "tg", "treated": 4, "control": 0, "outcome": "weeks", "adjust": []}
    plain = pb.estimate_effect(table, **options)
    assert (plain.estimate, plain.std_error) == pytest.approx((-0.08546, 0.03586), abs=1e-5)
    baseline = "female black othrace dep q2 q3 q4 q5 q6 agelt35 agegt54 durable lusd husd".split()  # noqa: SIM905
    adjusted = pb.estimate_effect(
        table, covariates=baseline, categorical="dep", method="ols", **options
    )
    assert adjusted.estimate == pytest.approx(-0.07169, abs=1e-5)


def test_hillstrom_arms(shared):
    path = shared / "hillstrom" / "hillstrom.csv.gz"
    effect = pb.estimate_effect(path, treatment="segment", outcome="visit", adjust=[])
    found = sorted((e.estimate, e.std_error) for e in effect.contrasts.values())
    np.testing.assert_allclose(found, [(0.04523, 0.00323), (0.07659, 0.00339)], atol=1e-5)
