"""Running one method on some evidence: on all the data, or on a subsample."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from paribus.data.sampling import generator
from paribus.discovery import exact, notears
from paribus.discovery.dependence import tests_of
from paribus.discovery.evidence import Evidence
from paribus.discovery.fci import CIRCLE, HEAD, fci
from paribus.discovery.finding import Finding, class_of, edges_of
from paribus.discovery.interventions import Interventions
from paribus.discovery.knowledge import Constraints, Knowledge
from paribus.discovery.lingam import lingam
from paribus.discovery.ordering import OrderSearch, best_explained_first, ordered
from paribus.discovery.pc import pc
from paribus.discovery.scores import LinearScore, Score, Strictness, TableScore
from paribus.graphs.equivalence import Pattern

METHODS = ("pc", "fci", "score", "notears", "lingam")
ALPHA = 0.01
_SEARCH_STREAM = 2


@dataclass(frozen=True)
class Settings:
    """A method with all its choices made. A search that is not `thorough` restarts less often.

    `rescaled` gives every column unit variance or, if they have it, halves and doubles some.
    """

    method: str
    test: str = "fisher"
    strictness: Strictness = Strictness()  # noqa: RUF009  (it is frozen)
    max_conditions: int | None = None
    acyclicity: str = "dagma"
    knowledge: Knowledge = Knowledge()  # noqa: RUF009
    interventions: Interventions | None = None
    random_state: int = 0
    thorough: bool = True
    rescaled: bool = False

    @property
    def alpha(self) -> float:
        return self.strictness.alpha or ALPHA


def search(evidence: Evidence, settings: Settings) -> Finding:
    constraints, experiments = settings.knowledge.on(evidence.names), settings.interventions
    rng = generator(settings.random_state, _SEARCH_STREAM)
    if settings.method == "score":
        return _by_score(evidence, settings, constraints, rng)
    seen = evidence if experiments is None else experiments.observational(evidence)
    if settings.method == "fci":
        return _by_fci(seen, evidence, settings, constraints)
    if settings.method == "pc":
        tests = tests_of(seen, settings.test, settings.alpha, settings.random_state)
        found = pc(tests, constraints, settings.max_conditions)
    elif settings.method == "lingam":
        orders = OrderSearch(_score(seen, settings), constraints, seen.n_jobs)
        found = lingam(seen, orders, rng, _restarts(seen, settings))
    else:
        found = _by_notears(seen, settings, constraints)
    return found if experiments is None else _after_experiments(found, evidence, settings)


def _by_notears(evidence: Evidence, settings: Settings, constraints: Constraints) -> Finding:
    found = evidence.correlations
    spread = found.spread
    if settings.rescaled:
        standard = np.allclose(spread, 1, rtol=0.1)
        spread = np.resize([0.5, 1.0, 2.0] if standard else [1.0], len(spread))
    sparsity = settings.strictness.penalty or notears.SPARSITY
    weights = notears.notears(
        found.matrix * np.outer(spread, spread), constraints, settings.acyclicity, sparsity
    )
    parents: dict[int, set[int]] = {node: set() for node in range(len(spread))}
    for a, b in weights:
        parents[b].add(a)
    return Finding(edges_of(class_of(parents, constraints)), parents, weights=weights)


def _score(evidence: Evidence, settings: Settings) -> Score:
    if evidence.kind == "discrete":
        return TableScore(evidence.counts, settings.strictness)
    return LinearScore(evidence.correlations, settings.strictness)


def _restarts(evidence: Evidence, settings: Settings) -> int:
    """Tables of counts have many more local optima than linear models, and small graphs few."""
    size = len(evidence.names)
    restarts = min(size, 40, 1600 // size) if evidence.kind == "discrete" else size * (size <= 30)
    if not settings.thorough:
        return min(restarts // 4, 4)
    return restarts


def _by_score(
    evidence: Evidence, settings: Settings, constraints: Constraints, rng: np.random.Generator
) -> Finding:
    experiments, known = settings.interventions, None
    if experiments is None:
        score = _score(evidence, settings)
    else:
        score = experiments.score(evidence, lambda group: _score(group, settings))
        known = experiments.parted(evidence.names)
    if isinstance(score, LinearScore) and exact.affordable(score.correlations):
        parents = exact.best_graph(score, constraints)
        return Finding(edges_of(class_of(parents, constraints)), parents)
    places = np.arange(len(evidence.names), dtype=np.float64)
    if evidence.kind != "discrete" and evidence.correlations.plain:
        places = best_explained_first(evidence.correlations.matrix, evidence.size)
    orders = OrderSearch(score, constraints, evidence.n_jobs, known)
    orders.place(ordered(constraints.before, places))
    orders.improve(rng, _restarts(evidence, settings))
    parents = orders.graph()
    return Finding(edges_of(class_of(parents, constraints, known)), parents)


def _by_fci(
    seen: Evidence, evidence: Evidence, settings: Settings, constraints: Constraints
) -> Finding:
    tests = tests_of(seen, settings.test, settings.alpha, settings.random_state)
    marks = fci(tests, constraints, settings.max_conditions)
    if settings.interventions is not None:
        at = marks.at
        for target, other, causes in settings.interventions.verdicts(
            evidence,
            lambda node: [b for b in at[node] if at[b][node] == CIRCLE],
            lambda node: [b for b in at[node] if at[b][node] != HEAD],
            settings.alpha,
        ):
            if causes:
                marks.cause(target, other)
            else:
                marks.head(other, target)
            marks.close()
    return marks.finding()


def _after_experiments(found: Finding, evidence: Evidence, settings: Settings) -> Finding:
    assert settings.interventions is not None
    directed, undirected = ([(a, b) for a, k, b in found.edges if k == w] for w in ("->", "--"))
    pattern = Pattern(range(len(evidence.names)), directed, undirected)

    def open_edges(node: int) -> list[int]:
        return sorted(pattern.neighbours[node])

    def onward(node: int) -> list[int]:
        return sorted(pattern.neighbours[node] | pattern.children[node])

    verdicts = settings.interventions.verdicts(evidence, open_edges, onward, settings.alpha)
    for target, other, causes in verdicts:
        a, b = (target, other) if causes else (other, target)
        # The choice is kept only if what follows from it agrees with the tiers.
        trial = Pattern(pattern.parents, pattern.directed, pattern.undirected)
        trial.orient(a, b)
        if _in_order(trial.closed([a, b]), settings.knowledge.on(evidence.names)):
            pattern = trial
    return replace(found, edges=edges_of(pattern))


def _in_order(pattern: Pattern[int], constraints: Constraints) -> bool:
    arrows = constraints.before.copy()
    for a, b in pattern.directed:
        arrows[a, b] = True
    return len(ordered(arrows, np.zeros(len(arrows)))) == len(arrows)
