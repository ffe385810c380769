"""Environments with known causes. In N(m, v), v is a variance."""

import numpy as np

import paribus as pb


def stacked(environments):
    """One table from a table for each environment, which the column `site` then names."""
    table = {name: np.concatenate([e[name] for e in environments]) for name in environments[0]}
    sizes = [len(next(iter(e.values()))) for e in environments]
    return table | {"site": np.repeat(np.arange(len(sizes)), sizes)}


def textbook(names, n=1000, seed=0):
    """Y = X4 - X2 + N(0, 1), with X5 -> X4 and Y -> X3, in some of three environments."""
    rng = np.random.default_rng(seed)

    def normal(mean, variance):
        return rng.normal(mean, np.sqrt(variance), n)

    def environment(name):
        x5 = normal(*{"e1": (0, 0.5), "e2": (2, 0.5), "e3": (0, 0.2)}[name])
        x4 = (0.5 if name == "e2" else 1) * x5 + normal(0, 1)
        x2 = np.ones(n) if name == "e2" else normal(0, 0.5)
        y = x4 - x2 + normal(0, 1)
        x3 = y + normal(20 if name == "e2" else 0, 0.0001)
        return {"X2": x2, "X3": x3, "X4": x4, "X5": x5, "Y": y}

    return stacked([environment(name) for name in names])


def confounded(n=2000, seed=0):
    """Y = 2 X1 + H + N(0, 1), where the hidden H moves X1 by 2 or by 3."""
    rng = np.random.default_rng(seed)

    def environment(strength):
        hidden = rng.normal(0, np.sqrt(2), n)
        x1 = strength * hidden + rng.normal(0, 0.1, n)
        return {"X1": x1, "Y": 2 * x1 + hidden + rng.normal(0, 1, n)}

    return stacked([environment(2), environment(3)])


NOISES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy": lambda rng, n: rng.standard_t(5, n) * np.sqrt(3 / 5),
    "skewed": lambda rng, n: rng.exponential(size=n) - 1,
}
CURVES = (np.tanh, np.sin, lambda x: np.sqrt(1 + x**2) - 1.5)


def random_study(seed, n_predictors=6, n=200, n_environments=3, kind="linear", noise="normal"):
    """A table, the outcome's name and its parents, from a random graph.

    Each environment but the first shifts and rescales the noise of a random third of the
    predictors. `kind` is linear, nonlinear, binary (a logistic outcome), hidden (one unobserved
    cause of the outcome and of half of the predictors) or clustered (noise shared by five rows).
    """
    rng = np.random.default_rng([seed, 1])
    graph = pb.random_graph(n_predictors + 1, degree=2.5, random_state=seed)
    outcome = str(rng.choice([node for node in graph.nodes if graph.parents(node)]))
    edges = sorted(graph.directed_edges)
    slopes = {edge: rng.uniform(0.5, 1.5) * rng.choice([-1, 1]) for edge in edges}
    curves = {edge: CURVES[rng.integers(3)] for edge in edges}
    loadings = {node: kind == "hidden" and rng.random() < 0.5 for node in graph.nodes}
    loadings[outcome] = kind == "hidden"
    others = [node for node in graph.nodes if node != outcome]

    def environment(moved):
        table, hidden = {}, rng.normal(size=n)
        for node in graph.topological_order:
            own = NOISES[noise](rng, n)
            if kind == "clustered":
                own = (own + np.repeat(rng.normal(size=n // 5), 5)) / np.sqrt(2)
            if node in moved:
                own = own * rng.uniform(0.5, 2) + rng.uniform(-2, 2)
            signal = loadings[node] * hidden
            for parent in sorted(graph.parents(node)):
                value = table[parent]
                value = 2 * curves[parent, node](value) if kind == "nonlinear" else value
                signal = signal + slopes[parent, node] * value
            table[node] = signal + own
            if kind == "binary" and node == outcome:
                table[node] = (signal + rng.logistic(size=n) > 0) * 1.0
        return table

    moves = [
        rng.choice(others, -(-n_predictors // 3), replace=False) for _ in range(n_environments)
    ]
    table = stacked([environment(moved) for moved in [(), *moves[1:]]])
    return table, outcome, frozenset(graph.parents(outcome))
