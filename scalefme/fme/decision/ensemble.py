"""The default decision's first half: an average of members that fail in different places.

A *source* is a table of class scores: FME at two settings, and a logistic regression. A *member*
is a source under one of `rules.member_rules`. docs/tuning.md gives the reasons and the formula.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr, softmax

from scalefme import constants
from scalefme.core.layout import PlacedLabels
from scalefme.engine.execution import map_reduce
from scalefme.engine.tasks import Blocks, map_blocks
from scalefme.evaluation.kmeans import cluster_sums
from scalefme.fme.compact import Compact
from scalefme.fme.decision import rules
from scalefme.fme.decision.evidence import LeftOut, effective_count, measure_splits
from scalefme.fme.decision.rules import Rule
from scalefme.fme.decision.typical import Typical
from scalefme.fme.problem import Problem


@dataclass(frozen=True, eq=False)
class Evidence:
    """The arrays are sources x rules."""

    merit: np.ndarray  # a smooth form of the left-out accuracy, from -1 to 1
    cut: np.ndarray  # `rules.log_cut` of a member's classes
    divergence: np.ndarray  # of their sizes from the expected shares
    separation: np.ndarray  # the share of whitened variance that their means explain
    n_tested: float  # left-out labels, as an effective count
    counts: np.ndarray  # of each class's labels
    n_rows: int
    on_whole_graph: float = 0.0  # as in `LeftOut`

    def context(self) -> np.ndarray:
        """The kind of problem, in numbers from 0 to about 1."""
        best = self.cut.min()
        roughness, cleanness = np.sqrt(min(1, np.exp(best))), np.clip(-best - 3.5, 0, 3) / 2
        size = np.clip(np.log(self.n_rows / 2500), 0, 3) / 3
        scarcity, fewness = np.mean(1 / self.counts), 1 / (len(self.counts) - 1)
        return np.array([1, scarcity, roughness, cleanness, size, fewness])

    def graph_trust(self) -> float:
        """From 0 to 1: is the graph a large and clean one, on which the labels reach each other?"""
        return self.on_whole_graph * float(np.interp(-self.cut.min(), constants.DENSE_CUTS, (0, 1)))

    def terms(self) -> np.ndarray:
        merit = self.merit * self.n_tested**constants.MERIT_EXPONENT
        return np.dstack([merit, self.cut, self.divergence, np.log(self.separation + 0.05)])


class Gains(NamedTuple):
    """How much each kind of evidence adds to a row's scores."""

    average: float
    neighbors: float
    means: float
    estimated_shares: float
    expected_shares: float


@dataclass(frozen=True, eq=False)
class Average:
    weights: np.ndarray  # sources x rules
    rules: list[Rule]  # for each source: the average is the sum of these
    gains: Gains


def member_weights(evidence: Evidence) -> np.ndarray:
    """A softmax over each source's rules, times one over the sources."""
    context, terms = evidence.context(), evidence.terms()
    logits = terms @ (constants.RULE_EVIDENCE @ context) + constants.RULE_PRIORS @ context
    logits[0] += constants.GRAPH_RULE_PRIORS @ context
    of_rules = softmax(logits, axis=1)
    logits = np.einsum("sr,srt,t->s", of_rules, terms, constants.SOURCE_EVIDENCE @ context)
    logits[0] += constants.DENSE_GRAPH_PRIOR * evidence.graph_trust()
    return softmax(logits + constants.SOURCE_PRIORS[: len(terms)] @ context)[:, None] * of_rules


def _gains(evidence: Evidence, weights: np.ndarray) -> Gains:
    on_graph, on_balanced = weights[0].sum(), weights[:, rules.MEMBERS.index("balanced")].sum()
    values = constants.GAINS @ np.append(evidence.context(), [on_graph, on_balanced])
    return Gains(*np.exp(values[:3]), *values[3:])


def _member_classes(
    codes: np.ndarray, members: list[list[Rule]], *sources: np.ndarray
) -> np.ndarray:
    pairs = zip(sources, members, strict=True)
    classes = [rules.clamped_classes(rule(F), codes) for F, own in pairs for rule in own]
    return np.column_stack(classes).astype(np.int32)


def _class_sums(classes: np.ndarray, rows: np.ndarray, n_classes: int) -> np.ndarray:
    return np.array([cluster_sums(rows, own, n_classes)[0] for own in classes.T])


def _members(source: Blocks, typical: Typical, shares: np.ndarray) -> list[Rule]:
    """Scaled alike, so that a weight means the same for each."""
    moments, scaled = typical.moments(source), []
    for rule in rules.member_rules(moments, typical.sample(source), shares):
        deviation, level = rules.deviation_under(rule, moments), rule(moments.mean).mean()
        scaled.append(Rule(rule.scale / deviation, (rule.offset - level) / deviation))
    return scaled


def _gather_evidence(
    problem: Problem,
    labels: PlacedLabels,
    compact: Compact,
    classes: Blocks,
    left_out: LeftOut,
    shares: np.ndarray,
) -> Evidence:
    n_classes = len(shares)
    splits = measure_splits(problem.laplacian, classes, n_classes)
    sums, sizes = map_reduce(_class_sums, classes, compact.rows, n_classes), splits.sizes
    explained = (sums**2 / sizes[:, :, None]).sum(axis=1) @ (1 / (compact.variances + 1e-4))
    weights = left_out.weights(sizes.mean(axis=0))
    margins = [rules.margins(scores, left_out.codes) for scores in left_out.scores[: len(sizes)]]
    measures = (
        np.tanh(4 * np.array(margins)) @ weights,
        splits.log_cuts(),
        np.sqrt(rel_entr(shares, sizes / problem.n_rows).sum(axis=1).clip(0)),
        (explained / problem.n_rows / min(n_classes - 1, len(compact.variances))).clip(0, 1),
    )
    merit, cut, divergence, separation = np.reshape(measures, (4, -1, len(rules.MEMBERS)))
    n_tested = effective_count(weights)
    return Evidence(
        merit,
        cut,
        divergence,
        separation,
        n_tested,
        labels.counts,
        problem.n_rows,
        left_out.on_whole_graph,
    )


def average_members(
    problem: Problem,
    labels: PlacedLabels,
    sources: list[Blocks],
    compact: Compact,
    typical: Typical,
    left_out: LeftOut,
    shares: np.ndarray,
) -> Average:
    members = [_members(source, typical, shares) for source in sources]
    classes = map_blocks(_member_classes, labels.codes, members, *sources).cached()
    evidence = _gather_evidence(problem, labels, compact, classes, left_out, shares)
    classes.release(for_good=True)
    weights = member_weights(evidence)
    summed = np.einsum("sr,srpc->spc", weights, np.array(members))
    return Average(weights, [Rule(*parts) for parts in summed], _gains(evidence, weights))
