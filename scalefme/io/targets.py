"""Whatever users pass as y for several labels a row, or for numbers."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import column_or_1d

from scalefme.data.class_names import class_key
from scalefme.data.columns import Column
from scalefme.data.ids import rows_of
from scalefme.data.labels import UNLABELLED, Labels, targets_of
from scalefme.data.limits import check_classes
from scalefme.data.messages import naming
from scalefme.data.named_classes import NamedClasses
from scalefme.data.sources import DataSource, is_instance, is_path
from scalefme.data.targets import tags, values
from scalefme.data.targets.cells import (
    as_cell,
    cells_at,
    cells_of_array,
    in_memory,
    labels_of_targets,
)
from scalefme.engine.execution import map_reduce
from scalefme.engine.job import Job
from scalefme.engine.progress import warn
from scalefme.engine.shards import Mapped, Sharded
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.io.opening import LabelFiles, by_index, check_alignment, missing_labels
from scalefme.io.readers.dispatch import is_zarr, open_label_array
from scalefme.io.readers.formats import TABLE_FORMATS, format_of

_FEW_ZEROS = 5  # times as many marks
_PLACEHOLDERS = (-1, -99, -999, -9999)


class _Cells(NamedTuple):
    table: Sharded
    width: int | None  # if each label has a column
    names: list | None  # of those
    notation: tuple
    where: str  # the file, if they come from one
    unit: str  # of numbers that have been read already


def _in_file(path: str, source: DataSource, has_tags: bool) -> tuple[Any, list | None, str]:
    """The cells by id or by row, the names of their columns, and the file's separator."""
    if format_of(path) not in TABLE_FORMATS:
        return open_label_array(path, as_typed=True), None, ","
    from scalefme.io.readers.labels.files import hint_columns, read_answer_file

    key: Callable = tags.tag_answer if has_tags else class_key
    names = hint_columns(path, source) if has_tags else []
    if len(names) < 2:
        found, sep = read_answer_file(path, source, key)
        return found, None, sep
    columns = [read_answer_file(path, source, tags.flag_of, name)[0] for name in names]
    ids = {name: None for column in columns for name in column}
    return {name: [column.get(name) for column in columns] for name in ids}, names, ","


def _tags_in(cells: np.ndarray, names: list | None) -> list:
    if names and len(cells):
        flags = tags.flags_of(cells, 0, names)
        Y = tags.tags_of_flags({"y": flags}, bool((flags == 0).any()), len(names))["Y"]
        return tags.tag_answers(Y, np.array(names))
    separator = tags.first_separator(tags.separators_in(cells))
    parsed = (tags.read_cell(cell, separator) for cell in cells)
    return [cell and (list(cell.flags) if cell.is_whole else cell.flags) for cell in parsed]


def _in_files(paths: tuple, source: DataSource, has_tags: bool) -> tuple[dict, str]:
    """The answers by id, and the unit of numbers. A later file corrects an earlier."""
    ids, files, read, unit = list[str](), [], list[Any](), ""
    for path in map(str, paths):
        own, names, sep = _in_file(path, source, has_tags)
        if not isinstance(own, dict):
            raise InputError(f"{path} has no ids, so it cannot be one of several label files.")
        ids.extend(own)
        cells = np.array(list(own.values()), object)
        if has_tags:  # each file has its own marks, so each is read alone
            with naming(path):
                read += _tags_in(cells, names)
        elif own:
            files.append((path, cells, sep))
    if files:
        numbers, unit = values.in_one_unit(files, source.choices.get("decimal"))
        read = np.concatenate(numbers).tolist()
    return dict(zip(ids, read, strict=True)), unit


def _by_frame_index(y: Any, source: DataSource, n_rows: int) -> np.ndarray:
    import pandas as pd

    places: Any = by_index(pd.Series(np.arange(len(y)), y.index), source, n_rows)
    cells = y.to_numpy(object)
    padded = np.concatenate([cells, np.full((1, *cells.shape[1:]), None)])
    return padded[places.to_numpy(float, na_value=-1).astype(int)]


def _open_cells(
    job: Job, y: Any, source: DataSource, n_rows: int, has_tags: bool, is_needed: bool
) -> _Cells:
    names: list | None = None
    notation: tuple = None, ","
    where = unit = ""
    if y is None:
        y, names = source.answers or source.y, list(source.raw.tags) or None
        notation, where = tuple(source.raw.notation), source.path
        if y is None and is_needed:
            raise missing_labels(source)
        y = {} if y is None else y
    elif isinstance(y, LabelFiles) and len(y.paths) > 1:
        where = str(y)
        y, unit = _in_files(y.paths, source, has_tags)
    elif is_path(y) or isinstance(y, LabelFiles):
        y, names, sep = _in_file(where := str(y), source, has_tags)
        notation = None, sep
    elif is_zarr(y):
        y = open_label_array(y, as_typed=True)
    elif hasattr(y, "to_dask_array"):
        names, y = list(getattr(y, "columns", ())) or None, y.to_dask_array()
    elif is_instance(y, "pandas", "Series") or is_instance(y, "pandas", "DataFrame"):
        names, y = list(getattr(y, "columns", ())) or None, _by_frame_index(y, source, n_rows)
    elif is_instance(y, "polars", "DataFrame"):
        names, y = y.columns, y.to_numpy()
    if not isinstance(y, Mapping | Column) and not is_instance(y, "dask.array", "Array"):
        y = tags.as_matrix(in_memory(y))
    is_column = isinstance(y, np.ndarray) and y.shape[1:] == (1,)
    if is_column and (not has_tags or any(tags.flag_of(cell) is None for cell in y[:, 0])):
        names, y = None, column_or_1d(y, warn=not names and not has_tags)
    if isinstance(y, Mapping):
        rows = rows_of(list(y), source, n_rows, f"{where or 'y'} has a label for")
        if len(set(rows.tolist())) < len(rows):
            raise InputError(f"{where or 'y'} labels one row twice, under two spellings of its id.")
        cells = np.array(list(y.values()), object) if names else in_memory(list(y.values()))
        cells = tags.as_matrix(cells)
        table = cells_at(rows, cells, n_rows)
    else:
        table = cells_of_array(job, cells := y)
    check_alignment(y, len(table), source, n_rows, where or "y")
    width = cells.shape[1] if len(cells.shape) > 1 else None
    return _Cells(job.readable_by_workers(table), width, names, notation, where, unit)


def _typed(names: list[str]) -> np.ndarray:
    from scalefme.io.readers.tables.tabular import as_integers

    numbers = as_integers(names)
    return np.array([numbers[name] for name in names] if numbers else names)


def _of_texts(cells: _Cells, source: DataSource, named: NamedClasses | None) -> tuple:
    blanks = set(source.unlabelled)
    separator, meanings = tags.find_tags(cells.table, blanks, "exact_labels" in source.choices)
    found = sorted({name for own in meanings.values() for name in own})
    if named:
        names, codes = named.names, named.codes_of(found, "y")
    else:
        names, codes = np.unique(_typed(found), return_inverse=True)
    columns = dict(zip(found, codes.tolist(), strict=True))
    places = {name: [columns[part] for part in own] for name, own in meanings.items()}
    return cells.table.map(tags.tags_of_texts, separator, blanks, places, len(names)), names


def _flags(table: Table, start: int, names: list) -> Table:
    is_read = table["y"].dtype == np.int8 and np.isin(table["y"], range(tags.BLANK, 2)).all()
    return table if is_read else {"y": tags.flags_of(table["y"], start, names)}


def _flag_counts(table: Table) -> np.ndarray:
    """Of each flag, and of the blanks in rows that have a mark."""
    Y = table["y"]
    beside = (Y == tags.BLANK) & (Y == 1).any(axis=1, keepdims=True)
    return np.array([*(np.sum(flag == Y) for flag in (1, 0, UNLABELLED)), beside.sum()])


def _of_flags(cells: _Cells, named: NamedClasses | None) -> tuple:
    """The columns keep their order."""
    own = cells.names or list(named.given_order if named else range(cells.width or 0))
    if len(own) != cells.width:
        raise InputError(f"y has {cells.width} columns, and classes names {len(own)} labels.")
    if len(set(map(class_key, map(as_cell, own)))) < len(own):
        raise InputError("y has two columns for the same label: join them.")
    names = np.array(own)
    if named:
        codes = named.codes_of(own, "y")
        names = np.append(named.names[codes], np.delete(named.names, codes))
    pairs = zip(cells.table.shards, cells.table.starts, strict=True)
    shards = [Mapped(_flags, (shard,), (start, own)) for shard, start in pairs]
    table = Sharded(cells.table.bounds, shards, cells.table.owner)
    n_ones, n_zeros, n_unknown, n_beside = map_reduce(_flag_counts, table.blocks)
    if n_beside and 0 < _FEW_ZEROS * n_zeros < n_ones:
        raise InputError(
            f"y has {n_zeros:,} cell(s) of 0 beside {n_ones:,} marks, so its blanks may mean 0, or "
            "unknown. Remove each 0 to have blanks mean that, or write -1 for what is unknown."
        )
    if n_unknown and not n_zeros:
        raise InputError("y has no 0. Write 0 where a label does not apply: -1 means unknown.")
    return table.map(tags.tags_of_flags, bool(n_zeros), len(names)), names


def _n_empty(table: Table) -> int:
    return int((table["Y"] == 0).all(axis=1).sum())


def _without_empty(table: Table) -> Table:
    return {"Y": table["Y"] - (table["Y"] == 0).all(axis=1, keepdims=True).astype(np.int8)}


def _check_count(labels: Labels, least: int, what: str) -> Labels:
    if (count := labels.counts.sum()) < least:
        raise InputError(f"y gives {what} for {count} sample(s), and a fit needs at least {least}.")
    return labels


def open_tags(
    job: Job, y: Any, source: DataSource, n_rows: int, least: int, named: NamedClasses | None = None
) -> Labels:
    """Several labels a row. At `least` so many rows must be labelled."""
    cells = _open_cells(job, y, source, n_rows, True, least > 0)
    with naming(cells.where):
        is_matrix = cells.width is not None
        table, names = _of_flags(cells, named) if is_matrix else _of_texts(cells, source, named)
        check_classes(len(names))
        if tags.NO_TAGS in source.unlabelled:
            table = table.map(_without_empty)
        labels = labels_of_targets(job, table, names)
        is_doubtful = "exact_labels" not in source.choices
        is_full = labels.counts.sum() == n_rows
        if is_doubtful and is_full and 2 * (count := map_reduce(_n_empty, table.blocks)) > n_rows:
            problem = (
                f"y leaves no row blank, and gives {count:,} rows no label. If nobody has looked "
                f"at those, use open_dataset(unlabelled={tags.NO_TAGS!r}), and if no label "
                "applies, open_dataset(exact_labels=True)."
            )
            if cells.where:
                raise InputError(problem)
            warn(problem)  # in Python, an empty list was written as such
        if least and not len(names):
            raise InputError("y must name at least one label, and names none.")
        return _check_count(labels, least, "labels")


def _refuse_placeholders(values: np.ndarray) -> None:
    """Of values among which no row is blank."""
    for mark in _PLACEHOLDERS:
        others = values[values != mark]
        if 2 * len(others) < len(values) and len(set(others)) > 5 and others.min() >= 0:
            raise InputError(
                f"y is {mark} in most rows, and nowhere else negative or blank. If that means "
                f"unknown, write NaN or use open_dataset(unlabelled='{mark}'), and if it is a "
                "value, open_dataset(exact_labels=True)."
            )


def open_values(job: Job, y: Any, source: DataSource, n_rows: int, least: int) -> Labels:
    """A number for each row. At `least` so many must be known."""
    cells = _open_cells(job, y, source, n_rows, False, least > 0)
    with naming(cells.where):
        sample = values.sample_cells(cells.table, source.unlabelled)
        written = values.number_format(sample, source.choices.get("decimal"), *cells.notation)
        table = values.values_of(cells.table, written, source.unlabelled)
        labels = labels_of_targets(job, table, np.array([written.unit or cells.unit]))
        if labels.counts.sum() == n_rows and "exact_labels" not in source.choices:
            _refuse_placeholders(targets_of(labels).sample)
        return _check_count(labels, least, "a number")
