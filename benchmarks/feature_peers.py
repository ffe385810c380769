"""The peers' answers to the questions of `feature_cases`. Each docstring names its peer."""

import numpy as np
import pandas as pd

COVARIATES = ["age", "mass", "smoker", "region"]
NUMERIC = ["age", "mass", "smoker", "z", "t", "m", "dose", "response", "y"]
PARENTS = {
    "t": ["z", "age", "smoker"],
    "m": ["t", "age", "group", "site"],
    "y": ["t", "m", *COVARIATES],
}
EDGES = [(parent, child) for child, parents in PARENTS.items() for parent in parents]
GRAPH = "; ".join(f"{parent} -> {child}" for parent, child in EDGES)


def _dummies(table, *names):
    return pd.get_dummies(table[[*names, *COVARIATES]], drop_first=True).astype(float)


def _learners():
    from lightgbm import LGBMClassifier, LGBMRegressor

    return LGBMRegressor(verbose=-1), LGBMClassifier(verbose=-1)


def interactive(table):
    "DoubleML"
    import doubleml as dml

    return (
        dml.DoubleMLIRM(dml.DoubleMLData(_dummies(table, "y", "t"), "y", "t"), *_learners())
        .fit()
        .coef[0]
    )


def partially_linear(table):
    "DoubleML"
    import doubleml as dml

    data = dml.DoubleMLData(_dummies(table, "y", "t"), "y", "t")
    return dml.DoubleMLPLR(data, *_learners()).fit().coef[0]


def compliers(table):
    "DoubleML"
    import doubleml as dml

    data = dml.DoubleMLData(_dummies(table, "y", "t", "z"), "y", "t", z_cols="z")
    return dml.DoubleMLIIVM(data, *_learners(), _learners()[1]).fit().coef[0]


def _do_why(table, method):
    from dowhy import CausalModel

    model = CausalModel(table.astype({"t": bool}), "t", "y", common_causes=COVARIATES)
    estimand = model.identify_effect(proceed_when_unidentifiable=True)
    return model.estimate_effect(estimand, f"backdoor.{method}").value


def least_squares(table):
    "DoWhy"
    return _do_why(table, "linear_regression")


def weighting(table):
    "DoWhy"
    return _do_why(table, "propensity_score_weighting")


def matching(table):
    "DoWhy"
    return _do_why(table, "propensity_score_matching")


def identify(_):
    "DoWhy"
    import networkx as nx
    from dowhy.causal_identifier import EstimandType, identify_effect_auto

    graph = nx.DiGraph(EDGES)
    identify_effect_auto(graph, ["t"], ["y"], list(graph), EstimandType.NONPARAMETRIC_ATE)


def two_stage(table):
    "linearmodels"
    from linearmodels import IV2SLS

    fit = IV2SLS(table.y, _dummies(table).assign(one=1), table.t, table.z).fit()
    fit.conf_int()
    return fit.params["t"]


def mediation(table):
    "statsmodels"
    from statsmodels.api import OLS
    from statsmodels.stats.mediation import Mediation

    x = _dummies(table, "t", "m").assign(one=1)
    models = OLS(table.y, x), OLS(table.m, x.drop(columns="m"))
    return Mediation(*models, [0, 0], 1).fit(n_rep=200).ADE_avg.mean()


def causal_forest(table):
    "EconML"
    from econml.dml import CausalForestDML

    x, (regressor, classifier) = _dummies(table), _learners()
    forest = CausalForestDML(
        model_y=regressor, model_t=classifier, discrete_treatment=True, cv=5, n_estimators=2000
    )
    return forest.fit(table.y, table.t, X=x).effect(x)


def dr_learner(table):
    "EconML"
    from econml.dr import DRLearner

    x, (regressor, classifier) = _dummies(table), _learners()
    learner = DRLearner(
        model_regression=regressor, model_propensity=classifier, model_final=regressor, cv=5
    )
    return learner.fit(table.y, table.t, X=x).effect(x)


def falsify(table):
    "DoWhy"
    import networkx as nx
    from dowhy.gcm.falsify import falsify_graph

    graph = nx.DiGraph(EDGES)
    falsify_graph(graph, table[list(graph)], n_permutations=2, show_progress_bar=False)


def structural(table):
    "DoWhy"
    import networkx as nx
    from dowhy import gcm

    gcm.config.disable_progress_bars()
    model = gcm.StructuralCausalModel(nx.DiGraph(EDGES))
    gcm.auto.assign_causal_mechanisms(model, table)
    gcm.fit(model, table)
    gcm.average_causal_effect(
        model, "y", {"t": lambda _: 1}, {"t": lambda _: 0}, num_samples_to_draw=10_000
    )


def orderings(table):
    "causal-learn"
    from causallearn.search.PermutationBased.BOSS import boss

    # Like ours, on the table and on 40 random halves of it.
    x, rng = table[NUMERIC].to_numpy(float), np.random.default_rng(0)
    for rows in [x, *(x[rng.random(len(x)) < 0.5] for _ in range(40))]:
        boss(rows, score_func="local_score_BIC_from_cov", verbose=False)


def invariance(table):
    "causalicp"
    import causalicp

    causalicp.fit([part[NUMERIC].to_numpy() for _, part in table.groupby("site")], len(NUMERIC) - 1)


def metric_frame(table):
    "Fairlearn"
    from fairlearn.metrics import MetricFrame

    from benchmarks.fairness_speed import FIVE

    decisions, groups = np.where(table.score >= 0.5, 1, 0), table[["group", "site"]]
    MetricFrame(metrics=FIVE, y_true=table.event, y_pred=decisions, sensitive_features=groups)


def thresholds(table):
    "Fairlearn"
    from benchmarks.fairness_speed import equalised_odds

    equalised_odds().fit(table[["score"]], table.event, sensitive_features=table.group)
