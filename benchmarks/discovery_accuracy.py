"""Errors of the automatic choice: on simulations, on alarm and insurance, and on Sachs.

The peers need causal-learn, and bnlearn with `Rscript` on the path. causal-learn's GES takes
minutes on insurance and does not finish on alarm, so it runs only with `--ges`, and otherwise its
recorded figure stands. The quick form runs only the two networks, each against the best PC.
"""

import contextlib
import csv
import sys

import numpy as np
from scipy import special

import paribus as pb
from benchmarks import discovery_peers as peers
from benchmarks.discovery_designs import arcs, edge_file, errors, linear
from benchmarks.harness import QUICK, SHARED, header, row, size, target
from paribus.structural import random_graph, random_model

# The usual reading of the reagents in Sachs and others (2005).
TARGETS = {
    "cd3cd28_aktinhib": "Akt",
    "cd3cd28_g0076": "PKC",
    "cd3cd28_psitect": "PIP2",
    "cd3cd28_u0126": "Mek",
    "cd3cd28_ly": "PIP3",
    "pma": "PKC",
    "b2camp": "PKA",
}
ROWS = 2000
RECORDED_GES = {"insurance": 8}


def mixed(graph, rng):
    """Half the variables are yes or no, by a logistic model."""
    data = {}
    for name in graph.topological_order:
        causes = [(data[p] - data[p].mean()) / data[p].std() for p in sorted(graph.parents(name))]
        signal = sum(rng.uniform(0.5, 1.5) * rng.choice([-1, 1]) * cause for cause in causes)
        binary = rng.random() < 0.5
        noise = rng.random(ROWS) if binary else rng.normal(size=ROWS)
        data[name] = 1.0 * (noise < special.expit(signal)) if binary else signal + noise
    return data


def simulate(kind, seed, n_columns=10):
    rng, graph = np.random.default_rng(seed), random_graph(n_columns, 2.4, random_state=seed)
    if kind == "skewed":
        matrix, graph = simulate("linear", seed, n_columns)
        return np.exp(matrix), graph
    if kind.startswith("linear"):
        noise = "uniform" if "uniform" in kind else "normal"
        matrix, graph = linear(n_columns, seed, rows=ROWS, degree=2.4, noise=noise)
        gaps = rng.random(matrix.shape) < 0.1 * ("gaps" in kind)
        return np.where(gaps, np.nan, matrix), graph
    if kind == "mixed":
        return mixed(graph, rng), graph
    levels = 3 if kind == "discrete" else 2
    return random_model(graph, kind, levels=levels, random_state=seed).sample(ROWS), graph


def simulations():
    seeds = range(500, 520)
    header("Data", "Edges", "auto", "Went to PC", "score", "PC, plain test")
    kinds = "linear", "linear, uniform noise", "linear, 10% gaps", "nonlinear", "discrete", "mixed"
    for kind in kinds:
        found = []
        for data, graph in (simulate(kind, seed) for seed in seeds):
            plain = {"method": "pc", "test": "auto" if kind == "discrete" else "linear"}
            runs = [pb.discover(data, resamples=0, **a) for a in ({}, {"method": "score"}, plain)]
            auto, score, pc = (errors(arcs(r.graph), arcs(graph.equivalence_class())) for r in runs)
            found.append((len(graph.edges), auto, runs[0].method == "pc", score, pc))
        means = [f"{mean:.1f}" for mean in np.mean(found, axis=0)]
        row(kind, *means[:2], f"{sum(each[2] for each in found)} of {len(seeds)}", *means[3:])


def wide_tables():
    header("Wide data", "Columns", "Edges", "auto", "Went to PC", "Refused", "score")
    for kind, n_columns, runs in (
        ("linear", 120, 5),
        ("skewed", 120, 3),
        ("mixed", 50, 3),
        ("nonlinear", 50, 2),
        ("nonlinear", 120, 3),
    ):
        edges, auto, by_pc, score = [], [], 0, []
        for seed in range(600, 600 + runs):
            data, graph = simulate(kind, seed, n_columns)
            true = arcs(graph.equivalence_class())
            edges.append(len(graph.edges))
            score.append(errors(arcs(pb.discover(data, method="score").graph), true))
            with contextlib.suppress(pb.NotEstimable):
                found = pb.discover(data)
                auto.append(errors(arcs(found.graph), true))
                by_pc += found.method == "pc"
        means = [f"{np.mean(each):.1f}" if each else "" for each in (edges, auto, score)]
        shares = [f"{count} of {runs}" for count in (by_pc, runs - len(auto))]
        row(kind, n_columns, *means[:2], *shares, means[2])


def networks():
    rivals = [("bnlearn", name) for name in peers.BNLEARN]
    rivals += [("causal_learn", name) for name in ("chisq", "gsq")]
    for name, best in (("alarm", rivals[5]), ("insurance", rivals[2])):
        path = SHARED / f"bnlearn_samples/{name}_sample.csv.gz"
        true = arcs(edge_file(f"bnlearn_samples/{name}_edges.csv").equivalence_class())
        header(name, "Errors")
        ours = errors(arcs(pb.discover(path).graph), true)
        row("paribus", ours)
        if not QUICK:
            row("paribus, PC", errors(arcs(pb.discover(path, method="pc").graph), true))
        theirs = []
        for library, algorithm in size(rivals, [best]):
            theirs.append(errors(getattr(peers, library)(path, algorithm), true))
            row(f"{library} {algorithm}", theirs[-1])
        if name in RECORDED_GES and not QUICK:
            again = "--ges" in sys.argv
            theirs.append(
                errors(peers.causal_learn(path, "ges"), true) if again else RECORDED_GES[name]
            )
            row("causal_learn ges" + ("" if again else ", as recorded"), theirs[-1])
        target(f"Errors on {name}", ours, f"at most {min(theirs)}", ours <= min(theirs))


def sachs():
    with open(SHARED / "sachs/sachs_all.csv", encoding="utf-8") as file:
        names, *cells = csv.reader(file)
    condition = np.array([each[0] for each in cells])
    raw = np.array([each[1:] for each in cells], dtype=float)
    reference = edge_file("sachs/bnlearn_17_edges.csv")
    header("Sachs", "Method", "Edges", "Of the 17", "Right way", "Wrong way", "Open")
    for scale, values in (("raw", raw), ("logs", np.log(raw))):
        data = dict(zip(names[1:], values.T, strict=True))
        plain = {name: column[condition == "cd3cd28"] for name, column in data.items()}
        known = {"environment": "condition", "interventions": TARGETS}
        for label, table, arguments in (
            ("observational", plain, {}),
            ("all, targets unused", data, {"method": "score"}),
            ("all, with targets", data | {"condition": condition}, known),
            ("all, with targets", data | {"condition": condition}, known | {"method": "score"}),
        ):
            found = pb.discover(table, resamples=0, **arguments)
            ways = [
                sum(pair in found.graph.directed_edges for pair in pairs)
                for pairs in (reference.directed_edges, [e[::-1] for e in reference.directed_edges])
            ]
            n_true = 17 - len(found.distance(reference).missing)
            method = found.method + " (auto)" * ("method" not in arguments)
            row(
                f"{label}, {scale}",
                method,
                len(found.graph.edges),
                n_true,
                *ways,
                n_true - sum(ways),
            )


if __name__ == "__main__":
    for part in size([simulations, wide_tables, networks, sachs], [networks]):
        part()
