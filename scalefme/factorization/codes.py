"""The codes V for given concepts: one step of either solver, or the exact solution."""

import numpy as np
from scipy import linalg
from scipy.optimize import nnls

from scalefme.engine.kernels import frozen, kernel
from scalefme.engine.tables import Table
from scalefme.factorization.model import Model

SWEEPS = 3
_MOST_SWEEPS, _SETTLED = 300, 1e-12
_TILE = 64  # rows that are swept side by side, in vector registers


@kernel
def _sweep(
    V: np.ndarray,
    G: np.ndarray,
    R: np.ndarray,
    ridge: np.ndarray,
    most: int,
    tile: np.ndarray,
    moving: np.ndarray,
) -> None:
    k = len(G)
    own, total, change = tile[2 * k], tile[2 * k + 1], tile[2 * k + 2]
    for top in range(0, len(V), _TILE):
        count = min(_TILE, len(V) - top)
        for i in range(_TILE):
            row = top + min(i, count - 1)
            own[i] = ridge[row]
            for c in range(k):
                tile[c, i], tile[k + c, i] = V[row, c], R[row, c]
        for _ in range(most):
            for i in range(_TILE):
                change[i] = 0.0
            for c in range(k):
                v, r, square = tile[c], tile[k + c], G[c, c]
                for i in range(_TILE):
                    total[i] = r[i]
                for j in range(k):
                    other, weight = tile[j], G[c, j] if j != c else 0.0
                    for i in range(_TILE):
                        total[i] -= weight * other[i]
                for i in range(_TILE):
                    # A zero concept has no positive target, so its code is 0.
                    new = max(total[i], 0.0) / max(square + own[i], 1e-300)
                    change[i] += square * ((new - v[i]) ** 2 - (_SETTLED * new) ** 2)
                    v[i] = new
            unsettled = 0
            for i in range(_TILE):
                unsettled += change[i] > 0
            if not unsettled:
                break
        for i in range(count):
            moving[top + i] = change[i] > 0
            for c in range(k):
                V[top + i, c] = tile[c, i]


def sweep(
    V: np.ndarray, G: np.ndarray, R: np.ndarray, most: int, ridge: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Coordinate descent from V on each row's v (G + ridge I) v' - 2 v.r, over v >= 0.

    Gives the new V, and which rows are still moving.
    """
    V, moving = np.array(V, np.float64, order="C"), np.empty(len(V), bool)
    ridge = np.zeros(len(V)) if ridge is None else ridge
    tile = np.empty((2 * len(G) + 3, _TILE))
    _sweep(V, frozen(G), frozen(R), frozen(ridge), most, tile, moving)
    return V, moving


def descend(V: np.ndarray, G: np.ndarray, R: np.ndarray, stride: float) -> np.ndarray:
    """A few sweeps. Their move is made `stride` times as long in rows where O does not rise."""
    swept = sweep(V, G, R, SWEEPS)[0]
    if stride == 1:
        return swept
    far = np.maximum(V + stride * (swept - V), 0)
    worse = np.einsum("ij,ij->i", far - V, (far + V) @ G - 2 * R) > 0
    far[worse] = swept[worse]
    return far


def rescale(values: np.ndarray, top: np.ndarray, bottom: np.ndarray, dtype: type) -> np.ndarray:
    """A multiplicative update. An epsilon in `bottom` would tie the result to the units of X."""
    new = np.divide(values * top, bottom, out=values.astype(np.float64), where=bottom > 0)
    new[new < np.finfo(dtype).tiny] = 0  # processors are slow on subnormal numbers
    return new


def update_codes(model: Model, rows: Table, P: np.ndarray, G: np.ndarray) -> np.ndarray:
    """One step. `rows` has "V" and "e", and with a graph "degree" and "neighbors", which is SV."""
    V, e, alpha, lam = rows["V"], rows["e"], model.alpha, model.lam
    own, others = (lam * rows["degree"][:, None] * V, lam * rows["neighbors"]) if lam else (0, 0)
    if model.multiplicative:
        bottom = V @ G + alpha / 2 * (e[:, None] + np.diag(G)) + own
        return rescale(V, (1 + alpha) * P + others, bottom, model.dtype)
    if not lam:
        return descend(V, G, model.targets(P, e, G), model.stride)
    # M is at most twice its diagonal. That bound lets all rows move at once without O rising.
    return sweep(V, G, model.targets(P, e, G) + own + others, SWEEPS, 2 * lam * rows["degree"])[0]


def best_codes(G: np.ndarray, R: np.ndarray) -> np.ndarray:
    """Each row's minimiser of vGv' - 2 v.r over v >= 0. Equal rows get the same one of several."""
    V, moving = sweep(np.zeros_like(R), G, R, _MOST_SWEEPS)
    if moving.any():
        # Sweeps crawl among nearly parallel concepts. The ridge allows exactly parallel ones.
        lengths = np.sqrt(np.diag(G)) + (np.diag(G) == 0)
        cosines = G / lengths / lengths[:, None]
        root = linalg.cholesky(cosines + 1e-14 * len(G) * np.eye(len(G)))
        targets = linalg.solve_triangular(root, (R[moving] / lengths).T, trans="T").T
        V[moving] = [nnls(root, target, maxiter=100 * len(G))[0] / lengths for target in targets]
    return V
