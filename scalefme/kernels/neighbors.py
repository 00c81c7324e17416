"""Lists of nearest rows, kept sorted as candidates are offered to them."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from scalefme.kernels.compiling import kernel, readonly, twinned
from scalefme.kernels.sorted_lists import BLOCK, below, empty_lists, insert, lowest_bit

MISSING = -1
_TILE = 512
_SPARSE_TILE = 2048


@kernel
def _offer_tile(
    products: np.ndarray,
    top: int,
    left: int,
    norms: tuple,
    lists: tuple,
    last: int,
    mutual: bool,
    scratch: tuple,
) -> None:
    """Offer each pair to its query's list and, if `mutual`, to its base row's list too."""
    (query_norms, base_norms), (squares, limits), (best, _) = norms, scratch, lists
    width, base_norms, one = products.shape[1], base_norms[left:], np.uint64(1)
    if mutual:
        for j in range(width):
            limits[j] = best[left + j, last]
    for i in range(len(products)):
        row, line, norm = top + i, products[i], query_norms[top + i]
        first = i + 1 if mutual and top == left else 0
        for j in range(width):
            squares[j] = norm + base_norms[j] - (line[j] + line[j])
        for j in range(first - first % BLOCK, first):
            squares[j] = np.inf
        for start in range(first - first % BLOCK, width, BLOCK):
            bits = below(squares, start, best[row, last])
            while bits:
                j, bits = start + lowest_bit(bits), bits & (bits - one)
                insert(lists, row, squares[j], left + j)
            bits = below(squares, start, limits) if mutual else np.uint64(0)
            while bits:
                j, bits = start + lowest_bit(bits), bits & (bits - one)
                insert(lists, left + j, squares[j], row)
                limits[j] = best[left + j, last]


def _scratch(width: int, dtype: np.dtype) -> tuple:
    return tuple(np.full((2, -(-width // BLOCK) * BLOCK), np.inf, dtype))


def _ids_and_values(lists: tuple, count: int) -> tuple[np.ndarray, np.ndarray]:
    values, ids = lists
    return ids[:, :count].copy(), values[:, :count].copy()


@twinned
def search_tiles(
    queries: np.ndarray | sparse.csr_array,
    base: np.ndarray | sparse.csr_array,
    norms: np.ndarray,
    base_norms: np.ndarray,
    k: int,
    multiplier: Callable,
) -> tuple[np.ndarray, np.ndarray]:
    """Ids and squared distances. If `norms` is `base_norms`, the queries are the rows of `base`."""
    mutual, both = norms is base_norms, (readonly(norms), readonly(base_norms))
    lists = empty_lists(len(norms), k, norms.dtype, np.int32(MISSING))
    tile = _SPARSE_TILE if sparse.issparse(base) else _TILE
    for left in range(0, base.shape[0], tile):
        multiply = multiplier(base[left : left + tile])
        scratch = _scratch(min(tile, base.shape[0] - left), norms.dtype)
        for top in reversed(range(0, left + 1 if mutual else len(norms), tile)):
            products = multiply(queries[top : top + tile], mutual and top == left)
            _offer_tile(products, top, left, both, lists, k - 1, mutual, scratch)
    return _ids_and_values(lists, k)


def _first_of_each(owners: np.ndarray, keys: tuple, shape: tuple) -> np.ndarray:
    """For each owner, the places of its entries with the least `keys`, the last of which leads."""
    order = np.lexsort((*keys, owners))
    owners, places = owners[order], np.full(shape, MISSING)
    ranks = np.arange(len(order)) - np.searchsorted(owners, owners)
    places[owners[ranks < shape[1]], ranks[ranks < shape[1]]] = order[ranks < shape[1]]
    return places


def plain_search_tiles(
    queries: np.ndarray | sparse.csr_array,
    base: np.ndarray | sparse.csr_array,
    norms: np.ndarray,
    base_norms: np.ndarray,
    k: int,
    _: Callable,
) -> tuple[np.ndarray, np.ndarray]:
    tile, found = _SPARSE_TILE if sparse.issparse(base) else _TILE, []
    step = tile if norms is base_norms else 1 + _TILE**2 // len(base_norms)
    for top in range(0, max(1, len(norms)), step):
        products = queries[top : top + step] @ base.T
        products = products.toarray() if sparse.issparse(products) else products
        squares = norms[top : top + step, None] + base_norms - 2 * products
        turns = np.arange(len(base_norms)) // tile  # of equally near rows, the first offered wins
        if norms is base_norms:
            np.fill_diagonal(squares[:, top:], np.inf)
            turns = np.where(turns <= top // tile, top // tile - turns, turns)
        last = min(k, len(base_norms)) - 1
        limits = np.partition(squares, last, axis=1)[:, last, None]
        rows, ids = np.nonzero(~(squares > limits) & (squares < np.inf))
        places = _first_of_each(rows, (turns[ids], squares[rows, ids]), (len(squares), k))
        found.append(
            (np.append(ids, MISSING)[places], np.append(squares[rows, ids], np.inf)[places])
        )
    ids, squares = map(np.concatenate, zip(*found, strict=True))
    return ids.astype(np.int32), squares.astype(norms.dtype)


@kernel
def _best_candidates(
    owners: np.ndarray, flat: np.ndarray, distances: np.ndarray, lists: tuple
) -> None:
    (best, places), k = lists, distances.shape[1]
    for i in range(len(owners)):
        owner = owners[i]
        for slot in range(k):
            new = distances[i, slot] < best[owner, k - 1]
            for held in range(k if new else 0):
                new &= (
                    places[owner, held] == MISSING
                    or flat[places[owner, held]] != flat[i * k + slot]
                )
            if new:
                insert(lists, owner, distances[i, slot], i * k + slot)


@twinned
def merge_lists(
    ids: np.ndarray, squares: np.ndarray, owners: np.ndarray, n_owners: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each owner's least `squares` to distinct `ids`, and their flat places in those arrays."""
    lists = empty_lists(n_owners, ids.shape[1], np.float64, np.int64(MISSING))
    _best_candidates(owners.astype(np.int64), readonly(ids).ravel(), readonly(squares), lists)
    places, best = _ids_and_values(lists, ids.shape[1])
    return best, places


def plain_merge_lists(
    ids: np.ndarray, squares: np.ndarray, owners: np.ndarray, n_owners: int
) -> tuple[np.ndarray, np.ndarray]:
    at, owners = np.flatnonzero(squares < np.inf), np.repeat(owners.astype(np.int64), ids.shape[1])
    at = np.sort(at[np.unique(owners[at] << 32 | ids.ravel()[at], return_index=True)[1]])
    places = _first_of_each(owners[at], (squares.ravel()[at],), (n_owners, ids.shape[1]))
    places = np.append(at, MISSING)[places]
    return np.append(squares, np.inf)[places], places


@twinned
def nearest_columns(
    products: np.ndarray, norms: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the `count` columns with the least `norms` - 2 `products`, and those values."""
    dtype = np.dtype(np.float32)
    lists = empty_lists(len(products), count, dtype, np.int32(0))
    both = readonly(np.zeros(len(products), norms.dtype)), readonly(norms)
    _offer_tile(products, 0, 0, both, lists, count - 1, False, _scratch(len(norms), dtype))
    return _ids_and_values(lists, count)


def plain_nearest_columns(
    products: np.ndarray, norms: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    scores = np.hstack([norms - 2 * products, np.full((len(products), count), np.inf)])
    ids = np.argsort(scores, axis=1, kind="stable")[:, :count]
    scores = np.take_along_axis(scores, ids, 1).astype(np.float32)
    return np.where(scores < np.inf, ids, 0).astype(np.int32), scores
