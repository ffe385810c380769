"""What would make an effect identifiable. Remedies are checked on the graph first."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from paribus.errors import listing
from paribus.graphs import Graph, Instrument
from paribus.graphs.adjustment import Question
from paribus.graphs.search import PARENTS, SIBLINGS
from paribus.identification.query import Query
from paribus.identification.strategies import Plan, by_adjustment, plan

# A check costs as much as identifying, so only the few nearest candidates are tried.
_TRIES = 4
_INSTRUMENT_TRIES = 20


def _answerable(query: Query) -> bool:
    if by_adjustment(query, Question(query.study, query.treatments, query.outcomes)):
        return True
    return query.population == "whole" and isinstance(plan(query), Plan)


def to_measure(query: Query, latent: list[str]) -> tuple[str, ...]:
    graph = query.graph

    def helps(names: Sequence[str]) -> bool:
        return _answerable(replace(query, graph=graph.without_role("latent", names)))

    if not latent or not helps(latent):
        return ()
    for name in latent[:_TRIES]:
        if len(latent) > 1 and helps(fewer := [other for other in latent if other != name]):
            latent = fewer
    return tuple(latent)


def nearby_instruments(query: Query) -> tuple[Instrument, ...]:
    if len(query.treatments) > 1 or len(query.outcomes) > 1:
        return ()
    index = query.study.index
    x = index.set_of(query.treatments)
    beside = sorted(index.names(index.adjacent(x, PARENTS | SIBLINGS)))
    near = index.adjacent(index.ancestors(x), PARENTS | SIBLINGS)
    candidates = list(dict.fromkeys([*beside, *sorted(index.names(near))]))[:_INSTRUMENT_TRIES]
    return tuple(
        islice(query.study.instruments(*query.treatments, *query.outcomes, among=candidates), 3)
    )


def against_confounding(
    query: Query, obstruction: Graph, instruments: tuple[Instrument, ...], measurable: bool
) -> list[str]:
    remedies = []
    hidden = [link for link in obstruction.edges if link.arrow == "<->"]
    at_treatment = [link for link in hidden if not set(query.treatments).isdisjoint(link)]
    if not measurable:
        for links in filter(None, [at_treatment, hidden]):
            rest = query.graph.with_edges(set(query.graph.edges).difference(links))
            if _answerable(replace(query, graph=rest)):
                behind = listing(" ".join(link) for link in links)
                remedies.append(f"measure the common causes behind {behind}")
                break
    if instruments:
        remedies.append(
            f"use the instrument {' or '.join(map(str, instruments))}, which needs further "
            "assumptions and gives the effect among those whom it moves"
        )
    remedies.append("settle for bounds on the effect (effect_bounds)")
    if not query.experiment:
        remedies.append(f"randomise {listing(query.treatments)}")
    return remedies


def against_selection(query: Query) -> list[str]:
    remedies = with_external(query, "the whole population")
    among = replace(query, population="selected")
    if query.population == "whole" and not query.differs and _answerable(among):
        remedies.append('ask for the effect among the selected, with population="selected"')
    return [*remedies, "collect data on units that were not selected"]


def with_external(query: Query, where: str) -> list[str]:
    """The external columns that would do, if any would."""
    wider = replace(query, external=query.graph.observed, population="whole")
    found = by_adjustment(wider, Question(query.study, query.treatments, query.outcomes))
    if found and found.standardise:
        names = listing(sorted(found.standardise.union(query.given)))
    elif query.differs and isinstance(plan(wider), Plan):
        names = "the graph's observed nodes"
    else:
        return []
    return [f"bring the distribution of {names} in {where}, named with external="]
