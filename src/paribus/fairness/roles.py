"""Mediators and confounders read from a graph, and whether a disparity's parts are identified."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from paribus.errors import GraphError, NotIdentifiable, listing
from paribus.fairness.marks import Judgement, judge_edges
from paribus.graphs import Graph

Block = tuple[tuple[str, ...], int]


def standard_graph(
    group: str, outcome: str, mediators: Sequence[str], confounders: Sequence[str]
) -> Graph:
    """The standard fairness model of Plečko and Bareinboim (2024)."""
    names = [group, outcome, *mediators, *confounders]
    for name in sorted({name for name in names if names.count(name) > 1}):
        raise GraphError(f"{name!r} has two roles. Give it one.")
    edges: list[tuple[str, ...]] = [(w, outcome) for w in mediators]
    edges += [
        (cause, effect) for cause in (group, *confounders) for effect in (*mediators, outcome)
    ]
    return Graph.from_edges([*edges, *((z, "<->", group) for z in confounders)])


def with_prediction(
    graph: Graph, group: str, outcome: str, name: str, features: Sequence[str]
) -> Graph:
    """The graph with a model's prediction in it, whose edges have the marks of the outcome's."""
    inputs = (
        graph.known(features) if features else graph.ancestors(outcome) & graph.observed | {group}
    )
    edges = {tuple(link): graph.edge_attributes(*link) for link in graph.edges}
    for feature in sorted(inputs):
        edges[feature, "->", name] = edges.get((feature, "->", outcome), {})
    return Graph.from_edges(edges, nodes={node: graph.attributes(node) for node in graph.nodes})


@dataclass(frozen=True)
class Roles:
    """`shown` is the graph of observed nodes. The mediators are in causal order."""

    shown: Graph
    group: str
    outcome: str
    mediators: tuple[str, ...]
    confounders: tuple[str, ...]


def _candidates(
    shown: Graph, group: str, outcome: str, later: set[str]
) -> Iterator[frozenset[str]]:
    """Sets of confounders to try. Causes of the group alone come last: they only cost overlap."""
    barred = later | {group} | shown.selected
    yield frozenset(parent for name in later for parent in shown.parents(name)) - barred
    earlier = shown.ancestors([group, outcome]) - barred
    yield earlier
    yield from (earlier - {name} for name in sorted(earlier))
    yield from islice(shown.adjustment_sets(group, outcome), 20)


def read_roles(graph: Graph, group: str, outcome: str) -> Roles:
    """The roles, if the confounders close every back door of the group and of the mediators.

    These are Pearl's (2001) conditions for natural effects. Every variable on a causal path is
    among the mediators, so none is a confounder that the group itself affects.
    """
    for name in sorted(graph.known([group, outcome]) - graph.observed):
        raise GraphError(f"{name!r} is marked latent or selected, but it must be observed.")
    if group == outcome or group in graph.descendants(outcome):
        raise GraphError(f"The group {group!r} must come before the outcome {outcome!r}.")
    shown = graph.causal(group, outcome).latent_projection()
    if filters := sorted(shown.selected & shown.descendants(group)):
        raise NotIdentifiable(
            f"The data are selected on {listing(filters)}, which {group!r} affects, so the groups "
            "differ by who was selected as well. measure_fairness gives the gap in these data."
        )
    between = shown.mediators(group, outcome)
    mediators = tuple(name for name in shown.topological_order if name in between)
    later = {*mediators, outcome}
    no_group, no_mediators = (
        shown.without_arrows(out_of=cut) for cut in ([group], [group, *mediators])
    )
    obstacle = None
    for confounders in _candidates(shown, group, outcome, later):
        if confounders & shown.descendants(group):
            continue
        checks = [(no_group, group, end, confounders) for end in sorted(later)]
        checks += [(no_mediators, start, outcome, confounders | {group}) for start in mediators]
        failed = next((c for c in checks if not c[0].d_separated(c[1], c[2], given=c[3])), None)
        if failed is None:
            return Roles(shown, group, outcome, mediators, tuple(sorted(confounders)))
        obstacle = obstacle or failed
    assert obstacle is not None
    cut, start, end, given = obstacle
    path = next(iter(cut.paths(start, end, given, only_open=True)))
    raise NotIdentifiable(
        f"The disparity cannot be split: {start!r} and {end!r} are confounded along {path}, and no "
        "measured variables were found that close every such path. Measure the common cause, or "
        "use measure_fairness for the gap as a whole."
    )


def judge_nodes(graph: Graph, roles: Roles) -> dict[str, Judgement]:
    """The judgement of the group's influence on each mediator, and on the outcome, that it has.

    A path effect is identified only if all paths that enter one district of the graph are judged
    alike: otherwise there is a recanting witness or district (Avin et al. 2005; Shpitser 2013).
    """
    group, shown, later = roles.group, roles.shown, {*roles.mediators, roles.outcome}
    judged = judge_edges(graph, group, [roles.outcome])
    # A latent child of the group passes its influence on to the first observed nodes below it.
    entering: dict[str, set[Judgement]] = {}
    waiting = [
        (child, judged[group, child]) for child in graph.children(group) if (group, child) in judged
    ]
    while waiting:
        name, found = waiting.pop()
        if name in later:
            entering.setdefault(name, set()).update(found)
        elif name in graph.latent:
            waiting += [(child, found) for child in graph.children(name)]
    kept = {group, *later, *roles.confounders}
    links = shown.latent_projection(set(shown.observed) - kept).bidirected_edges
    district = {name: {name} for name in shown.nodes}
    for a, b in sorted(link for link in links if group not in link):
        district |= dict.fromkeys(merged := district[a] | district[b], merged)
    judgements = {}
    for name in sorted(later):
        entries = sorted(district[name] & entering.keys())
        found = set().union(*(entering[entry] for entry in entries))
        if Judgement.UNFAIR in found and len(found) > 1:
            witness = (
                f"{entries[0]!r} passes it on along an unfair path and along another too, and no "
                "one is ever seen with both of the values that this needs (a recanting witness)"
                if len(entries) == 1
                else f"{listing(entries)} have a hidden common cause, and only some of them are "
                "on unfair paths (a recanting district)"
            )
            raise NotIdentifiable(
                f"The unfair part of the influence of {group!r} is not identified: {witness}. "
                f"Mark all paths through {listing(entries)} alike, or remove the marks to get "
                "the direct, indirect and spurious parts."
            )
        if found:
            judgements[name] = min(found)
    return judgements


def blocks(roles: Roles, arms: Mapping[str, int]) -> list[Block]:
    """The mediators and then the outcome, in as few runs of one arm as causal order allows."""

    def starting_with(arm: int) -> list[Block]:
        waiting, runs = [*roles.mediators, roles.outcome], []
        while waiting:
            run = []
            for name in list(waiting):
                ready = roles.shown.parents(name).isdisjoint(waiting)
                if (
                    ready
                    and arms.get(name, arm) == arm
                    and (name != roles.outcome or len(waiting) == 1)
                ):
                    run.append(name)
                    waiting.remove(name)
            runs += [(tuple(run), arm)] * bool(run)
            arm = 1 - arm
        return runs

    return min(starting_with(0), starting_with(1), key=len)
