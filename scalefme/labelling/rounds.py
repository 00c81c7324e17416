"""One round of the loop: the default fit's steps, from the last round's F."""

from dataclasses import dataclass

import numpy as np

from scalefme.core.layout import PlacedLabels, place_labels
from scalefme.data.labels import UNLABELLED, Labels, with_blank
from scalefme.data.parameters import Stopping
from scalefme.engine.job import Job
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.fme.decision.calibration import Softmax
from scalefme.fme.decision.decide import Decision, decide
from scalefme.fme.decision.evidence import Tuning
from scalefme.fme.decision.novelty import Novelty, measure_novelty
from scalefme.fme.fit import Ground
from scalefme.fme.methods import FlexibleEnsemble
from scalefme.fme.options import DecisionOptions
from scalefme.fme.problem import Solution
from scalefme.fme.tuning import whole_graph
from scalefme.fme.tuning.sample import WHOLE_UP_TO
from scalefme.fme.tuning.tune import tune

METHOD, RULE = FlexibleEnsemble(None, None, None, normalized=False), DecisionOptions("auto", None)
_TOLS, _SMALL_TOLS = (3e-2, 0.3), (3e-3, 3e-2)  # of each source; enough to choose classes by
N_GUESSES = 3


@dataclass(frozen=True, eq=False)
class Round:
    """Without labels there is no novelty, and with one class no decision."""

    labels: PlacedLabels
    novelty: Novelty | None = None
    decision: Decision | None = None
    tuning: Tuning | None = None
    solutions: tuple[Solution, ...] = ()

    @property
    def scores(self) -> Blocks | None:
        return self.decision.scores.values if self.decision else None

    def rows(self) -> Blocks:
        """The "labels", "confidence" and "novelty", and the best "guesses" with their "odds"."""
        softmax = self.decision and self.decision.softmax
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
        guesses = np.argsort(-scores, axis=1, kind="stable")[:, :N_GUESSES]
        odds = np.take_along_axis(softmax(scores), guesses, 1)
    else:  # the only class is the likelier, the nearer a row is to its labels
        guesses, odds = (
            np.full((len(codes), 1), len(classes) - 1),
            len(classes) / (1 + novelty[:, None]),
        )
    given = codes != UNLABELLED
    return {
        "labels": (classes if len(classes) else with_blank(classes))[
            np.where(given, codes, guesses[:, 0])
        ],
        "confidence": np.where(given, 1.0, odds[:, 0]),
        "novelty": novelty,
        "guesses": guesses.astype(np.int16),
        "odds": odds.astype(np.float32),
    }


def play_round(job: Job, ground: Ground, given: Labels, last: Round | None) -> Round:
    """`last` may serve only if labels have been added since, and none changed."""
    problem = ground.problem
    labels, count = place_labels(job, problem.layout, given), int(given.counts.sum())
    if len(labels.classes) < 2:
        return Round(
            labels, measure_novelty(job, problem, labels, ground.compact) if count else None
        )
    starts: list[Blocks | None] = [None, None]
    if last and np.array_equal(last.labels.classes, labels.classes):
        starts = [solution.F for solution in last.solutions]
    # Kept from round to round, the tuning would part 4% of the labels from a fresh fit's.
    tuning = tune(job, problem, labels, METHOD, RULE)
    tols = _TOLS if problem.n_rows > WHOLE_UP_TO else _SMALL_TOLS
    if whole_graph.needs_whole_graph(problem):
        tols = whole_graph.TOL, tols[1]
    stops = [Stopping(tol, 1000) for tol in tols]
    solutions = [
        METHOD.solve(job, problem, labels, setting, stop, start)
        for setting, stop, start in zip(tuning.settings, stops, starts, strict=True)
    ]
    tuning = whole_graph.retest_on_whole_graph(
        job, problem, labels, METHOD, tuning, solutions[0].F, RULE, stops[0]
    )
    decision = decide(job, problem, ground.compact, ground.batches, labels, tuning, solutions, RULE)
    return Round(labels, decision.novelty, decision, tuning, tuple(solutions))
