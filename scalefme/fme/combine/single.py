"""Choosing one rule for one F."""

import numpy as np

from scalefme.engine.execution import map_reduce
from scalefme.engine.progress import warn
from scalefme.engine.tasks import Blocks, fuse_blocks, map_blocks
from scalefme.fme import rules
from scalefme.fme.blockwise import map_once, measure_splits
from scalefme.fme.combine.result import Combined
from scalefme.fme.predictors.protocol import sum_predictors
from scalefme.fme.rules import Rule
from scalefme.fme.sources.single import SingleScores
from scalefme.fme.training.context import Training
from scalefme.fme.training.typical import Typical, find_typical, moments_of


def _is_reached(F: np.ndarray) -> np.ndarray:
    """The solvers leave F at exactly 0 where no label has any effect."""
    return np.asarray(F.any(axis=1))


def _count_unreached(F: np.ndarray) -> int:
    return int((~_is_reached(F)).sum())


def _classes_under(F: np.ndarray, codes: np.ndarray, candidates: list[Rule]) -> np.ndarray:
    return np.column_stack([rules.clamped_classes(rule(F), codes) for rule in candidates])


def _best_rule(training: Training, F: Blocks, typical: Typical) -> Rule:
    """The candidate whose classes cut the graph least, at a price for straying from the shares."""
    problem = training.problem
    counts = training.labels.counts
    shares = training.shares
    candidates = rules.candidates(
        typical.moments(F), typical.sample(F), shares, counts, problem.n_rows
    )
    if training.prior is not None:
        candidates = candidates[-2:]
    classes = map_blocks(_classes_under, F, training.labels.codes, candidates)
    splits = measure_splits(problem.laplacian, classes, len(counts))
    losses = [
        rules.split_loss(cut, splits.total, sizes, shares, counts)
        for cut, sizes in zip(splits.cuts, splits.sizes, strict=True)
    ]
    return candidates[int(np.argmax(losses <= np.min(losses) + 1e-9))]


def apply_rule(training: Training, name: str, scores: SingleScores, decision: str) -> Combined:
    """The one source's F, under the rule named `decision` or, for "auto", the best one."""
    if training.problem.batches:
        warn('batch has no effect unless mu, gamma and decision are all "auto".')
    F = scores.rows
    reached = fuse_blocks(_is_reached, F)
    n_unreached = map_reduce(_count_unreached, F)
    typical = find_typical(training.problem, training.labels, reached, n_unreached)
    if decision == "auto":
        rule = _best_rule(training, F, typical)
    else:
        counts = training.labels.counts
        shares = counts / counts.sum() if training.prior is None else training.prior
        rule = rules.named_rule(decision, moments_of(F, reached), shares)
    tested = training.sample.tested
    return Combined(
        rows=map_once(Rule.__call__, rule, F),
        predictor=sum_predictors([(scores.predictor, rule)], training.problem.statistics.mean),
        weights={name: 1.0},
        left_out=scores.decided[tested],
        fair=scores.fair[tested],
        margins=(
            rules.top_leads(rule(scores.left_out[tested])),
            rules.top_leads(rule(typical.sample(F))),
        ),
        typical=typical,
        rule=rule,
        reached=reached if n_unreached else None,
        n_unreached=n_unreached,
    )
