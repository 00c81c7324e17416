"""The halo exchange: each partition gets the rows outside it that it has edges to.

A partition publishes its boundary rows, those with an edge that leaves it, as one packet. Its
neighbours on the same worker read that. A *relay* cuts a worker's packets down to the rows that
other workers need. Each relay costs a task, so receivers share one as far as that no more than
doubles the bytes.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scalefme.engine.execution import compute
from scalefme.engine.resources import setting, worker_count
from scalefme.engine.shuffle import range_of
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, Inline, Node, map_blocks

_FREE_ROWS = 20_000  # which take about as long to send as a task to schedule


def _senders(part: Table, bounds: np.ndarray) -> list[int]:
    return np.unique(range_of(part["halo"], bounds)).tolist()


def _boundary_positions(part: Table, start: int) -> np.ndarray:
    return part["boundary"] + start


def _between(rows: np.ndarray, first: int, last: int) -> np.ndarray:
    return rows[np.searchsorted(rows, first) : np.searchsorted(rows, last, side="right")]


def _halo_between(part: Table, first: int, last: int) -> np.ndarray:
    return _between(part["halo"], first, last)


def _union(*rows: np.ndarray) -> np.ndarray:
    return np.unique(np.concatenate(rows))


def _locate(wanted: np.ndarray, *contents: np.ndarray) -> list[np.ndarray]:
    """Where the wanted rows are in packets that hold these rows. All are sorted."""
    return [
        np.searchsorted(rows, _between(wanted, rows[0], rows[-1])).astype(np.int32)
        for rows in contents
    ]


def _publish(part: Table, x: np.ndarray) -> np.ndarray:
    return x.take(part["boundary"], axis=0)


def _repack(picks: list[np.ndarray], *packets: np.ndarray) -> np.ndarray:
    return _unpack(packets[0], picks, *packets)


def _unpack(x: np.ndarray, picks: list[np.ndarray], *packets: np.ndarray) -> np.ndarray:
    parts = (packet.take(rows, axis=0) for packet, rows in zip(packets, picks, strict=True))
    return np.concatenate([x[:0], *parts])


def _demands(site_bounds: np.ndarray, *parts: Table) -> np.ndarray:
    """The rows that one worker's `parts` need of each worker."""
    return np.diff(np.searchsorted(_union(*(part["halo"] for part in parts)), site_bounds))


def _audiences(demands: np.ndarray, n_rows: int) -> dict[int, int]:
    """For each worker that needs some of this one's rows, the number of the relay that it reads."""
    receivers = np.flatnonzero(demands)[np.argsort(demands[demands > 0], kind="stable")]
    spare = max(demands.sum(), setting("relay-rows", _FREE_ROWS))
    cuts, totals = np.arange(len(receivers) + 1), np.append(0, demands[receivers].cumsum())
    while len(cuts) > 2:
        members, rows = np.diff(cuts), np.diff(totals[cuts])
        sent = members * np.minimum(rows, n_rows)  # at most
        joined = (members[:-1] + members[1:]) * np.minimum(rows[:-1] + rows[1:], n_rows)
        wasted = joined - sent[:-1] - sent[1:]
        if (spare := spare - wasted.min()) < 0:
            break
        cuts = np.delete(cuts, wasted.argmin() + 1)
    relays = range_of(np.arange(len(receivers)), cuts)
    return dict(zip(receivers.tolist(), relays.tolist(), strict=True))


def _survey(parts: Blocks, bounds: np.ndarray) -> tuple[list[list[int]], list[dict[int, int]]]:
    """The partitions that each partition reads from, and each worker's `_audiences`."""
    n_workers = worker_count()
    firsts = np.searchsorted([part.site(n_workers) for part in parts], np.arange(n_workers + 1))
    busy = np.flatnonzero(np.diff(firsts))
    asked = [Node(_demands, bounds[firsts], *parts.items[firsts[w] : firsts[w + 1]]) for w in busy]
    found = compute(*map_blocks(_senders, parts, bounds), *asked)
    demands = np.zeros((n_workers, n_workers), np.int64)
    demands[busy] = found[len(parts) :]
    np.fill_diagonal(demands, 0)
    return found[: len(parts)], list(map(_audiences, demands.T, np.diff(bounds[firsts])))


class _Route(NamedTuple):
    packets: list[int]  # the partitions' own come first, and then the relays'
    picks: Node
    channel: int = 0


@dataclass(frozen=True, eq=False)
class Exchange:
    parts: Blocks
    _relays: list[_Route]
    _deliveries: list[_Route]

    @classmethod
    def plan(cls, parts: Blocks, bounds: np.ndarray) -> "Exchange":
        """For the pinned partitions of a symmetric matrix."""
        senders, audiences = _survey(parts, bounds)
        sites = [part.site(len(audiences)) for part in parts]
        contents = map_blocks(_boundary_positions, parts, Blocks(bounds[:-1].tolist())).items
        group = object()

        def route(wanted: Inline, packets: list[int], beside: Node, channel: int = 0) -> _Route:
            picks = Node(_locate, wanted, *(contents[packet] for packet in packets))
            picks.place = beside.place
            return _Route(packets, picks.cached(group), channel)

        def relay_of(sender: int, receiver: int) -> tuple[int, int]:
            return sites[sender], audiences[sites[sender]][sites[receiver]]

        pairs: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        for receiver, own in enumerate(senders):
            for sender in own:
                if sites[sender] != sites[receiver]:
                    pairs[relay_of(sender, receiver)].append((sender, receiver))
        relays, carriers = [], {}
        for relay, links in pairs.items():
            sources, receivers = (sorted(set(ends)) for ends in zip(*links, strict=True))
            rows = int(bounds[sources[0]]), int(bounds[sources[-1] + 1]) - 1
            needed = Node(
                _union, *(Node(_halo_between, parts.items[at], *rows) for at in receivers)
            )
            needed.place, carriers[relay] = parts.items[sources[0]].place, len(contents)
            contents.append(needed)
            is_only = not any(audiences[relay[0]].values())
            channel = 0 if is_only else 1 + relay[1]  # 0 also carries what all need
            relays.append(route(needed, sources, needed, channel))
        deliveries = []
        for index, part in enumerate(parts):
            packets = (
                sender if sites[sender] == sites[index] else carriers[relay_of(sender, index)]
                for sender in senders[index]
            )
            deliveries.append(route(part["halo"], list(dict.fromkeys(packets)), part))
        return cls(parts, relays, deliveries)

    def halo(self, x: Blocks) -> Blocks:
        """`x` is used more than once, so it should not be a fused computation."""
        sent = map_blocks(_publish, self.parts, x).items
        for ids, picks, channel in self._relays:
            sent.append(Node(_repack, picks, *(sent[i] for i in ids)))
            sent[-1].channel = channel
        return Blocks(
            Inline(_unpack, block, picks, *(sent[i] for i in ids))
            for block, (ids, picks, _) in zip(x, self._deliveries, strict=True)
        )
