"""One round of the loop: the default fit to a rough tolerance, once there are two classes."""

from dataclasses import dataclass

import numpy as np

from scalefme.core.layout import PlacedLabels, place_labels
from scalefme.data.labels import UNLABELLED, with_blank
from scalefme.data.parameters import Stopping
from scalefme.engine.job import Job
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.fme.assess.novelty import Novelty, measure_novelty
from scalefme.fme.fit import classify
from scalefme.fme.guidance.knowledge import Known
from scalefme.fme.options import ClassPrior
from scalefme.fme.plans import Ensemble
from scalefme.fme.predictors.softmax import Softmax
from scalefme.fme.results.classifier import Classification
from scalefme.fme.training.context import ClassificationProblem
from scalefme.fme.training.methods import Flexible
from scalefme.fme.training.sample import WHOLE_UP_TO

PLAN = Ensemble(Flexible(None, None, None))
_TOL, _SMALL_TOL = 3e-2, 3e-3  # enough to choose classes by
_N_GUESSES = 3


@dataclass(frozen=True, eq=False)
class Round:
    """Without labels there is no novelty, and with one class no classification."""

    labels: PlacedLabels
    novelty: Novelty | None
    result: Classification | None = None

    @property
    def scores(self) -> Blocks | None:
        """Each row's score for each class."""
        return self.result.combined.rows if self.result else None

    def rows(self) -> Blocks:
        """The per-row arrays of a `Snapshot`, by their names."""
        softmax = self.result and self.result.assessment.softmax
        novelty = self.novelty and self.novelty.values
        return fuse_blocks(
            _answers, self.labels.codes, self.scores, novelty, softmax, self.labels.classes
        )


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


def fit_round(job: Job, problem: ClassificationProblem, known: Known, last: Round | None) -> Round:
    """`last` may serve only if labels have been added since, and none changed."""
    if len((given := known.labels).classes) < 2:
        labels = place_labels(job, problem.layout, given)
        return Round(labels, measure_novelty(job, problem, labels) if given.counts.any() else None)
    previous = last.result if last and np.array_equal(last.labels.classes, given.classes) else None
    stopping = Stopping(_TOL if problem.n_rows > WHOLE_UP_TO else _SMALL_TOL, 1000)
    result = classify(job, problem, known, PLAN, ClassPrior(), stopping, previous)
    return Round(result.labels, result.assessment.novelty, result)
