"""Slow, literal readings of the definitions, as oracles for the graph algorithms."""

from itertools import combinations

import networkx as nx
import numpy as np

import paribus as pb


def small_graphs(count, size=6, **options):
    for seed in range(count):
        settings = {"bidirected": seed % 3, "latent": int(seed % 4 == 0)} | options
        yield pb.random_graph(size, 2 + seed % 2, random_state=seed, **settings)


def question(graph):
    """A late outcome, and a treatment before it."""
    order = [name for name in graph.topological_order if name in graph.observed]
    causes = [name for name in order if name in graph.ancestors(order[-1])] or order[:-1]
    return causes[len(causes) // 2], order[-1]


def subsets(names):
    names = sorted(names)
    return [frozenset(s) for size in range(len(names) + 1) for s in combinations(names, size)]


def minimal(sets):
    return {one for one in sets if not any(other < one for other in sets)}


def canonical(graph):
    """The networkx DAG with a hidden node for each <-> edge."""
    dag = nx.DiGraph(sorted(graph.directed_edges))
    dag.add_nodes_from(graph.nodes)
    for a, b in sorted(graph.bidirected_edges):
        dag.add_edges_from([(f"{a}~{b}", a), (f"{a}~{b}", b)])
    return dag


def without_out_edges(dag, nodes):
    return nx.restricted_view(dag, [], list(dag.out_edges(nodes)))


def is_open(dag, path, given):
    for before, node, after in zip(path, path[1:], path[2:], strict=False):
        if dag.has_edge(before, node) and dag.has_edge(after, node):
            if not ({node} | nx.descendants(dag, node)) & given:
                return False
        elif node in given:
            return False
    return True


def all_paths(dag, starts, ends):
    skeleton = dag.to_undirected()
    paths = (p for a in starts for b in ends for p in nx.all_simple_paths(skeleton, a, b))
    return [path for path in paths if set(path[1:-1]).isdisjoint([*starts, *ends])]


def valid_sets(graph, treatments, outcomes):
    """The adjustment criterion, path by path."""
    dag, skeleton = canonical(graph), canonical(graph).to_undirected()
    paths = [p for a in treatments for b in outcomes for p in nx.all_simple_paths(skeleton, a, b)]
    paths = [path for path in paths if set(path[1:]).isdisjoint(treatments)]
    causal = [path for path in paths if nx.is_path(dag, path)]
    forbidden = {d for path in causal for n in path[1:] for d in {n} | nx.descendants(dag, n)}
    return {
        chosen
        for chosen in subsets(graph.observed - forbidden - {*treatments, *outcomes})
        if not any(is_open(dag, p, chosen | graph.selected) for p in paths if p not in causal)
        and not forbidden & graph.selected
    }


def covariance(graph, rng):
    """The names and covariance of a random linear model."""
    dag = canonical(graph)
    names = sorted(dag)
    weights = nx.to_numpy_array(dag, names) * rng.uniform(-1.5, 1.5, (len(names),) * 2)
    mixing = np.linalg.inv(np.eye(len(names)) - weights)
    return names, mixing.T @ np.diag(rng.uniform(0.3, 2, len(names))) @ mixing


def residual_variance(names, matrix, name, given):
    places = [names.index(n) for n in [name, *given]]
    return 1 / np.linalg.inv(matrix[np.ix_(places, places)])[0, 0]
