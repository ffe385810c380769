"""One simulated registry, and a question of it for each feature, with the peer that answers it."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import pandas as pd

from benchmarks import feature_peers as peers
from benchmarks.feature_peers import COVARIATES, GRAPH, NUMERIC


def registry(n):
    """`t` raises `y` by 1, of which 0.6 is direct. `dose` raises `response` by 1 a unit."""
    rng = np.random.default_rng([12, n])
    age, mass, smoker = rng.normal(size=n), rng.lognormal(0, 0.3, n), 1 * (rng.random(n) < 0.3)
    region, site, group = rng.integers(5, size=n), rng.integers(3, size=n), rng.integers(2, size=n)
    z = rng.integers(2, size=n)
    t = 1 * (rng.logistic(size=n) < -1 + 2 * z + 0.5 * age + 0.4 * smoker)
    m = 0.8 * t + 0.3 * age + 0.4 * group + 0.5 * (site - 1) + rng.normal(size=n)
    y = 0.6 * t + 0.5 * m + age + 0.3 * smoker + mass + np.sin(region) + rng.normal(size=n)
    dose = 0.5 * age + rng.normal(size=n)
    score = 1 / (1 + np.exp(2 - y - rng.normal(size=n)))
    numbers = {"age": age, "mass": mass, "smoker": smoker, "z": z, "t": t, "m": m, "y": y}
    numbers |= {"dose": dose, "response": dose + age + rng.normal(size=n)}
    labels = {"region": region, "site": site, "group": group}
    labels = {name: np.array(list("abcde"))[codes] for name, codes in labels.items()}
    return pd.DataFrame(numbers | labels | {"event": 1 * (y > 2), "score": score})


def write_registry(n, folder):
    table, path = registry(n), folder / "registry.parquet"
    table.to_parquet(path)
    table.to_csv(path.with_suffix(".csv"), index=False)
    return path


@dataclass(frozen=True)
class Case:
    """`flags` replaces the keywords on the command line, where the two differ.

    A case that names a `saved` one is given the path of that one's model. With `reads`, the
    function is given the path of the table, and not the table.
    """

    function: str | Callable
    command: str | None
    keywords: dict
    peer: Callable | None = None
    estimate: Callable | None = None
    truth: float = 1.0
    flags: dict | None = None
    saved: str | None = None
    reads: bool = False

    @staticmethod
    def model(path):
        return path.with_suffix(".paribus")

    def run(self, table, path=None):
        import paribus as pb

        function = getattr(pb, self.function) if isinstance(self.function, str) else self.function
        model = {"model": self.model(path)} if self.saved else {}
        result = function(path if self.reads else table, **self.keywords, **model)
        if hasattr(result, "to_dict"):
            result.to_dict()  # whatever is computed on demand
        return result

    def arguments(self, path):
        words = self.command.replace("DATA", "NAME.parquet").split()
        words = [word.replace("NAME", str(path.with_suffix(""))) for word in words]
        for keyword, value in (self.keywords if self.flags is None else self.flags).items():
            text = ",".join(value) if isinstance(value, list) else str(value)
            words += [text] if keyword == "" else [f"--{keyword.replace('_', '-')}", text]
        return words


def reported(path, **question):
    import paribus as pb

    pb.estimate_effect(path.with_suffix(".csv"), **question).report(path.with_suffix(".html"))


def identified(_, graph, treatment, outcome):
    import paribus as pb

    str(pb.identify(pb.Graph(graph), treatment, outcome))


def meta_learner(table):
    import paribus as pb

    x = table[COVARIATES]
    return pb.MetaLearner("dr").fit(x, table.y, treatment=table.t).predict(x)


def scored(table, model):
    import paribus as pb

    return pb.load(model).predict(table)


def anchored(table):
    import paribus as pb

    x = table[NUMERIC[:-1]]
    pb.AnchorRegression().fit(x, table.y, environment=table.site).predict(x)


def feedback(_):
    import paribus as pb

    return pb.simulate_feedback()


def simulate(table, graph):
    import paribus as pb

    return pb.StructuralModel.fit(table, graph=graph).simulate(do={"t": 1}, versus={"t": 0})


def path_fair(table, graph, **roles):
    import paribus as pb

    return pb.PathFairPredictor(graph, **roles).fit(table)


def effect(peer=None, **keywords):
    return Case("estimate_effect", "effect DATA", ACT | keywords, peer, attrgetter("estimate"))


ROLES = {"treatment": "t", "outcome": "y"}
ACT = ROLES | {"adjust": COVARIATES}
SCORED = {"label": "event", "score": "score"}
SITES = {"outcome": "y", "environment": "site", "predictors": NUMERIC[:-1]}
GROUP = {"group": "group", "outcome": "y", "graph": GRAPH}
EFFECTS = attrgetter("effects")
BIASED = """group [sensitive]; disease [condition]; event [label]; signs [disease_features]
looks [group_features]; disease -> event; disease -> signs; group -> looks
group -> disease [unfair]"""
CASES = {
    "Effect, default": effect(peers.interactive),
    "Effect, partially linear": effect(peers.partially_linear, method="dml"),
    "Effect, least squares": effect(peers.least_squares, method="ols"),
    "Effect, weighting": effect(peers.weighting, method="ipw"),
    "Effect, matching": effect(peers.matching, method="matching"),
    "Instrument, default": effect(peers.compliers, instrument="z"),
    "Instrument, 2SLS": effect(peers.two_stage, instrument="z", method="2sls"),
    "Effect, from CSV to a report": Case(
        reported, "effect NAME.csv --report NAME.html", ACT, reads=True
    ),
    "Identification": Case(
        identified, "graph", ROLES | {"graph": GRAPH}, peers.identify, flags={"": GRAPH} | ROLES
    ),
    "Dose curve": Case(
        "estimate_effect", "effect DATA", ACT | {"treatment": "dose", "outcome": "response"}
    ),
    "Every method": Case("compare_methods", "compare DATA", ACT),
    "Bounds": Case("effect_bounds", "bounds DATA", ROLES | {"outcome": "event", "instrument": "z"}),
    "Mediation": Case(
        "estimate_mediation",
        "mediation DATA",
        ACT | {"mediators": ["m"]},
        peers.mediation,
        attrgetter("direct.estimate"),
        0.6,
    ),
    "Uplift, default": Case("estimate_uplift", "uplift DATA", ACT, peers.causal_forest, EFFECTS),
    "Uplift, DR-learner": Case(
        "estimate_uplift", "uplift DATA", ACT | {"method": "dr"}, peers.dr_learner, EFFECTS
    ),
    "DR-learner alone": Case(meta_learner, None, {}, peers.dr_learner, np.asarray),
    "Saved policy, on new rows": Case(
        scored, "predict NAME.paribus DATA --output NAME.out.csv", {}, saved="Uplift, DR-learner"
    ),
    "Risk under a treatment": Case(
        "risk_under_treatment", "risk DATA", ACT | {"outcome": "event", "under": 0}
    ),
    "Testing a graph": Case(
        "check_graph", "graph --data DATA", {"graph": GRAPH}, peers.falsify, flags={"": GRAPH}
    ),
    "Structural model": Case(
        simulate,
        "simulate DATA --do t=1 --versus t=0",
        {"graph": GRAPH},
        peers.structural,
    ),
    "Discovery, default": Case("discover", "discover DATA", {"columns": NUMERIC}, peers.orderings),
    "Audit of predictions": Case(
        "audit_dataset",
        "audit DATA",
        SCORED | {"groups": ["group"], "threshold": 0.5},
    ),
    "Remedy": Case(
        "fit_remedy", "audit remedy DATA", {"graph": BIASED, "embeddings": ["age", "mass", "m"]}
    ),
    "Invariant causes": Case("find_invariant_causes", "invariance DATA", SITES, peers.invariance),
    "Predictors across sites": Case("compare_predictors", "invariance DATA --compare", SITES),
    "Anchor regression": Case(anchored, None, {}),
    "Invariant training": Case(
        "train_invariant", "invariance DATA --train", SITES | {"steps": 100}
    ),
    "Fairness metrics": Case(
        "measure_fairness",
        "fairness DATA",
        SCORED | {"groups": ["group", "site"], "threshold": 0.5},
        peers.metric_frame,
    ),
    "Thresholds": Case(
        "fit_thresholds",
        "fairness thresholds DATA",
        SCORED | {"groups": ["group"], "constraint": "equalised_odds"},
        peers.thresholds,
    ),
    "Weak subgroups": Case(
        "find_weak_subgroups",
        "fairness subgroups DATA",
        SCORED | {"threshold": 0.5, "features": COVARIATES},
    ),
    "Proxies": Case(
        "find_proxies", "fairness proxies DATA", {"group": "group", "features": [*COVARIATES, "m"]}
    ),
    "Decomposition": Case(
        "decompose_disparity",
        "fairness decompose DATA",
        GROUP | {"baseline": "a"},
        estimate=attrgetter("indirect.estimate"),
        truth=0.2,
    ),
    "Counterfactual fairness": Case(
        "counterfactual_fairness",
        "fairness counterfactual DATA",
        {"group": "group", "predictor": "score", "graph": f"{GRAPH}; y -> score"},
    ),
    "Path-fair predictor": Case(path_fair, "fairness predict DATA", GROUP),
    "Feedback": Case(feedback, "fairness feedback", {}),
}
