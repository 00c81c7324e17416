"""Lists for rows with copies or near copies, whose true neighbours would join them to nothing."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from scalefme.data.statistics import row_hashes
from scalefme.engine.tables import Matrix
from scalefme.graph.search.exact import exact_neighbors, squared_distances
from scalefme.graph.search.strangers import Lists, without_strangers
from scalefme.kernels.neighbors import MISSING

_OWN_COPIES = 1  # in a list that has other rows too; more would slow the spread of labels
_OWN_NEAR_COPIES = 4  # which may really be a tight class, and must then hold together
_MOST_SERVED = 3  # copies of a row that may choose the same copy of another, so none is a hub
_GAP = 50  # near copies are this many times nearer to each other, in squares, than to other rows
_LEAST_GROUPS = 20  # fewer tight groups are more likely classes
_LEAST_FEATURES = 5  # and so are those in fewer dimensions


class Copies(NamedTuple):
    """Rows that are the same, or nearly so."""

    keys: np.ndarray  # a number for each row, which its copies share
    are_exact: bool


def _is_crowded(squares: np.ndarray) -> bool:
    """Whether exact copies take half of some list, or a place in most."""
    counts = (squares == 0).sum(axis=1)
    return 2 * counts.max() >= squares.shape[1] or counts.mean() > 0.9


def _components(ids: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Each row's connected component, by the `used` entries of the lists."""
    starts = np.append(0, used.sum(axis=1).cumsum())
    edges = sparse.csr_array((np.ones(starts[-1]), ids[used], starts), (len(ids), len(ids)))
    return connected_components(edges, connection="weak")[1]


def _on_tight_islands(X: Matrix, ids: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The rows whose whole list lies in a small component, which is far from all other rows."""
    components = _components(ids, ids != MISSING)
    _, first, sizes = np.unique(components, return_index=True, return_counts=True)
    is_small = sizes <= len(ids) / _LEAST_GROUPS
    if is_small.sum() < _LEAST_GROUPS:
        return np.zeros(len(ids), bool)
    base = X[np.append(first[is_small], np.flatnonzero(~is_small[components]))]
    islands = X[first[is_small]]
    gaps = np.zeros(len(sizes))
    nearest = exact_neighbors(base, 2, islands)  # itself, and another
    gaps[is_small] = squared_distances(islands, base, nearest).max(axis=1)
    widths = np.zeros(len(sizes))
    np.maximum.at(widths, components, squares[:, -1])
    return (gaps > _GAP * widths)[components]


def _near_copies(X: Matrix, ids: np.ndarray, squares: np.ndarray) -> np.ndarray | None:
    """Each row's group, if many rows lie in small groups that are far tighter than all else."""
    with np.errstate(invalid="ignore"):
        is_gap = np.isfinite(squares[:, 1:]) & (squares[:, 1:] > _GAP * squares[:, :-1])
    counts = (is_gap * np.arange(1, ids.shape[1])).max(axis=1)
    counts[_on_tight_islands(X, ids, squares)] = ids.shape[1]
    # On a curve or a surface, chance alone puts some rows very near one or two others.
    if np.mean(counts > 0) < 0.9 and np.mean(counts >= 4) < 0.1:
        return None
    groups = _components(ids, np.arange(ids.shape[1]) < counts[:, None])
    return groups if (np.bincount(groups) > 1).sum() >= _LEAST_GROUPS else None


def find_copies(X: Matrix, ids: np.ndarray, squares: np.ndarray) -> Copies | None:
    """The copies among the rows X, if they crowd these lists of true neighbours."""
    if squares.shape[1] <= 2:
        return None
    if _is_crowded(squares):
        return Copies(row_hashes(X), are_exact=True)
    groups = _near_copies(X, ids, squares) if X.shape[1] >= _LEAST_FEATURES else None
    return None if groups is None else Copies(groups, are_exact=False)


def _steps(k: int, sizes: np.ndarray) -> np.ndarray:
    """How far round its ring of copies a row looks. Long steps keep a large ring well mixed."""
    steps = np.ceil(np.maximum(sizes[:, None] / 2, 1) ** (np.arange(k) / k)).astype(np.int64)
    return np.maximum.accumulate(steps - np.arange(k), axis=1) + np.arange(k)


def distinct_lists(X: Matrix, copies: Copies, k: int, search: Callable[[Matrix], Lists]) -> Lists:
    """Copy i of a row gets a few of its own copies, and copy i of each nearest distinct row."""
    _, first, group, sizes = np.unique(copies.keys, True, True, True)
    members, starts = np.argsort(group, kind="stable"), np.cumsum(sizes) - sizes
    rank = np.empty(len(group), np.int64)
    rank[members] = np.arange(len(group)) - starts[group[members]]
    size = sizes[group, None]
    steps = _steps(k, sizes[group])
    n_own, fits = _OWN_COPIES, steps < size
    if not copies.are_exact:  # both ways round the ring, since mutual edges are the strong ones
        steps = np.stack([steps[:, ::3], -steps[:, ::3]], axis=2).reshape(len(group), -1)
        steps = np.pad(steps, ((0, 0), (0, k)))[:, :k]
        n_own = min(_OWN_NEAR_COPIES, k // 2)
        fits = (steps != 0) & (-size < 2 * steps) & (2 * steps <= size)
    own = np.where(fits, members[starts[group, None] + (rank[:, None] + steps) % size], MISSING)
    near, squares = (part[group] for part in search(X[first]))
    others = members[starts[near] + rank[:, None] % sizes[near]]
    others[~np.isfinite(squares) | (rank[:, None] >= _MOST_SERVED * sizes[near])] = MISSING
    ids = np.hstack([own[:, :n_own], others, own[:, n_own:]])
    squares = np.hstack([np.zeros((len(ids), n_own)), squares, np.zeros((len(ids), k - n_own))])
    squares[ids == MISSING] = np.inf
    kept = np.argsort(ids == MISSING, axis=1, kind="stable")[:, :k]
    kept = np.take_along_axis(
        kept, np.argsort(np.take_along_axis(squares, kept, 1), 1, kind="stable"), 1
    )
    return np.take_along_axis(ids, kept, 1).astype(np.int32), np.take_along_axis(squares, kept, 1)


def lists_for_edges(X: Matrix, true: Lists, search: Callable[[Matrix], Lists]) -> Lists:
    """The `true` lists themselves, unless copies or strangers crowd them."""

    def search_distinct(rows: Matrix) -> Lists:
        return without_strangers(rows, *(found := search(rows))) or found

    if copies := find_copies(X, *true):
        return distinct_lists(X, copies, true[0].shape[1], search_distinct)
    return without_strangers(X, *true) or true


def small_graph_lists(X: Matrix, k: int) -> Lists:
    """For rows that one task holds."""

    def search(rows: Matrix) -> Lists:
        return (ids := exact_neighbors(rows, k)), squared_distances(rows, rows, ids)

    return lists_for_edges(X, search(X), search)
