"""FME at a setting that is nearly linear: a map of the features that is smooth on the graph."""

from dataclasses import dataclass, replace
from typing import ClassVar

from scalefme import constants
from scalefme.fme.sources import hold_out, manifold
from scalefme.fme.sources.manifold import ManifoldScores, Tuned
from scalefme.fme.training.context import Training
from scalefme.fme.training.leave_one_out import Setting
from scalefme.fme.training.methods import Flexible
from scalefme.fme.training.sample import WHOLE_UP_TO

_ROUGH_TOL, _LARGE_ROUGH_TOL, _ROUGHEST_TOL = 3e-3, 0.06, 0.3  # the first two at the default tol
_DEFAULT_TOL = 1e-5


def _rough_tol(tol: float, n_rows: int) -> float:
    """These scores only join an average, and so need fewer digits."""
    usual = _LARGE_ROUGH_TOL if n_rows > WHOLE_UP_TO else _ROUGH_TOL
    if tol <= _DEFAULT_TOL:
        return usual * tol / _DEFAULT_TOL
    return max(usual, tol, min(10 * tol, _ROUGHEST_TOL))


@dataclass(frozen=True)
class LinearSource:
    """It wins on faces and many embeddings. `method` holds what the user fixed."""

    method: Flexible
    name: ClassVar[str] = "linear"

    def _choose(self, training: Training) -> Tuned:
        weight = self.method.relative_weight(training.problem) or constants.LINEAR_LABEL_WEIGHT
        setting = Setting(constants.LINEAR_BETA, constants.RIDGE, weight)
        trial = manifold.tuner_for(training, self.method).trial(setting, training.weights)
        return manifold.tuned(training, self.method.parameters(setting, training.problem), trial)

    def fit(self, training: Training) -> ManifoldScores:
        """Solve to a rough tolerance."""
        chosen = manifold.tune(training, self.name, self._choose)
        tol = _rough_tol(training.stopping.tol, training.problem.n_rows)
        stopping = replace(training.stopping, tol=tol)
        scores = manifold.solve(
            training, self.name, self.method, chosen, stopping, training.weights
        )
        return hold_out.retested(training, self.name, scores)
