"""Dense closed forms, written from the definitions and sharing no code with the package."""

import numpy as np
from scipy import linalg, sparse


def dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X, dtype=float)


def laplacian(S, normalized=False):
    S = dense(S)
    degree = S.sum(axis=1)
    if normalized:
        return np.eye(len(S)) - S / np.sqrt(np.outer(degree, degree))
    return np.diag(degree) - S


def centering(n):
    return np.eye(n) - 1 / n


def targets(y):
    return (y[:, None] == np.unique(y[y >= 0])).astype(float)


def ridge_map(X, F, ridge):
    X = dense(X)
    Xc = X - X.mean(axis=0)
    W = np.linalg.solve(Xc.T @ Xc + ridge * np.eye(X.shape[1]), Xc.T @ F)
    return W, F.mean(axis=0) - X.mean(axis=0) @ W


def flexible_term(X, mu, gamma):
    """mu gamma (H - P)."""
    Xc = dense(X) - dense(X).mean(axis=0)
    P = Xc @ np.linalg.solve(Xc.T @ Xc + np.eye(Xc.shape[1]) / gamma, Xc.T)
    return mu * gamma * (centering(len(Xc)) - P)


def fme(X, y, S, mu, gamma, label_weight=1, normalized=False, Y=None):
    U = np.diag(label_weight * (y >= 0))
    A = U + laplacian(S, normalized) + flexible_term(X, mu, gamma)
    F = np.linalg.solve(A, U @ (targets(y) if Y is None else Y))
    return F, *ridge_map(X, F, 1 / gamma)


def lowest(A, V, count):
    """The lowest eigenpairs of A against V, where both vanish on the constant; F'VF = I."""
    basis = linalg.null_space(np.ones((1, len(A))))
    inverses, vectors = linalg.eigh(basis.T @ V @ basis, basis.T @ A @ basis)
    inverses, vectors = inverses[::-1][:count], vectors[:, ::-1][:, :count]
    return 1 / inverses, basis @ vectors / np.sqrt(inverses)


def scatters(X, y):
    """The between-class and total scatter of the labelled rows."""
    X, y = dense(X)[y >= 0], y[y >= 0]
    X = X - X.mean(axis=0)
    means = np.array([X[y == label].mean(axis=0) for label in y])
    return means.T @ means, X.T @ X


def assert_close(actual, expected, tolerance=1e-6):
    """Errors are relative to the largest entry."""
    expected = np.asarray(expected)
    np.testing.assert_allclose(
        np.asarray(actual), expected, rtol=0, atol=tolerance * abs(expected).max()
    )


def assert_same_columns(actual, expected, tolerance=1e-6):
    """Equal up to each column's sign."""
    actual = np.asarray(actual)
    assert_close(actual * np.sign((actual * expected).sum(axis=0)), expected, tolerance)


def assert_same_span(actual, expected, tolerance):
    assert linalg.subspace_angles(np.asarray(actual), expected).max() < tolerance
