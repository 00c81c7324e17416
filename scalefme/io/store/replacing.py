"""Writing an output so that it is either complete or absent, and a failure spares the last one."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fsspec import AbstractFileSystem

from scalefme.data.aliases import PathLike
from scalefme.engine.storage.filesystems import (
    absolute_url,
    check_writable_name,
    exists,
    filesystem,
    is_bucket,
    is_local,
    make_folder,
    reaching,
    writing_to,
)
from scalefme.engine.storage.scratch import Folder
from scalefme.errors import MissingFileError, OutputExistsError, StorageError

ATTRIBUTE = "scalefme"  # of a store's root, where it describes itself
_ROOT = "zarr.json"
_IN_TRANSIT = {"kind": "unfinished"}


def recovery_hint(path: PathLike) -> str:
    previous = f"{path}.scalefme-previous"
    return f" A write was interrupted: rename {previous} back to it." if exists(previous) else ""


def locate(path: PathLike) -> tuple[Any, str]:
    """The file system of an existing path or URL, and the path inside it."""
    if not exists(path):
        raise MissingFileError(f"{path} does not exist.{recovery_hint(path)}")
    return filesystem(path)


def _description(fs: AbstractFileSystem, path: str) -> object:
    """What a store of ours says of itself, or None for anything else."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return json.loads(fs.cat_file(f"{path}/{_ROOT}")).get("attributes", {}).get(ATTRIBUTE)
    return None


def _holds(fs: AbstractFileSystem, path: str) -> bool:
    """Whether there is something at `path`, other than half a store of ours."""
    return fs.exists(path) and _description(fs, path) != _IN_TRANSIT


def check_output(path: PathLike, overwrite: bool) -> None:
    """Refuse, before any long work, a path that must not be written."""
    check_writable_name(path)
    fs, inner = filesystem(path)
    with reaching(path):
        present = _holds(fs, inner)
        set_aside = _holds(fs, f"{inner}.scalefme-previous")
    if not present:
        if set_aside and not overwrite:
            raise OutputExistsError(
                f"A write was interrupted, and left the last {path} at {path}.scalefme-previous: "
                "move that away, or pass overwrite=True to replace it."
            )
        return
    if not overwrite:
        raise OutputExistsError(f"{path} exists: pass overwrite=True to replace it.")
    if _description(fs, inner) is None and fs.isdir(inner) and fs.ls(inner):
        raise OutputExistsError(
            f"{path} is a folder that scalefme did not write: not replacing it."
        )


def _mark_in_transit(fs: AbstractFileSystem, path: str) -> None:
    root = {"zarr_format": 3, "node_type": "group", "attributes": {ATTRIBUTE: _IN_TRANSIT}}
    fs.pipe_file(f"{path}/{_ROOT}", json.dumps(root).encode())


def _contents(fs: AbstractFileSystem, path: str) -> list[str]:
    return [name for name in fs.find(path) if name != f"{path}/{_ROOT}"]


def _remove(fs: AbstractFileSystem, path: str) -> None:
    if is_bucket(fs) and _description(fs, path):
        _mark_in_transit(fs, path)
        if names := _contents(fs, path):
            fs.rm(names)
    with suppress(FileNotFoundError):
        fs.rm(path, recursive=True)


def _move(fs: AbstractFileSystem, source: str, target: str) -> None:
    """A bucket moves one object at a time, so a store's root says that it is whole only last."""
    _remove(fs, target)
    if not (is_bucket(fs) and _description(fs, source)):
        fs.mv(source, target, recursive=True)
        return
    _mark_in_transit(fs, target)
    names = _contents(fs, source)
    fs.copy(names, [target + name.removeprefix(source) for name in names], on_error="raise")
    fs.cp_file(f"{source}/{_ROOT}", f"{target}/{_ROOT}")
    _remove(fs, source)


@contextmanager
def replacing(path: PathLike, overwrite: bool) -> Iterator[str]:
    """Yield a URL to write at, and move the result to `path` only if all goes well.

    A write clears away what earlier ones left. Should one of those still be running, it finds its
    claim gone, and fails instead of moving half a result into place.
    """
    check_output(path, overwrite)
    url = absolute_url(path)
    url = os.path.realpath(url) if os.path.islink(url) else url
    fs, inner = filesystem(url)
    name = uuid.uuid4().hex
    staging = f"{inner}.scalefme-partial"
    partial = Folder(f"{url}.scalefme-partial/{name}")
    claim = f"{staging}/{name}.claim"
    previous = f"{inner}.scalefme-previous"
    make_folder(fs, staging)
    with suppress(OSError):
        for earlier in sorted(fs.ls(staging, detail=False), key=lambda at: at[-6:] != ".claim"):
            fs.rm(earlier, recursive=True)
    try:
        with writing_to(path, "Make room on its disk, or write it elsewhere."):
            fs.touch(claim)
            yield partial.url
        if not fs.exists(claim):
            raise StorageError(f"Another job began to write {path}: give each job its own output.")
        check_output(path, overwrite)
        try:
            if is_local(fs) and fs.isfile(inner) and fs.isfile(f"{staging}/{name}"):
                return os.replace(f"{staging}/{name}", inner)
            if _holds(fs, inner):
                _move(fs, inner, previous)
            _move(fs, f"{staging}/{name}", inner)
        except BaseException:
            with suppress(OSError):  # or `check_output` and readers will say where it is
                if not _holds(fs, inner) and _holds(fs, previous):
                    _move(fs, previous, inner)
            raise
        _remove(fs, previous)
    finally:
        for clean_up in (partial.remove, lambda: fs.rm(claim), lambda: fs.rmdir(staging)):
            with suppress(OSError):
                clean_up()
