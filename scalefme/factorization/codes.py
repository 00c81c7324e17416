"""The codes V for given concepts: one step of either solver, or the exact solution."""

import numpy as np
from scipy import linalg
from scipy.optimize import nnls

from scalefme.engine.tables import Table
from scalefme.factorization.model import Model
from scalefme.kernels.coordinate_descent import sweep

SWEEPS = 3
_MOST_SWEEPS = 300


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
    V = rows["V"]
    e = rows["e"]
    alpha = model.alpha
    lam = model.lam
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
