"""Small dense eigenproblems A x = lambda V x, where either matrix may be singular."""

import numpy as np

_RANK_CUT = 1e-12
_FINITE_CUT = 1e-10


def lowest_pairs(
    A: np.ndarray, V: np.ndarray, count: int, shift: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` lowest finite eigenvalues, and vectors with x'Vx = 1, of semi-definite A and V.

    Directions in which both vanish are dropped, and so are those with an infinite eigenvalue. The
    `shift` is a typical eigenvalue; it affects only rounding.
    """
    A, V = (A + A.T) / 2, (V + V.T) / 2
    if shift is None:
        shift = np.trace(A) / np.trace(V) if min(np.trace(A), np.trace(V)) > 0 else 1.0
    both = A + shift * V
    diagonal = np.diag(both)
    scale = np.divide(1, np.sqrt(abs(diagonal)), out=np.zeros(len(A)), where=diagonal > 0)
    values, vectors = np.linalg.eigh(both * scale * scale[:, None])
    kept = values > _RANK_CUT * values[-1]
    basis = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    # These are shift / (lambda + shift): largest for the lowest lambda, 0 for an infinite one.
    shares, rotation = np.linalg.eigh(shift * basis.T @ V @ basis)
    best = np.flatnonzero(shares > _FINITE_CUT)[::-1][:count]
    vectors = basis @ rotation[:, best] * np.sqrt(shift / shares[best])
    return np.einsum("ij,ij->j", vectors, A @ vectors), vectors
