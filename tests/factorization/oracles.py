"""The paper's algorithm in its literal form, with the n x n kernel and the label matrix A."""

import numpy as np
from scipy.spatial.distance import cdist

from scalefme.factorization.start import Start


def positive_blobs(n=140, d=9, classes=3, seed=0):
    """X >= 0, y with a fifth of the rows labelled here and there, and the true classes."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(n) % classes)
    X = 2 * rng.random((classes, d))[truth] ** 2 + 0.5 * rng.random((n, d))
    return X, np.where(rng.random(n) < 0.2, truth, -1), truth


def random_start(X, k, free=False):
    """The V and W, or the free U, that seed 0 gives."""
    start = Start(k, np.zeros(0), len(X), False, free, 0, np.float64)
    V, W = start.draw(np.arange(len(X)), np.full(len(X), -1))
    if free:
        return V, start.concepts({"WX": W.T @ X, "W": W.sum(axis=0)})
    return V, W / W.sum(axis=0)


def objective(X, V, U, alpha, lam=0, S=None):
    value = ((X - V @ U) ** 2).sum() + alpha * (V * cdist(X, U, "sqeuclidean")).sum()
    return value + (lam * (S.toarray() * cdist(V, V, "sqeuclidean")).sum() / 2 if lam else 0)


def literal_updates(X, y, k, alpha, n_iter, lam=0, S=None):
    groups = np.where(y < 0, y.max() + 1 + np.arange(len(y)), y)
    A = (groups[:, None] == np.unique(groups)).astype(float)
    K, (V, W) = X @ X.T, random_start(X, k)
    S = S.toarray() if lam else np.zeros_like(K)
    Z, e, g = A.T @ V / A.sum(axis=0)[:, None], np.diag(K)[:, None], S.sum(axis=1)[:, None]
    for _ in range(n_iter):
        G, V = W.T @ K @ W, A @ Z
        top = 2 * (1 + alpha) * K @ W + 2 * lam * S @ V
        Z = Z * (A.T @ top) / (A.T @ (2 * V @ G + alpha * (e + np.diag(G)) + 2 * lam * g * V))
        V = A @ Z
        H = V.T @ V + alpha * np.diag(V.sum(axis=0))
        W = W * (1 + alpha) * (K @ V) / (K @ W @ H)
    return V, W


def at_unit_length(V, U):
    lengths = np.linalg.norm(U, axis=1)
    return V * lengths, U / lengths[:, None]
