"""The shuffle: each task writes one run sorted by target, and each target reads its ranges."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from scalefme.engine import tables
from scalefme.engine.execution import gather
from scalefme.engine.resources import setting
from scalefme.engine.shards import Joined, Mapped, Shard, Sharded, reading
from scalefme.engine.storage.scratch import Scratch
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, fuse_blocks

_TARGET = "_target"
_PLACE = "_place"


class Routed(NamedTuple):
    """Row `rows[i]` of `table` goes to `targets[i]`. Without `rows`, it is row i."""

    table: Table
    targets: np.ndarray
    rows: np.ndarray | None = None


def range_of(rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The range that each row number falls in."""
    return np.searchsorted(bounds[1:-1], rows, side="right")


def group(keys: np.ndarray) -> dict[int, np.ndarray]:
    """The positions, in order, of each value among non-negative `keys`."""
    counts = np.bincount(keys)
    # The narrowest type gets NumPy's radix sort.
    order = np.argsort(keys.astype(np.min_scalar_type(len(counts))), kind="stable")
    ends = np.cumsum(counts)
    return {int(key): order[ends[key] - counts[key] : ends[key]] for key in np.flatnonzero(counts)}


def _write_run(scratch: Scratch, routed: Routed) -> dict[int, Shard]:
    groups = group(routed.targets)
    rows = [at if routed.rows is None else routed.rows[at] for at in groups.values()]
    return dict(zip(groups, scratch.write_groups(routed.table, rows), strict=True))


def _by_target(runs: Iterable[dict[int, Shard]]) -> dict[int, list[Shard]]:
    received: dict[int, list[Shard]] = {}
    for run in runs:
        for target, shard in run.items():
            received.setdefault(target, []).append(shard)
    return dict(sorted(received.items()))


def _route_to_bundle(routed: Routed, width: int) -> Routed:
    table = routed.table if routed.rows is None else tables.take(routed.table, routed.rows)
    return Routed(table | {_TARGET: routed.targets}, routed.targets // width)


def _route_to_target(table: Table) -> Routed:
    return Routed({name: table[name] for name in table if name != _TARGET}, table[_TARGET])


def shuffle(scratch: Scratch, routed: Blocks, n_targets: int) -> dict[int, Joined]:
    """Send rows to targets. Each target that gets any reads them in the order of the senders."""
    if len(routed) * n_targets > setting("shuffle-pieces", 100_000):
        # Go through bundles of targets, or the pieces would number senders times targets.
        width = math.isqrt(n_targets) + 1
        first_level = scratch.child("bundles")
        bundles = gather(_write_run, first_level, fuse_blocks(_route_to_bundle, routed, width))
        batches = [
            Joined(tuple(pieces[start : start + width]))
            for pieces in _by_target(bundles).values()
            for start in range(0, len(pieces), width)
        ]
        runs = gather(_write_run, scratch, fuse_blocks(_route_to_target, reading(batches)))
        first_level.remove()
    else:
        runs = gather(_write_run, scratch, routed)
    return {target: Joined(tuple(pieces)) for target, pieces in _by_target(runs).items()}


def _route_to_place(table: Table, places: np.ndarray, bounds: np.ndarray) -> Routed:
    is_due = (places >= bounds[0]) & (places < bounds[-1])
    rows = None if is_due.all() else np.flatnonzero(is_due)
    return Routed(table | {_PLACE: places}, range_of(places[is_due], bounds), rows)


def _sort_by_place(*pieces: Table) -> Table:
    places = [piece[_PLACE] for piece in pieces]
    first, count = min(own.min() for own in places), sum(map(len, places))
    table = {}
    for name, column in pieces[0].items():
        if name == _PLACE:
            continue
        if isinstance(column, np.ndarray):  # with one copy, where joining and sorting take two
            dtype = np.result_type(*(piece[name] for piece in pieces))
            table[name] = np.empty((count, *column.shape[1:]), dtype)
            for piece, own in zip(pieces, places, strict=True):
                table[name][own - first] = piece[name]
        else:
            order = np.argsort(np.concatenate(places))
            table[name] = tables.stack([piece[name] for piece in pieces])[order]
    return table


def permute(scratch: Scratch, blocks: Blocks, places: Blocks, bounds: np.ndarray) -> Sharded:
    """Move each row to the place given for it, if within `bounds`. The result reads `scratch`."""
    received = shuffle(scratch, fuse_blocks(_route_to_place, blocks, places, bounds), len(bounds))
    return Sharded(bounds, [Mapped(_sort_by_place, own.shards) for own in received.values()])


def places_by_key(keys: np.ndarray, first_places: np.ndarray) -> np.ndarray:
    """Consecutive places for the rows of each key."""
    places = np.empty(len(keys), np.int32)
    for key, rows in group(keys).items():
        places[rows] = first_places[key] + np.arange(len(rows))
    return places


def first_places(counts: Sequence[np.ndarray]) -> tuple[np.ndarray, Blocks]:
    """From each block's count of each key: the keys' bounds, and where each block's rows begin."""
    bounds = np.cumsum([0, *np.sum(counts, axis=0)])
    return bounds, Blocks(bounds[:-1] + np.cumsum(counts, axis=0) - counts)


def sort_by_key(
    scratch: Scratch, table: Sharded, keys: Blocks, n_keys: int
) -> tuple[Sharded, np.ndarray]:
    """A stable sort by small whole numbers. Gives the rows, and the bounds of each key's."""
    keys = keys.detached().cached()
    bounds, firsts = first_places(gather(partial(np.bincount, minlength=n_keys), keys))
    places = fuse_blocks(places_by_key, keys, firsts)
    return permute(scratch, table.blocks, places, table.bounds), bounds


def _route_requests(wanted: np.ndarray, asker: int, bounds: np.ndarray) -> Routed:
    requests = {"row": wanted, "asker": np.full(len(wanted), asker)}
    return Routed(requests, range_of(wanted, bounds))


def _route_replies(requests: Table, table: Table, start: int) -> Routed:
    return Routed(table, requests["asker"], requests["row"] - start)


def fetch_rows(scratch: Scratch, table: Sharded, wanted: Blocks) -> Blocks:
    """For each block of sorted row numbers, which must not be empty, those rows of `table`."""
    askers = Blocks(range(len(wanted)))
    routed = fuse_blocks(_route_requests, wanted, askers, table.bounds)
    requests = shuffle(scratch, routed, len(table.shards))
    owners = reading([table.shards[owner] for owner in requests])
    starts = Blocks(int(table.bounds[owner]) for owner in requests)
    routed = fuse_blocks(_route_replies, reading(list(requests.values())), owners, starts)
    return reading(list(shuffle(scratch, routed, len(wanted)).values()))


def for_each_shard(function: Callable, table: Sharded, *args: object) -> list[Any]:
    """`function(rows, first row, *args)`, on the workers unless the rows are in this process."""
    if any(shard.in_memory for shard in table.shards):
        starts = zip(table.shards, table.starts, strict=True)
        return [function(shard.read(), start, *args) for shard, start in starts]
    return gather(function, table.blocks, table.starts, *args)
