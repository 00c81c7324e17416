"""Checks of the input, and the subspace on which its matrices are positive definite.

Every threshold is relative to the channels' own variances, so units do not matter.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from scalefme.spd.algebra import symmetric

_ASYMMETRY = 1e-4


def _refuse(bad: np.ndarray, first: int, name: str, fault: str) -> None:
    if bad.any():
        raise ValueError(f"Matrix {first + np.argmax(bad)} of {name} (counting from 0) {fault}.")


_INDEFINITE = (
    "is not positive definite. If it is singular, as the covariance of too few samples is, set "
    "shrinkage (--shrinkage) to about 0.01"
)


def check_entries(X: np.ndarray, first: int, name: str) -> bool:
    """Refuse what needs no factorisation to see. Gives whether X is exactly symmetric."""
    _refuse(~np.isfinite(X).all(axis=(1, 2)), first, name, "contains NaN or infinity")
    diagonals = np.einsum("nii->ni", X).astype(np.float64)
    exact = np.array_equal(X, X.mT)
    if not exact:
        roots = np.sqrt(np.abs(diagonals))
        limits = _ASYMMETRY * roots[:, :, None] * roots[:, None]
        bad = (np.abs(X.astype(np.float64) - X.mT) > limits).any(axis=(1, 2))
        _refuse(bad, first, name, "is not symmetric: if that is rounding, use (X + X.mT) / 2")
    _refuse((diagonals < 0).any(axis=1), first, name, "is not positive definite: a variance is < 0")
    _refuse(~diagonals.any(axis=1), first, name, "is not positive definite: its diagonal is zero")
    return exact


def _resolution(dtype: np.dtype) -> float:
    """Eigenvalues below this share of the variances are rounding."""
    return 2.5e-7 if dtype == np.float32 else 1e-14


class Space(NamedTuple):
    scales: np.ndarray  # bring each channel's typical variance to 1
    null: np.ndarray  # after that, orthonormal columns along which no matrix varies
    shrinkage: float
    symmetrize: bool = True

    @classmethod
    def around(cls, typical: np.ndarray, dtype: np.dtype, shrinkage: float) -> "Space":
        variances = np.diag(typical)
        scales = np.where(variances > 0, variances, variances.max()) ** -0.5
        values, vectors = np.linalg.eigh(symmetric(typical) * np.outer(scales, scales))
        is_null = np.abs(values) < max(1e-12 * values[-1], 4 * _resolution(dtype))
        return cls(scales, vectors[:, is_null], shrinkage)

    @property
    def rank(self) -> int:
        return len(self.scales) - self.null.shape[1]

    def clean(self, X: np.ndarray) -> np.ndarray:
        """As float64, symmetric, and shrunk."""
        X = X.astype(np.float64, copy=False)
        X = symmetric(X) if self.symmetrize else X
        if not self.shrinkage:
            return X
        levels = self.shrinkage * np.einsum("nii->n", X) / len(self.scales)
        return (1 - self.shrinkage) * X + levels[:, None, None] * np.eye(len(self.scales))

    def check_definite(self, X: np.ndarray, first: int, name: str) -> None:
        Z = self.clean(X) * np.outer(self.scales, self.scales)
        if self.null.size:
            Z += np.einsum("nii->n", Z)[:, None, None] / self.rank * (self.null @ self.null.T)
        # With less on its diagonal, a singular matrix cannot pass by a lucky rounding.
        np.einsum("nii->ni", Z)[:] *= 1 - _resolution(X.dtype)
        try:
            np.linalg.cholesky(Z)
        except np.linalg.LinAlgError:
            failed = np.array([linalg.lapack.dpotrf(A, lower=True)[1] != 0 for A in Z])
            _refuse(failed, first, name, _INDEFINITE)

    def bases(self, orthonormal: bool) -> tuple[np.ndarray, np.ndarray]:
        """P and T, such that Z = P'XP is positive definite and X = T Z T'.

        Unless P must be `orthonormal`, it also evens out the channels' units.
        """
        scales = self.scales[:, None]
        if orthonormal:
            basis = _complement(scales * self.null)
            return basis, basis
        basis = _complement(self.null)
        return scales * basis, basis / scales


def _complement(columns: np.ndarray) -> np.ndarray:
    return np.linalg.qr(columns, mode="complete")[0][:, columns.shape[1] :]
