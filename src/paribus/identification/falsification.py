"""Test a graph against data, through the independencies that it implies."""

from __future__ import annotations

import math
import os
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from paribus.data import Dataset, open_table
from paribus.data.sampling import generator
from paribus.errors import DataError, GraphError
from paribus.graphs import Edge, Graph, Independence, as_graph
from paribus.graphs.edges import Names, edge
from paribus.results import (
    Bars,
    Bullets,
    Chart,
    Check,
    DiagramEdge,
    Panel,
    Result,
    Section,
    Table,
    recorded,
)
from paribus.results.blocks import Block, Verdict
from paribus.runtime.progress import progress
from paribus.runtime.threads import parallel_map, serial_blas
from paribus.stats.independence import IndependenceTest, independence_test
from paribus.stats.independence_basis import is_discrete
from paribus.stats.wording import p_cell

_MOST_ROWS = 12
_CANDIDATES = 12
# If only a correlation above this would be noticed, passing says little.
_WEAK_POWER = 0.3
# A dependence that better regressions cut below this share may be all their own error.
_STABLE_SHARE = 0.5


@dataclass(frozen=True)
class Finding:
    """One implied independence, tested. `adjusted_p_value` allows for all the others (Holm)."""

    statement: Independence
    strength: float
    p_value: float
    adjusted_p_value: float
    verdict: str
    """`"stands"`, `"fails"`, or `"unclear"` if the dependence fades as the regressions improve."""


@dataclass(frozen=True)
class Doubt:
    """A pair with no edge, and how many of the failed statements an edge there would explain."""

    first: str
    second: str
    explains: int


@dataclass(frozen=True, repr=False, eq=False)
class GraphCheck(Result):
    """The graph's implications tested on data, the worst first."""

    graph: Graph
    findings: tuple[Finding, ...]
    doubts: tuple[Doubt, ...]
    alpha: float
    detectable: float
    """About the smallest partial correlation that the tests would notice four times in five."""
    notes: tuple[str, ...]

    @property
    def violations(self) -> tuple[Finding, ...]:
        return tuple(found for found in self.findings if found.verdict == "fails")

    @property
    def verdict(self) -> Verdict:
        if self.violations:
            return "contradicts"
        clear = {found.verdict for found in self.findings} == {"stands"}
        return "supports" if clear and self.detectable <= _WEAK_POWER else "cannot tell"

    @property
    def title(self) -> str:
        return "Does the graph fit the data?"

    def _summary(self) -> str:
        n = len(self.findings)
        if not n:
            return "The graph implies no independence that these data can test."
        tested = f"{n:,} independenc{'ies' if n > 1 else 'y'} that the graph implies"
        if self.violations:
            return (
                f"The data reject {len(self.violations):,} of the {tested}, after allowing for the "
                "number of tests. With many rows a slight dependence is enough, so look at its "
                "strength."
            )
        if unclear := sum(found.verdict == "unclear" for found in self.findings):
            return (
                f"For {unclear:,} of the {tested}, some dependence shows, but most of it goes as "
                "the conditions are modelled more flexibly. The rest may be a weak edge or a curve "
                "that the models missed."
            )
        return (
            f"The data reject none of the {tested}. A correlation under about "
            f"{self.detectable:.2f} could be missed, and other graphs fit equally well: this tests "
            "neither the direction of most edges nor hidden causes of nodes that share an edge."
        )

    def sections(self) -> Sequence[Section]:
        answer: list[Block] = [Check("Fit to the data", self.verdict, self._summary())]
        if self.doubts:
            rows = [[f"{d.first} and {d.second}", f"{d.explains:,}"] for d in self.doubts]
            caption = "An edge either way, or a hidden common cause, may be missing here."
            answer.append(Table(["Most in doubt", "Failures explained"], rows, caption))
        sections = [Section("Answer", [*answer, self._diagram()])]
        if shown := self.findings[:_MOST_ROWS]:
            rows = [
                [
                    str(found.statement),
                    f"{found.strength:.2f}",
                    p_cell(found.adjusted_p_value),
                    found.verdict,
                ]
                for found in shown
            ]
            caption = "Strength is on the scale of a correlation."
            if len(shown) < len(self.findings):
                caption += f" The worst {len(shown)} of {len(self.findings):,}."
            table = Table(["Implied", "Strength", "Adjusted p", "Verdict"], rows, caption)
            sections.append(Section("Tests", [table, self._chart(shown)]))
        if self.notes:
            sections.append(Section("What was done to the data", [Bullets(self.notes)]))
        return sections

    def _diagram(self) -> Block:
        drawn = self.graph.diagram(paths=())
        names = {node.name for node in drawn.nodes}
        missing = [
            DiagramEdge(d.first, d.second, "tail", "tail", frozenset(["doubt"]))
            for d in self.doubts
            if {d.first, d.second} <= names
        ]
        return replace(drawn, edges=[*drawn.edges, *missing])

    def _chart(self, shown: Sequence[Finding]) -> Chart:
        bars = []
        for label, series in (("fails", 1), ("unclear", 4), ("stands", -1)):
            places = [i for i, f in enumerate(shown) if f.verdict == label]
            lengths = [shown[i].strength for i in places]
            bars += [Bars(places, lengths, 0.7, label.title(), series, horizontal=True)] * bool(
                places
            )
        rows = [f"{found.statement.first} and {found.statement.second}" for found in shown]
        return Chart([Panel(bars, "Dependence that the graph rules out", rows=rows)])

    def facts(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "alpha": self.alpha,
            "violations": len(self.violations),
            "doubts": self.doubts,
            "tests": self.findings,
            "detectable": self.detectable,
            "notes": self.notes,
        }


@recorded
def check_graph(
    data: Any,
    *,
    graph: Graph | str | os.PathLike[str],
    alpha: float = 0.05,
    max_tests: int = 1_000,
    categorical: Names | None = None,
    counts: Any = None,
    weights: Any = None,
    cluster: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> GraphCheck:
    """Test, for each pair of nodes that the graph can separate, that the data do so too.

    A right graph is contradicted with probability at most about `alpha`. A failure given continuous
    columns is tested again with boosted regressions, so that a curve is not taken for an edge. Of
    more than `max_tests` pairs, a random choice is tested.
    """
    if not 0 < alpha < 1 or max_tests < 1:
        raise DataError("alpha must lie between 0 and 1, and max_tests be 1 or more.")
    graph, source, rng = as_graph(graph), open_table(data), generator(random_state)
    graph.require_columns(source.names)
    names = sorted(graph.observed)
    dataset = Dataset.load(
        source, names, counts=counts, weights=weights, cluster=cluster, categorical=categorical
    )
    dataset.features(names)  # Refuses identifiers.
    joined = {(min(a, b), max(a, b)) for a, _, b in graph.edges}
    pairs = [pair for pair in combinations(names, 2) if pair not in joined]
    notes = list(dataset.notes)
    if len(pairs) > max_tests:
        notes.append(
            f"Of {len(pairs):,} pairs without an edge, {max_tests:,} were drawn at random."
        )
        pairs = [pairs[i] for i in sorted(rng.choice(len(pairs), max_tests, replace=False))]
    statements = list(graph.implied_independencies(one_per_pair=True, pairs=pairs))

    def run(chosen: Sequence[Independence], method: str) -> dict[Independence, IndependenceTest]:
        with progress("Testing", len(chosen)) as advance, serial_blas():

            def one(s: Independence) -> IndependenceTest:
                given = sorted(s.given)
                test = independence_test(
                    dataset, s.first, s.second, given, method=method, random_state=random_state
                )
                advance()
                return test

            return dict(zip(chosen, parallel_map(one, chosen, n_jobs), strict=True))

    tests = {s: test for s, test in run(statements, "flexible").items() if test.testable}
    suspects = [
        found.statement
        for found in _holm(tests, alpha)
        if found.verdict == "fails"
        and not all(is_discrete(dataset[name]) for name in found.statement.given)
    ]
    fading = set()
    for statement, second in run(suspects, "boosted").items():
        if second.strength < _STABLE_SHARE * tests[statement].strength:
            fading.add(statement)
        tests[statement] = max(tests[statement], second, key=lambda test: test.p_value)
    if untested := len(statements) - len(tests):
        notes.append(f"{untested:,} implications could not be tested: too few rows vary.")
    if any(dataset[name].missing.any() for name in names):
        notes.append(
            "Each test uses the rows that have all its columns. If values are missing for a "
            "reason, that alone can make a test fail."
        )
    findings = _holm(tests, alpha, fading)
    size = min(
        dataset.sampling.n_independent, np.median([t.effective_size for t in tests.values()] or 1)
    )
    needed = special.ndtri(0.8) - special.ndtri(alpha / 4 / max(len(tests), 1))
    failed = [found.statement for found in findings if found.verdict == "fails"]
    detectable = math.tanh(needed / math.sqrt(size))
    return GraphCheck(graph, findings, _doubts(graph, failed), alpha, detectable, tuple(notes))


def _holm(
    tests: dict[Independence, IndependenceTest], alpha: float, fading: Container[Independence] = ()
) -> tuple[Finding, ...]:
    ranked = sorted(tests.items(), key=lambda item: (item[1].p_value, -item[1].strength))
    raw = np.array([test.p_value for _, test in ranked])
    adjusted = np.minimum(np.maximum.accumulate(raw * np.arange(len(raw), 0, -1)), 1).tolist()
    return tuple(
        Finding(
            s,
            test.strength,
            test.p_value,
            p,
            "stands" if p >= alpha else "unclear" if s in fading else "fails",
        )
        for (s, test), p in zip(ranked, adjusted, strict=True)
    )


def _doubts(graph: Graph, failed: list[Independence]) -> tuple[Doubt, ...]:
    """One missing edge fails many tests, so pick in turn the pair that explains most."""
    doubts: list[Doubt] = []
    while failed and len(doubts) < _MOST_ROWS:
        options = [
            (candidate, _explained(graph, edge(candidate.first, arrow, candidate.second), failed))
            for candidate in failed[:_CANDIDATES]
            for arrow in ("->", "<-", "<->")
        ]
        best, explained = max(options, key=lambda option: len(option[1]))
        explained.add(best)
        doubts.append(Doubt(best.first, best.second, len(explained)))
        failed = [statement for statement in failed if statement not in explained]
    return tuple(doubts)


def _explained(graph: Graph, link: Edge, failed: list[Independence]) -> set[Independence]:
    try:
        mended = graph.with_edges([*graph.edges, link])
        return {s for s in failed if not mended.d_separated(s.first, s.second, s.given)}
    except GraphError:  # That direction makes a cycle.
        return set()
