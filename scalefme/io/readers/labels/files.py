"""A small table of labels: ours, a person's, or the export of a labelling tool."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from scalefme.data.class_names import check_minus_one, class_key
from scalefme.data.messages import all_at_once, listed
from scalefme.data.sources import DataSource
from scalefme.engine.progress import warn
from scalefme.errors import InputError
from scalefme.io.readers.labels.matching import Entries, carried_columns, meant_ids
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.table_formats import open_table_file
from scalefme.io.readers.tables.roles import LABEL_NAMES, bookkeeping, has_fractions, is_id_name
from scalefme.io.readers.tables.table_file import TableFile
from scalefme.io.readers.tables.tabular import as_integers
from scalefme.io.spreadsheets import unescaped
from scalefme.schema.texts import folded

NOTES = ("labelled_by", "labelled_at", "all_answers")  # that the page keeps for a team


class LabelColumns(NamedTuple):
    ids: int | None
    labels: int
    carried: dict[int, str]  # those that repeat a column of the data, with its name there
    is_ours: bool  # a sheet or an export, whose ids were the data's when it was written


def _first(tests: list[Callable], names: list[str], taken: list) -> int | None:
    found = (at for test in tests for at, n in enumerate(names) if at not in taken and test(n))
    return next(found, None)


def _named(names: list[str], origin: dict[str, str], taken: list[int]) -> tuple:
    """Where the names put ids and labels. They may be those of the data's own columns."""

    def named(wanted: str) -> Callable:
        return lambda name: folded(name) == folded(wanted)

    label_names = [origin.get("labels", "label"), *LABEL_NAMES, "given_label", "cats", "value"]
    labels = _first([named(name) for name in label_names], names, taken)
    id_tests = [named(origin.get("ids", "id")), named("id"), lambda name: name and is_id_name(name)]
    return _first(id_tests, names, [labels, *taken]), labels


def open_label_table(path: str, source: DataSource) -> TableFile:
    def is_header(first: list[str], rows: list[list[str]], _: str) -> bool:
        ids, labels = _named(first, source.origin, [])
        # A class may well be named "no", "target" or "y".
        if ids == 0 or not first[0] or (labels is not None and folded(first[labels]) == "label"):
            return True
        are_numbered = rows and all(re.search(r"\d", row[0]) for row in rows)
        is_unlike = not re.search(r"\d", first[0]) and all(row[-1] != first[-1] for row in rows)
        if "id" in map(folded, first) or (are_numbered and is_unlike):
            return True
        known = {"annotation_id", "text", "filename", "image", *map(folded, source.raw.schema)}
        return folded(first[0]) in known or (len(first) > 2 and bool(known & {*map(folded, first)}))

    options = ReadOptions(encoding=source.choices.get("encoding"), empty_rows="skip")
    return open_table_file(path, options, is_header)


def _repeats(cells: list[str]) -> bool:
    return len(set(cells)) < len(cells)


def hint_columns(path: str, source: DataSource) -> list[str | None]:
    """The names of a file's columns of hints, or one None if it is laid out as labels are."""
    file = open_label_table(path, source)
    names = [field.name for field in file.fields]
    ids, labels = _named(names, source.origin, []) if file.named else (None, None)
    if {"label", "confidence"} <= set(plain := list(map(folded, names))):
        return [names[plain.index("label")]]  # an export's guesses
    if ids is None or labels is not None or bookkeeping(file.fields):
        return [None]
    others = [at for at in range(len(names)) if at != ids and names[at] not in ("", *NOTES)]
    others = [at for at in others if not has_fractions(file.fields[at])]  # such as a confidence
    carried = carried_columns(file, others, source)
    return [names[at] for at in others if at not in carried] or [None]


def label_columns(file: TableFile, source: DataSource, column: str | None = None) -> LabelColumns:
    """Where the ids and a person's labels are, unless those are the `column` of that name.

    An export's column label holds guesses.
    """
    path = file.path
    origin = source.origin
    names = [field.name for field in file.fields]
    plain = list(map(folded, names))
    if column is not None:
        origin = origin | {"labels": column}
    elif {"label", "given_label"} <= set(plain):
        warn(
            f"{path} is an export: labels are read from given_label, since label holds predictions."
        )
        origin = origin | {"labels": "given_label"}
    elif {"value", "given_value"} <= set(plain):
        origin = origin | {"labels": "given_value"}
    elif {"value", "low", "high"} <= set(plain):
        raise InputError(
            f"{path} holds predictions. Put your own values into a column given_value."
        )
    elif {"label", "confidence", "novelty"} <= set(plain):
        raise InputError(
            f"The column label of {path} holds predictions. Put your own labels into a column "
            "given_label."
        )
    elif "guess" in plain and "label" in plain:
        origin = origin | {"labels": "label"}
    tools = bookkeeping(file.fields)
    ids, labels = _named(names, origin, tools) if file.named else (None, None)
    rest = [
        at
        for at, field in enumerate(file.fields)
        if (any(field.sample) or file.named * field.name)
        and at not in (ids, labels, *tools)
        and plain[at] not in ("guess", *NOTES)
    ]
    carried = carried_columns(file, rest, source)
    free = [at for at in rest if at not in carried]
    if tools:  # whose tasks carry all of the data's columns, and so perhaps its old labels
        left_out = {name for own in source.raw.left_out.values() for name in own}
        free = [at for at in free if names[at] not in left_out]
        is_old = labels is not None and names[labels] == source.origin.get("labels")
        labels = None if is_old and any(_repeats(file.fields[at].sample) for at in free) else labels
    is_keyed = ".json" in path.lower()  # keys have no order to go by
    if ids is None and len(free) > (labels is None) and not is_keyed:
        ids = free.pop(0)
    elif ids is None and (paths := [at for at in carried if file.fields[at].kind == "picture"]):
        ids = paths[0]
    if labels is None and len(free or rest) == 1:
        labels = (free or rest)[0]
        carried.pop(labels, None)
    if labels is None or (ids is None and not carried):
        raise InputError(
            f"{path} must hold rows of an id and a label. If it has more columns, name those two "
            f"id and label; it has {listed(names)}."
        )
    return LabelColumns(
        ids, labels, carried, bool({"guess", "given_label", "given_value"} & {*plain})
    )


def _entries(file: TableFile, columns: LabelColumns, as_typed: bool = False) -> Entries:
    """The rows that have a label."""
    read = file.answers if as_typed else file.labels
    entries = Entries([], [], [], {at: [] for at in columns.carried})
    ids = columns.labels if columns.ids is None else columns.ids
    start = 0
    for id_cells, label_cells, *more in (
        file.batches([ids, columns.labels, *columns.carried]) if file.has_rows else ()
    ):
        labels = read(label_cells, columns.labels, start).tolist()
        rows = [row for row, label in enumerate(labels) if label]
        names = [""] * len(labels) if columns.ids is None else file.ids(id_cells, ids, start)
        entries.rows.extend(start + row for row in rows)
        entries.ids.extend(unescaped(str(names[row])) for row in rows)
        entries.labels.extend(unescaped(labels[row]) for row in rows)
        for own, cells in zip(entries.cells.values(), more, strict=True):
            texts = file.text(cells).to_pylist()
            own.extend(unescaped(texts[row]) for row in rows)
        start += len(labels)
    file.refuse_faults()
    return entries


def read_label_file(
    path: str,
    source: DataSource,
    corrects: bool = False,
    by_content: bool = True,
    column: str | None = None,
) -> dict[str, Any]:
    """The labels by the data's ids. In a file that `corrects` others, -1 takes a label back.

    With `by_content`, another tool's rows are found by their text where its ids are its own.
    """
    file = open_label_table(path, source)
    columns = label_columns(file, source, column)
    entries = _entries(file, columns)
    has_gaps = source.shape[0] > len(entries.rows) and not corrects
    if has_gaps and "-1" in entries.labels and "-1" not in source.unlabelled:
        check_minus_one(set(entries.labels), path)
    may_search = by_content and not columns.is_ours
    names = meant_ids(file, entries, columns.carried, source, may_search)
    found = _without_repeats(file, names, entries, "-1", class_key)
    numbers = as_integers(set(found.values())) or {}
    taken_back = {name: -1 for name in names if name not in found}
    return taken_back | {name: numbers.get(label, label) for name, label in found.items()}


def read_answer_file(
    path: str, source: DataSource, key: Callable[[str], object], column: str | None = None
) -> tuple[dict[str, str], str]:
    """The cells as they are typed, by the data's ids, and the file's separator.

    A row may come twice only if its cells have the same `key`.
    """
    file = open_label_table(path, source)
    columns = label_columns(file, source, column)
    entries = _entries(file, columns, as_typed=True)
    names = meant_ids(file, entries, columns.carried, source, not columns.is_ours)
    return _without_repeats(file, names, entries, "", key), file.sep


def _without_repeats(
    file: TableFile, names: list[str], entries: Entries, blank: str, key: Callable[[str], object]
) -> dict[str, str]:
    found: dict[str, tuple[str, int]] = {}
    repeats = [
        (name, label, row)
        for name, label, row in zip(names, entries.labels, entries.rows, strict=True)
        if label != blank
        and (first := found.setdefault(name, (label, row))[0]) != label
        and key(first) != key(label)
    ]
    if repeats:
        lines = (
            f"{file.place(row)}: the duplicate id {name!r} is labelled {label!r}, and "
            f"{found[name][0]!r} at {file.place(found[name][1])}."
            for name, label, row in repeats
        )
        raise InputError(all_at_once(lines, len(repeats)))
    return {name: label for name, (label, _) in found.items()}
