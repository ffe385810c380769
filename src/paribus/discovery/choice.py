"""Which method and test suit these columns, and the sentences that say why."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from paribus.data.sampling import generator
from paribus.discovery import bends, extremes
from paribus.discovery.degenerate import refuse_degenerate
from paribus.discovery.dependence import DESCRIPTIONS
from paribus.discovery.evidence import Evidence
from paribus.discovery.finding import Finding
from paribus.discovery.loading import FEWEST_UNITS
from paribus.discovery.methods import Settings, search
from paribus.discovery.notears import SPARSITY, THRESHOLD
from paribus.discovery.scores import Strictness
from paribus.errors import DataError, NotEstimable, listing
from paribus.results import Check
from paribus.runtime import limits

TESTS = ("auto", "linear", "flexible", "boosted")
_MOST_FLEXIBLE_ROWS = 20_000
# A method that was named is not checked for curves beyond this many columns.
_MOST_UNASKED = 15
# Flexible tests grow in number with the cube of the columns. A wide table gets them last, on fewer
# rows, and beyond the widest only if they are asked for.
_WIDE, _WIDEST, _ROWS_IF_WIDE = 40, 100, 5000
_NEARLY_ALL = 0.95
_BENDS_STREAM = 4
_KINDS = {
    "continuous": "All columns are continuous",
    "discrete": "All columns are discrete",
    "mixed": "The columns are continuous and discrete",
}


@dataclass(frozen=True, eq=False)
class Choice:
    """The evidence and settings to search with. `found` is there if choosing already ran it."""

    evidence: Evidence
    settings: Settings
    reason: str
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    found: Finding | None = None


def choose(evidence: Evidence, asked: Settings) -> Choice:
    """`asked` may have "auto" for its method and test. Nothing here depends on units."""
    method, test, kind = asked.method, asked.test, evidence.kind
    reason = "The method was chosen by the caller."
    gappy = evidence.rows.sampling.mean(evidence.complete) < _NEARLY_ALL
    if method == "auto":
        method = "score"
        reason = (
            f"{_KINDS[kind]}, so a score search was used: it weighs all edges together, where "
            "tests pass each error on, and it does not depend on units."
        )
        if test != "auto" or asked.max_conditions is not None:
            method, reason = "pc", "A test or its conditions were named, so PC was used."
        elif kind == "discrete" and gappy and asked.strictness.penalty is None:
            method = "pc"
            reason = f"{_KINDS[kind]} and many rows have gaps, which PC allows for test by test."
    settings = replace(asked, method=method, test=_test(evidence, test))
    _refuse_unsuited(evidence, settings)
    choice = _on_rows(Choice(evidence, settings, reason))
    if kind == "discrete" or test != "auto":
        return choice
    unchecked = _why_unchecked(evidence, asked)
    if unchecked is None or extremes.heavy_tailed(evidence):
        return _checked_for_bends(choice, asked)
    return replace(choice, checks=(*choice.checks, Check("Linearity", "cannot tell", unchecked)))


def _why_unchecked(evidence: Evidence, asked: Settings) -> str | None:
    if evidence.telling_gaps:
        return "The rows without gaps are a selected sample, so it cannot be checked on them."
    if asked.method != "auto" and len(evidence.names) > _MOST_UNASKED:
        return f"For more than {_MOST_UNASKED} columns, only the automatic choice checks it."
    return None


def _test(evidence: Evidence, asked: str) -> str:
    if asked in ("flexible", "boosted"):
        return asked
    if evidence.kind == "discrete" and asked == "auto":
        sampling = evidence.rows.sampling
        return "g" if sampling.weights is None and sampling.cluster is None else "flexible"
    return "fisher" if (evidence.terms.widths == 1).all() else "wilks"


def _checked_for_bends(choice: Choice, asked: Settings, *, ranked: bool = False) -> Choice:
    evidence, settings = choice.evidence, choice.settings
    linear = replace(settings, method="score")
    if settings.method != "score":
        linear = replace(linear, strictness=Strictness())
    found = search(evidence, linear)
    assert found.member is not None
    seen = evidence if asked.interventions is None else asked.interventions.observational(evidence)
    choice = replace(choice, found=found if settings.method == "score" else None)

    def judged(verdict: Any, finding: str) -> Choice:
        return replace(choice, checks=(*choice.checks, Check("Linearity", verdict, finding)))

    if not len(seen.rows) or seen.size < FEWEST_UNITS:
        return judged("cannot tell", "There are too few observational rows to check it.")
    free = asked.method in ("auto", "pc", "fci") and asked.strictness.penalty is None
    scored = cache(extremes.on_normal_scores)

    def on_ranks(why: str) -> Choice:
        refuse_degenerate(scores := scored(evidence))
        note = f"{why} So continuous columns were replaced by the normal scores of their ranks."
        changed = replace(choice, evidence=scores, notes=(*choice.notes, note))
        return _checked_for_bends(changed, asked, ranked=True)

    bend = None if ranked else extremes.doubted_edge(seen, found.member, scored)
    if bend is not None and free:
        return on_ranks(bend)
    if bend is None and (unchecked := _why_unchecked(evidence, asked)):
        return judged("cannot tell", unchecked)
    bend = bend or bends.find_bend(seen, found.member, generator(asked.random_state, _BENDS_STREAM))
    if bend is None:
        return judged(
            "supports",
            "A test that allows for curves found no edge that a linear model misses or invents.",
        )
    if not free:
        return judged("contradicts", f"{bend} The automatic choice of method would allow for that.")
    size = len(evidence.names)
    if size > _WIDE and not ranked and (mended := on_ranks(bend)).settings == settings:
        return mended
    if size > _WIDEST:
        raise NotEstimable(
            f"{bend} So a linear search would give a wrong graph, and one that allows for curves "
            f"is slow on these {size:,} columns. Name at most {_WIDEST} with columns=, or wait for "
            "it with test='flexible', or accept straight lines with method='score'."
        )
    method = "pc" if asked.method == "auto" else asked.method
    reason = f"{_KINDS[evidence.kind]}, but {bend} So the relations were not taken to be linear."
    flexible = Choice(evidence, replace(settings, method=method, test="flexible"), reason)
    curved = _on_rows(flexible, _ROWS_IF_WIDE if size > _WIDE else _MOST_FLEXIBLE_ROWS)
    return replace(curved, notes=(*choice.notes, *curved.notes))


def _on_rows(choice: Choice, most_flexible: int = _MOST_FLEXIBLE_ROWS) -> Choice:
    """Keep the rows that the method can use, and count the rest."""
    evidence, settings = choice.evidence, choice.settings
    by_rows = settings.method in ("pc", "fci") and settings.test not in ("fisher", "wilks")
    whole = settings.method == "lingam" or (settings.method, evidence.kind) == ("score", "discrete")
    if (whole or by_rows) and evidence.telling_gaps:
        finding = f"{evidence.telling_gaps} Leaving out such rows can make false edges near it."
        choice = replace(choice, checks=(Check("Gaps", "contradicts", finding),))
    if whole and not evidence.complete.all():
        units = evidence.rows.sampling.units
        lost, kept = int(units[~evidence.complete].sum()), int(units[evidence.complete].sum())
        gaps = listing(sorted(name for name in evidence.names if evidence.rows[name].missing.any()))
        if kept < max(lost, FEWEST_UNITS):
            raise NotEstimable(
                f"This method needs complete rows, and gaps in {gaps} leave {kept:,} of "
                f"{kept + lost:,}. Use method='pc', which allows for gaps test by test."
            )
        note = f"Dropped {lost:,} units with a gap in {gaps}, as this method needs complete rows."
        return replace(choice, evidence=evidence.among(evidence.complete), notes=(note,))
    slow = by_rows and settings.test != "g"
    if slow and (len(evidence.rows) > most_flexible or evidence.blocks is not None):
        some = evidence.at_most(most_flexible, generator(settings.random_state, 1))
        note = f"The tests are slow, so they used a random {some.rows.sampling.n_units:,} units."
        return replace(choice, evidence=some, notes=(note,))
    return choice


def _refuse_unsuited(evidence: Evidence, settings: Settings) -> None:
    method, names, experiments = settings.method, evidence.names, settings.interventions
    if method in ("notears", "lingam") or evidence.kind != "continuous":
        way_out = "Leave columns out. Continuous ones have a higher limit under method='auto'."
        limits.DISCOVERY_SLOW_VARIABLES.check(len(names), "The search would have", way_out)
    seen = evidence
    if experiments is not None and method != "score":
        seen = experiments.observational(evidence)
        if not len(seen.rows) or seen.size < FEWEST_UNITS:
            raise NotEstimable(
                f"The method {method!r} learns from observational rows first, and nearly every "
                f"label of {experiments.environment!r} is an intervention. Use method='score'."
            )
    if method in ("notears", "lingam") and seen.size <= len(names) + 2:
        raise DataError(
            f"The method {method!r} needs more rows than columns, and there are {seen.size:,.0f} "
            f"for the {len(names):,} columns {listing(sorted(names))}. Use method='auto'."
        )
    if method == "notears" and (huge := evidence.correlations.spread > 1e100).any():
        named = listing(sorted(name for name, big in zip(names, huge, strict=True) if big))
        raise DataError(f"The numbers in {named} are too large to square. Use smaller units.")


def describe(evidence: Evidence, settings: Settings) -> str:
    """What was computed, in a sentence or two."""
    tests = f"with {DESCRIPTIONS[settings.test]} at the level {settings.alpha:g}"
    score = {
        "continuous": "the linear Gaussian BIC",
        "discrete": "the BDeu score",
        "mixed": "the linear Gaussian BIC, with labels as indicators",
    }[evidence.kind]
    cycles = "DAGMA's" if settings.acyclicity == "dagma" else "the matrix exponential's"
    said = {
        "pc": f"It ran order-independent PC, {tests}.",
        "fci": f"It ran FCI, {tests}.",
        "score": f"It searched the orderings of the columns for the best graph by {score}.",
        "notears": f"It minimised squared error with an L1 penalty of "
        f"{settings.strictness.penalty or SPARSITY:g} and {cycles} measure of cycles, and kept "
        f"coefficients of at least {THRESHOLD}.",
        "lingam": f"It ordered the columns by DirectLiNGAM, and chose parents by {score}.",
    }[settings.method]
    if not evidence.complete.all():
        by_rows = settings.method in ("pc", "fci") and settings.test not in ("fisher", "wilks")
        said += (
            " Each test used the rows that have its columns."
            if by_rows
            else " Empty cells were allowed for by expectation–maximisation."
        )
    if evidence.inflation > 1.005 or evidence.rows.sampling.weights is not None:
        said += f" The data count as {evidence.size:,.0f} independent units."
    return said
