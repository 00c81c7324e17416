"""One F that decides alone: FME with some parameter fixed, and its special cases."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from scalefme.fme.sources import manifold
from scalefme.fme.sources.manifold import ManifoldScores, Tuned
from scalefme.fme.training.context import Training
from scalefme.fme.training.methods import Method


@dataclass(frozen=True, eq=False)
class _Validated(Tuned):
    decided: np.ndarray
    fair: np.ndarray


@dataclass(frozen=True, eq=False)
class SingleScores(ManifoldScores):
    """Adds the left-out scores under rules that were themselves made without each label."""

    decided: np.ndarray  # under the user's rule
    fair: np.ndarray  # under a rule that is fair to judge a label by


@dataclass(frozen=True)
class SingleSource:
    """`method` at the setting that its own search chooses, for the rule named `decision`."""

    method: Method
    decision: str
    name: ClassVar[str] = "F"

    def _choose(self, training: Training) -> _Validated:
        tuner = manifold.tuner_for(training, self.method)
        n_labels = int(training.labels.counts.sum())
        parameters, trial = self.method.choose(tuner, training.problem, n_labels)
        decided, fair = tuner.validate(trial, self.decision)
        left_out = manifold.tuned(training, parameters, trial).left_out
        return _Validated(parameters, left_out, decided, fair)

    def fit(self, training: Training) -> SingleScores:
        """Search on the sample, and solve on all rows."""
        chosen = manifold.tune(training, self.name, self._choose)
        scores = manifold.solve(training, self.name, self.method, chosen, training.stopping)
        widened = training.sample.widened
        return SingleScores(
            **vars(scores), decided=widened(chosen.decided), fair=widened(chosen.fair)
        )
