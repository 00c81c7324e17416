"""Squared distances d2. Each matrix is first lifted to what its metric needs, once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scalefme.data.parameters import check_choice
from scalefme.spd.geometry.algebra import batches, inverse_cholesky, logm, positive_log

Lifted = tuple[np.ndarray, ...]


def _logdet(A: np.ndarray) -> np.ndarray:
    return 2 * np.log(np.linalg.diagonal(np.linalg.cholesky(A))).sum(axis=-1)


def _dots(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...ij->...", A, B)


def _airm(first: Lifted, second: Lifted) -> np.ndarray:
    (A, _) = first
    (_, R) = second
    return (positive_log(np.linalg.eigvalsh(R @ A @ R.mT)) ** 2).sum(axis=-1)


def _stein(first: Lifted, second: Lifted) -> np.ndarray:
    return _logdet((first[0] + second[0]) / 2) - (first[1] + second[1]) / 2


def _jeffrey(first: Lifted, second: Lifted) -> np.ndarray:
    # By differences, so that nearby matrices keep their digits.
    return _dots(first[0] - second[0], second[1] - first[1]) / 2


def _frobenius(first: Lifted, second: Lifted) -> np.ndarray:
    gaps = first[0] - second[0]
    return _dots(gaps, gaps)


class Metric(NamedTuple):
    name: str
    lift: Callable[[np.ndarray], Lifted]
    between: Callable[[Lifted, Lifted], np.ndarray]  # broadcasts
    invariant: bool  # under X -> B'XB for any invertible B, and not only for orthogonal B

    def paired(self, first: Lifted, second: Lifted) -> np.ndarray:
        return np.maximum(self.between(first, second), 0)

    def pairwise(self, first: Lifted, second: Lifted) -> np.ndarray:
        squares = np.empty((len(first[0]), len(second[0])))
        size = first[0][0].size
        for columns in batches(squares.shape[1], size):
            others = take(second, columns)
            for rows in batches(len(squares), len(others[0]) * size):
                squares[rows, columns] = self.paired(take(first, (rows, None)), others)
        return squares


def take(lifted: Lifted, index: object) -> Lifted:
    return tuple(part[index] for part in lifted)  # type: ignore[call-overload]


_METRICS = {
    metric.name: metric
    for metric in (
        Metric("airm", lambda A: (A, inverse_cholesky(A)), _airm, True),
        Metric("stein", lambda A: (A, _logdet(A)), _stein, True),
        Metric("jeffrey", lambda A: (A, np.linalg.inv(A)), _jeffrey, True),
        Metric("logeuclid", lambda A: (logm(A),), _frobenius, False),
        # It differs from the exact one only in how a reduction is fitted.
        Metric("logeuclid_approx", lambda A: (logm(A),), _frobenius, False),
        Metric("frobenius", lambda A: (A,), _frobenius, False),
    )
}


def metric_named(name: str) -> Metric:
    return _METRICS[check_choice("metric", name, *_METRICS)]
