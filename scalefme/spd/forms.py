"""The cost sum a_ij d2(Y_i, Y_j) of the reduced matrices Y = P'XP, and its gradient, by metric.

Each Y is described by a row of features, which is all that its neighbours need of it. Edges give
the cost and its derivative G in the features, and that is pulled back to S = dL/dY. The gradient
in P is then 2 sum X_i P S_i.
"""

from abc import ABC, abstractmethod

import numpy as np

from scalefme.engine.tables import Matrix
from scalefme.evaluation.kmeans import cluster_sums
from scalefme.kernels.inverses import invert, invert_sums
from scalefme.kernels.packing import pack, unpack
from scalefme.spd.geometry.algebra import (
    batches,
    from_spectrum,
    inverse_cholesky,
    logm,
    positive_log,
    symmetric,
)

Compared = tuple[float, np.ndarray, np.ndarray]


def _edge_list(A: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return A.indices, np.repeat(np.arange(A.shape[1]), np.diff(A.indptr)), A.data


class Form(ABC):
    def describe(self, Y: np.ndarray) -> np.ndarray:
        return pack(Y)

    @abstractmethod
    def compare(self, own: np.ndarray, other: np.ndarray, A: Matrix) -> Compared:
        """sum A_ij d2(own_i, other_j) for the CSC matrix A, and its derivatives in both."""

    def pull_back(self, features: np.ndarray, G: np.ndarray) -> np.ndarray:
        return unpack(G)

    def features(self, XP: np.ndarray, P: np.ndarray) -> np.ndarray:
        return self.describe(symmetric(P.T @ XP))

    def total(self, XP: np.ndarray, features: np.ndarray, G: np.ndarray) -> np.ndarray:
        """These matrices' share of the gradient."""
        return 2 * (XP @ self.pull_back(features, G)).sum(axis=0)


class Frobenius(Form):
    """d2 is a quadratic form of the difference of features, so edges need only sparse products."""

    def _form(self, differences: np.ndarray) -> np.ndarray:
        return differences

    def compare(self, own: np.ndarray, other: np.ndarray, A: Matrix) -> Compared:
        rows, columns, weights = _edge_list(A)
        left = self._form(np.bincount(rows, weights, len(own))[:, None] * own - A @ other)
        right = self._form(np.bincount(columns, weights, len(other))[:, None] * other - A.T @ own)
        return np.vdot(left, own) + np.vdot(right, other), 2 * left, 2 * right


class Scatter(Frobenius):
    """In place of a gradient, the eigen-solver's F = sum a_ij (X_i - X_j) P P' (X_i - X_j)."""

    def features(self, XP: np.ndarray, P: np.ndarray) -> np.ndarray:
        return XP.reshape(len(XP), -1)

    def total(self, XP: np.ndarray, features: np.ndarray, G: np.ndarray) -> np.ndarray:
        return symmetric(np.tensordot(XP, G.reshape(XP.shape), axes=([0, 2], [0, 2]))) / 2


class LogEuclidean(Frobenius):
    def describe(self, Y: np.ndarray) -> np.ndarray:
        return pack(logm(Y))

    def pull_back(self, features: np.ndarray, G: np.ndarray) -> np.ndarray:
        logs, Q = np.linalg.eigh(unpack(features))
        # (log a - log b) / (a - b), in a form that is accurate at repeated eigenvalues.
        half = (logs[:, :, None] - logs[:, None]) / 2
        slopes = np.divide(half, np.sinh(half), out=np.ones_like(half), where=half != 0)
        slopes *= np.exp(half - logs[:, :, None])
        return Q @ (slopes * (Q.mT @ unpack(G) @ Q)) @ Q.mT


class Jeffrey(Frobenius):
    """Features are Y and Y^-1, and d2 = -<Y_i - Y_j, Y_i^-1 - Y_j^-1> / 2."""

    def describe(self, Y: np.ndarray) -> np.ndarray:
        packed = pack(Y)
        return np.hstack([packed, invert(packed)[1]])

    def _form(self, differences: np.ndarray) -> np.ndarray:
        return np.roll(differences, differences.shape[1] // 2, axis=1) / -4

    def pull_back(self, features: np.ndarray, G: np.ndarray) -> np.ndarray:
        half = G.shape[1] // 2
        inverses = unpack(features[:, half:])
        return unpack(G[:, :half]) - inverses @ unpack(G[:, half:]) @ inverses


class Stein(Form):
    """Features are Y / 2 and logdet Y."""

    def describe(self, Y: np.ndarray) -> np.ndarray:
        packed = pack(Y)
        return np.column_stack([packed / 2, invert(packed)[0]])

    def compare(self, own: np.ndarray, other: np.ndarray, A: Matrix) -> Compared:
        rows, columns, weights = _edge_list(A)
        logdets, left, right = invert_sums(own[:, :-1], other[:, :-1], rows, columns, weights)
        return (
            weights @ (logdets - (own[rows, -1] + other[columns, -1]) / 2),
            np.column_stack([left, np.bincount(rows, weights, len(own)) / -2]),
            np.column_stack([right, np.bincount(columns, weights, len(other)) / -2]),
        )

    def pull_back(self, features: np.ndarray, G: np.ndarray) -> np.ndarray:
        return unpack(G[:, :-1] + G[:, -1:] * invert(features[:, :-1])[1]) / 2


def _add_by_row(total: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    present, groups = np.unique(rows, return_inverse=True)
    total[present] += cluster_sums(values, groups, len(present))[0]


class AffineInvariant(Form):
    def compare(self, own: np.ndarray, other: np.ndarray, A: Matrix) -> Compared:
        Y = unpack(own)
        roots = inverse_cholesky(unpack(other))
        cost = 0.0
        left = np.zeros_like(own)
        right = np.zeros_like(other)
        edges = _edge_list(A)
        for at in batches(A.nnz, 8 * Y[0].size):
            rows, columns, weights = (part[at] for part in edges)
            R = roots[columns]
            values, Q = np.linalg.eigh(R @ Y[rows] @ R.mT)
            logs = positive_log(values)
            T = R.mT @ Q
            weighted = weights[:, None] * logs
            cost += np.vdot(weighted, logs)
            _add_by_row(left, rows, pack(from_spectrum(T, 2 * weighted * np.exp(-logs))))
            _add_by_row(right, columns, pack(from_spectrum(T, -2 * weighted)))
        return cost, left, right


FORMS: dict[str, Form] = {
    "airm": AffineInvariant(),
    "stein": Stein(),
    "jeffrey": Jeffrey(),
    "logeuclid": LogEuclidean(),
    "logeuclid_approx": Frobenius(),  # of log X in place of X
    "frobenius": Frobenius(),
}
