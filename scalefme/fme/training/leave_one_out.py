"""Exact leave-one-out on a sample, by dense algebra.

Eliminating the unlabelled rows from M + beta (H - P) leaves a Schur complement on the others.
There F = hat Y, with hat = u (Schur + u I)^-1, and leaving a label out is a rank-one change.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from scalefme.data.labels import UNLABELLED, one_hot
from scalefme.engine.tables import Matrix, dense
from scalefme.fme.rules import Moments
from scalefme.fme.training.sample import Sample
from scalefme.graph.search.metric import Scaling, squared_norms

_JITTER = 1e-11  # rows that no label reaches would make the system singular
# Past these a setting is as good as infinite or 0, and rounding would break the factorisations.
_MOST_BETA, _LEAST_RIDGE, _WEIGHT_RANGE = 1e3, 1e-8, (1e-8, 1e7)
_ROUNDING, _UNKNOWN_WEIGHT = 1e-15, 1e-9


class Setting(NamedTuple):
    """beta and the label weight in mean degrees, and 1 / gamma as a share of trace(Xc'Xc)."""

    beta: float
    ridge: float
    label_weight: float


@dataclass(frozen=True, eq=False)
class Trial:
    """The sample, solved at one setting."""

    setting: Setting
    F: np.ndarray
    left_out: np.ndarray  # F at each labelled row, were its label missing
    drift: np.ndarray  # how far the mean of F would then fall
    errors: np.ndarray  # removing label i changes F by minus its influence times errors[i]
    influence: Callable[[], np.ndarray]  # G, with F = G Y over the labelled rows of Y


def _centered_gram(X: Matrix) -> np.ndarray:
    """Xc Xc', with trace 1."""
    scaled = Scaling.around(X).apply(X, np.float64)
    gram = dense(scaled @ scaled.T)
    mean = scaled.mean(axis=0)
    along = scaled @ mean
    gram -= along
    gram -= (along - mean @ mean)[:, None]
    trace = squared_norms(scaled).sum() - len(gram) * (mean @ mean)
    gram /= trace if trace > 0 else 1
    return gram


def _residual_maker(X: np.ndarray, ridge: float) -> np.ndarray:
    """The lower triangle of (I + Xc Xc' / ridge)^-1, through the d x d matrix of narrow rows."""
    centered = Scaling.around(X).apply(X, np.float64)
    centered -= centered.mean(axis=0)
    centered /= np.linalg.norm(centered) or 1
    lower = np.linalg.cholesky(centered.T @ centered + ridge * np.eye(X.shape[1]))
    whitened = linalg.solve_triangular(lower, centered.T, lower=True, check_finite=False)
    inverse = linalg.blas.dsyrk(-1, whitened, trans=True, lower=True)
    inverse[np.diag_indices(len(X))] += 1
    return inverse


def _laplacian(S: Matrix, normalized: bool) -> sparse.coo_array:
    degree = S.sum(axis=1)
    M = sparse.diags_array(degree) - S
    if not normalized:
        return sparse.coo_array(M / (M.diagonal().mean() or 1))
    scale = sparse.diags_array(np.where(degree > 0, degree, np.inf) ** -0.5)
    return sparse.coo_array(sparse.eye_array(len(degree)) - scale @ S @ scale)


def _inverse_plus_identity(A: np.ndarray) -> np.ndarray:
    """The lower triangle of (A + I)^-1. A is overwritten."""
    A.flat[:: len(A) + 1] += 1
    lower = linalg.cholesky(A.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.lapack.dpotri(lower, lower=True, overwrite_c=True)[0]


def _symmetric(lower: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.where(np.tri(len(lower), dtype=bool), lower, lower.T))


def _hat(schur: np.ndarray, label_weight: float, weights: np.ndarray) -> np.ndarray:
    """(Schur + U)^-1 U, where U is `label_weight` times the `weights` of the labels."""
    roots = np.sqrt(weights)
    scaled = schur / (np.clip(label_weight, *_WEIGHT_RANGE) * roots) / roots[:, None]
    return _symmetric(_inverse_plus_identity(scaled)) * roots / roots[:, None]


def _extend(C: np.ndarray, V: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Values on every row, from those on the labelled rows."""
    others = linalg.solve_triangular(C, V @ labelled, lower=True, trans="T", check_finite=False)
    return np.vstack([-others, labelled])


def moments_without(F: np.ndarray, influence: np.ndarray, errors: np.ndarray) -> Moments:
    """The moments of F's columns with each label left out in turn, one row for each."""
    covariance = (influence - influence.mean(axis=0)).T @ (F - F.mean(axis=0)) / len(F)
    variance = F.var(axis=0) - 2 * errors * covariance + errors**2 * influence.var(axis=0)[:, None]
    return Moments(
        F.mean(axis=0) - influence.mean(axis=0)[:, None] * errors, np.sqrt(variance.clip(0))
    )


class LeaveOneOut:
    """Solves a sample at any setting, and keeps what several settings share."""

    def __init__(self, sample: Sample, normalized: bool = False, everywhere: bool = False) -> None:
        """With `everywhere`, U holds the label weight on unlabelled rows too, as in LGC."""
        self.sample = sample
        self._M = _laplacian(sample.S, normalized)
        self._everywhere = everywhere
        self._free = int((sample.codes == UNLABELLED).sum())
        self._Y = one_hot(sample.codes[self._free :], range(len(sample.classes)))
        self._gram = _centered_gram(sample.X)
        self._flexible: dict[float, np.ndarray] = {}

    def products(self) -> np.ndarray:
        """Of every row with the labelled ones, centred and at a mean squared length of 1."""
        return len(self._gram) * self._gram[:, self._free :]

    def squares(self, rows: np.ndarray) -> np.ndarray:
        """The squared distances from some rows to all, in a unit of their own."""
        norms = np.diag(self._gram)
        return norms[rows, None] + norms - 2 * self._gram[rows]

    def _flexible_term(self, ridge: float) -> np.ndarray:
        """The lower triangle of H - P."""
        if ridge not in self._flexible:
            X = self.sample.X
            if 2 * X.shape[1] <= X.shape[0]:
                inverse = _residual_maker(dense(X), ridge)
            else:
                inverse = _inverse_plus_identity(self._gram / ridge)
            inverse -= 1 / len(inverse)
            # The search often comes back to the ridge before last.
            self._flexible = dict([*self._flexible.items()][-1:]) | {ridge: inverse}
        return self._flexible[ridge]

    def _eliminate(self, beta: float, ridge: float, shift: float) -> tuple[np.ndarray, ...]:
        """The unlabelled block as C C', its coupling as C V, and the Schur complement."""
        beta = min(beta, _MOST_BETA)
        ridge = max(ridge, _LEAST_RIDGE)
        A = beta * self._flexible_term(ridge) if beta else np.zeros(self._M.shape)
        A[self._M.row, self._M.col] += self._M.data
        free = self._free
        A[np.diag_indices(len(A))] += _JITTER + _ROUNDING * beta * (len(A) + 1 / ridge)
        A[np.diag_indices(free)] += shift
        C = linalg.cholesky(A[:free, :free], lower=True, check_finite=False)
        V = linalg.solve_triangular(C, A[free:, :free].T, lower=True, check_finite=False)
        schur = np.asfortranarray(A[free:, free:])
        if free:
            schur = linalg.blas.dsyrk(-1, V, 1, schur, trans=True, lower=True, overwrite_c=True)
        return C, V, _symmetric(schur)

    def trials(self, settings: list[Setting], weights: np.ndarray | None = None) -> list[Trial]:
        """Neighbouring settings that differ only in their label weight share most of the work.

        `weights` scale that weight for each of the problem's classes.
        """
        own = np.ones(len(self._Y)) if weights is None else weights[self.sample.label_codes]
        eliminate = lru_cache(1)(self._eliminate)
        return [
            self._trial(
                s, self._Y, own, *eliminate(s.beta, s.ridge, s.label_weight * self._everywhere)
            )
            for s in settings
        ]

    def trials_of(self, setting: Setting, parts: list[np.ndarray]) -> list[Trial]:
        """For columns of targets in place of classes. In each part, whole rows may be NaN."""
        eliminated = self._eliminate(setting.beta, setting.ridge, 0)
        return [
            self._trial(setting, np.nan_to_num(Y), (Y == Y)[:, 0] + _UNKNOWN_WEIGHT, *eliminated)
            for Y in parts
        ]

    def with_graph(self, normalized: bool, everywhere: bool) -> Self:
        """A solver with another Laplacian or U, which shares this one's Gram matrix."""
        other = copy.copy(self)
        other._M = _laplacian(self.sample.S, normalized)
        other._everywhere = everywhere
        return other

    def _trial(
        self, setting: Setting, Y: np.ndarray, weights: np.ndarray, *eliminated: np.ndarray
    ) -> Trial:
        C, V, schur = eliminated
        hat = _hat(schur, setting.label_weight, weights)
        labelled = hat @ Y
        if self._everywhere:
            errors = Y
            left_out = (hat - np.diag(np.diag(hat))) @ Y
        else:
            # inverse @ schur is a multiple of I - hat that does not cancel at a large label weight.
            inverse = hat / weights
            diagonal = np.einsum("ij,ij->i", inverse, schur)
            errors = inverse @ (schur @ Y) / np.maximum(diagonal, 1e-300)[:, None]
            left_out = Y - errors
        ones = linalg.solve_triangular(C, np.ones(len(C)), lower=True, check_finite=False)
        mean_influence = (1 - ones @ V) @ hat / self._M.shape[0]
        drift = mean_influence[:, None] * errors
        return Trial(
            setting, _extend(C, V, labelled), left_out, drift, errors, partial(_extend, C, V, hat)
        )
