"""Greedy aggregation of a graph's rows, for multigrid."""

import numpy as np
from scipy import sparse

from scalefme.kernels.compiling import is_avoiding_compilation, kernel, readonly
from scalefme.kernels.csr import Edges

DROPPED = -1
_MOST_MEMBERS = 8


@kernel
def _aggregate(
    edges: tuple,
    inverse: np.ndarray,
    outside: np.ndarray,
    kept: np.ndarray,
    least: float,
    groups: np.ndarray,
    sizes: np.ndarray,
) -> None:
    starts, stops, columns, weights = edges
    count = 0
    for i in range(len(kept)):
        if groups[i] != DROPPED or not kept[i]:
            continue
        partner, best, strongest = i, 0.0, outside[i]
        for entry in range(starts[i], stops[i]):
            j = columns[entry]
            strength = weights[entry] * (inverse[i] + inverse[j]) * kept[j]
            strongest = max(strongest, strength)
            if strength > best and (groups[j] == DROPPED or sizes[groups[j]] < _MOST_MEMBERS):
                partner, best = j, strength
        if best < least * strongest:
            partner = i
        if groups[partner] == DROPPED:
            groups[partner], sizes[count] = count, 1
            count += 1
        groups[i] = groups[partner]
        sizes[groups[i]] += partner != i


def aggregate(
    S: sparse.csr_array, inverse: np.ndarray, outside: np.ndarray, kept: np.ndarray, least: float
) -> np.ndarray:
    """In turn, each `kept` row that has no group joins its strongest neighbour's, if that has room.

    An edge's strength is its weight times the sum of its ends' `inverse`. A row stays alone if its
    best is under `least` times its strongest, which may be one `outside` S.
    """
    groups, sizes = np.full(len(kept), DROPPED, np.int32), np.zeros(len(kept), np.int32)
    run = _aggregate.py_func if is_avoiding_compilation() else _aggregate  # type: ignore[attr-defined]
    run(tuple(map(readonly, Edges.of(S))), inverse, outside, kept, least, groups, sizes)
    return groups


def plain_aggregate(
    S: sparse.csr_array, inverse: np.ndarray, outside: np.ndarray, kept: np.ndarray, least: float
) -> np.ndarray:
    groups, strengths = np.full(len(kept), DROPPED), S.toarray() * np.add.outer(inverse, inverse)
    for i in np.flatnonzero(kept):
        if groups[i] == DROPPED:
            has_room = (groups == DROPPED) | ((groups == groups[:, None]).sum(1) < _MOST_MEMBERS)
            offers, strongest = strengths[i] * kept * has_room, max(outside[i], *strengths[i, kept])
            partner = offers.argmax() if 0 < offers.max() >= least * strongest else i
            groups[[i, partner]] = groups[partner] if groups[partner] >= 0 else groups.max() + 1
    return groups
