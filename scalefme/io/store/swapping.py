"""Changing a user's own file or folder through a copy, which then takes its place at once."""

import ctypes
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from scalefme.errors import StorageError

_CURRENT_FOLDER, _EXCHANGE = -100, 2  # of Linux's renameat2. macOS has the same 2.
_METADATA = ("zarr.json", ".zattrs", ".zgroup", ".zarray", ".zmetadata")


def _exchange(first: str, second: str) -> bool:
    """Swap two folders in one step, where the system can."""
    names = os.fsencode(first), os.fsencode(second)
    with suppress(AttributeError, OSError, TypeError):
        libc = ctypes.CDLL(None)
        if hasattr(libc, "renamex_np"):
            return not libc.renamex_np(*names, _EXCHANGE)
        return not libc.renameat2(_CURRENT_FOLDER, names[0], _CURRENT_FOLDER, names[1], _EXCHANGE)
    return False


def _keep_owner(original: str, copy: str) -> None:
    old = os.stat(original)
    new = os.stat(copy)
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        try:
            os.chown(copy, old.st_uid, old.st_gid)
        except PermissionError:
            raise StorageError(
                f"{original} belongs to another user, and changing it would make it yours. Ask "
                "its owner, or work on a copy."
            ) from None


def _share_or_copy(original: str, copy: str) -> None:
    """Chunks are never changed, so both folders can hold the same ones."""
    if not original.endswith(_METADATA):
        with suppress(OSError):
            return os.link(original, copy)
    shutil.copy2(original, copy)


def _remove(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        os.remove(path)


@contextmanager
def changing(path: str) -> Iterator[str]:
    """Yield a copy of a local file or zarr folder. The caller must hold a lock on `path`."""
    copy = f"{path}.scalefme-partial"
    previous = f"{path}.scalefme-previous"
    if not os.access(path, os.W_OK):
        raise StorageError(f"{path} is read-only.")
    _remove(copy)  # what a killed process left
    try:
        if not os.path.isdir(path):
            shutil.copy2(path, copy)
            _keep_owner(path, copy)
            yield copy
            with open(copy, "rb+") as file:
                os.fsync(file.fileno())
            return os.replace(copy, path)
        shutil.copytree(path, copy, symlinks=True, copy_function=_share_or_copy)
        _keep_owner(path, copy)
        yield copy
        for folder, _, names in os.walk(copy):
            for entry in (folder, *(os.path.join(folder, name) for name in names)):
                if entry == folder or os.lstat(entry).st_nlink == 1:  # the others are shared
                    _keep_owner(path, entry)
        if not _exchange(copy, path):
            os.rename(path, previous)  # readers say so, should the process be killed right here
            try:
                os.rename(copy, path)
            finally:
                os.rename(previous, copy if os.path.exists(path) else path)
    finally:
        _remove(copy)
