"""What a job needs of a cluster's workers: that there are some, with our code and our files."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from scalefme.engine import WAIT_SECONDS
from scalefme.engine.build_id import BUILD_ID
from scalefme.engine.cluster.settings import set_scheduler, set_stream, set_worker
from scalefme.engine.progress import logger
from scalefme.engine.storage.filesystems import filesystem, make_folder, reaching
from scalefme.errors import InputError, InstallationError, NoWorkersError

if TYPE_CHECKING:
    from distributed import Client

_TASKS_A_THREAD = 10  # Dask takes a new task for 0.5 s, and by default wants all done in 5 s
_checked: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()


@dataclass
class _Roster:
    addresses: list[str] = field(default_factory=list)
    is_stale: bool = True
    job: str = ""  # for which the cluster is set up

    def notice(self, event: tuple[float, dict]) -> None:
        action, message = event[1].get("action"), event[1]
        self.is_stale |= action in ("add-worker", "remove-worker")
        if action == "remove-worker" and not message.get("expected", True):
            logger.info(f"Worker {message.get('worker')} was lost, and its work will be done again")


_rosters: WeakKeyDictionary[Any, _Roster] = WeakKeyDictionary()


def wait_for_workers(client: "Client", count: int = 1, seconds: float = WAIT_SECONDS) -> None:
    if len(threads := client.nthreads()) >= count:
        return
    logger.warning(f"Waiting up to {seconds:g} s for {count} worker{'s' * (count > 1)}")
    deadline, demand = time.monotonic() + seconds, list[Any]()
    try:
        while len(threads) < count:
            if time.monotonic() > deadline:
                raise NoWorkersError(
                    f"The scheduler {client.scheduler.address} has {len(threads)} of {count} "
                    f"workers after {seconds:g} s: see their logs."
                )
            # An autoscaler starts workers for waiting tasks. No worker can take these.
            wanted = _TASKS_A_THREAD * count * max(threads.values(), default=1)
            more = range(len(demand), wanted)
            demand += client.map(int, more, pure=False, resources={"scalefme-demand": 1})
            time.sleep(0.1)
            threads = client.nthreads()
    finally:
        for future in demand:
            future.release()


def _check_build(who: str, found: str | None) -> None:
    if found != BUILD_ID:
        has = f"scalefme {found}" if found else "no scalefme"
        raise InstallationError(f"{who} has {has}. Install the client's code there: {BUILD_ID}.")


def check_builds(client: "Client", workers: list[str]) -> None:
    """Ask the scheduler, which unpacks our tasks, and each worker when it is first seen."""

    def version() -> str | None:  # nested, so that it travels by value
        from importlib import import_module

        for module, name in (("scalefme.engine.build_id", "BUILD_ID"), ("scalefme", "__version__")):
            with suppress(ImportError, AttributeError):
                return getattr(import_module(module), name)
        return None

    if client not in _checked:
        from scalefme.engine.cluster.unpinning import Unpinning

        found = client.run_on_scheduler(version)
        _check_build(f"The scheduler {client.scheduler.address}", found)
        client.register_plugin(Unpinning())
        _checked[client] = set()
    if new := [worker for worker in workers if worker not in _checked[client]]:
        # A worker that leaves instead of answering is no error: jobs carry on without it.
        for worker, found in client.run(version, workers=new, on_error="ignore").items():
            _check_build(f"Worker {worker}", found)
        _checked[client].update(new)


def _set_cluster(client: "Client", job: str, is_running: bool) -> None:
    client.run_on_scheduler(set_scheduler, job, is_running)
    client.run(set_worker, job, is_running, on_error="ignore")


@contextmanager
def following_workers(client: "Client | None") -> Iterator[None]:
    """Inside, the cluster has a job's settings, and the scheduler tells when its workers change."""
    # A topic has one handler, which may be an outer job's or the user's own.
    if client is None or client in _rosters or "all" in getattr(client, "_event_handlers", ()):
        yield
        return
    _rosters[client] = roster = _Roster(job=uuid.uuid4().hex)
    set_stream(stream := client.scheduler_comm, True)
    try:
        client.subscribe_topic("all", roster.notice)
        yield
    finally:
        del _rosters[client]
        set_stream(stream, False)
        with suppress(Exception):  # a lost scheduler must not hide the job's own error
            client.unsubscribe_topic("all")
            _set_cluster(client, roster.job, False)
        # Dask leaves the handler behind. It goes last, or an event on its way would log an error.
        client._event_handlers.pop("all", None)


def known_workers(client: "Client") -> list[str]:
    """Their addresses, in order."""
    roster = _rosters.get(client) or _Roster()
    if roster.is_stale or not roster.addresses:
        roster.is_stale, roster.addresses = False, []
        check_builds(client, addresses := sorted(client.nthreads()))
        if roster.job:
            _set_cluster(client, roster.job, True)
        roster.addresses = addresses
    return roster.addresses


def _complaint(folder: str, name: str, remedy: str) -> str | None:
    try:
        fs, path = filesystem(folder)
        with reaching(folder):
            return None if fs.exists(f"{path}/{name}") else f" cannot see {folder}. {remedy}"
    except (OSError, ImportError) as error:
        return f": {error}"


def check_shared_folder(client: "Client | None", folder: str, remedy: str) -> None:
    """Refuse a folder that this process cannot write, or that a worker of `client` cannot see."""
    fs, path = filesystem(folder)
    name = f".scalefme-probe-{uuid.uuid4().hex}"
    with reaching(folder):
        make_folder(fs, path)
        fs.pipe_file(f"{path}/{name}", b"")
    try:
        if client is None:
            return
        check_builds(client, list(client.nthreads()))
        answers = client.run(_complaint, folder, name, remedy, on_error="ignore")
        for worker, complaint in answers.items():
            if complaint:
                raise InputError(f"Worker {worker}{complaint}")
    finally:
        fs.rm_file(f"{path}/{name}")
