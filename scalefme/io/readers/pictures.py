"""A folder of pictures. Their paths are the ids, and subfolders give the labels."""

import posixpath
import re
from collections import Counter, defaultdict

import numpy as np
from fsspec import AbstractFileSystem

from scalefme.data.columns import column_of
from scalefme.data.messages import listed
from scalefme.data.sources import DataSource, Raw, source_of
from scalefme.engine.storage.filesystems import absolute_url, files_below, filesystem
from scalefme.errors import InputError
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.tables.parquet import natural_order
from scalefme.io.readers.tables.table_file import PICTURE_STARTS
from scalefme.io.readers.tables.tabular import as_integers
from scalefme.schema.texts import PICTURE_SUFFIXES
from scalefme.schema.types import ColumnType

_UNLABELLED = re.compile(r"(?i)unlabel.*|to.?label|unsorted|todo")
_PART = r"train(ing)?|test(ing)?|val(id|idation|idate)?|dev|eval(uation)?|hold.?out|pred(iction)?"
_SPLIT = re.compile(
    rf"(?i)(?<![a-z])({_PART}|labell?ed|(fold|split|part|batch|set)\W?_?\d+)(set|data)?(?![a-z])"
    r"|^(images?|imgs?|photos?|pictures?)$"
)
_BESIDE_CLASSES = {"test", "val", "valid", "validation", "images"}  # whose pictures have no label
_UNREADABLE = tuple(
    f".{suffix}"
    for suffix in [
        "heic",
        "heif",
        "svg",
        "raw",
        "dng",
        "cr2",
        "cr3",
        "nef",
        "arw",
        "orf",
        "raf",
        "dcm",
        "jxl",
        "exr",
        "eps",
        "wmf",
        "emf",
    ]
)


def _files_in(fs: AbstractFileSystem, inner: str) -> list[str]:
    names = (name.removeprefix(inner.rstrip("/") + "/") for name in files_below(fs, inner))
    return [name for name in names if not re.search(r"(^|/)(\.|__MACOSX|@eaDir)", name)]


def _is_picture(fs: AbstractFileSystem, inner: str, name: str) -> bool:
    if re.search(r"(?i)\.[a-z][a-z0-9]{0,7}$", name):
        return name.lower().endswith(PICTURE_SUFFIXES)
    path = f"{inner}/{name}"  # as downloads often are, without a suffix
    return bool(fs.size(path)) and fs.cat_file(path, start=0, end=8).startswith(PICTURE_STARTS)


def holds_pictures(fs: AbstractFileSystem, inner: str) -> bool:
    names = _files_in(fs, inner)
    is_named = any(name.lower().endswith(PICTURE_SUFFIXES + _UNREADABLE) for name in names)
    return is_named or any(_is_picture(fs, inner, name) for name in names[:20])


def _refuse_shared_subfolders(inside: dict[str, list[list[str]]], path: str, depth: int) -> None:
    """2023/cat and 2024/cat may be splits, but cat/indoors and dog/indoors are classes."""
    nested = [{parts[0] for parts in own} for own in inside.values() if all(own)]
    counts = Counter(name for names in nested for name in names if not _SPLIT.search(name))
    shared = sorted(name for name, count in counts.items() if count > 1)
    if len(nested) == len(inside) and len(shared) >= max(2, len(counts) / 2):
        raise InputError(
            f"In {path}, the folders {listed(list(inside))} share the subfolders {listed(shared)}, "
            f"and either may be the classes. Use open_dataset(labels={depth}) for the first, or "
            f"open_dataset(labels={depth + 1}) for the others."
        )


def _class_folders(folders: list[list[str]], path: str, depth: int = 1) -> set[tuple[str, ...]]:
    """The folders that are classes, given those that each picture lies in."""
    inside = defaultdict(list)
    for parts in filter(None, folders):
        inside[parts[0]].append(parts[1:])
    named = {name: own for name, own in inside.items() if not _UNLABELLED.fullmatch(name)}
    are_splits = all(map(_SPLIT.search, named))
    others = {name: own for name, own in named.items() if name.lower() not in _BESIDE_CLASSES}
    named = others if len(others) > 1 else named  # or they are two classes, as test and control
    is_wrapper = len(inside) == 1 and all(folders) and any(next(iter(inside.values())))
    classes = {
        name: own
        for name, own in named.items()
        if not (are_splits or is_wrapper or (_SPLIT.fullmatch(name) and all(own)))
    }
    _refuse_shared_subfolders(classes, path, depth)
    found: set[tuple[str, ...]] = {(name,) for name in classes}
    for name in inside.keys() - classes.keys():
        if not _UNLABELLED.fullmatch(name):
            found |= {(name, *rest) for rest in _class_folders(inside[name], path, depth + 1)}
    return found


def _labels(paths: list[str], depth: str | None, path: str) -> list[str]:
    folders = [name.split("/")[:-1] for name in paths]
    if depth is None:
        classes = _class_folders(folders, path)
        return [
            next((own[at] for at in range(len(own)) if tuple(own[: at + 1]) in classes), "")
            for own in folders
        ]
    if not re.fullmatch("[1-9]", depth):
        raise InputError(
            f"{path} is a folder, so open_dataset(labels=...) takes the depth of the subfolders "
            f"that are its classes, from 1; got {depth!r}."
        )
    names = ["".join(own[int(depth) - 1 : int(depth)]) for own in folders]
    return ["" if _UNLABELLED.fullmatch(name) else name for name in names]


def open_pictures(path: str, options: ReadOptions) -> DataSource:
    options.refuse(path, "labels")
    fs, inner = filesystem(path)
    files = sorted(_files_in(fs, inner), key=natural_order)
    paths = [name for name in files if _is_picture(fs, inner, name)]
    stems = {posixpath.splitext(name)[0] for name in paths}  # a camera saves a JPEG beside its own
    others = [
        n for n in files if n.lower().endswith(_UNREADABLE) and n.rpartition(".")[0] not in stems
    ]
    if others and (options.check or not paths):
        raise InputError(
            f"{path} has pictures in a format that cannot be read: {listed(others)}. Save them as "
            "JPEG or PNG, or leave them out with open_dataset(check=False)."
        )
    is_new = options.fitted_names is not None  # such rows need no labels
    try:
        labels = _labels(paths, options.labels, path)
    except InputError:
        if not is_new:
            raise
        labels = []
    numbers = as_integers(labels) or {}
    raw = Raw(
        kind="images",
        texts=column_of(np.array(paths, object)[:, None], "texts"),
        names=("path",),
        usable=("path",),
        flaw=f'{path} holds pictures, which need prepare="auto" or prepare="images".',
        folder=absolute_url(path),
        schema={"path": ColumnType("picture")},
    )
    return source_of(
        column_of(np.zeros((len(paths), 0)), "X"),
        y=column_of(np.array([numbers.get(n, n) for n in labels]), "y") if any(labels) else None,
        answers=column_of(np.array(labels, object), "y") if any(labels) else None,
        ids=column_of(np.array(paths), "ids"),
        origin={"ids": "path"} | ({"labels": "subfolder"} if any(labels) else {}),
        label_hint="put some pictures into a subfolder for each class",
        raw=raw,
    )
