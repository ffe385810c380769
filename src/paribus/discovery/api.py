"""`discover`: from a table to the class of graphs that fits it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

from paribus.data import as_names, open_table
from paribus.data.sampling import generator
from paribus.data.sources import Source
from paribus.discovery.caveats import assumptions_of, checks_of, rescaling_check
from paribus.discovery.choice import TESTS, Choice, choose, describe
from paribus.discovery.degenerate import refuse_degenerate, refuse_exact_fits
from paribus.discovery.evidence import Evidence
from paribus.discovery.interventions import Interventions
from paribus.discovery.knowledge import Knowledge
from paribus.discovery.loading import Loaded, Request, gather
from paribus.discovery.methods import METHODS, Settings, search
from paribus.discovery.notears import ACYCLICITY
from paribus.discovery.reference import as_found
from paribus.discovery.result import Discovery
from paribus.discovery.scores import Strictness
from paribus.discovery.stability import measure_stability
from paribus.errors import DataError, NotEstimable, check_choice
from paribus.graphs import Graph, as_graph
from paribus.results import recorded
from paribus.runtime import limits
from paribus.runtime.threads import serial_blas, thread_count

Names = str | Iterable[str] | None
# Unasked, stability is measured only where that takes a second or two.
_RESAMPLES, _FEW_VARIABLES, _FEW_CELLS, _FEWEST_TO_HALVE = 40, 12, 1_000_000, 40
_APPLIES_TO = {
    "test": ("auto", "pc", "fci"),
    "max_conditions": ("auto", "pc", "fci"),
    "penalty": ("auto", "score", "lingam", "notears"),
    "acyclicity": ("notears",),
}


@recorded
def discover(
    data: Any,
    *,
    method: str = "auto",
    columns: Names = None,
    exclude: Names = None,
    required: Any = None,
    forbidden: Any = None,
    tiers: Iterable[Names] | None = None,
    environment: str | None = None,
    interventions: Mapping[Any, Names] | None = None,
    alpha: float | None = None,
    penalty: float | None = None,
    test: str | None = None,
    max_conditions: int | None = None,
    acyclicity: str | None = None,
    resamples: int | None = None,
    reference: Any = None,
    categorical: Names = None,
    continuous: Names = None,
    counts: Any = None,
    weights: Any = None,
    cluster: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Discovery:
    """Learn the class of causal graphs that fits a table, leaving open what the data do.

    Args:
        data: A pandas, Polars or Arrow table, a dict of arrays, a matrix, or a path.
        method: "auto", "score" (a search over orderings), "pc", "fci" (allows hidden common
            causes), "lingam" (directs every edge, if noise is not normal) or "notears".
        columns: The variables; by default every column but identifiers.
        exclude: Columns to leave out.
        required: Edges that are there: pairs `(cause, effect)`, or text such as "a -> b; a -> c".
        forbidden: Edges that are not there. "a -- b" forbids both directions.
        tiers: Lists of columns, from the earliest to the latest. Nothing causes an earlier tier.
        environment: The column that says which experiment a row is from.
        interventions: For each label of `environment` that is an experiment, the columns that it
            targets. Rows with other labels are observational.
        alpha: For PC and FCI, the level of each test, by default 0.01. For a score, in place of
            `penalty`, about the chance that a variable gets a false edge.
        penalty: For a score, an edge's cost in multiples of log n. For NOTEARS, the L1 penalty.
        test: For PC and FCI: "auto", "linear", "flexible" or "boosted".
        max_conditions: For PC and FCI, the most variables that a test conditions on.
        acyclicity: For NOTEARS, the measure of cycles: "dagma" (the default) or "exponential".
        resamples: How many halves of the data to search again, for the stability of each edge.
            By default 40 where that is quick, and otherwise none.
        reference: A graph to measure the distance to.
        categorical: Columns whose numbers are codes.
        continuous: Columns of ten values or fewer whose numbers are amounts, not codes.
        counts: The number of units that each row stands for.
        weights: Survey weights. Their scale does not matter.
        cluster: Labels of groups of rows that are not independent.
        random_state: The seed of the search and of the subsamples.
        n_jobs: The number of threads; by default, every core. It never changes the result.

    Raises:
        DataError: The data or an argument cannot be used, as when columns are collinear.
        GraphError: The prior knowledge contradicts itself.
        NotEstimable: The data are too few, or have too many gaps.
    """
    _check_arguments(locals())
    source, knowledge = open_table(data), Knowledge.read(required, forbidden, tiers)
    environment = None if environment is None else str(environment)
    design = {"counts": counts, "weights": weights, "cluster": cluster}
    design = {role: str(d) if isinstance(d, Integral) else d for role, d in design.items()}
    names = _variables(source, columns, exclude, [environment, *design.values()])
    knowledge.check_names(names)
    knowledge.on(names)
    if reference is not None:  # Refuse a wrong name now, and not after the search.
        reference = as_graph(reference)
        reference.require_columns(names)
    numbers, coded = as_names(continuous), as_names(categorical)
    for name in numbers:
        source.check(name)
        if name in coded:
            raise DataError(f"{name!r} is in both categorical= and continuous=. Keep it in one.")
    request = Request(
        names,
        columns is not None,
        environment,
        names if method in ("notears", "lingam") else numbers,
        design | {"categorical": coded},
        resamples != 0 and (resamples is not None or len(names) <= _FEW_VARIABLES),
        random_state,
        n_jobs,
    )
    settings = Settings(
        method,
        test or "auto",
        Strictness(penalty, alpha),
        max_conditions,
        acyclicity or "dagma",
        knowledge,
        random_state=random_state,
    )
    with serial_blas(with_scipy=method == "notears" or test == "boosted"):
        loaded = gather(source, request)
        evidence = _usable(loaded.evidence, knowledge)
        if environment is not None:
            known = Interventions.read(evidence.rows[environment], interventions, evidence.names)
            settings = replace(settings, interventions=known)
        result = _run(loaded, choose(evidence, settings), resamples)
    return result if reference is None else replace(result, reference=result.distance(reference))


def _check_arguments(given: dict[str, Any]) -> None:
    method = given["method"]
    check_choice("method", method, ("auto", *METHODS))
    check_choice("test", given["test"] or "auto", TESTS)
    check_choice("acyclicity", given["acyclicity"] or "dagma", ACYCLICITY)
    generator(given["random_state"])
    thread_count(given["n_jobs"])
    applies = _APPLIES_TO | {"alpha": ("auto", "pc", "fci", "score", "lingam")}
    for name, methods in applies.items():
        if given[name] not in (None, "auto") and method not in methods:
            raise DataError(f"{name}= does not apply to the method {method!r}. Leave it out.")
    for name in ("alpha", "test", "max_conditions"):
        if given["penalty"] is not None and given[name] not in (None, "auto"):
            raise DataError(f"penalty= and {name}= do not go together. Leave one out.")
    for name, most, rule in (("alpha", 1, "between 0 and 1"), ("penalty", 1e6, "above 0")):
        value = given[name]
        if value is not None and not (isinstance(value, Real) and 0 < float(value) < most):
            raise DataError(f"{name} is {value!r}. Give a number {rule}.")
    for name in ("max_conditions", "resamples"):
        value = given[name]
        if value is not None and not (isinstance(value, Integral) and int(value) >= 0):
            raise DataError(f"{name} is {value!r}. Give a whole number, 0 or more.")
    if (given["environment"] is None) != (given["interventions"] is None):
        raise DataError(
            "environment= and interventions= go together: the column that names each row's "
            "experiment, and the targets of each experiment."
        )


def _variables(source: Source, columns: Names, exclude: Names, roles: list[Any]) -> list[str]:
    taken, dropped = [role for role in roles if isinstance(role, str)], as_names(exclude)
    names = [n for n in source.names if n not in taken] if columns is None else as_names(columns)
    limits.DISCOVERY_VARIABLES.check(
        len(set(names).difference(dropped)), "The search would have", "Name some with columns=."
    )
    for name in [*dropped, *taken, *(() if columns is None else names)]:
        source.check(name)
    for name in set(names) & set(taken):
        raise DataError(f"{name!r} describes the design, so it cannot be in columns= too.")
    return sorted(set(names).difference(dropped))


def _usable(evidence: Evidence, knowledge: Knowledge) -> Evidence:
    for name in sorted({n for pair in knowledge.required for n in pair} - set(evidence.names)):
        raise DataError(
            f"required= names {name!r}, which is constant or an identifier. Leave that edge out."
        )
    refuse_degenerate(evidence)
    return evidence.arranged()


def _run(loaded: Loaded, choice: Choice, resamples: int | None) -> Discovery:
    evidence, settings = choice.evidence, choice.settings
    names, method = evidence.names, settings.method
    found = choice.found or search(evidence, settings)
    if found.member is not None and evidence.kind == "continuous":
        refuse_exact_fits(evidence, found.member)
    graph = as_found(found, names, [*names, *loaded.constant], method)
    if settings.knowledge and (broken := settings.knowledge.broken_by(graph)):
        raise NotEstimable(
            f"No graph that was found obeys the prior knowledge about {', '.join(broken[:5])}. "
            "Check it, or try another method."
        )
    checks = [*choice.checks, *checks_of(found, names, settings)]
    notes, survives, coefficients = [*loaded.notes, *choice.notes], None, None
    if found.n_sampled:
        notes.append(f"The directions were read from a random {found.n_sampled:,} rows.")
    if method == "notears":
        changed = _changed_by_rescaling(evidence, settings, graph)
        checks.insert(0, rescaling_check(changed, len(graph.edges)))
        survives = not changed
        coefficients = {(names[a], names[b]): w for (a, b), w in found.weights.items()}
    resamples = _resamples(evidence, settings, resamples)
    return Discovery(
        graph,
        method,
        choice.reason,
        describe(evidence, settings),
        tuple(sorted(evidence.discrete)),
        loaded.n_units,
        loaded.n_clusters,
        tuple(checks),
        tuple(assumptions_of(evidence, settings)),
        tuple(notes),
        bool(settings.knowledge or settings.interventions or method == "lingam"),
        resamples,
        measure_stability(evidence, settings, graph, resamples) if resamples else (),
        coefficients=coefficients,
        survives_rescaling=survives,
    )


def _changed_by_rescaling(evidence: Evidence, settings: Settings, graph: Graph) -> int:
    other = search(evidence, replace(settings, rescaled=True))
    edges = set(as_found(other, evidence.names, graph.nodes, "notears").edges) ^ set(graph.edges)
    return len({frozenset([link.source, link.target]) for link in edges})


def _resamples(evidence: Evidence, settings: Settings, asked: int | None) -> int:
    enough = min(evidence.size, evidence.rows.sampling.n_independent) >= _FEWEST_TO_HALVE
    if asked and not enough:
        raise NotEstimable(
            f"Halving the data needs {_FEWEST_TO_HALVE} independent units or clusters, and there "
            "are fewer. Leave resamples= out."
        )
    if asked is not None:
        return int(asked)
    by_summary = settings.method == "score" or (
        settings.method in ("pc", "fci") and settings.test in ("fisher", "wilks", "g")
    )
    cells = 0 if evidence.blocks is not None else len(evidence.rows) * len(evidence.terms.shift)
    cells *= 1 if evidence.complete.all() and evidence.kind != "discrete" else 10
    small = len(evidence.names) <= _FEW_VARIABLES and cells <= _FEW_CELLS
    return _RESAMPLES * (enough and by_summary and small and settings.interventions is None)
