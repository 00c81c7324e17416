"""A number for each row: the left-out errors weigh the sources, and set the intervals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.optimize import nnls
from scipy.special import stdtrit

from scalefme import constants
from scalefme.core.layout import PlacedLabels
from scalefme.data.labels import targets_of
from scalefme.engine.tasks import fuse_blocks
from scalefme.fme.assess.novelty import measure_novelty
from scalefme.fme.blockwise import at_rows
from scalefme.fme.guidance.knowledge import Known
from scalefme.fme.rules import Rule
from scalefme.fme.sources.protocol import ScoreSource, SourceScores
from scalefme.fme.targets.predictors import ValueReadout
from scalefme.fme.targets.results import Estimation, average, resampled_ratio
from scalefme.fme.targets.sources import FlexibleSource, KernelSource, TreeSource, grow_extra_trees
from scalefme.fme.training.context import Training, sample_targets
from scalefme.fme.training.leave_one_out import Setting
from scalefme.fme.training.methods import Flexible
from scalefme.prepare.tables.numbers import Scale, apply_scale, learn_scale

COVERAGE = 0.9
_SUSPECT_MARGINS, _MOST_WIDENING = 2.5, 1.5
_PLOTTED = 500


def _scaled(Y: np.ndarray, scale: Scale) -> np.ndarray:
    return np.where(np.isnan(Y), np.nan, apply_scale(Y, scale))


def _stack(features: np.ndarray, y: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Weights that are not negative, and that few labels leave near the `prior`."""
    noise = np.sqrt(constants.VALUE_PRIOR_STRENGTH * np.mean((features @ prior - y) ** 2)) + 1e-9
    penalties = noise * np.vstack([np.eye(len(prior)), np.full(len(prior), 2)])
    return nnls(np.vstack([features, penalties]), np.r_[y, penalties @ prior])[0]


def conformal_quantile(ratios: np.ndarray) -> float:
    """A little above the usual one, since a user has one draw of few labels and not their mean."""
    count = len(ratios)
    rank = math.ceil((count + 1) * (COVERAGE + constants.COVERAGE_SPARE / math.sqrt(count)))
    if rank <= count:
        return float(np.sort(ratios)[rank - 1])
    by_student = stdtrit(max(count - 1, 1), (1 + COVERAGE) / 2) * np.sqrt(np.mean(ratios**2))
    return float(max(ratios.max(), by_student))


def _account(predicted: np.ndarray, y: np.ndarray) -> dict[str, object]:
    errors = abs(predicted - y)
    # Errors have a long tail, which a few of them understate.
    low, high = resampled_ratio(np.append(errors, errors.max()), np.ones(len(y) + 1))
    return {
        "error_": float(errors.mean()),
        "error_interval_": (min(low, resampled_ratio(errors, np.ones(len(y)))[0]), high),
        "loo_r2_": float(1 - np.mean(errors**2) / y.var()) if y.var() else math.nan,
    }


def _certainty(spread: np.ndarray) -> np.ndarray:
    return np.column_stack([np.zeros(len(spread)), 1 / (1 + spread)])


@dataclass(frozen=True)
class OneNumber:
    """The plan of `FMERegressor`."""

    method: Flexible
    task: ClassVar[str] = "regression"

    @property
    def _is_fixed(self) -> bool:
        return self.method.mu is not None

    def _scale(self, labels: PlacedLabels) -> Scale:
        """Bent where a column would be, but only in its tails, since errors count in y's units."""
        targets = targets_of(labels)
        values, center = targets.sample, float(np.median(targets.sample))
        gaps = abs(values - center)
        width = constants.VALUE_BEND * gaps.clip(max=np.quantile(gaps, 0.95, method="lower")).mean()
        if self._is_fixed or not width or not learn_scale(values, *targets.span).width:
            return Scale(0, 0, 0, values.mean(), values.std() or 1)
        bent = np.arcsinh((values - center) / width)
        return Scale(0, center, width, bent.mean(), bent.std())

    def encode(self, labels: PlacedLabels) -> PlacedLabels:
        """About 0, with a deviation of 1, and bent if it is skewed."""
        return replace(labels, Y=fuse_blocks(_scaled, labels.Y, self._scale(labels)))

    def sources(self, known: Known) -> list[ScoreSource]:
        """With mu and gamma given, the paper's model alone."""
        if self._is_fixed:
            return [FlexibleSource("fme", self.method)]
        linear = tuple(Setting(*own) for own in constants.VALUE_LINEAR)
        return [
            FlexibleSource("graph", self.method, (Setting(*constants.TARGET_GRAPH),)),
            FlexibleSource("linear", self.method, linear),
            KernelSource(constants.VALUE_NOISES),
            TreeSource(only_for_tables=False),
        ]

    def _rules(self, training: Training, scores: Mapping[str, SourceScores]) -> dict[str, Rule]:
        if self._is_fixed:
            return {name: Rule(np.ones(1), np.zeros(1)) for name in scores}
        y = training.once(sample_targets)[:, 0]
        means = np.array([training.typical.moments(own.rows).mean[0] for own in scores.values()])
        features = np.hstack([own.left_out for own in scores.values()]) - means
        prior = np.array([name != "graph" for name in scores]) / (len(scores) - 1)
        weights = _stack(features - features.mean(axis=0), y - y.mean(), prior)
        # Labelled rows need not be typical ones, so the level is where their errors cancel.
        offsets = np.mean(y - features @ weights) / len(scores) - weights * means
        pairs = zip(weights[:, None], offsets[:, None], strict=True)
        return {name: Rule(*pair) for name, pair in zip(scores, pairs, strict=True)}

    def _readout(self, scale: Scale, y: np.ndarray, errors: np.ndarray) -> ValueReadout:
        """Without its margins."""
        reach = np.inf if self._is_fixed else np.ptp(y) * (0.25 if scale.width else 1)
        bound = 4.5 * np.median(abs(errors))  # three deviations, which wild values do not move
        smearing = np.cosh(scale.unit * errors.clip(-bound, bound)).mean() if scale.width else 1
        limits = max(float(y.min() - reach), -1e100), min(float(y.max() + reach), 1e100)
        _, center, width, shift, unit = map(float, scale)
        return ValueReadout(center, width, shift, unit, limits, float(smearing), 0.0, 0.0)

    def decide(
        self, training: Training, scores: Mapping[str, SourceScores], given: PlacedLabels, _: object
    ) -> Estimation:
        """A row is as hard as the trees disagree on it."""
        assert given.targets and given.Y
        scale, y = self._scale(given), training.once(sample_targets)[:, 0]
        rules = self._rules(training, scores)
        combined = average(training, scores, rules, {n: rule.scale[0] for n, rule in rules.items()})
        left_out = sum(rules[name](own.left_out) for name, own in scores.items())
        assert isinstance(left_out, np.ndarray)
        # The level was fitted to these very errors.
        errors = (y - left_out[:, 0]) * (1 + 1 / (training.labels.counts.sum() - 1))

        trees, votes = training.once(grow_extra_trees)
        spread = replace(trees, gives_spread=True)
        spreads = spread.of_votes(votes)
        floor = (1 / constants.SPREAD_SHARE - 1) * spreads.mean() + 1e-12
        ratios = abs(errors) / (floor + spreads)
        quantile = conformal_quantile(ratios)
        extremes = np.append(y, _scaled(np.array(given.targets.span), scale))
        readout = self._readout(scale, extremes, errors)
        # Rows that were picked for their spread say little of how small the others' errors are.
        all_spreads = training.scores_of(spread)
        usual = training.typical.sample(all_spreads).mean()
        slope = float(quantile * np.clip(spreads.mean() / (usual + 1e-12), 1, _MOST_WIDENING))
        readout = replace(readout, least_margin=float(quantile * floor), margin_by_spread=slope)

        rows = training.sample.rows[training.sample.labelled]
        truth = at_rows(given.Y, training.problem.layout.row_numbers, rows)[:, 0]
        predicted = readout((y - errors)[:, None], spreads)["values"]
        order = np.argsort(-ratios, kind="stable")
        # By the bulk, since the wrong values themselves would widen the margin.
        suspects = order[ratios[order] > _SUSPECT_MARGINS * 1.65 * np.quantile(ratios, 0.7) + 1e-6]
        return Estimation(
            training=training,
            scores=dict(scores),
            labels=given,
            combined=combined,
            readout=readout,
            novelty=measure_novelty(training.job, training.problem, given),
            certainty=fuse_blocks(_certainty, all_spreads),
            suspects=rows[suspects].astype(np.int64),
            suggested=predicted[suspects, None],
            attributes=_account(predicted, truth) | {"unit_": str(given.targets.names[0])},
            notes={"left_out": np.column_stack([truth, predicted])[:_PLOTTED].tolist()},
            keeps_given=not self._is_fixed,
            spread=spread,
            spreads=all_spreads,
            units=(0.0, 1.0) if scale.width else (scale.shift, scale.unit),
        )
