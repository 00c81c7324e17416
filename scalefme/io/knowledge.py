"""Whatever users pass as classes and hints."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from scalefme.data.labels import Labels
from scalefme.data.named_classes import NamedClasses
from scalefme.data.sources import DataSource, is_instance, is_path
from scalefme.engine.job import Job
from scalefme.errors import InputError
from scalefme.io.opening import open_labels
from scalefme.io.readers.formats import TABLE_FORMATS, format_of
from scalefme.schema.texts import folded

MOST_SOURCES = 100


def open_classes(classes: Any, encoding: str | None = None) -> NamedClasses | None:
    """Names, a mapping, a frame, or the path of a file."""
    if classes is None or isinstance(classes, NamedClasses):
        return classes
    if is_path(classes):
        from scalefme.io.readers.labels.classes import read_class_file

        return read_class_file(str(classes), encoding)
    if is_instance(classes, "pandas", "DataFrame"):
        if "class" not in classes:
            raise InputError("classes must have a column class, if it is a frame.")
        classes = {
            name: own.to_dict("list") for name, own in classes.set_index("class").groupby("class")
        }
    return NamedClasses.of(classes)


def _is_column(value: object) -> bool:
    return isinstance(value, Mapping | list | tuple) or bool(getattr(value, "ndim", 0))


def _in_file(path: str, source: DataSource) -> Iterator[tuple[str, Any]]:
    name = os.path.basename(path.rstrip("/"))
    if format_of(path) not in TABLE_FORMATS:
        yield name, path
        return
    from scalefme.io.readers.labels.files import hint_columns, read_label_file

    for column in (columns := hint_columns(path, source)):
        own = read_label_file(path, source, corrects=True, column=column)
        yield name if len(columns) == 1 else f"{name}: {column}", own


def _in_frame(frame: Any, source: DataSource) -> Iterator[tuple[str, Any]]:
    """Matched by its column of ids, as a file is, or else by its index."""
    wanted = {folded(source.origin.get("ids", "id")), "id"}
    key = next((name for name in frame if folded(str(name)) in wanted), None)
    if key is not None and (is_repeated := frame[key].duplicated()).any():
        raise InputError(f"hints has the id {frame[key][is_repeated].tolist()[0]!r} twice.")
    for name, own in frame.items():
        if key is None:
            yield str(name), own
        elif name != key:
            yield str(name), dict(zip(frame[key].tolist(), own.tolist(), strict=True))


def _columns(hints: Any, source: DataSource, n_rows: int) -> Iterator[tuple[str, Any]]:
    """Each source's name, and its hints in any form that labels may have."""
    if is_path(hints):
        yield from _in_file(str(hints), source)
    elif is_instance(hints, "pandas", "DataFrame"):
        yield from _in_frame(hints, source)
    elif isinstance(hints, Mapping) and hints and all(map(_is_column, hints.values())):
        yield from ((str(name), own) for name, own in hints.items())
    elif isinstance(hints, list | tuple) and len(hints) != n_rows and all(map(is_path, hints)):
        if len(hints) > MOST_SOURCES or not all("." in str(path) for path in hints):
            raise InputError(f"hints has {len(hints):,} values, and X has {n_rows:,} rows.")
        for path in hints:
            yield from _in_file(str(path), source)
    elif isinstance(hints, list | tuple) and all(map(_is_column, hints)):
        is_by_row = len(hints) == n_rows
        columns = np.array(hints, object).T if is_by_row else hints
        yield from ((f"hints {at}", own) for at, own in enumerate(columns))
    elif getattr(hints, "ndim", 1) == 2:
        if hints.shape[0] != n_rows:
            raise InputError(f"hints has shape {hints.shape}, and X has {n_rows:,} rows.")
        yield from ((f"hints {at}", hints[:, at]) for at in range(hints.shape[1]))
    else:
        yield "hints", hints


def open_hints(job: Job, hints: Any, source: DataSource, n_rows: int) -> dict[str, Labels]:
    """By the name of their source. Each has the classes that it names, as it spells them."""
    columns = [] if hints is None else list(_columns(hints, source, n_rows))
    if len(columns) > MOST_SOURCES:
        raise InputError(f"hints has {len(columns):,} sources, and the limit is {MOST_SOURCES}.")
    as_typed = replace(source, choices=source.choices | {"exact_labels": True})
    found: dict[str, Labels] = {}
    for name, column in columns:
        try:
            labels = open_labels(job, column, as_typed, n_rows, 0)
        except InputError as error:
            raise InputError(re.sub(r"\by\b", lambda _, own=name: own, str(error))) from None  # type: ignore[misc]
        found[f"{name} ({len(found)})" if name in found else name] = labels
    return found
