"""Checks of the input, and the subspace on which its matrices are positive definite.

Every threshold is relative to the channels' own variances, so units do not matter.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from scalefme.engine.progress import warn
from scalefme.errors import InputError
from scalefme.spd.geometry.algebra import symmetric

_ASYMMETRY = 1e-4
_MOST_NULL_VARIANCE = 1e-3  # as a share of the variance in a typical direction
_MIXED_UNITS = 1e10  # channels' variances that are this far apart
_DROWNED = 100  # times a channel's own variance, added by shrinkage


def _refuse(bad: np.ndarray, first: int, name: str, fault: str) -> None:
    if bad.any():
        raise InputError(f"Matrix {first + np.argmax(bad)} of {name} (counting from 0) {fault}.")


_INDEFINITE = (
    "is not positive definite. If it is singular, as the covariance of too few samples is, set "
    "shrinkage to about 0.01"
)
_OUTSIDE = (
    "varies in a direction in which the fitted matrices do not, as under another EEG reference or "
    "with a channel that was flat. Prepare all alike, or fit with shrinkage"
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


def _shrunk(X: np.ndarray, shrinkage: float) -> np.ndarray:
    levels = shrinkage * np.einsum("nii->n", X) / X.shape[1]
    return (1 - shrinkage) * X + levels[:, None, None] * np.eye(X.shape[1])


def _warn_of_drowned_channels(variances: np.ndarray, shrinkage: float) -> None:
    drowned = (variances > 0) & (_DROWNED * variances < shrinkage * variances.mean())
    if drowned.any():
        warn(
            f"shrinkage={shrinkage:g} drowns {drowned.sum()} of {len(drowned)} channels, whose "
            f"variance is far below the others'; the first is {np.argmax(drowned)} (counting from "
            "0). Bring the channels to like units first."
        )


class Space(NamedTuple):
    scales: np.ndarray  # bring each channel's typical variance to 1
    null: np.ndarray  # after that, orthonormal columns along which no matrix varies
    shrinkage: float
    symmetrize: bool = True

    @classmethod
    def around(cls, typical: np.ndarray, dtype: np.dtype, shrinkage: float) -> "Space":
        if shrinkage:
            _warn_of_drowned_channels(np.diag(typical), shrinkage)
            typical = _shrunk(typical[None], shrinkage)[0]
        variances = np.diag(typical)
        scales = np.where(variances > 0, variances, variances.max()) ** -0.5
        values, vectors = np.linalg.eigh(symmetric(typical) * np.outer(scales, scales))
        is_null = np.abs(values) < max(1e-12 * values[-1], 4 * _resolution(dtype))
        return cls(scales, vectors[:, is_null], shrinkage)

    @property
    def rank(self) -> int:
        return len(self.scales) - self.null.shape[1]

    @property
    def has_mixed_units(self) -> bool:
        return (self.scales.max() / self.scales.min()) ** 2 > _MIXED_UNITS

    def clean(self, X: np.ndarray) -> np.ndarray:
        """As float64, symmetric, and shrunk."""
        X = X.astype(np.float64, copy=False)
        X = symmetric(X) if self.symmetrize else X
        return _shrunk(X, self.shrinkage) if self.shrinkage else X

    def check_definite(self, X: np.ndarray, first: int, name: str) -> None:
        Z = self.clean(X) * np.outer(self.scales, self.scales)
        if self.null.size:
            levels = np.einsum("nii->n", Z) / self.rank
            projector = self.null @ self.null.T
            outside = np.tensordot(Z, projector) > _MOST_NULL_VARIANCE * levels
            _refuse(outside, first, name, _OUTSIDE)
            Z += levels[:, None, None] * projector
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
            if self.has_mixed_units:
                warn(
                    f"The channels' variances differ by over {_MIXED_UNITS:.0e} times. This "
                    'metric, or whiten=False, loses the small ones: use like units, or "stein".'
                )
            basis = _complement(scales * self.null)
            return basis, basis
        basis = _complement(self.null)
        return scales * basis, basis / scales


def _complement(columns: np.ndarray) -> np.ndarray:
    return np.linalg.qr(columns, mode="complete")[0][:, columns.shape[1] :]
