"""Temporary folders, which are removed even after their process was killed."""

import glob
import os
import shutil
import socket
import tempfile
import threading
import uuid
import weakref
import zlib
from contextlib import suppress
from typing import Any

import dask.config

from scalefme.engine.storage.filesystems import absolute_url
from scalefme.engine.storage.scratch import Folder

# Locks need not hold between machines that share a folder, so each sweeps only its own.
_PREFIX = f"scalefme-{zlib.crc32(socket.gethostname().encode()):08x}-"
_LOCK, _CLAIMED = "in-use.lock", "claimed"


def _lock(folder: str) -> Any:
    """Gives the lock, or None if it is held or the file system has none."""
    from filelock import FileLock  # only here, since workers never need it

    with suppress(OSError, NotImplementedError):
        lock = FileLock(f"{folder}/{_LOCK}", fallback_to_soft=False, thread_local=False)
        lock.acquire(blocking=False)
        return lock
    return None


def temporary_parent() -> str:
    return absolute_url(dask.config.get("temporary-directory", None) or tempfile.gettempdir())


def remove_abandoned() -> None:
    """Remove the folders of this user's killed processes. The system has freed their locks."""
    for marker in glob.glob(f"{glob.escape(temporary_parent())}/{_PREFIX}*/{_CLAIMED}"):
        folder = os.path.dirname(marker)
        with suppress(OSError):
            is_own = not hasattr(os, "getuid") or os.lstat(folder).st_uid == os.getuid()
            if is_own and not os.path.islink(folder) and (lock := _lock(folder)):
                _remove_root(folder, lock, os.getpid())


def _remove_root(folder: str, lock: Any, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked worker
        if lock:
            lock.release()
        shutil.rmtree(folder, ignore_errors=True)


class _Root:
    """Holds a process's temporary folders, and one lock for all, for as long as any is left."""

    def __init__(self, parent: str) -> None:
        remove_abandoned()
        path = tempfile.mkdtemp(prefix=_PREFIX, dir=parent)
        if lock := _lock(path):
            open(f"{path}/{_CLAIMED}", "w").close()
        self.folder = Folder(absolute_url(path))
        weakref.finalize(self, _remove_root, path, lock, os.getpid())


_roots = weakref.WeakValueDictionary[tuple[str, int], _Root]()
_making = threading.RLock()


def _root() -> _Root:
    key = temporary_parent(), os.getpid()
    with _making:
        root = _roots.get(key)
        if root is None or not os.path.isdir(root.folder.url):
            root = _roots[key] = _Root(key[0])
        return root


def _remove_quietly(folder: Folder, root: _Root | None) -> None:
    # `root` is an argument so that it outlives the folder.
    # After a failure, tasks may still be writing here; their error must not hide the first one.
    for _ in range(3):
        with suppress(OSError):
            return folder.remove()


class TemporaryFolder:
    """A folder that lasts as long as this object. A pickled copy does not prolong it."""

    def __init__(self, parent: Folder | None = None) -> None:
        root = None if parent else _root()
        home = root.folder if root else parent
        assert home
        self.folder = home.child(f"scalefme-cache-{uuid.uuid4().hex}")
        self.remove = weakref.finalize(self, _remove_quietly, self.folder, root)

    def __reduce__(self) -> tuple:
        return tuple, ()

    def __deepcopy__(self, memo: dict) -> "TemporaryFolder":
        return self
