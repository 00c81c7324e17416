"""Several labels a row: one logistic regression over all left-out cells weighs the sources."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from scalefme import constants
from scalefme.core.layout import PlacedLabels
from scalefme.data.labels import targets_of
from scalefme.engine.tasks import fuse_blocks
from scalefme.fme.assess.novelty import measure_novelty
from scalefme.fme.guidance.knowledge import Known
from scalefme.fme.rules import Rule
from scalefme.fme.sources.protocol import ScoreSource, SourceScores
from scalefme.fme.targets.predictors import TagReadout
from scalefme.fme.targets.results import Estimation, average, resampled_ratio
from scalefme.fme.targets.sources import FlexibleSource, KernelSource, NameSource, TreeSource
from scalefme.fme.training.context import Training, sample_targets
from scalefme.fme.training.leave_one_out import Setting
from scalefme.fme.training.methods import Flexible

_NEWTON_STEPS = 30
_LEAST_FOR_SUSPECTS = 3  # other rows that have the label
_SUSPECT_ODDS = 20.0


def _rarity(hits: np.ndarray, counts: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Each label's log odds before a row is seen, and the gain that evens out its scores."""
    share = (hits + 0.5) / (counts + 0.5 / rate)
    return logit(share), np.sqrt(rate * (1 - rate) / (share * (1 - share) + 0.5 / (counts + 1)))


def _stack(
    features: np.ndarray, y: np.ndarray, offsets: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """The weights, which stay near the `prior`. The last feature is the constant."""
    penalty = np.append(np.full(len(prior) - 1, constants.TAG_PRIOR_STRENGTH), 0.1)
    weights = np.zeros(len(prior))
    for _ in range(_NEWTON_STEPS):
        probabilities = expit(features @ weights + offsets)
        curvature = (features.T * probabilities * (1 - probabilities)) @ features + np.diag(penalty)
        slope = features.T @ (probabilities - y) + penalty * (weights - prior)
        step = np.linalg.solve(curvature, slope)
        weights -= step / max(1, abs(step).max())
        if abs(step).max() < 1e-8:
            break
    return weights


def best_threshold(logits: np.ndarray) -> float:
    """The one with the highest micro-F1, if the probabilities are right."""
    logits = np.sort(logits.ravel())[::-1]
    hits = expit(logits).cumsum()
    return float(logits[np.argmax(hits / (np.arange(1, len(hits) + 1) + hits[-1]))] - 1e-6)


def _account(predicted: np.ndarray, Y: np.ndarray) -> dict[str, object]:
    hits, marks = 2.0 * (predicted & (Y == 1)), 1.0 * (predicted & (Y == Y)) + (Y == 1)
    used = marks.any(axis=0)
    # One row that is all right, and one all wrong, keep a few lucky labels from promising much.
    size = max(marks.sum(axis=1).mean(), 1)
    numerators, denominators = (own.sum(axis=1) for own in (hits, marks))
    return {
        "f1_interval_": resampled_ratio(
            np.r_[numerators, size, 0], np.r_[denominators, size, size]
        ),
        "loo_micro_f1_": float(hits.sum() / max(marks.sum(), 1)),
        "loo_macro_f1_": float(np.sum(hits.sum(axis=0)[used] / marks.sum(axis=0)[used]))
        / max(used.sum(), 1),
    }


def _suspects(
    logits: np.ndarray, Y: np.ndarray, priors: np.ndarray, hits: np.ndarray
) -> np.ndarray:
    """Places among the sample's labels: a likely label is missing, or one is very unlikely."""
    bar = np.log(_SUSPECT_ODDS)
    against = np.where(Y == 1, np.minimum(priors - logits + bar / 2, -logits), logits)
    worst = np.where((Y == Y) & (hits >= _LEAST_FOR_SUSPECTS), against, -np.inf).max(axis=1)
    order = np.argsort(-worst, kind="stable")
    return order[worst[order] > bar]


def _certainty(logits: np.ndarray, threshold: float) -> np.ndarray:
    doubt = np.exp(-abs(logits - threshold)).sum(axis=1)
    return np.column_stack([np.zeros(len(doubt)), 1 / (1 + doubt)])


@dataclass(frozen=True)
class SeveralLabels:
    """The plan of `MultiLabelFME`."""

    method: Flexible
    task: ClassVar[str] = "multilabel"

    def encode(self, labels: PlacedLabels) -> PlacedLabels:
        """1 and 0 serve as they are."""
        return labels

    def sources(self, known: Known) -> list[ScoreSource]:
        """With mu and gamma given, the paper's model alone."""
        if self.method.mu is not None:
            return [FlexibleSource("fme", self.method)]
        return [
            FlexibleSource("graph", self.method, (Setting(*constants.TARGET_GRAPH),)),
            FlexibleSource("linear", self.method, (Setting(*constants.TAG_LINEAR),)),
            KernelSource(constants.TAG_NOISES),
            TreeSource(only_for_tables=True),
            *([] if known.directions is None else [NameSource(known.directions)]),
        ]

    def decide(
        self, training: Training, scores: Mapping[str, SourceScores], given: PlacedLabels, _: object
    ) -> Estimation:
        """A left-out cell is judged by counts that leave it out too."""
        targets = targets_of(given)
        Y = training.once(sample_targets)
        known = Y == Y
        rate = (targets.sums.sum() + 0.5) / (targets.counts.sum() + 1)
        priors, gains = _rarity(targets.sums, targets.counts, rate)
        hits = targets.sums - np.nan_to_num(Y)
        own_priors, own_gains = _rarity(hits, targets.counts - known, rate)

        rules, features, samples = {}, [], []
        described = training.typical.describe(*(own.rows for own in scores.values()))
        for (name, own), (moments, sample) in zip(scores.items(), described, strict=True):
            unit = np.sqrt(np.mean(moments.deviation**2))
            scale = 1 / unit if unit > 1e-9 else 0.0
            gain, own_gain = (np.ones(len(gains)),) * 2 if name == "names" else (gains, own_gains)
            rules[name] = Rule(scale * gain, -moments.mean * scale * gain)
            features.append((own.left_out - moments.mean) * scale * own_gain)
            samples.append(rules[name](sample))
        cells = np.stack([*features, np.ones(Y.shape)], axis=-1)
        share = constants.TAG_PRIOR_WEIGHT / len(scores.keys() - {"names"})
        prior = [constants.TAG_PRIOR_NAMES if name == "names" else share for name in scores]
        *weights, constant = _stack(cells[known], Y[known], own_priors[known], np.r_[prior, 0])
        offsets = (priors + constant) / len(weights)
        for name, weight in zip(scores, weights, strict=True):
            rules[name] = Rule(weight * rules[name].scale, weight * rules[name].offset + offsets)
        combined = average(training, scores, rules, dict(zip(scores, np.abs(weights), strict=True)))

        threshold = best_threshold(np.tensordot(weights, samples, 1) + priors + constant)
        whole = Y[known.all(axis=1)]
        readout = TagReadout(threshold, bool(len(whole) and whole.any(axis=1).all()))
        logits = cells @ np.r_[weights, constant] + own_priors
        predicted = readout(logits, None)["labels"]
        suspects = _suspects(logits, Y, own_priors, hits)
        return Estimation(
            training=training,
            scores=dict(scores),
            labels=given,
            combined=combined,
            readout=readout,
            novelty=measure_novelty(training.job, training.problem, given),
            certainty=fuse_blocks(_certainty, combined.rows, threshold),
            suspects=training.sample.rows[training.sample.labelled][suspects].astype(np.int64),
            suggested=predicted[suspects].astype(np.int8),
            attributes={"classes_": targets.names} | _account(predicted, Y),
            notes={},
            keeps_given=self.method.mu is None,
        )
