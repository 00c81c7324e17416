"""The classes of a query's nearest matrices, by a scan of the fitted ones."""

from collections.abc import Sequence

import numpy as np

from scalefme.engine.shards import Shard
from scalefme.engine.tables import Table
from scalefme.graph.exact import exact_neighbors
from scalefme.spd.algebra import batches, congruence, logm, pack
from scalefme.spd.metrics import metric_named, take

# Among more fitted matrices than this, only those that are near in a flat space are compared.
MOST_COMPARED = 4096
_CANDIDATES_A_NEIGHBOR, _LEAST_CANDIDATES = 5, 50


def screening_points(Z: np.ndarray, whitening: np.ndarray, metric: str) -> np.ndarray:
    """Rows whose distances are the metric's or, for an invariant one, near to that."""
    distance = metric_named(metric)
    if distance.invariant:
        return pack(logm(congruence(Z, whitening)))
    return pack(distance.lift(Z)[0])


def count_votes(
    table: Table, fitted: Sequence[Shard], metric: str, k: int, n_classes: int
) -> np.ndarray:
    """Of the `k` nearest, how many are in each class.

    `table` and `fitted` hold the matrices "Z" and, if they are screened, their "points".
    """
    distance, count = metric_named(metric), len(table["Z"])
    queries = distance.lift(table["Z"])
    squares, codes = np.full((count, k), np.inf), np.zeros((count, k), np.int32)
    for shard in fitted:
        base = shard.read()
        lifted, width = distance.lift(base["Z"]), len(base["Z"])
        ids = np.broadcast_to(np.arange(width), (count, width))
        if "points" in base:
            width = min(width, max(_LEAST_CANDIDATES, _CANDIDATES_A_NEIGHBOR * k))
            ids = exact_neighbors(base["points"], width, table["points"])
        for at in batches(count, width * (base["Z"][0].size if "points" in base else 1)):
            if "points" in base:
                found = distance.paired(take(queries, (at, None)), take(lifted, ids[at]))
            else:
                found = distance.pairwise(take(queries, at), lifted)
            found, classes = np.hstack([squares[at], found]), base["code"][ids[at]]
            best = np.argsort(found, axis=1, kind="stable")[:, :k]
            squares[at] = np.take_along_axis(found, best, 1)
            codes[at] = np.take_along_axis(np.hstack([codes[at], classes]), best, 1)
    votes = np.zeros((count, n_classes))
    np.add.at(votes, (np.arange(count)[:, None], codes), 1)
    return votes
