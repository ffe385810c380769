"""The baseline group's mean outcome, had its group been switched along some paths only."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from paribus.effects.routes.nested import NestedMeans
from paribus.effects.routes.weighting import correction, inverse_weights, require_support
from paribus.effects.targets import TINY
from paribus.fairness.roles import Block
from paribus.stats.estimate import Estimate

BASELINE = 0


def path_mean(nested: NestedMeans, blocks: Sequence[Block]) -> Estimate:
    """The edge g-formula, in which each block of variables responds to its own arm.

    With two blocks it is a nested mean. With more, the same score is nested once more for each
    (Zhou 2022): a regression on what came before, and a weighted mean of its residuals.
    """
    prefixes = [
        tuple(name for names, _ in blocks[:j] for name in names) for j in range(len(blocks))
    ]
    arms, sampling = [arm for _, arm in blocks], nested.sampling
    if len(blocks) == 1:
        return nested.mean(arms[0], arms[0], BASELINE)
    whole = set(nested.mediators)
    stages = [nested if set(p) == whole else replace(nested, mediators=p) for p in prefixes]
    if len(blocks) == 2:
        return stages[1].mean(arms[1], arms[0], BASELINE)
    target, terms = nested.outcome, []
    for j, arm in reversed(list(enumerate(arms))):
        way_out = "Check that no mediator all but gives the group away."
        require_support(stages[j].supports(arm, 1 - arm, BASELINE), "the unfair part", way_out)
        # Bayes' rule turns each earlier block's density ratio into a ratio of odds of the group.
        height = nested.propensity[:, BASELINE]
        for i in (i for i in range(j) if arms[i] != arm):
            before, after = stages[i].posterior + TINY, stages[i + 1].posterior + TINY
            height = (
                height * after[:, 1 - arm] / after[:, arm] * before[:, arm] / before[:, 1 - arm]
            )
        weights = inverse_weights(nested.arms == arm, height, nested.propensity[:, arm], sampling)
        model = stages[j].after.fit(target, arms=nested.arms)
        terms.append(correction(target - model.at(arm), weights, model, sampling))
        target = model.at(arm)
    return sum(terms, Estimate.mean(target, sampling, nested.members(BASELINE)))
