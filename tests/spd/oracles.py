"""Distances from their definitions, and small seeded stacks of matrices."""

import numpy as np
from scipy import linalg

METRICS = ["airm", "stein", "jeffrey", "logeuclid", "logeuclid_approx", "frobenius"]
INVARIANT = METRICS[:3]


def covariances(n=45, side=6, classes=3, seed=0):
    """Matrices whose classes differ in two hidden sources, and their classes."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % classes)
    gains = np.ones((n, side))
    gains[:, 0], gains[:, 1] = 2.0**y, 1 + 1.5 * (y % 2)
    mixing = np.eye(side) + 0.3 * np.random.default_rng(99).normal(size=(side, side))
    samples = mixing @ (gains[:, :, None] * rng.normal(size=(n, side, 8 * side)))
    X = samples @ samples.mT / (8 * side)
    return (X + X.mT) / 2, y


def logm(A):
    values, vectors = linalg.eigh(A)
    return vectors * np.log(values) @ vectors.T


def squared(A, B, metric):
    if metric == "airm":
        return (np.log(linalg.eigvalsh(A, B)) ** 2).sum()
    if metric == "stein":
        middle, first, second = (np.linalg.slogdet(M)[1] for M in ((A + B) / 2, A, B))
        return middle - (first + second) / 2
    if metric == "jeffrey":
        return np.trace(np.linalg.solve(A, B) + np.linalg.solve(B, A)) / 2 - len(A)
    return ((A - B if metric == "frobenius" else logm(A) - logm(B)) ** 2).sum()


def cost(X, edges, W, metric):
    """Over the edges (i, j, a)."""
    if metric == "logeuclid_approx":
        X, metric = [logm(A) for A in X], "frobenius"
    Y = W.T @ X @ W
    return sum(a * squared(Y[i], Y[j], metric) for i, j, a in edges)


def affinities(squares, y, n_within, n_between):
    """From all squared distances."""
    A = np.zeros_like(squares)
    for i in np.flatnonzero(y >= 0):
        order = [j for j in np.argsort(squares[i]) if j != i and y[j] >= 0]
        for sign, count in ((1, n_within), (-1, n_between)):
            chosen = [j for j in order if (y[j] == y[i]) == (sign == 1)][:count]
            A[i, chosen] = A[chosen, i] = sign
    return A
