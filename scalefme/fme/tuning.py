"""Choosing beta, the ridge and the label weight by leave-one-out, as docs/tuning.md describes."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from scalefme.data.labels import UNLABELLED
from scalefme.fme import rules
from scalefme.fme.base import RIDGE_SHARE
from scalefme.fme.leave_one_out import LeaveOneOut, Setting, Trial, moments_without
from scalefme.fme.sample import Sample

_BETAS = (1e-5, 1e-3, 1e-2, 0.1, 1.0, 10.0)
_OTHER_RIDGE = 1e-3
_LABEL_WEIGHTS = (10.0, 0.3)
_LONE_LABEL_WEIGHT = 0.1  # with one label a class
_CUT_WEIGHT = 0.6
_TOLERATED_LOSS = math.log(1.3)
_CLEAR_GAIN = 0.15
# Above this beta the linear model decides, and below it the graph.
_LINEAR_FROM = 0.1
# LapRLS is FME at a beta that is as good as infinite.
_INFINITE_BETA = 1e2
_LINEAR_PENALTIES = (1e-6, 1e-4, 1e-2)
_LINEAR_LABEL_WEIGHTS = (100.0, 10.0, 0.3)


class Tuner:
    """Settings passed to it and returned by it are the whole problem's, not the sample's."""

    def __init__(
        self, sample: Sample, counts: np.ndarray, prior: np.ndarray | None, **model: bool
    ) -> None:
        self._sample, self._solver = sample, LeaveOneOut(sample, **model)
        self._labels_a_class = float(counts.mean())
        self._labelled = sample.codes != UNLABELLED
        self._codes = sample.codes[self._labelled]
        self._usable = np.bincount(self._codes)[self._codes] > 1
        self._shares = {
            "auto": rules.likely_shares(counts[sample.classes]),
            "named": counts[sample.classes] / counts[sample.classes].sum(),
        }
        if prior is not None:
            self._shares = dict.fromkeys(
                self._shares, prior[sample.classes] / prior[sample.classes].sum()
            )
        self._chosen: Trial

    def _typical(self, F: np.ndarray) -> np.ndarray:
        enough = rules.has_enough_unlabelled(len(F) - len(self._codes), len(self._sample.classes))
        return F[~self._labelled] if enough else F

    def _fit(self, trial: Trial) -> float:
        """A smooth form of the left-out accuracy, from -1 to 1."""
        centered = trial.left_out + trial.drift - trial.F.mean(axis=0)
        return float(np.tanh(4 * rules.margins(centered, self._codes))[self._usable].mean())

    def _split(self, scores: np.ndarray) -> tuple[float, float, np.ndarray]:
        """The weight between the classes, all the weight, and the classes' sizes."""
        S, classes = self._sample.S, rules.clamped_classes(scores, self._sample.codes)
        return rules.cut_weight(S, classes, classes), S.sum(), np.bincount(classes)

    def _merit(self, trial: Trial) -> float:
        # Few labels make the fit noisy. A clean cut of the graph then counts for more.
        rule = rules.rescaled(rules.Moments.of(self._typical(trial.F)), self._shares["auto"])
        cut = rules.log_cut(*self._split(rule(trial.F)))
        return self._fit(trial) - _CUT_WEIGHT * cut / math.sqrt(self._usable.sum())

    def _least_loss(self, F: np.ndarray) -> float:
        typical, shares, counts = self._typical(F), self._shares["auto"], np.bincount(self._codes)
        candidates = rules.candidates(rules.Moments.of(typical), typical, shares, counts, len(F))
        return min(rules.split_loss(*self._split(rule(F)), shares, counts) for rule in candidates)

    def _best(self, trials: list[Trial]) -> Trial:
        if self._usable.any():
            return max(trials, key=self._merit)
        # Nothing can be left out: lean on the linear model as far as the cut allows.
        losses = np.array([self._least_loss(trial.F) for trial in trials])
        return trials[np.flatnonzero(losses <= losses.min() + _TOLERATED_LOSS)[-1]]

    def _for_sample(self, beta: float) -> float:
        return min(beta / self._sample.share, max(beta, _LINEAR_FROM))

    def given(self, setting: Setting) -> Setting:
        (self._chosen,) = self._solver.trials(
            [setting._replace(beta=self._for_sample(setting.beta))]
        )
        return setting

    def flexible(
        self, beta: float | None, ridge: Callable[[float], float] | None, weight: float | None
    ) -> Setting:
        """FME's setting. What is None is chosen; `ridge` gives the ridge for a beta."""
        lone = not self._usable.any()
        ridge_at = ridge or (lambda _: RIDGE_SHARE)
        betas = _BETAS[: -1 if lone else None] if beta is None else [self._for_sample(beta)]
        weights = [weight] if weight else [_LONE_LABEL_WEIGHT] if lone else _LABEL_WEIGHTS
        trials = self._solver.trials([Setting(b, ridge_at(b), u) for b in betas for u in weights])
        best = self._best(trials)
        if ridge is None and not lone and best.setting.beta > _LINEAR_FROM:
            best = self._best(
                [best, *self._solver.trials([best.setting._replace(ridge=_OTHER_RIDGE)])]
            )
        self._chosen, setting = best, best.setting
        if self._sample.share < 1:
            if beta is None and not self._is_clearly_linear(best, trials):
                # The denser graph of all rows needs less help from the linear model.
                setting = setting._replace(beta=max(setting.beta * self._sample.share, _BETAS[0]))
            setting = setting._replace(
                label_weight=min(setting.label_weight, self._labels_a_class / 10)
            )
        beta = setting.beta if beta is None else beta
        return Setting(
            beta, ridge(beta) if ridge else setting.ridge, weight or setting.label_weight
        )

    def _is_clearly_linear(self, best: Trial, trials: list[Trial]) -> bool:
        return bool(self._usable.any()) and all(
            self._fit(best) > self._fit(trial) + _CLEAR_GAIN
            for trial in trials
            if trial.setting.beta <= _LINEAR_FROM
        )

    def linear(
        self, penalty: Callable[[float], float] | None, weight: float | None
    ) -> tuple[float, float]:
        """LapRLS's mu and label weight. `penalty` gives mu for a label weight."""
        weights = [weight] if weight else _LINEAR_LABEL_WEIGHTS
        pairs = (
            [(penalty(u), u) for u in weights]
            if penalty
            else list(itertools.product(_LINEAR_PENALTIES, weights))
        )
        if not self._usable.any():
            pairs = [pairs[len(pairs) // 2]]
        settings = [Setting(_INFINITE_BETA, mu / _INFINITE_BETA, u) for mu, u in pairs]
        self._chosen = self._best(self._solver.trials(settings))
        return pairs[settings.index(self._chosen.setting)]

    def evidence(self, decision: str) -> dict[str, Any]:
        """What leaving labels out showed at the last setting, for the labels that allow it."""
        trial, usable = self._chosen, self._usable
        influence, codes = self._solver.influence(trial.setting), self._codes[usable]
        reached = abs(trial.left_out[usable]).sum(axis=1) > 1e-12

        def left_out_scores(name: str, rows: Callable, shares: np.ndarray) -> np.ndarray:
            moments = moments_without(rows(trial.F), rows(influence), trial.errors)
            return rules.named_rule(name, moments, shares)(trial.left_out)[usable]

        # "auto" chooses among rules near these two, and only once all rows are solved for.
        scores = fair = max(
            (
                left_out_scores(name, self._typical, self._shares["auto"])
                for name in ("rescaled", "centered")
            ),
            key=lambda scores: (scores.argmax(axis=1) == codes).sum(),
        )
        if decision != "auto":
            scores = left_out_scores(decision, np.asarray, self._shares["named"])
        return {
            "rows": self._sample.rows[self._labelled][usable],
            "correct": (scores.argmax(axis=1) == codes) & reached,
            "margins": rules.margins(fair, codes) * reached,
        }
