"""Choosing beta, the ridge and the label weight by leave-one-out, as docs/tuning.md describes."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from scalefme import constants
from scalefme.fme import rules
from scalefme.fme.training.leave_one_out import LeaveOneOut, Setting, Trial, moments_without
from scalefme.kernels.csr import cut_weights

# LapRLS is FME at a beta that is as good as infinite.
_INFINITE_BETA = 1e2


class Tuner:
    """Tries settings on a sample. Those passed to it and returned are the whole problem's.

    Each search also returns its best `Trial`, which is the sample's.
    """

    def __init__(
        self, solver: LeaveOneOut, counts: np.ndarray, shares: np.ndarray, prior: np.ndarray | None
    ) -> None:
        sample = self._sample = solver.sample
        self._solver = solver
        self._labels_a_class = float(counts.mean())
        self._codes = sample.codes[sample.labelled]
        self._can_leave_out = sample.tested
        self.shares = shares[sample.classes] / shares[sample.classes].sum()
        named = (counts if prior is None else prior)[sample.classes]
        self._named_shares = named / named.sum()

    def _left_out_score(self, trial: Trial) -> float:
        """A smooth form of the left-out accuracy, from -1 to 1."""
        centered = trial.left_out + trial.drift - trial.F.mean(axis=0)
        return float(np.tanh(4 * rules.margins(centered, self._codes))[self._can_leave_out].mean())

    def _split(self, scores: np.ndarray) -> tuple[float, float, np.ndarray]:
        """The weight between the classes, all the weight, and the classes' sizes."""
        S = self._sample.S
        classes = rules.clamped_classes(scores, self._sample.codes)
        return cut_weights(S, classes[:, None], classes[:, None])[0], S.sum(), np.bincount(classes)

    def _merit(self, trial: Trial) -> float:
        # Few labels make the fit noisy. A clean cut of the graph then counts for more.
        rule = rules.rescaled(rules.Moments.of(trial.F[self._sample.typical]), self.shares)
        cut = rules.log_cut(*self._split(rule(trial.F)))
        cut_weight = constants.CUT_WEIGHT / math.sqrt(self._can_leave_out.sum())
        return self._left_out_score(trial) - cut_weight * cut

    def least_loss(self, F: np.ndarray) -> float:
        """The `rules.split_loss` of the best rule for the sample's F."""
        typical = F[self._sample.typical]
        shares = self.shares
        counts = np.bincount(self._codes)
        candidates = rules.candidates(rules.Moments.of(typical), typical, shares, counts, len(F))
        return min(rules.split_loss(*self._split(rule(F)), shares, counts) for rule in candidates)

    def _best(self, trials: list[Trial]) -> Trial:
        if self._can_leave_out.any():
            return max(trials, key=self._merit)
        # Nothing can be left out: lean on the linear model as far as the cut allows.
        losses = np.array([self.least_loss(trial.F) for trial in trials])
        return trials[np.flatnonzero(losses <= losses.min() + constants.TOLERATED_CUT)[-1]]

    def _for_sample(self, beta: float) -> float:
        """A sample's graph is sparser than the whole one, and so needs a larger beta."""
        return min(beta / self._sample.share, max(beta, constants.LINEAR_FROM))

    def trial(self, setting: Setting, weights: np.ndarray | None = None) -> Trial:
        """The sample at just that setting, and with those `weights` for the classes' labels."""
        return self._solver.trials([setting], weights)[0]

    def given(self, setting: Setting) -> Trial:
        """The sample at the setting that stands for that one of the whole problem."""
        return self.trial(setting._replace(beta=self._for_sample(setting.beta)))

    def for_all_rows(self, setting: Setting) -> Setting:
        """The denser graph of all rows needs less help from the linear model than the sample's."""
        if self._sample.share == 1:
            return setting
        beta = max(setting.beta * self._sample.share, constants.BETAS[0])
        return Setting(beta, setting.ridge, min(setting.label_weight, self._labels_a_class / 10))

    def flexible(
        self, beta: float | None, ridge: Callable[[float], float] | None, weight: float | None
    ) -> tuple[Setting, Trial]:
        """FME's setting. What is None is chosen; `ridge` gives the ridge for a beta."""
        one_a_class = not self._can_leave_out.any()
        ridge_at = ridge or (lambda _: constants.RIDGE)
        betas = constants.BETAS[:-1] if one_a_class else constants.BETAS
        weights = (constants.LONE_LABEL_WEIGHT,) if one_a_class else constants.LABEL_WEIGHTS
        trials = self._solver.trials(
            [
                Setting(b, ridge_at(b), u)
                for b in (betas if beta is None else [self._for_sample(beta)])
                for u in ([weight] if weight else weights)
            ]
        )
        best = self._best(trials)
        if ridge is None and not one_a_class and best.setting.beta > constants.LINEAR_FROM:
            stronger = self.trial(best.setting._replace(ridge=constants.STRONG_RIDGE))
            best = self._best([best, stronger])
        setting = self.for_all_rows(best.setting)
        if beta is None:
            beta = best.setting.beta if self._is_clearly_linear(best, trials) else setting.beta
        chosen_ridge = ridge(beta) if ridge else setting.ridge
        return Setting(beta, chosen_ridge, weight or setting.label_weight), best

    def _is_clearly_linear(self, best: Trial, trials: list[Trial]) -> bool:
        return bool(self._can_leave_out.any()) and all(
            self._left_out_score(best) > self._left_out_score(trial) + constants.CLEAR_LINEAR_GAIN
            for trial in trials
            if trial.setting.beta <= constants.LINEAR_FROM
        )

    def linear(
        self, penalty: Callable[[float], float] | None, weight: float | None
    ) -> tuple[tuple[float, float], Trial]:
        """LapRLS's mu and label weight. `penalty` gives mu for a label weight."""
        weights = [weight] if weight else constants.LAPRLS_LABEL_WEIGHTS
        pairs = (
            [(penalty(u), u) for u in weights]
            if penalty
            else list(itertools.product(constants.LAPRLS_PENALTIES, weights))
        )
        if not self._can_leave_out.any():
            pairs = [pairs[len(pairs) // 2]]
        settings = [Setting(_INFINITE_BETA, mu / _INFINITE_BETA, u) for mu, u in pairs]
        best = self._best(self._solver.trials(settings))
        return pairs[settings.index(best.setting)], best

    def validate(self, trial: Trial, decision: str) -> tuple[np.ndarray, np.ndarray]:
        """The left-out scores under `decision`, and under a rule that is fair to judge by."""
        influence = trial.influence()
        tested = self._can_leave_out
        reached = abs(trial.left_out).sum(axis=1, keepdims=True) > 1e-12

        def left_out_scores(name: str, rows: slice, shares: np.ndarray) -> np.ndarray:
            moments = moments_without(trial.F[rows], influence[rows], trial.errors)
            return rules.named_rule(name, moments, shares)(trial.left_out) * reached

        # "auto" chooses among rules near these two, and only once all rows are solved for.
        typical = self._sample.typical
        fair = max(
            (left_out_scores(name, typical, self.shares) for name in ("rescaled", "centered")),
            key=lambda scores: (scores.argmax(axis=1) == self._codes)[tested].sum(),
        )
        if decision == "auto":
            return fair, fair
        return left_out_scores(decision, slice(None), self._named_shares), fair
