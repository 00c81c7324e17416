"""FME at a setting that trusts the graph: labels spread along it, with little pull from the map."""

from dataclasses import dataclass, replace
from typing import ClassVar

from scalefme import constants
from scalefme.fme.sources import hold_out, manifold, whole_graph
from scalefme.fme.sources.manifold import ManifoldScores, Tuned
from scalefme.fme.training.context import Training
from scalefme.fme.training.leave_one_out import Setting
from scalefme.fme.training.methods import Flexible


@dataclass(frozen=True)
class GraphSource:
    """It wins on pixels and other curved data. `method` holds what the user fixed."""

    method: Flexible
    name: ClassVar[str] = "graph"

    def _choose(self, training: Training) -> Tuned:
        tuner = manifold.tuner_for(training, self.method)
        given = self.method.relative_weight(training.problem)
        weight = given or constants.GRAPH_LABEL_WEIGHTS[not training.sample.tested.any()]
        trial = tuner.trial(
            Setting(constants.GRAPH_BETA, constants.RIDGE, weight), training.weights
        )
        # Along thin curves, even a small beta lets a label fade before it meets the next.
        far = tuner.trial(trial.setting._replace(beta=constants.BETAS[0]), training.weights)
        if tuner.least_loss(far.F) < tuner.least_loss(trial.F) - constants.CLEARLY_LESS_CUT:
            trial = far
        setting = tuner.for_all_rows(trial.setting)
        parameters = self.method.parameters(setting, training.problem)
        return manifold.tuned(training, parameters, trial)

    def fit(self, training: Training) -> ManifoldScores:
        """On a large problem the labels are left out of the whole graph, not of the sample's."""
        chosen = manifold.tune(training, self.name, self._choose)
        by_folds = whole_graph.is_needed(training) and not hold_out.is_needed(training)
        stopping = training.stopping
        if by_folds:
            stopping = replace(stopping, tol=min(stopping.tol, whole_graph.TOL))
        scores = manifold.solve(
            training, self.name, self.method, chosen, stopping, training.weights
        )
        if not by_folds:
            return hold_out.retested(training, self.name, scores)
        left_out = training.job.step("test labels", whole_graph.left_out_scores, training, scores)
        return replace(scores, left_out=left_out)
