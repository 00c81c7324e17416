"""A table of named columns, whatever its format, as a `DataSource`."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from scalefme.data.columns import Column, renamed
from scalefme.data.messages import listed
from scalefme.data.sources import DataSource, Raw, source_of
from scalefme.data.targets.tags import flags_of
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.spool import check_ids, hold, spool
from scalefme.io.readers.tables import column_types
from scalefme.io.readers.tables.numbers import NumberReader
from scalefme.io.readers.tables.roles import Roles, assign_roles
from scalefme.io.readers.tables.table_file import TableFile
from scalefme.schema.numbers import range_of_sizes
from scalefme.schema.texts import folded
from scalefme.schema.types import ColumnType, Schema

# As a program writes one: 3, 3.0 or 3.000e+00. A leading zero makes it a code.
_WHOLE_NUMBER = re.compile(r"\s*-?(0|[1-9]\d{0,17})(\.0*)?\s*|-?\d\.\d+e\+[01]\d", re.ASCII)
_LAST_ROWS = 4
_MOST_TYPED = 1000  # of more columns of plain numbers, the schema names none


def as_integers(classes: Iterable[str]) -> dict[str, int] | None:
    """Each label's number, if all are whole numbers."""
    names = [name for name in classes if name]
    if not all(_WHOLE_NUMBER.fullmatch(name) and Decimal(name) % 1 == 0 for name in names):
        return None
    return {name: int(Decimal(name)) for name in names} | {"": -1}


def _numbered(table: Table, numbers: dict[str, int]) -> Table:
    return {"y": np.array([numbers[name] for name in table["y"].tolist()], np.int64)}


def _typed(labels: Column) -> Column:
    numbers: dict[str, int] = {}
    for shard in labels.table.shards:
        if (found := as_integers(set(shard.read()["y"].tolist()))) is None:
            return labels
        numbers |= found
    return replace(labels, table=labels.table.map(_numbered, numbers), dtype=np.dtype(np.int64))


def _features(
    file: TableFile, numbers: NumberReader, columns: list, at: list[int], start: int
) -> np.ndarray:
    if not at:
        return np.zeros((len(columns[0]), 0))
    if file.fields[at[0]].type.is_vector:
        X = file.vectors(columns[0], at[0], start)
    else:
        X = numbers.read(columns[: len(at)], start)
    if X.dtype.kind == "f" and not (finite := np.isfinite(X)).all():
        for problems, bad in ((file.faults, np.isinf(X)), (file.gaps, ~finite)):
            for column in np.flatnonzero(bad.any(axis=0)).tolist():
                row = int(bad[:, column].argmax())
                cause = f"{X[row, column]} is not a finite number: fill it in, or remove the row."
                problems.setdefault(at[min(column, len(at) - 1)], (start + row, cause))
    return X


def _kept(file: TableFile, numbers: NumberReader, cells: Any, at: int, start: int) -> np.ndarray:
    """A column as text. Beside a vector, numbers and further vectors are written plainly."""
    column = file.fields[at].type
    if column.is_vector:
        vectors = _features(file, numbers, [cells], [at], start)
        return np.array(list(map(json.dumps, vectors.astype(float).tolist())), object)
    if column.kind == "number":
        values = numbers.column(at, cells, start).astype(float).tolist()
        return np.array([repr(v).removesuffix(".0") if v == v else "" for v in values], object)
    return file.text(cells).to_numpy()


def _refuse_summaries(
    file: TableFile, roles: Roles, last: np.ndarray, sums: np.ndarray, n_rows: int
) -> None:
    """A class may be named "average" too, so there the numbers must say the same."""
    for back, column, word in file.last_words():
        above = sums - np.nansum(last[back:], axis=0)
        count = max(1, n_rows + back)
        agree = (np.isclose(last[back], above / n, rtol=0.01, atol=0.006) for n in (1, count))
        is_value = (
            column in (roles.labels, roles.batch, *roles.texts) and "total" not in word.lower()
        )
        if not is_value or (len(sums) and any(same.all() for same in agree)):
            raise InputError(f"{file.place(n_rows + back)}: {word!r} is no sample. Remove the row.")


def _read(file: TableFile, roles: Roles, numbers: NumberReader) -> Iterator[Table]:
    texts = [*roles.texts, *roles.shown]
    sides = (roles.labels, roles.batch, roles.ids)
    wanted = [*roles.features, *texts, *roles.tags, *(at for at in sides if at is not None)]
    start = 0
    sums = np.zeros(1)
    last = list[np.ndarray]()
    for columns in file.batches(wanted):
        cells = dict(zip(wanted, columns, strict=True))
        table = {"X": (X := _features(file, numbers, columns, roles.features, start))}
        if texts:
            table["texts"] = np.column_stack(
                [_kept(file, numbers, cells[at], at, start) for at in texts]
            )
        for name, at in (("y", roles.labels), ("batch", roles.batch)):
            if at is not None:
                labels = file.labels(cells[at], at, start)
                if name == "y" and len(file.spellings) < 100:
                    file.spellings.update(labels.tolist())
                table[name] = np.where(labels == "-1", "", labels)
        if roles.labels is not None:
            table["answers"] = file.answers(cells[roles.labels], roles.labels, start)
        if roles.tags:
            marks = np.column_stack([file.answers(cells[at], at, start) for at in roles.tags])
            table["answers"] = flags_of(marks, start, [file.fields[at].name for at in roles.tags])
        if roles.ids is not None:
            table["ids"] = file.ids(cells[roles.ids], roles.ids, start)
        yield table
        with np.errstate(all="ignore"):
            sums = sums + np.sum(X, axis=0, dtype=float, where=X == X)
        start = start + len(X)
        last = [*last, *X[-_LAST_ROWS:]][-_LAST_ROWS:]
    _refuse_summaries(file, roles, np.array(last), sums, start)


def _as_fitted(names: list[str], options: ReadOptions) -> list[str]:
    """A model's own spelling, where the file's differs in case or spaces."""
    fitted = set(() if options.fitted_names is None else options.fitted_names)
    spelling = {folded(name): name for name in fitted}
    return [name if name in fitted else spelling.get(folded(name), name) for name in names]


def _schema(file: TableFile, roles: Roles, numbers: NumberReader, X: Column) -> Schema:
    """Of the columns that are kept, by their names in the file."""
    fields = file.fields
    schema = {fields[at].name: fields[at].type for at in (*roles.texts, *roles.shown)}
    is_narrow = len(roles.features) <= _MOST_TYPED
    first = X.table.shards[0].read()["X"] if is_narrow else None
    for place, at in enumerate(roles.features):
        column = fields[at].type
        if column.kind == "number" and first is not None:
            unit = column.unit if fields[at].is_typed else numbers.format(at).unit
            low, high = range_of_sizes(first[:, place])
            column = column._replace(unit=unit, low=low, high=high)
        if column != ColumnType("number"):
            schema[fields[at].name] = column
    return schema


def _doubt(file: TableFile, roles: Roles) -> tuple[int, str] | None:
    """From which row on, and why, people may number the rows in another way than we do."""
    if not (skipped := file.skipped) or roles.ids is not None:
        return None
    if not skipped.is_empty:
        return skipped.row, f"{skipped.place} repeats the header, and is no row. Delete that line."
    cause = (
        f"{skipped.place} is empty, and the numbers of all later rows depend on whether it is a "
        'row. Use open_dataset(empty_rows="keep") or open_dataset(empty_rows="skip").'
    )
    if not roles.features:  # an empty text is a value, where a row with no number at all is rare
        raise InputError(cause)
    return skipped.row, cause


def _mark_beside(file: TableFile, roles: Roles) -> str | None:
    """The decimal mark by which labels that are numbers would be read."""
    if not any(re.search(r"\d[.,]\d", label) for label in file.spellings):
        return None
    return NumberReader(file, roles.features[:100], None).mark_of_file


def _raw(
    file: TableFile, roles: Roles, options: ReadOptions, texts: Column | None, schema: Schema
) -> Raw:
    names = [file.fields[at].name for at in roles.features]
    is_vector = bool(names) and file.fields[roles.features[0]].type.is_vector
    if is_vector:  # nothing sensible fills a gap there
        file.faults = {
            at: gap for at, gap in file.gaps.items() if file.fields[at].type.is_vector
        } | file.faults
        file.gaps = {}
    kept = _as_fitted([file.fields[at].name for at in (*roles.texts, *roles.shown)], options)
    usable = tuple(kept[: len(roles.texts)])
    flaw = (
        file.account(file.gaps)
        if names
        else f"{file.path} has no columns of numbers, only {listed(usable)} (text)."
    )
    return Raw(
        kind="table" if (file.named or usable) and not is_vector else "array",
        texts=texts,
        names=tuple(kept),
        usable=usable,
        left_out=roles.left_out,
        flaw=flaw,
        schema=dict(zip(_as_fitted(list(schema), options), schema.values(), strict=True)),
        doubt=_doubt(file, roles),
        order=tuple(field.name for field in file.fields) if kept else (),
        tags=tuple(file.fields[at].name for at in roles.tags),
        notation=(_mark_beside(file, roles), file.sep),
        beside_minus_one=tuple(sorted(file.spellings)) if {"", "-1"} <= file.spellings else None,
    )


def _read_columns(
    file: TableFile, options: ReadOptions, in_memory: bool
) -> tuple[Roles, dict[str, Column], Schema]:
    """Read by the types of the first rows and, if later rows belie those, once more."""
    column_types.type_late_columns(file, options)
    is_last_try = file.is_sampled_whole
    while True:
        column_types.settle_types(file, options)
        roles = assign_roles(file.fields, file.named, options, file.path, in_memory)
        numbers = NumberReader(file, roles.features, options.decimal)
        columns = (hold if in_memory else spool)(_read(file, roles, numbers))
        if is_last_try or not numbers.odd_cells:
            return roles, columns, _schema(file, roles, numbers, columns["X"])
        column_types.infer_again(file, numbers.odd_cells)
        file.faults, file.gaps = {}, {}
        is_last_try = True


def open_table(file: TableFile, options: ReadOptions, in_memory: bool = False) -> DataSource:
    if not file.has_rows:
        raise InputError(f"{file.path} has no rows of data.")
    options = column_types.with_given_roles(file, options)
    roles, columns, schema = _read_columns(file, options, in_memory)
    raw = _raw(file, roles, options, columns.get("texts"), schema)
    problems = []
    if file.faults:
        problems.append(file.account(file.gaps | file.faults))
    if roles.ids is not None and roles.ids not in file.faults:
        try:
            check_ids(columns["ids"], file.place)
        except InputError as error:
            problems += [] if in_memory else [str(error)]
            roles, columns["ids"] = roles._replace(ids=None), None  # type: ignore[assignment]
    if problems:
        raise InputError("\n".join(problems))
    names = [field.name for field in file.fields]
    is_vector = any(file.fields[at].type.is_vector for at in roles.features)
    keys = {
        "features": roles.features[0] if is_vector else None,
        "labels": roles.labels,
        "ids": roles.ids,
    }
    features = _as_fitted([names[at] for at in roles.features], options)
    used = {*roles.features, roles.ids}
    spare = [name for at, name in enumerate(names) if at not in used and name]
    return source_of(
        columns["X"],
        y=_typed(columns["y"]) if "y" in columns else None,
        answers=renamed(columns["answers"], "y") if "answers" in columns else None,
        ids=columns.get("ids"),
        batch=renamed(columns["batch"], "y") if "batch" in columns else None,
        names=np.array(features, dtype=object) if raw.kind == "table" else None,
        origin={role: names[at] for role, at in keys.items() if at is not None},
        titles=file.titles,
        label_hint="name their column with open_dataset(labels=...)"
        + (f" (perhaps {listed(spare)})" if spare else ""),
        raw=raw,
    )
