"""The default decision: a weighted average of sources that fail in different places, refined.

docs/tuning.md gives the reasons and the formula.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from scalefme.engine.tasks import Blocks, add, fuse_blocks
from scalefme.fme import rules
from scalefme.fme.blockwise import Stage, map_once
from scalefme.fme.combine.members import gather_evidence, member_rules
from scalefme.fme.combine.refinement import refine
from scalefme.fme.combine.result import Combined
from scalefme.fme.combine.weights import Gains, choose_gains, member_weights
from scalefme.fme.compact import Compact
from scalefme.fme.predictors.protocol import sum_predictors
from scalefme.fme.rules import Rule
from scalefme.fme.sources.protocol import SourceScores
from scalefme.fme.training.context import Training
from scalefme.fme.training.offsets import find_batches


@dataclass(frozen=True, eq=False)
class _Average:
    rows: Blocks  # the sum of the sources, each under its rule
    rules: list[Rule]
    weights: np.ndarray  # of the sources
    gains: Gains


def _weighted_rule(members: list[Rule], weights: np.ndarray) -> Rule:
    scale = weights @ [rule.scale for rule in members]
    return Rule(scale, weights @ [rule.offset for rule in members])


def _sum_under(summed: list[Rule], *sources: np.ndarray) -> np.ndarray:
    return add(*(rule(F) for rule, F in zip(summed, sources, strict=True))).astype(np.float32)


def _average(training: Training, sources: list[SourceScores], compact: Compact) -> _Average:
    rows = [source.rows for source in sources]
    with Stage(*rows) as stage:
        members = [member_rules(training, *own) for own in training.typical.describe(*rows)]
        evidence = gather_evidence(training, sources, members, compact)
        weights = member_weights(evidence)
        summed = list(map(_weighted_rule, members, weights))
        average = stage.result(_sum_under, summed, *rows)
    return _Average(average, summed, weights.sum(axis=1), choose_gains(evidence, weights))


def _without_batches(
    training: Training, sources: list[SourceScores]
) -> tuple[list[SourceScores], Compact]:
    """The scores and the compact rows, with any offsets between batches evened out."""
    batches = training.once(find_batches).batches
    if batches is None:
        return sources, training.problem.compact
    codes = training.labels.codes
    aligned = [replace(s, rows=batches.align(s.rows, codes, rescale=True)) for s in sources]
    return aligned, batches.align_compact(training)


def combine_sources(training: Training, scores: Mapping[str, SourceScores]) -> Combined:
    """Weigh the sources by the evidence, and let the rows' guesses inform each other."""
    sources, compact = _without_batches(training, list(scores.values()))
    average = _average(training, sources, compact)

    identity = rules.identity(len(training.shares))
    ((moments, sample),) = training.typical.describe(average.rows)
    gain = average.gains.average * rules.standardized(identity, moments).scale[0]
    with Stage(average.rows):
        first = fuse_blocks(np.multiply, average.rows, np.float32(gain))
        rows, by_size = refine(training, compact, first, average.gains)
    if training.prior is not None:
        offset = rules.offset_for_shares(training.typical.sample(rows), training.prior)
        rows = map_once(np.add, rows, offset)
        by_size = by_size + offset

    terms = [
        (source, Rule(gain * rule.scale, gain * rule.offset))
        for source, rule in zip(sources, average.rules, strict=True)
    ]
    fair = add(*(rule(source.left_out[training.sample.tested]) for source, rule in terms))
    predictors = [(source.predictor, rule) for source, rule in terms]
    return Combined(
        rows=rows,
        predictor=sum_predictors(predictors, training.problem.statistics.mean),
        weights=dict(zip(scores, average.weights.tolist(), strict=True)),
        left_out=fair + by_size,
        fair=fair,
        margins=(rules.top_leads(fair), rules.top_leads(sample * np.float32(gain))),
        typical=training.typical,
        batches=training.once(find_batches).batches,
    )
