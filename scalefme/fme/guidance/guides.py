"""From names and hints to scores for all rows, by rounds in which the rows teach each other.

In each round a row's scores are its nearness to each class's name and to each class's current mean,
its neighbours' probabilities, and its own hints.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import binom

from scalefme import constants
from scalefme.core.layout import PlacedLabels
from scalefme.data.labels import UNLABELLED
from scalefme.engine.execution import compute, map_reduce
from scalefme.engine.job import Job
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, add_up, fuse_blocks, map_blocks
from scalefme.fme.blockwise import map_once, walk
from scalefme.fme.predictors.protocol import LinearPredictor
from scalefme.fme.rules import row_softmax
from scalefme.fme.training.context import ClassificationProblem

_MOVES = (0.5, 0.5, 0.5, 1.0)
_MOST_RELIABLE = 0.9
_PRIOR_TRUST = 0.8


@dataclass(frozen=True, eq=False)
class Guide:
    """Scores on the scale of log probabilities."""

    rows: Blocks
    predictor: LinearPredictor | None  # the part that a new row's features give


def _standardized(
    problem: ClassificationProblem, weights: np.ndarray, evenness: float
) -> np.ndarray:
    """Coefficients whose scores have a deviation of 1: at an `evenness` of 1, in each column."""
    weights = weights - weights.mean(axis=1, keepdims=True)
    sample = problem.statistics.sample[:4096]
    deviations = (sample @ weights.astype(np.float32)).std(axis=0, dtype=np.float64)
    overall = np.sqrt(np.mean(deviations**2))
    scales = overall ** (1 - evenness) * deviations**evenness
    return np.vstack([weights / np.where(scales > 1e-30, scales, np.inf), np.zeros(len(scales))])


def _toward_means(problem: ClassificationProblem, sums: np.ndarray) -> np.ndarray:
    """From each class's sum of centred rows. The widest principal components count for less."""
    compact = problem.compact
    axes = compact.basis[:-1] * np.sqrt(compact.total)
    damping = (1 + compact.variances * problem.n_features) ** -0.5
    weights = sums + axes @ ((damping - 1)[:, None] * (axes.T @ sums))
    lengths = np.sqrt((weights * sums).sum(axis=0).clip(0))
    return _standardized(problem, weights / np.where(lengths > 0, lengths, np.inf), 0)


def hint_evidence(hints: np.ndarray, reliabilities: np.ndarray, n_classes: int) -> np.ndarray:
    """Log likelihood ratios, if each source knows that share of its rows and guesses the rest."""
    evidence = np.zeros((len(hints), n_classes + 1), np.float32)
    for own, share in zip(hints.T, reliabilities, strict=True):
        evidence[np.arange(len(own)), own] += np.log1p(n_classes * share / (1 - share))
    return evidence[:, :-1]


def _edge_agreement(part: Table, hints: np.ndarray, halo: np.ndarray) -> np.ndarray:
    """For each source, the weight of the edges whose ends agree, and of all between hinted rows."""
    totals = np.zeros((2, hints.shape[1]))
    for edges, others in ((part["inner"].tocoo(), hints), (part["outer"].tocoo(), halo)):
        for at in range(hints.shape[1]):
            own, other = hints[edges.row, at], others[edges.col, at]
            weights = edges.data * ((own != UNLABELLED) & (other != UNLABELLED))
            totals[:, at] += weights @ (own == other), weights.sum()
    return totals


def _by_the_graph(problem: ClassificationProblem, hints: Blocks, counts: np.ndarray) -> np.ndarray:
    """Neighbours agree beyond chance only if both are reliable. It is a lower bound."""
    M = problem.laplacian
    same, total = map_reduce(_edge_agreement, M.parts, hints, M.halo(hints))
    chance = np.sum((counts / counts.sum(axis=1, keepdims=True)) ** 2, axis=1)
    doubt = 2 * M.mean_degree  # for sources of few rows, or of one class
    beyond = (same - chance * total + doubt / 2) / ((1 - chance) * total + doubt)
    return np.sqrt(beyond.clip(1e-4, 0.8))


def hits(hints: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each source, its hints that a trusted label bears out, and all that one could."""
    is_tested = (hints != UNLABELLED) & (codes != UNLABELLED)[:, None]
    return np.array([(is_tested & (hints == codes[:, None])).sum(axis=0), is_tested.sum(axis=0)])


def _trust(hints: Blocks, labels: PlacedLabels) -> np.ndarray:
    """The probability that each source is better than chance, given the trusted labels."""
    right, tested = map_reduce(hits, hints, labels.codes)[:, :, None]
    chance = 1 / len(labels.classes)
    useful, useless = (
        np.logaddexp.reduce(binom.logpmf(right, tested, rates), axis=1) - np.log(len(rates))
        for rates in (chance + (1 - chance) * np.linspace(0.2, 0.95, 8), [chance / 4, chance])
    )
    return _PRIOR_TRUST / (
        _PRIOR_TRUST + (1 - _PRIOR_TRUST) * np.exp((useless - useful).clip(max=50))
    )


def _agreement(scores: np.ndarray, hints: np.ndarray) -> tuple:
    probabilities = row_softmax(scores)
    padded = np.pad(probabilities, ((0, 0), (0, 1)))
    of_hints = np.take_along_axis(padded, hints.astype(np.intp), 1).sum(axis=0, dtype=float)
    return (
        of_hints,
        np.square(probabilities).sum(dtype=float),
        probabilities.sum(axis=0, dtype=float),
    )


def _by_agreement(found: tuple, counts: np.ndarray, least: np.ndarray) -> np.ndarray:
    """From how likely the hints are under scores that each row's own did not shape."""
    of_hints, squares, sizes = found
    n_hints = counts.sum(axis=1)
    chance = counts @ sizes / sizes.sum() / n_hints
    shares = (of_hints / n_hints - chance) / np.maximum(squares / sizes.sum() - chance, 1e-9)
    return shares.clip(least, np.minimum(3 * least, _MOST_RELIABLE))


def _probabilities(scores: np.ndarray, evidence: np.ndarray | float) -> np.ndarray:
    return (row_softmax(scores + evidence) + 1e-20).astype(np.float32)


def _with_neighbors(linear: np.ndarray, walked: np.ndarray) -> np.ndarray:
    return linear + np.float32(constants.GUIDE_NEIGHBORS) * walked


class _Rounds:
    """The scores so far, which leave out each row's own hints."""

    def __init__(
        self, job: Job, problem: ClassificationProblem, directions: np.ndarray | None, width: int
    ) -> None:
        self._job, self._problem = job, problem
        self._names = np.zeros((problem.n_features + 1, width))
        if directions is not None:
            is_named = abs(directions).sum(axis=1) > 0
            directions = problem.columns.select(directions) if problem.columns else directions
            filled = np.where(is_named[:, None], directions, directions[is_named].mean(axis=0))
            self._names = _standardized(problem, filled.T, 0.5)
        self._coefficients = constants.FIRST_NAMES * self._names
        self.scores = self._linear().detached().cached()

    def _linear(self) -> Blocks:
        shared = self._job.share({"c": self._coefficients})["c"]
        return self._problem.features.expand(shared, np.float32)

    def advance(self, evidence: Blocks | float) -> None:
        """One more round."""
        problem, last = self._problem, self.scores
        walked = probabilities = map_once(_probabilities, last, evidence)
        (sums,) = compute(problem.features.reduce(probabilities, np.float32))
        self._coefficients = constants.GUIDE_NAMES * self._names
        self._coefficients += constants.GUIDE_MEANS * _toward_means(problem, sums[:-1])
        for move in _MOVES:
            walked = walk(problem.laplacian, UNLABELLED, walked, move)
        compute(keep=(scores := map_once(_with_neighbors, self._linear(), walked)))
        self.scores = scores
        for values in (last, probabilities):
            values.release(for_good=True)

    def guide(self, evidence: Blocks | None = None) -> Guide:
        """The scores as they are now."""
        rows = self.scores if evidence is None else fuse_blocks(np.add, self.scores, evidence)
        return Guide(rows, LinearPredictor(self._problem.statistics.mean, self._coefficients))


def by_names(job: Job, problem: ClassificationProblem, directions: np.ndarray) -> Guide:
    """From the names alone."""
    rounds = _Rounds(job, problem, directions, len(directions))
    for _ in range(constants.NAME_ROUNDS):
        rounds.advance(0.0)
    return rounds.guide()


def by_hints(
    job: Job,
    problem: ClassificationProblem,
    directions: np.ndarray | None,
    hints: Blocks,
    counts: np.ndarray,
    labels: PlacedLabels,
) -> tuple[Guide, Guide]:
    """What all rows learn from the hints, and what each row's own say.

    `hints` has a column for each source, and `counts` a row of how often it names each class.
    """
    width = len(labels.classes)
    rounds = _Rounds(job, problem, directions, width)
    reliabilities = least = _by_the_graph(problem, hints, counts)
    trust = _trust(hints, labels)
    for number in range(constants.HINT_ROUNDS):
        if number > 1:
            (found,) = compute(add_up(map_blocks(_agreement, rounds.scores, hints)))
            reliabilities = _by_agreement(found, counts, least)
        evidence = fuse_blocks(hint_evidence, hints, trust * reliabilities, width)
        rounds.advance(evidence)
    return rounds.guide(evidence), Guide(evidence, None)
