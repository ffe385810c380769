"""PC, the score search and NOTEARS against andrey-core, flopsearch and DAGMA, in one run.

Times are those of the whole call, from the matrix to the graph, after a first call on a small
problem. New processes are timed with both sides' imports. Errors are counted between classes.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import paribus as pb
from benchmarks import discovery_peers as peers
from benchmarks.discovery_designs import arcs, errors, linear
from benchmarks.harness import size, target, timed

SEED = 100
NEW_PROCESSES = {
    "pc": "import andrey; andrey.pc(x, alpha=0.01)",
    "score": "import flopsearch; flopsearch.flop(x, 2.0, restarts=0)",
}


def dagma_class(matrix):
    return arcs(pb.Graph.from_edges(peers.dagma(matrix)).equivalence_class())


def race(method, peer, name, n_nodes, n_graphs, goal):
    """Mean seconds and errors over the graphs, against the targets."""
    runs = []
    for seed in range(SEED, SEED + n_graphs):
        matrix, graph = linear(n_nodes, seed, standardise=method != "notears")
        true = arcs(graph.equivalence_class())
        ours, found = timed(lambda: pb.discover(matrix, method=method))  # noqa: B023
        theirs, drawn = timed(lambda: peer(matrix))  # noqa: B023
        runs.append((ours, theirs, errors(arcs(found.graph), true), errors(drawn, true)))
    ours, theirs, wrong, their_wrong = np.mean(runs, axis=0)
    measured = f"{theirs / ours:.1f}x ({ours:.2f} s against {theirs:.2f} s)"
    label = f"{method} against {name}, {n_nodes} nodes"
    target(f"Speed of {label}", measured, f"{goal}x", theirs / ours >= goal)
    target(f"Errors of {label}", f"{wrong:.1f}", f"at most {their_wrong:.1f}", wrong <= their_wrong)


def new_process(code, path):
    program = f"import numpy; x = numpy.load({str(path)!r}); {code}"
    return timed(lambda: subprocess.run([sys.executable, "-c", program], check=True))[0]


def main():
    small = linear(20, 0)[0]
    for method, peer, name, goal in (
        ("pc", peers.andrey_pc, "andrey-core", 3),
        ("score", peers.flop, "flopsearch", 2),
    ):
        pb.discover(small, method=method), peer(small)
        for n_nodes, n_graphs in size([(200, 5), (500, 3)], [(200, 2)]):
            race(method, peer, name, n_nodes, n_graphs, goal)
    race("notears", dagma_class, "DAGMA", *size((100, 3), (50, 1)), goal=3)

    with tempfile.TemporaryDirectory() as folder:
        for n_nodes in size((200, 500), ()):
            np.save(path := Path(folder, "x.npy"), linear(n_nodes, SEED)[0])
            for method, theirs in NEW_PROCESSES.items():
                ours = f"import paribus; paribus.discover(x, method={method!r})"
                turns = [[new_process(code, path) for code in (ours, theirs)] for _ in range(3)]
                mine, peers_time = np.median(turns, axis=0)
                target(
                    f"A new process for {method}, {n_nodes} nodes",
                    f"{mine:.2f} s against {peers_time:.2f} s",
                    "no slower",
                    mine <= peers_time,
                )


if __name__ == "__main__":
    main()
