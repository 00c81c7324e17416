"""Following paths: the shortest ones on a graph, and each row's down a decision tree."""

import numpy as np
from scipy import sparse

from scalefme.kernels.compiling import kernel, readonly, twinned

_LANES = 8


@kernel
def _relax(
    indptr: np.ndarray,
    indices: np.ndarray,
    lengths: np.ndarray,
    source: np.ndarray,
    paths: np.ndarray,
) -> int:
    shortened = 0
    for row in range(len(paths)):
        own = paths[row]
        for edge in range(indptr[row], indptr[row + 1]):
            other, length = source[indices[edge]], lengths[edge]
            for landmark in range(len(own)):
                path = other[landmark] + length
                shortened += path < own[landmark]
                own[landmark] = min(path, own[landmark])
    return shortened


def relax(edges: sparse.csr_array, source: np.ndarray, paths: np.ndarray) -> int:
    """Shorten `paths` in place, row by row, by one edge to `source`. Gives how often one shrank."""
    return _relax(*map(readonly, (edges.indptr, edges.indices, edges.data)), source, paths)


def plain_relax(edges: sparse.csr_array, source: np.ndarray, paths: np.ndarray) -> int:
    shortened, entries = 0, edges.tocoo()
    for row, column, length in zip(entries.row, entries.col, entries.data, strict=True):
        shortened += np.sum(source[column] + length < paths[row])
        paths[row] = np.minimum(paths[row], source[column] + length)
    return shortened


@kernel
def _descend(
    X: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    out: np.ndarray,
) -> None:
    for tree in range(len(roots)):
        nodes = out[tree]
        nodes[:] = roots[tree]
        # Several rows go down together, since each one's steps wait for each other.
        for first in range(0, len(X), _LANES):
            moving = True
            while moving:
                moving = False
                for row in range(first, min(first + _LANES, len(X))):
                    node = np.uint32(nodes[row])
                    is_above = X[row, np.uint32(columns[node])] > thresholds[node]
                    nodes[row] = children[node, np.uint8(is_above)]
                    moving |= nodes[row] != node


@twinned
def find_leaves(
    X: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
) -> np.ndarray:
    """The leaf that each row reaches in each tree, as trees x rows.

    A row goes to a node's second child if its column is above the threshold, and otherwise to the
    first. A leaf is both of its own children.
    """
    out = np.empty((len(roots), len(X)), np.int32)
    arrays = X, roots, columns, thresholds, children
    _descend(*map(readonly, arrays), out)
    return out


def plain_find_leaves(
    X: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
) -> np.ndarray:
    """The same, with all rows and trees a level at a time."""
    nodes = np.repeat(roots[:, None], len(X), axis=1)
    while True:
        is_above = X[np.arange(len(X)), columns[nodes]] > thresholds[nodes]
        below = children[nodes, is_above.astype(np.intp)]
        if np.array_equal(below, nodes):
            return nodes
        nodes = below
