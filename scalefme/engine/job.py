"""One fit's surroundings: resources, progress, scratch space, and stages that can be resumed."""

import copy
import hashlib
import math
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from scalefme.engine import tables
from scalefme.engine.build_id import BUILD_ID
from scalefme.engine.cluster.workers import check_shared_folder, following_workers
from scalefme.engine.execution import gather
from scalefme.engine.progress import Progress, logger
from scalefme.engine.resources import Resources, active_client, is_in_this_thread, setting
from scalefme.engine.shards import Shard, Sharded, read
from scalefme.engine.storage.filesystems import (
    absolute_url,
    check_unchanged,
    check_writable_name,
    is_local,
    no_room,
    stamp_of,
)
from scalefme.engine.storage.locks import lock_file
from scalefme.engine.storage.markers import Markers
from scalefme.engine.storage.scratch import Folder, Scratch
from scalefme.engine.storage.temporary import TemporaryFolder
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, Node
from scalefme.engine.threads import one_blas_thread
from scalefme.errors import StorageError
from scalefme.kernels.compiling import avoiding_compilation

T = TypeVar("T")

# A fit holds about this many copies of its input at its peak.
_COPIES = 3
_WAVE_BYTES = 2**30
_SMALL_ROWS, _SMALL_BYTES = 2500, 2**25  # which NumPy fits in a tenth of the time of compiling
_SHARE_A_WORKDIR = (
    "On several machines, pass workdir=... that the client and every worker can read and write."
)

_outer_scope: ContextVar[ExitStack | None] = ContextVar("outer_scope", default=None)


def digest(*values: object) -> str:
    """A short name that changes with any of `values`."""
    # NumPy and pandas would abbreviate long values.
    plain = [list(value.items()) if hasattr(value, "items") else value for value in values]
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        return hashlib.blake2b(repr(plain).encode(), digest_size=10).hexdigest()


@contextmanager
def cleaning_up_later() -> Iterator[ExitStack]:
    """Treat the results of jobs inside as scratch, and clean up only when this block ends.

    A fit followed by a save can then resume even if the save is what fails.
    """
    with ExitStack() as scope:
        token = _outer_scope.set(scope)
        try:
            yield scope
        finally:
            _outer_scope.reset(token)


def write_shard(scratch: Scratch, table: Table) -> tuple[Shard, int]:
    return scratch.write(table), tables.length(table)


def materialize(scratch: Scratch, blocks: Blocks) -> Sharded:
    """Compute one table a block, and keep them where a lost worker cannot take them along."""
    shards, lengths = zip(*gather(write_shard, scratch, blocks), strict=True)
    return Sharded(np.cumsum([0, *lengths]), list(shards))


class Job:
    """Use as a context manager. `input_bytes` decides whether scratch data can stay in memory."""

    def __init__(
        self, input_bytes: float, workdir: str | os.PathLike | None = None, verbose: bool = False
    ) -> None:
        self.resources = Resources.available()
        self.progress = Progress(bool(verbose))
        self._client = active_client()
        self._workdir = None if workdir is None else Folder(absolute_url(workdir))
        if workdir is not None:
            check_writable_name(workdir)
        self._in_memory = not (self._client or workdir) and self.resources.holds(
            _COPIES * input_bytes
        )
        self._name = uuid.uuid4().hex
        self._temporary: TemporaryFolder | None = None
        self._stages: Markers | None = None
        self._lock, self._entered = ExitStack(), ExitStack()
        self._inputs: dict[str, str | None] = {}
        self.scratch = Scratch()  # for what no stage refers to

    def __enter__(self) -> "Job":
        if self._workdir:
            self.scratch = self._workdir.child(f"scalefme-scratch/{self._name}")
        elif not self._in_memory:
            self._temporary = TemporaryFolder()
            self.scratch = self._temporary.folder
        if isinstance(self.scratch, Folder) and (self._workdir or self._client):
            try:
                check_shared_folder(
                    self._client, (self._workdir or self.scratch).url, _SHARE_A_WORKDIR
                )
            except Exception as error:
                with suppress(Exception):  # what cannot be used may not be removable either
                    self._clean_up(type(error))
                raise
        # Between tasks too: idle BLAS threads spin, and NumPy's and SciPy's in each other's way.
        if not is_in_this_thread():
            self._entered.enter_context(one_blas_thread())
        self._entered.enter_context(self.progress.recording())
        self._entered.enter_context(following_workers(self._client))
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self._entered.close()
        try:
            if error_type is None or issubclass(error_type, Exception):
                for url, stamp in self._inputs.items():
                    check_unchanged(url, stamp)
        except StorageError:
            self._clean_up(None)  # its stages are of no one version of the input
            raise
        if error_type is None and (scope := _outer_scope.get()):
            scope.push(self._clean_up)
        else:
            self._clean_up(error_type)

    def watch(self, url: str) -> None:
        """Fail at the end if the files there, which are read many times, have changed."""
        if url not in self._inputs:
            self._inputs[url] = stamp_of(url)

    def _clean_up(self, error_type: type | None, *_: object) -> None:
        if self._temporary:
            self._temporary.remove()
        if self._workdir:
            if error_type is None and self._stages:
                self._stages.folder.remove()
            self._lock.close()
            with suppress(OSError):  # tasks may still be writing, or other jobs running
                self.scratch.remove()
                fs, path = self._workdir.location
                fs.rmdir(f"{path}/scalefme-scratch")

    def identify(self, *input_and_parameters: object) -> None:
        """Make stages resumable by a later job that has the same input and parameters."""
        if self._workdir is None:
            return
        name = digest(BUILD_ID, *input_and_parameters)
        fs, path = self._workdir.location
        if is_local(fs) and not self._lock.enter_context(
            lock_file(f"{path}/scalefme-scratch/{name}.lock")
        ):
            logger.warning("The same job is running in this workdir, so this one cannot be resumed")
            return
        self._stages = Markers(self._workdir.child(f"scalefme-scratch/{name}"))
        try:
            self._stages.reopen()
        except (OSError, ValueError):
            logger.warning("The stages in the workdir were moved or damaged: starting again")
            self._stages.folder.remove()
            self._workdir.child(f"scalefme-scratch/{name}")
        # A killed job could not remove its own scratch folder, so the next one does.
        if abandoned := self.recall("scratch"):
            self._workdir.child(f"scalefme-scratch/{uuid.UUID(abandoned).hex}").remove()
        self.record("scratch", self._name, self._stages.folder)

    def part(self, name: str) -> "Job":
        """A quiet job inside this one, with scratch space of its own and no stages to resume."""
        part = copy.copy(self)
        part.scratch, part._stages = self.scratch.child(name), None
        part.progress = Progress(verbose=False, logged=False)
        return part

    def recall(self, name: str) -> Any:
        """What an earlier job recorded under `name`, if anything."""
        return self._stages and self._stages.read(name)

    def record(self, name: str, result: object, scratch: Scratch) -> None:
        if self._stages:
            assert isinstance(scratch, Folder)
            self._stages.write(name, result, scratch)

    def space(self, name: str) -> Scratch:
        """The scratch space of a stage."""
        return (self._stages.folder if self._stages else self.scratch).child(name)

    @property
    def wave_bytes(self) -> float:
        """A larger shuffle goes in waves, which read the input again but spare the disk."""
        return math.inf if self._in_memory else setting("wave-bytes", _WAVE_BYTES)

    def check_room(self, n_bytes: float) -> None:
        """Refuse, before the long work, a job whose scratch space would fill a local disk."""
        if not isinstance(self.scratch, Folder) or not is_local(self.scratch.location[0]):
            return
        fs, path = (self._workdir or self.scratch).location
        resumable = fs.du(f"{path}/scalefme-scratch") if self._workdir else 0
        if n_bytes > (free := shutil.disk_usage(path).free + resumable):
            raise no_room(
                f"This needs at least {n_bytes / 1e9:,.1f} GB of scratch space, and the disk of "
                f"{path} has {free / 1e9:,.1f}. Pass workdir=... on a larger one."
            )

    def stage(self, name: str, build: Callable[..., T], *args: object, variant: object = None) -> T:
        """`build(scratch, *args)`, or the same result from an earlier job that was stopped.

        `variant` is whatever else the result depends on, beyond the job's input and parameters.
        """
        label = name if variant is None else f"{name}-{digest(variant)}"
        if (result := self.recall(label)) is not None:
            logger.warning(f"{name}: resumed from the workdir")
            return result
        self.space(label).remove()
        scratch = self.space(label)
        result = build(scratch, *args)
        self.record(label, result, scratch)
        return result

    def step(
        self, name: str, compute: Callable[..., T], *args: object, variant: object = None
    ) -> T:
        """A timed stage whose result is small, and so needs no scratch space."""
        with self.progress.step(name):
            return self.stage(name, lambda _: compute(*args), variant=variant)

    def persist(self, blocks: Blocks, *, cache: bool = False) -> Sharded:
        """Keep tables that must outlive the job, for as long as the caller can reach them.

        Results in a workdir are never removed, unless they are only a `cache`.
        """
        if self._in_memory or _outer_scope.get():
            return materialize(self.scratch, blocks)
        if self._workdir and not cache:
            return materialize(self._workdir.child(f"scalefme-results/{uuid.uuid4().hex}"), blocks)
        owner = TemporaryFolder(self._workdir)
        return replace(materialize(owner.folder, blocks), owner=owner)

    def readable_by_workers(self, table: Sharded) -> Sharded:
        """`table`, with rows that are in this process's memory put where workers can read them."""
        if self._client is None:
            return table
        shards = [self.scratch.write(s.read()) if s.in_memory else s for s in table.shards]
        return replace(table, shards=shards)

    def lasting_folder(self, name: str) -> Folder | None:
        """A folder of the workdir, if there is one, that later jobs find again."""
        return self._workdir and self._workdir.child(f"scalefme-{name}")

    def share(self, table: Table) -> Node:
        """Arrays that many tasks need, sent to each worker once."""
        return Node(read, self.scratch.write(table)).cached()


@dataclass(frozen=True)
class RunOptions:
    """The parameters that change no result. They are left out of the `repr` that names a job."""

    workdir: str | os.PathLike | None = field(default=None, repr=False)
    verbose: bool = field(default=False, repr=False)

    @contextmanager
    def job(self, input_bytes: float, n_rows: float = math.inf) -> Iterator[Job]:
        is_small = n_rows <= _SMALL_ROWS and input_bytes <= _SMALL_BYTES
        with avoiding_compilation(is_small), Job(input_bytes, self.workdir, self.verbose) as job:
            yield job
