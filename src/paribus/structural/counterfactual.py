"""Unit-level counterfactuals: abduct each unit's noise, act, and predict (Pearl 2009, ch. 7)."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from paribus.data import Dataset, Floats, Mask, open_table
from paribus.errors import DataError, GraphError, NotEstimable, listing
from paribus.results import recorded
from paribus.structural.mechanisms import Additive, Array, Mechanism, Modified, label_array
from paribus.structural.support import require_support
from paribus.structural.worlds import Counterfactuals

if TYPE_CHECKING:
    from paribus.structural.model import StructuralModel

_ENOUGH_VALUES = 100_000
_FEWEST_DRAWS = 20
_MOST_VALUES = 2_000_000
_PARTICLES = (2_000, 100_000)
_FEWEST_PARTICLES = 50


@recorded
def counterfactual(
    model: StructuralModel,
    data: Any,
    do: Mapping[str, Any],
    *,
    along: Iterable[tuple[str, str]] | None = None,
    baseline: Mapping[str, Any] | None = None,
    draws: int | None = None,
    counts: Any = None,
    weights: Any = None,
    random_state: int = 0,
) -> Counterfactuals:
    """What each row's values would have been under `do`. One unit may be a mapping of values.

    With `along`, the change is passed on by those edges only; through every other edge a node sees
    its parent as it was, or as it would be under `baseline` (Pearl's 2001 path-specific effect).

    Discrete, latent and missing values leave a unit's noise uncertain, so there are `draws` of
    each: by default 100,000 over all units, or 20 for each. Unobserved nodes are inferred from
    the observed ones by importance sampling. `counts` and `weights` weigh rows in the summary.
    """
    if not do:
        raise DataError("Say what is changed, as in do={'treatment': 1}.")
    edges = None if along is None else {(a, b) for a, b in along}
    if edges is None and baseline is not None:
        raise DataError("baseline is what the edges outside `along` carry. Give along= too.")
    for a, b in sorted(edges or ()):
        if (a, b) not in model.graph.directed_edges:
            raise GraphError(f"along names {a} -> {b}, which is not an edge of the model.")
    acted, reference = model.intervene(do), model.intervene(baseline or {})
    moved = {*do, *(baseline or ())}
    changing = moved | acted.graph.descendants(moved) | reference.graph.descendants(moved)
    used = [
        (name, world.mechanisms[name])
        for name in sorted(changing)
        for world in [acted, *[reference] * bool(baseline)]
    ]
    abducted = sorted({name for name, new in used if _keeps_noise(new, model.mechanisms[name])})
    needed = {p for _, mechanism in used for p in mechanism.parents}
    needed |= {p for name in abducted for p in (name, *model.mechanisms[name].parents)}

    dataset, observed, missing, mass = _read(model, data, counts, weights)
    n = len(dataset)
    incomplete = np.zeros(n, dtype=bool)
    for name in needed:
        incomplete |= missing[name]
    if draws is None:
        uncertain = incomplete.any() or any(_is_random(m, model.mechanisms[k]) for k, m in used)
        draws = _default_draws(n) if uncertain else 1
    if not isinstance(draws, int | np.integer) or draws < 1:
        raise DataError(f"draws is {draws!r}. Give a whole number, 1 or more.")

    actual = {name: np.tile(observed[name], draws) for name in needed}
    if incomplete.any():
        _infer(model, observed, missing, incomplete, needed, actual, draws, random_state)
    noise = {
        name: mechanism.abduct(actual, actual[name], model.stream(name, random_state, 1))
        for name in abducted
        if not isinstance(mechanism := model.mechanisms[name], Additive) or name in moved
    }

    def rerun(name: str, seen: Mapping[str, Array]) -> Array:
        """A node that was not acted on. Units whose parents are unchanged keep their value."""
        mechanism, own = model.mechanisms[name], actual[name]
        rows = np.logical_or.reduce([seen[p] != actual[p] for p in seen], initial=False)
        if not rows.any():
            return own
        if name in noise:
            kept = noise[name][rows]
        else:  # Additive noise needs no draws, so it is found only for the units that need it.
            was = {p: actual[p][rows] for p in seen}
            kept = mechanism.abduct(was, own[rows], model.stream(name, random_state, 1))
        new = mechanism.apply({p: seen[p][rows] for p in seen}, kept)
        values = own.astype(np.result_type(own, new))
        values[rows] = new
        return values

    def run(world: StructuralModel, otherwise: Mapping[str, Array] | None) -> dict[str, Array]:
        values = dict(actual)
        for name in filter(changing.__contains__, world.graph.topological_order):
            mechanism = world.mechanisms[name]
            seen = {
                p: values[p] if otherwise is None or (p, name) in (edges or ()) else otherwise[p]
                for p in mechanism.parents
            }
            if mechanism is model.mechanisms[name]:
                values[name] = rerun(name, seen)
            elif _keeps_noise(mechanism, model.mechanisms[name]):
                values[name] = mechanism.apply(seen, noise[name])
            else:
                fresh = mechanism.noise(model.stream(name, random_state, 2), n * draws)
                values[name] = mechanism.apply(seen, fresh)
        whole = {name: observed[name] for name in observed if not missing[name].any()}
        require_support(world, whole | {name: column[:n] for name, column in values.items()})
        return values

    before = run(reference, None) if baseline else actual
    after = run(acted, None if edges is None else before)
    values = {
        name: (
            after[name].reshape(draws, n) if name in changing else
            np.broadcast_to(_blanked(observed[name], missing[name]), (draws, n))
        )
        for name in model.graph.nodes
        if name in changing or name in dataset.columns
    }  # fmt: skip
    factual = {name: _blanked(observed[name], missing[name]) for name in dataset.columns}
    notes = list(dataset.notes)
    if incomplete.any():
        unseen = listing(sorted(name for name in needed if missing[name].any()))
        notes.append(f"In {incomplete.sum():,} rows, {unseen} was inferred from the other values.")
    assumptions = [
        f"{name} {model.mechanisms[name].form}."
        for name in abducted
        if model.mechanisms[name].form and name not in do
    ]
    return Counterfactuals(
        acted,
        tuple(do),
        edges,
        factual,
        values,
        mass,
        frozenset(changing),
        tuple(assumptions),
        tuple(notes),
    )


def _default_draws(n: int) -> int:
    return max(_ENOUGH_VALUES // n, min(_FEWEST_DRAWS, _MOST_VALUES // n), 1)


def _keeps_noise(mechanism: Mechanism, original: Mechanism) -> bool:
    return mechanism is original or (isinstance(mechanism, Modified) and mechanism.base is original)


def _is_random(mechanism: Mechanism, original: Mechanism) -> bool:
    """Whether draws can differ: a discrete value does not fix its noise, and new noise is new."""
    if _keeps_noise(mechanism, original):
        return original.levels is not None
    return bool(np.ptp(mechanism.noise(np.random.default_rng(0), 8)))


def _blanked(values: Array, missing: Mask) -> Array:
    if not missing.any():
        return values
    return np.where(missing, None if values.dtype == object else np.nan, values)  # type: ignore[arg-type]


def _read(
    model: StructuralModel, data: Any, counts: Any, weights: Any
) -> tuple[Dataset, dict[str, Array], dict[str, Mask], Floats]:
    """Every node's values in the model's own labels, with a stand-in wherever one is missing."""
    if isinstance(data, Mapping) and all(np.ndim(value) == 0 for value in data.values()):
        model.graph.known(data)
        data = {name: [value] for name, value in data.items()}
        source = open_table(data)
    else:
        source = open_table(data)
        model.graph.require_columns(source.names)
    names = [name for name in model.graph.nodes if name in source.names]
    dataset = Dataset.load(source, names)
    # Rows of no weight are kept, so that the answer lines up with the user's table.
    mass = np.zeros(len(dataset))
    weighed = Dataset.load(source, names[:1], counts=counts, weights=weights)
    mass[weighed.rows] = weighed.sampling.mass
    observed, missing = {}, {}
    for name, mechanism in model.mechanisms.items():
        column = dataset.columns.get(name)
        missing[name] = np.ones(len(dataset), dtype=bool) if column is None else column.missing
        if column is None or missing[name].all():
            observed[name] = label_array(mechanism.levels or [0.0])[np.zeros(len(dataset), int)]
        elif mechanism.levels is None and column.levels is None:
            observed[name] = np.nan_to_num(column.values)
        else:
            labels = [model.value_of(name, label) for label in column.labels]
            observed[name] = label_array(labels)[column.codes]
    return dataset, observed, missing, mass


def _infer(
    model: StructuralModel,
    observed: Mapping[str, Array],
    missing: Mapping[str, Mask],
    rows: Mask,
    needed: set[str],
    actual: dict[str, Array],
    draws: int,
    random_state: int,
) -> None:
    """Fill `actual` with draws of the unobserved nodes given the rest (likelihood weighting)."""
    graph, n = model.graph, len(rows)
    streams = {name: model.stream(name, random_state, 3) for name in graph.nodes}
    chooser = model.stream("", random_state, 4)
    # Rows that lack the same nodes are filled together.
    patterns, pattern = np.unique(
        [missing[name] for name in graph.nodes], axis=1, return_inverse=True
    )
    for number in np.unique(pattern[rows]):
        unseen = {name for name, gap in zip(graph.nodes, patterns[:, number], strict=True) if gap}
        evidence = set(graph.nodes) - unseen
        unseen &= needed | graph.ancestors(needed | evidence)
        witnesses = {name for name in evidence if graph.parents(name) & unseen}
        if tied := [name for name in sorted(unseen) if model.mechanisms[name].stream]:
            raise NotEstimable(
                f"{tied[0]!r} is missing in some rows, and it shares a hidden cause with other "
                "nodes, so the model cannot infer it. Leave those rows out."
            )
        group = np.flatnonzero(rows & (pattern == number))
        size = int(np.clip(_MOST_VALUES // len(group), *_PARTICLES)) if witnesses else draws
        for part in np.array_split(group, -(-len(group) * size // _MOST_VALUES)):
            parents = {p for name in unseen | witnesses for p in graph.parents(name)}
            values = {
                name: observed[name][part].repeat(size) for name in (parents | witnesses) - unseen
            }
            weights = np.ones(len(part) * size)
            for name in graph.topological_order:
                mechanism = model.mechanisms[name]
                if name in unseen:
                    values[name] = mechanism.apply(
                        values, mechanism.noise(streams[name], len(weights))
                    )
                elif name in witnesses:
                    weights *= mechanism.likelihood(values, values[name])
            for i, (row, weight) in enumerate(zip(part, weights.reshape(-1, size), strict=True)):
                share = weight / (weight.sum() or 1.0)
                if witnesses and not 0 < np.sum(share**2) <= 1 / _FEWEST_PARTICLES:
                    raise NotEstimable(
                        f"The values in row {row + 1:,} are so unlikely under the model that "
                        f"{listing(sorted(unseen))} cannot be inferred from them. Check the row."
                    )
                chosen = i * size + chooser.choice(size, draws, replace=bool(witnesses), p=share)
                for name in unseen & needed:
                    kind = np.result_type(actual[name], values[name])
                    actual[name] = actual[name].astype(kind, copy=False)
                    actual[name][row::n] = values[name][chosen]
