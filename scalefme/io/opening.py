"""Whatever users pass as X or y: an array, a path, or an opened data set."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from scalefme.data.class_names import USE_MULTILABEL, tidy_names, warn_of_suspicious_classes
from scalefme.data.ids import id_key
from scalefme.data.labels import (
    Labels,
    encode_labels,
    table_of_array,
    table_of_mapping,
    with_names_changed,
)
from scalefme.data.messages import naming
from scalefme.data.sources import DataSource, check_shape, is_instance, is_path
from scalefme.engine.job import Job
from scalefme.engine.progress import warn
from scalefme.engine.shards import Sharded
from scalefme.errors import InputError
from scalefme.io.dataset import Dataset
from scalefme.io.readers.dispatch import (
    is_zarr,
    open_any,
    open_label_array,
    open_label_file,
)
from scalefme.io.readers.options import ReadOptions


def open_raw(X: object, ndim: int = 2, options: ReadOptions | None = None) -> DataSource:
    """Whatever X holds, before any preparation. Nothing large is read yet."""
    source = X._source if isinstance(X, Dataset) else X
    if not isinstance(source, DataSource):
        source = open_any(source, options or ReadOptions(), ndim)
    with naming(source.path):
        check_shape(source.shape, ndim, bool(source.raw.flaw))
    return source


def open_source(X: object, ndim: int = 2) -> DataSource:
    """Rows of numbers or, in three dimensions, square matrices."""
    return open_raw(X, ndim).unprepared()


@dataclass(frozen=True)
class LabelFiles:
    """Several files of labels, of which a later one corrects an earlier."""

    paths: tuple[str, ...]

    def __str__(self) -> str:
        return " with ".join(self.paths)

    def read(self, source: DataSource) -> object:
        if len(self.paths) == 1:
            return open_label_file(self.paths[0], source)
        from scalefme.io.readers.tables.tabular import as_integers

        merged = dict[str, str]()
        for path in self.paths:
            if not isinstance(found := open_label_file(path, source, bool(merged)), dict):
                raise InputError(f"{path} has no ids, so it cannot be one of several label files.")
            merged = {name: label for name, label in merged.items() if found.get(name) != -1}
            found = {name: str(label) for name, label in found.items() if label != -1}
            if changed := [name for name in found if merged.get(name, found[name]) != found[name]]:
                warn(
                    f"{path} corrects {len(changed):,} earlier label(s): the id {changed[0]!r} "
                    f"from {merged[changed[0]]!r} to {found[changed[0]]!r}."
                )
            merged |= found
        numbers = as_integers(set(merged.values())) or {}
        return {name: numbers.get(label, label) for name, label in merged.items()}


def label_table(job: Job, y: object) -> Sharded:
    """An array of labels, or its path, as shards of `plain_labels`."""
    return table_of_array(job, open_label_array(y) if is_path(y) or is_zarr(y) else y)


def _named_by(index: Any, source: DataSource, is_plain: bool) -> list[tuple]:
    """What `index` may name, the ids or a frame's index, each beside `index` in its own form."""
    import pandas as pd

    choices = []
    if source.ids is not None and not is_plain and (source.index is None or "ids" in source.origin):
        ids, texts = pd.Index(source.ids.read().astype(str)), index.map(str)
        is_exact = texts.isin(ids).all()
        choices.append((ids, texts) if is_exact else (ids.map(id_key), texts.map(id_key)))
    if source.index is not None and not (choices and index.name == source.origin["ids"]):
        choices.append((source.index, index))
    return choices


def _refuse_moved_names(index: Any, choices: list[tuple]) -> None:
    """Matching by position would give a name's label to another row."""
    for rows, names in choices:
        if (is_moved := names.isin(rows) & (names != rows)).any():
            raise InputError(
                f"The index of y has {index[is_moved][0]!r} in another place than X has, "
                "but the two cannot be matched: they differ, or one repeats an entry. To "
                "match by position, pass y.to_numpy()."
            )


def by_index(y: Any, source: DataSource, n_rows: int) -> object:
    """A pandas Series, in the rows' order if its index names them."""
    import pandas as pd

    if source.index is not None and source.index.equals(y.index):
        return y
    is_plain = y.index.equals(pd.RangeIndex(len(y)))
    choices = _named_by(y.index, source, is_plain)
    matches = [(a, b) for a, b in choices if a.is_unique and b.is_unique and b.isin(a).all()]
    if not matches:
        if y.index.dtype.kind == "O" and len(y) == n_rows:
            _refuse_moved_names(y.index, choices)
        return y
    if len({rows.get_indexer(names).tobytes() for rows, names in matches}) > 1:
        raise InputError(
            f"The index of y may mean the index of X, or its column {source.origin['ids']!r}. "
            "For the first, pass y.reindex(X.index), and for the second, y.to_dict()."
        )
    rows, names = matches[0]
    if names.equals(rows):
        return y
    if is_plain and len(y) < n_rows:
        return y
    if len(y) == n_rows and (is_plain or rows.equals(pd.RangeIndex(n_rows))):
        raise InputError(
            "The index of y is in another order than that of X, and one of them only counts the "
            "rows. To match labels by index, pass y.loc[X.index], and by position, y.to_numpy()."
        )
    return (
        y.astype(object).set_axis(names).reindex(rows, fill_value=-1 if (y == -1).any() else None)
    )


def missing_labels(source: DataSource) -> InputError:
    if source.in_memory and source.raw.kind == "array":
        return InputError("This method requires y to be passed, but the target y is None.")
    if source.in_memory:
        return InputError(f"This method requires y to be passed, or {source.label_hint}.")
    return InputError(f"X came without labels: pass y=..., or {source.label_hint}.")


def check_alignment(y: object, count: int, source: DataSource, n_rows: int, where: str) -> None:
    """Of `y`, which has `count` rows."""
    first_doubtful, cause = source.raw.doubt or (n_rows, "")
    if count != n_rows:
        lengths = f"X and y have different lengths: X has {n_rows} rows, {where} {count}."
        raise InputError(f"{lengths} {cause}".strip())
    if cause and isinstance(y, Mapping) and max(map(int, y), default=-1) >= first_doubtful:
        raise InputError(f"{where} gives labels by row number, but {cause}")


def open_labels(
    job: Job, y: Any, source: DataSource, n_rows: int, least_classes: int = 2
) -> Labels:
    """The labels of the `n_rows` rows of `source`. With no `least_classes`, there may be none."""
    if y is None and source.raw.tags:
        raise InputError(f"X has a column for each of several labels: {USE_MULTILABEL}.")
    y = source.class_column() if y is None else y
    if y is None and least_classes:
        raise missing_labels(source)
    y = {} if y is None else y
    where = str(y) if is_path(y) or isinstance(y, LabelFiles) else "y"
    if isinstance(y, LabelFiles):
        y = y.read(source)
    elif is_path(y):
        y = open_label_file(y, source)
    elif is_instance(y, "pandas", "DataFrame") and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if is_instance(y, "pandas", "Series"):
        y = by_index(y, source, n_rows)
    with naming(where * (where != "y")):
        if isinstance(y, Mapping):
            table = table_of_mapping(y, source, n_rows, where)
        else:
            table = label_table(job, y)
    check_alignment(y, len(table), source, n_rows, where)
    labels = encode_labels(job, table, least_classes, where)
    if source.choices.get("exact_labels"):
        return labels
    counts = dict(zip(labels.classes.tolist(), labels.counts.tolist(), strict=True))
    if changes := tidy_names(counts, n_rows, where if y is not source.y else source.path or "X"):
        labels = with_names_changed(job, labels, changes, least_classes, where)
    warn_of_suspicious_classes(labels.classes, labels.counts, n_rows)
    return labels


def open_batches(job: Job, batch: object, source: DataSource, n_rows: int) -> Labels | None:
    """Each row's batch, given as an array or as the name of a column that came with `source`."""
    if isinstance(batch, str) and source.batch is None:
        raise InputError(f"batch={batch!r} names a column, and X has none: give one value a row.")
    if (batch := source.batch if isinstance(batch, str | None) else batch) is None:
        return None
    try:
        batch = by_index(batch, source, n_rows) if is_instance(batch, "pandas", "Series") else batch
        if len(table := label_table(job, batch)) != n_rows:
            raise InputError(f"y has {len(table)} values, and X has {n_rows} rows.")
        return encode_labels(job, table, least_classes=0)
    except InputError as error:
        raise InputError(re.sub(r"\by\b", "batch", str(error))) from None
