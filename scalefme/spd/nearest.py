"""The classes of a query's nearest matrices, by a scan of the fitted ones."""

from collections.abc import Sequence

import numpy as np

from scalefme.core.results import State
from scalefme.data.columns import as_table
from scalefme.data.labels import UNLABELLED
from scalefme.data.sources import Rows
from scalefme.engine import tables
from scalefme.engine.job import Job
from scalefme.engine.shards import Shard, side_by_side
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.graph.search.exact import exact_neighbors
from scalefme.kernels.packing import pack
from scalefme.spd.geometry.algebra import batches, congruence, logm
from scalefme.spd.geometry.metrics import metric_named, take
from scalefme.spd.geometry.stack import View
from scalefme.spd.inference import map_viewed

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
    distance = metric_named(metric)
    count = len(table["Z"])
    queries = distance.lift(table["Z"])
    squares = np.full((count, k), np.inf)
    codes = np.zeros((count, k), np.int32)
    for shard in fitted:
        base = shard.read()
        lifted = distance.lift(base["Z"])
        width = len(base["Z"])
        ids = np.broadcast_to(np.arange(width), (count, width))
        if "points" in base:
            width = min(width, max(_LEAST_CANDIDATES, _CANDIDATES_A_NEIGHBOR * k))
            ids = exact_neighbors(base["points"], width, table["points"])
        for at in batches(count, width * (base["Z"][0].size if "points" in base else 1)):
            if "points" in base:
                found = distance.paired(take(queries, (at, None)), take(lifted, ids[at]))
            else:
                found = distance.pairwise(take(queries, at), lifted)
            found = np.hstack([squares[at], found])
            classes = base["code"][ids[at]]
            best = np.argsort(found, axis=1, kind="stable")[:, :k]
            squares[at] = np.take_along_axis(found, best, 1)
            codes[at] = np.take_along_axis(np.hstack([codes[at], classes]), best, 1)
    votes = np.zeros((count, n_classes))
    np.add.at(votes, (np.arange(count)[:, None], codes), 1)
    return votes


def described(Z: np.ndarray, whitening: np.ndarray | None, metric: str) -> Table:
    if whitening is None:
        return {"Z": Z}
    return {"Z": Z, "points": screening_points(Z, whitening, metric)}


def labelled_matrices(table: Table, view: View, whitening: np.ndarray | None, metric: str) -> Table:
    X = table["X"]
    codes = table["code"]
    parts = []
    for at in batches(len(X), X[0].size):
        kept = described(view(X[at]), whitening, metric) | {"code": codes[at]}
        parts.append(tables.take(kept, codes[at] != UNLABELLED))
    return tables.concatenate(parts)


def _votes_table(votes: np.ndarray, classes: np.ndarray | None) -> Table:
    shares = votes / votes.sum(axis=1, keepdims=True)
    if classes is None:
        return {"values": shares}
    return {"labels": classes[votes.argmax(axis=1)], "confidence": shares.max(axis=1)}


def vote(job: Job, rows: Rows, state: State, n_classes: int, classes: np.ndarray | None) -> Blocks:
    """New matrices' "labels" and "confidence" or, without `classes`, each class's share."""
    view = View.from_state(state)
    metric = state["metric"]
    fitted = side_by_side(*(as_table(state[n], n) for n in ("Z", "points", "code") if n in state))
    bounds = job.resources.shard_bounds(len(fitted), 16 * view.basis.shape[1] ** 2)
    shards = job.readable_by_workers(fitted.recut(bounds)).shards
    queries = map_viewed(rows, view, described, state["whitening"], metric)
    votes = fuse_blocks(count_votes, queries, shards, metric, state["k"], n_classes)
    return fuse_blocks(_votes_table, votes, classes)
