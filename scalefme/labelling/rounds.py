"""One round of the loop: the default fit, to a rough tolerance."""

from dataclasses import dataclass

import numpy as np

from scalefme.core.layout import PlacedLabels, place_labels
from scalefme.data.labels import UNLABELLED, with_blank
from scalefme.data.parameters import Stopping
from scalefme.data.targets.cells import known_rows
from scalefme.engine.job import Job
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.fme.assess.novelty import Novelty, measure_novelty
from scalefme.fme.fit import learn
from scalefme.fme.guidance.knowledge import Known, has_enough
from scalefme.fme.options import ClassPrior
from scalefme.fme.plans import Outcome, Plan
from scalefme.fme.predictors.softmax import Softmax
from scalefme.fme.results.classifier import Classification
from scalefme.fme.targets.results import Estimation
from scalefme.fme.training.context import ClassificationProblem
from scalefme.fme.training.sample import WHOLE_UP_TO

_TOL, _SMALL_TOL = 3e-2, 3e-3  # enough to choose classes by
_N_GUESSES = 3


@dataclass(frozen=True, eq=False)
class Round:
    """Without labels there is no novelty, and with too few no outcome."""

    labels: PlacedLabels
    novelty: Novelty | None
    result: Outcome | None = None

    @property
    def certainty(self) -> Blocks | None:
        """Scores whose two highest are near each other for a row that is in doubt."""
        return self.result.certainty if self.result else None

    def rows(self) -> Blocks:
        """The per-row arrays of a `Snapshot`, by their names."""
        labels, result = self.labels, self.result
        novelty = self.novelty and self.novelty.values
        if labels.targets:
            answers = result.rows() if isinstance(result, Estimation) else None
            return fuse_blocks(_target_answers, labels.Y, answers, novelty)
        softmax = result.assessment.softmax if isinstance(result, Classification) else None
        return fuse_blocks(_answers, labels.codes, self.certainty, novelty, softmax, labels.classes)


def _target_answers(Y: np.ndarray, answers: Table | None, novelty: np.ndarray | None) -> Table:
    if answers is None and Y.dtype.kind == "f":
        answers = {"values": Y[:, 0], "intervals": np.hstack([Y, Y])}
    elif answers is None:
        confidence = known_rows(Y).astype(float)
        answers = {
            "labels": Y > 0,
            "probabilities": np.float32(1) * (Y > 0),
            "confidence": confidence,
        }
    novelty = np.ones(len(Y), np.float32) if novelty is None else novelty
    return answers | {"given": Y, "novelty": novelty}


def _answers(
    codes: np.ndarray,
    scores: np.ndarray | None,
    novelty: np.ndarray | None,
    softmax: Softmax | None,
    classes: np.ndarray,
) -> Table:
    novelty = np.ones(len(codes), np.float32) if novelty is None else novelty
    if softmax and scores is not None:
        guesses = np.argsort(-scores, axis=1, kind="stable")[:, :_N_GUESSES]
        probabilities = np.take_along_axis(softmax(scores), guesses, 1)
    else:  # the only class is the likelier, the nearer a row is to its labels
        guesses = np.full((len(codes), 1), len(classes) - 1)
        probabilities = len(classes) / (1 + novelty[:, None])
    names = classes if len(classes) else with_blank(classes)
    is_given = codes != UNLABELLED
    return {
        "labels": names[np.where(is_given, codes, guesses[:, 0])],
        "confidence": np.where(is_given, 1.0, probabilities[:, 0]),
        "given": is_given,
        "novelty": novelty,
        "guesses": guesses.astype(np.int16),
        "guess_probabilities": probabilities.astype(np.float32),
    }


def fit_round(
    job: Job, problem: ClassificationProblem, known: Known, plan: Plan, last: Round | None
) -> Round:
    """`last` may serve only if labels have been added since, and none changed."""
    if not has_enough(given := known.labels):
        labels = place_labels(job, problem.layout, given)
        return Round(labels, measure_novelty(job, problem, labels) if given.counts.any() else None)
    is_alike = last and np.array_equal(last.labels.names, given.names)
    previous = last.result if last and is_alike else None
    is_rough = problem.n_rows > WHOLE_UP_TO and not given.targets
    stopping = Stopping(_TOL if is_rough else _SMALL_TOL, 1000)
    result = learn(job, problem, known, plan, ClassPrior(), stopping, previous)
    return Round(result.labels, result.novelty, result)
