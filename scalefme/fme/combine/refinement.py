"""Mean-field rounds, in which every row's guess is evidence for the others.

A row's scores gain its neighbours' probabilities, its nearness to each class's mean, and the log of
each class's estimated size. Nothing holds a class to a size.
"""

import numpy as np

from scalefme import constants
from scalefme.data.labels import UNLABELLED
from scalefme.engine.execution import map_reduce
from scalefme.engine.tasks import Blocks, extract, fuse_blocks
from scalefme.fme.blockwise import Stage, walk
from scalefme.fme.combine.weights import Gains
from scalefme.fme.compact import Compact
from scalefme.fme.rules import row_softmax
from scalefme.fme.training.context import Training

ROUNDS = 2
MOVES = (0.5, 0.5, 0.5, 1.0)  # the probability of each step of a round's random walk


def _probabilities(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    probabilities = (row_softmax(scores) + 1e-20).astype(np.float32)  # no subnormal numbers
    labelled = np.flatnonzero(codes != UNLABELLED)
    probabilities[labelled] = 0
    probabilities[labelled, codes[labelled]] = 1
    return probabilities


def _class_moments(probabilities: np.ndarray, rows: np.ndarray) -> tuple:
    probabilities = probabilities.astype(np.float64)
    return probabilities.T @ rows, np.ones(len(rows)) @ probabilities


def _nearest_mean(sums: np.ndarray, sizes: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Coefficients on [compact rows, 1] of minus half the squared distance, at a deviation of 1."""
    metric = 1 / (variances + constants.MEANS_RIDGE)
    means = sums / (sizes[:, None] + 1)
    coefficients = np.vstack([(means * metric).T, -(means**2 @ metric) / 2])
    coefficients -= coefficients.mean(axis=1, keepdims=True)
    variance = np.mean(np.append(variances, 1) @ coefficients**2)
    return coefficients / (np.sqrt(variance) or 1)


def _update(
    first: np.ndarray, walked: np.ndarray, rows: np.ndarray, pull: float, coefficients: np.ndarray
) -> np.ndarray:
    coefficients = coefficients.astype(np.float32)
    return first + np.float32(pull) * walked + (rows @ coefficients[:-1] + coefficients[-1])


def refine(
    training: Training, compact: Compact, first: Blocks, gains: Gains
) -> tuple[Blocks, np.ndarray]:
    """The final scores from the `first` ones, and what the classes' sizes added to every row."""
    codes = training.labels.codes
    scores = first
    with Stage() as stage:
        for _ in range(ROUNDS):
            probabilities = stage.map(_probabilities, scores, codes)
            sums, sizes = map_reduce(_class_moments, probabilities, compact.rows)
            by_size = gains.estimated_shares * np.log(sizes / sizes.sum() + 1e-4)
            by_size += gains.expected_shares * np.log(training.shares)
            coefficients = gains.means * _nearest_mean(sums, sizes, compact.variances)
            coefficients[-1] += by_size
            walked = probabilities
            for move in MOVES:
                walked = walk(training.problem.laplacian, codes, walked, move)
            scores = fuse_blocks(
                _update, first, walked, compact.rows, gains.neighbors, coefficients
            )
        return stage.result(extract, scores), by_size
