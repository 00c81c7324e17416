"""A folder of pictures. Their paths are the ids, and subfolders give the labels."""

import re

import numpy as np
from fsspec import AbstractFileSystem

from scalefme.data.columns import column_of
from scalefme.data.messages import listed
from scalefme.data.sources import DataSource, Raw, source_of
from scalefme.data.texts import PICTURE_SUFFIXES
from scalefme.engine.progress import warn
from scalefme.engine.storage.filesystems import absolute_url, filesystem
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.tables.parquet import natural_order
from scalefme.io.readers.tables.tabular import as_integers

_NO_CLASS = {"unlabelled", "unlabeled", "train", "test", "val", "valid", "validation", "images"}
_OTHER_PICTURES = (
    ".heic",
    ".heif",
    ".avif",
    ".svg",
    ".raw",
    ".dng",
    ".cr2",
    ".nef",
    ".dcm",
    ".psd",
)


def _files_in(fs: AbstractFileSystem, inner: str) -> list[str]:
    names = (name.removeprefix(inner.rstrip("/") + "/") for name in fs.find(inner))
    return [name for name in names if not re.search(r"(^|/)(\.|__MACOSX)", name)]


def holds_pictures(fs: AbstractFileSystem, inner: str) -> bool:
    return any(name.lower().endswith(PICTURE_SUFFIXES) for name in _files_in(fs, inner))


def _label(path: str) -> str:
    return next((name for name in path.split("/")[:-1] if name.lower() not in _NO_CLASS), "")


def open_pictures(path: str, options: ReadOptions) -> DataSource:
    options.refuse(path)
    files = sorted(_files_in(*filesystem(path)), key=natural_order)
    if others := [name for name in files if name.lower().endswith(_OTHER_PICTURES)]:
        warn(f"{path}: left out, as their formats cannot be read: {listed(others)}.")
    paths = np.array([name for name in files if name.lower().endswith(PICTURE_SUFFIXES)])
    labels = [_label(name) for name in paths.tolist()]
    numbers = as_integers(labels) or {}
    texts = column_of(paths.astype(object)[:, None], "texts")
    flaw = f'{path} holds pictures, which need prepare="auto" or prepare="images".'
    return source_of(
        column_of(np.zeros((len(paths), 0)), "X"),
        y=column_of(np.array([numbers.get(n, n) for n in labels]), "y") if any(labels) else None,
        ids=column_of(paths, "ids"),
        origin={"ids": "path"} | ({"labels": "subfolder"} if any(labels) else {}),
        label_hint="put some pictures into a subfolder for each class",
        raw=Raw("images", texts, ("path",), ("path",), flaw=flaw, folder=absolute_url(path)),
    )
