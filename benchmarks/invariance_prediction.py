"""Predicting from causes: regression on the parents beside a tuned lasso, with and without shift.

Random linear graphs of 30 variables, whose target has about 9 parents. The shift moves the mean of
every other variable's noise by N(0, 4), and leaves the target's mechanism alone.
"""

import numpy as np
from sklearn.linear_model import LassoCV, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import paribus as pb
from benchmarks.harness import header, row

N_GRAPHS, N_NODES = 100, 30


def errors(seed, n):
    """Each method's squared error on new rows, without and with the shift. The noise gives 1."""
    rng = np.random.default_rng(seed)
    graph = pb.random_graph(N_NODES, degree=12, random_state=seed)
    target = min(graph.nodes, key=lambda node: (abs(len(graph.parents(node)) - 9), node))
    edges = sorted(graph.directed_edges)
    slopes = {edge: rng.uniform(0.25, 1) * rng.choice([-1, 1]) for edge in edges}
    others = [node for node in graph.nodes if node != target]

    def sample(size, shift):
        table = {}
        for node in graph.topological_order:
            noise = rng.normal(0 if node == target else shift * rng.normal(), 1, size)
            table[node] = noise + sum(
                slopes[p, node] * table[p] for p in sorted(graph.parents(node))
            )
        return table, np.column_stack([table[node] for node in others]), table[target]

    table, matrix, y = sample(n, 0)
    parents = pb.ParentPredictor(graph).fit(table, target)
    lasso = make_pipeline(
        StandardScaler(), LassoCV(cv=5, alphas=30, eps=1e-4, max_iter=20_000, tol=1e-3)
    )
    peers = [lasso.fit(matrix, y), LinearRegression().fit(matrix, y)]
    scores = []
    for shift in (0, 2):
        table, matrix, y = sample(2000, shift)
        predictions = [parents.predict(table), *(peer.predict(matrix) for peer in peers)]
        scores.append([np.mean((y - prediction) ** 2) for prediction in predictions])
    return scores


if __name__ == "__main__":
    header("Rows", "New rows", "Parents", "Lasso", "All predictors", "Parents beat the lasso")
    for n in (50, 500):
        scores = np.array([errors(seed, n) for seed in range(N_GRAPHS)])
        for label, part in zip(("as in training", "shifted"), scores.swapaxes(0, 1), strict=True):
            medians = (f"{median:.2f}" for median in np.median(part, axis=0))
            row(n, label, *medians, f"{np.mean(part[:, 0] < part[:, 1]):.0%}")
