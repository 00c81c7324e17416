"""Running lazy values, on Dask's threads or on the active client: the same tasks either way."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import dask
import dask.threaded
from dask.task_spec import DataNode, Task, TaskRef

from scalefme.engine.bundles import Earlier, Plan, Work
from scalefme.engine.cluster.workers import known_workers
from scalefme.engine.progress import Meter, current_meter
from scalefme.engine.resources import active_client, is_in_this_thread, local_threads
from scalefme.engine.tasks import Inline, Node, add_up, map_blocks
from scalefme.engine.threads import single_threaded
from scalefme.kernels.compiling import is_avoiding_compilation

if TYPE_CHECKING:
    from distributed import Future


class _Kept(NamedTuple):
    key: str
    value: Any  # on a cluster, the future of a parcel that holds it
    has_siblings: bool = False  # in that parcel


class _Submission:
    """The tasks of some nodes, down to the results that are already kept."""

    def __init__(self, fetch: Iterable[Node], keep: Iterable[Node]) -> None:
        self.client = active_client()
        self.workers = known_workers(self.client) if self.client else []
        self.token = uuid.uuid4().hex[:24]
        self.graph: dict[str, Task] = {}
        self.nodes: dict[str, Node] = {}  # those of `graph`, and those that are kept already
        self._keys: dict[Node, str] = {}
        self.fetch = [self._add(node) for node in fetch]
        asked = {self._add(node) for node in keep}
        self._keys.clear()
        self.keep = {
            key: node for key in self.graph if (node := self.nodes[key]).cache_group or key in asked
        }

    def _home(self, node: Node) -> tuple[object, str | None]:
        site = node.site(len(self.workers))
        return self.client and self.client.id, None if site is None else self.workers[site]

    def _add(self, node: Node) -> str:
        if node in self._keys:
            return self._keys[node]
        if node.cache_group and node.home != self._home(node):
            node.result = None
        if node.result is not None:
            key = node.result.key
        else:
            args = [self._argument(arg) for arg in node.args]
            name = getattr(node.function, "__name__", "task").strip("_")
            key = f"{name}-{self.token}{len(self.graph):08x}"
            self.graph[key] = Task(key, node.function, *args)
        self._keys[node], self.nodes[key] = key, node
        return key

    def _argument(self, arg: object) -> object:
        if isinstance(arg, Node):
            return TaskRef(self._add(arg))
        if isinstance(arg, Inline):
            return Task(None, arg.function, *map(self._argument, arg.args))
        return arg

    def _remember(self, results: Iterable[_Kept]) -> None:
        for result in results:
            node = self.keep[result.key]
            node.result, node.home = result, self._home(node)
            if not node.cache_group:
                node.args = ()  # or each iteration would hold all those before it

    def _given(self) -> dict[str, _Kept]:
        return {key: node.result for key, node in self.nodes.items() if key not in self.graph}

    def run_locally(self, meter: Meter | None) -> list[Any]:
        keys, callbacks = [*self.fetch, *self.keep], None
        if meter:
            meter.expect(len(self.graph))
            callbacks = [(None, None, None, lambda *_: meter.advance(), None)]
        # One partition's tasks wait for each other, so handing them to threads only costs time.
        places = {self.nodes[key].place for key in self.graph}
        is_serial = is_avoiding_compilation() or (len(places) == 1 and None not in places)
        run = dask.get if is_serial else dask.threaded.get
        graph = {key: DataNode(key, kept.value) for key, kept in self._given().items()} | self.graph
        values = run(graph, keys, num_workers=local_threads(), callbacks=callbacks)
        self._remember(map(_Kept, self.keep, values[len(self.fetch) :]))
        return list(values[: len(self.fetch)])

    def run_in_order(self) -> list[Any]:
        """With no scheduler, which would take longer than the tasks."""
        values = {key: kept.value for key, kept in self._given().items()}
        for key, task in self.graph.items():
            values[key] = task(values)
        self._remember(_Kept(key, values[key]) for key in self.keep)
        return [values[key] for key in self.fetch]

    def plan(self, n_sites: int) -> Plan:
        held = {
            key: Earlier(
                getattr(kept.value, "key", key),
                self.nodes[key].site(n_sites) if kept.has_siblings else None,
            )
            for key, kept in self._given().items()
        }
        plan = Plan(self.graph, self.nodes, held, n_sites)
        for key in self.fetch:
            plan.fetch(key)
        for key, node in self.keep.items():
            plan.keep(key, node.cache_group)
        return plan

    def submit(self) -> tuple[Work, list["Future"], list["Future"]]:
        """What is left to the client, the parcels for that, and all that was started."""
        plan = self.plan(len(self.workers))
        last, fetched, parcels = plan.finish(self.token)
        futures = {kept.value.key: kept.value for kept in self._given().values()}
        keys = list({*fetched, *parcels.values()} - futures.keys())
        placement = {key: [self.workers[site]] for key, site in plan.sites.items()}
        # Loose, since a task strictly pinned to a dead worker would wait for ever.
        with dask.annotate(workers=lambda key: placement.get(key, []), allow_other_workers=True):
            started = self.client.get(plan.graph, keys, sync=False) if keys else []
        futures |= dict(zip(keys, started, strict=True))
        sizes = Counter(parcels.values())
        self._remember(_Kept(key, futures[at], sizes[at] > 1) for key, at in parcels.items())
        return Work(last, self.fetch), [futures[key] for key in fetched], started

    def run_on_cluster(self, meter: Meter | None) -> list[Any]:
        from distributed import as_completed

        last, parcels, started = self.submit()
        self.nodes.clear()  # so that the last iteration's state is freed after its last use
        if meter:
            meter.expect(len(started))
            for future in as_completed(started):
                if future.status == "error":
                    future.result()
                meter.advance()
        found = last(*self.client.gather(parcels))
        return [found.values[key] for key in self.fetch]


def _after_cached_values(fetch: Sequence[Node], keep: Sequence[Node], group: object) -> _Submission:
    """The submission, once each cached `group` but its own has been started by one of its own.

    To remake a lost value, Dask reruns its whole bundle, and the other tasks' files may be gone.
    """
    while True:
        submission = _Submission(fetch, keep)
        groups: dict[object, list[Node]] = {}
        for node in submission.keep.values():
            if submission.client and node.cache_group not in (None, group):
                groups.setdefault(node.cache_group, []).append(node)
        if not groups:
            return submission
        for other, members in groups.items():
            _after_cached_values((), members, other).submit()


def compute(*nodes: Node, keep: Iterable[Node] = ()) -> list[Any]:
    """Fetch the values of `nodes` in one wait. Those in `keep` are only started, and kept."""
    submission = _after_cached_values(nodes, list(keep), None)
    if submission.client:
        return submission.run_on_cluster(current_meter())
    if is_in_this_thread():
        return submission.run_in_order()
    return single_threaded(submission.run_locally, current_meter())


def gather(function: Callable, *args: object) -> list[Any]:
    """Map over blocks, and fetch every result. For small results only."""
    return compute(*map_blocks(function, *args))


def map_reduce(function: Callable, *args: object) -> Any:
    """Map over blocks, and fetch the sum of the results."""
    return compute(add_up(map_blocks(function, *args)))[0]
