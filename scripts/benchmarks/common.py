"""Timing, tables, and the peers that the benchmarks run beside scalefme."""

import os
import time
from multiprocessing import get_context
from unittest import mock

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

_TILE_ROWS = 100_000


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def in_parallel(function, items):
    """In new processes of one thread each, which read the constants as they are now."""
    quiet = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}
    with mock.patch.dict(os.environ, quiet), get_context("spawn").Pool() as pool:
        return pool.map(function, items, chunksize=1)


def row(*cells):
    """Print a row of a Markdown table."""
    texts = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def label_spreading(X, y, neighbors=None):
    """scikit-learn's, with its own search or on given `neighbors`. It counts a row as its own."""
    from sklearn.semi_supervised import LabelSpreading

    def given_neighbors(*_):
        columns = np.column_stack([np.arange(len(y)), neighbors])
        starts = np.arange(len(y) + 1) * columns.shape[1]
        return sparse.csr_matrix((np.ones(columns.size), columns.ravel(), starts))

    kernel = "knn" if neighbors is None else given_neighbors
    return (
        LabelSpreading(kernel=kernel, n_neighbors=10, alpha=0.99, max_iter=1000)
        .fit(X, y)
        .transduction_
    )


def graph_learning(method, S, y):
    """GraphLearning's "laplace" or "poisson" learning on the weights S."""
    import graphlearning

    known = np.flatnonzero(y >= 0)
    classes, codes = np.unique(y[known], return_inverse=True)
    # Poisson's default solver diverges on a disconnected graph.
    split = method == "poisson" and csgraph.connected_components(S, return_labels=False) > 1
    options = {"solver": "gradient_descent"} if split else {}
    model = getattr(graphlearning.ssl, method)(sparse.csr_matrix(S), **options)
    return classes[model.fit_predict(known, codes)]


def faiss_poisson(X, y):
    """A fast pipeline from other libraries."""
    import faiss

    X = np.ascontiguousarray(X, np.float32)
    index = faiss.IndexHNSWFlat(X.shape[1], 16)
    index.add(X)
    index.hnsw.efSearch = 24
    squares, neighbors = (part[:, 1:] for part in index.search(X, 11))
    weights = np.exp(-4 * squares.astype(np.float64) / np.maximum(squares[:, -1:], 1e-30))
    S = sparse.csr_matrix(
        (weights.ravel(), neighbors.ravel(), 10 * np.arange(len(X) + 1)), shape=(len(X),) * 2
    )
    return graph_learning("poisson", (S + S.T) / 2, y)


def logistic_regression(X, y):
    """On the labelled rows, with C = 10 for rows of mean squared length 1 about their mean."""
    from sklearn.linear_model import LogisticRegression

    sample = X[:: 1 + len(y) // _TILE_ROWS].astype(np.float32)
    squares = sample.multiply(sample) if sparse.issparse(X) else sample * sample
    mean = sample.mean(axis=0)
    scale = np.sqrt(squares.mean(axis=0).sum() - mean @ mean)

    def scaled(rows):
        return (
            rows.astype(np.float32) if sparse.issparse(X) else rows.astype(np.float32) - mean
        ) / scale

    model = LogisticRegression(C=10, max_iter=500).fit(scaled(X[y >= 0]), y[y >= 0])
    tiles = (X[start : start + _TILE_ROWS] for start in range(0, len(y), _TILE_ROWS))
    return np.concatenate([model.predict(scaled(tile)) for tile in tiles])
