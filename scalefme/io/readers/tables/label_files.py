"""A small table of ids and their labels."""

from typing import Any

import fsspec

from scalefme.data.messages import all_at_once, listed
from scalefme.data.sources import DataSource
from scalefme.engine.progress import warn
from scalefme.errors import InputError
from scalefme.io.readers.options import ReadOptions, folded
from scalefme.io.readers.tables.delimited import DelimitedFile
from scalefme.io.readers.tables.parquet import ParquetFile
from scalefme.io.readers.tables.roles import LABEL_NAMES, is_id_name
from scalefme.io.readers.tables.table_file import TableFile
from scalefme.io.readers.tables.tabular import as_integers
from scalefme.io.spreadsheets import unescaped


def _first(tests: list[Any], names: list[str], taken: int | None = None) -> int | None:
    found = (at for test in tests for at, name in enumerate(names) if at != taken and test(name))
    return next(found, None)


def _columns(names: list[str], origin: dict[str, str]) -> tuple[int | None, int | None]:
    """Where the names put ids and labels. They may be those of the data's own columns."""

    def named(wanted: str) -> object:
        return lambda name: folded(name) == folded(wanted)

    label_names = [origin.get("labels", "label"), *LABEL_NAMES, "given_label"]
    labels = _first([named(name) for name in label_names], names)
    id_tests = [named(origin.get("ids", "id")), named("id"), lambda name: name and is_id_name(name)]
    return _first(id_tests, names, labels), labels


def _is_utf8(path: str) -> bool:
    with fsspec.open(path, compression="infer", expand=False) as file:
        text = file.read().decode(errors="replace")
    return "\ufffd" not in text and "\0" not in text


def open_label_table(path: str, is_parquet: bool, source: DataSource) -> TableFile:
    def is_header(first: list[str], *_: object) -> bool:
        ids, labels = _columns(first, source.origin)
        # A class may well be named "no", "target" or "y".
        return ids == 0 or not first[0] or (labels is not None and folded(first[labels]) == "label")

    if is_parquet:
        return ParquetFile(path)
    # Our own exports are UTF-8, whatever the data is.
    encoding = source.encoding if source.encoding and not _is_utf8(path) else None
    return DelimitedFile(path, ReadOptions(encoding=encoding), is_header)


def label_columns(file: TableFile, origin: dict[str, str]) -> tuple[int, int]:
    """Where the ids and a person's labels are. An export's column label holds guesses."""
    path = file.path
    names = [field.name for field in file.fields]
    plain = list(map(folded, names))
    if {"label", "given_label"} <= set(plain):
        warn(
            f"{path} is an export: labels are read from given_label, since label holds predictions."
        )
        origin = origin | {"labels": "given_label"}
    elif {"label", "confidence", "novelty"} <= set(plain):
        raise InputError(
            f"The column label of {path} holds predictions. Put your own labels into a column "
            "given_label."
        )
    elif "guess" in plain and "label" in plain:
        origin = origin | {"labels": "label"}
    used = [
        at for at, field in enumerate(file.fields) if any(field.sample) or file.named * field.name
    ]
    ids, labels = _columns(names, origin) if file.named else (None, None)
    rest = [at for at in used if at not in (ids, labels) and plain[at] != "guess"]
    if ids is None and rest:
        ids = rest.pop(0)
    if labels is None and len(rest) == 1:
        labels = rest[0]
    if ids is None or labels is None:
        raise InputError(
            f"{path} must hold rows of an id and a label. If it has more columns, name those two "
            f"id and label; it has {listed(names)}."
        )
    return ids, labels


def read_label_file(path: str, is_parquet: bool, source: DataSource) -> dict[str, Any]:
    """The labels by id. Rows with no label are left out."""
    file = open_label_table(path, is_parquet, source)
    ids, labels = label_columns(file, source.origin)
    found: dict[str, tuple[str, int]] = {}
    start = 0
    repeats = []
    minus_ones = {}
    for id_cells, label_cells in file.batches([ids, labels]) if file.has_rows else ():
        cells = file.ids(id_cells, ids, start), file.labels(label_cells, labels, start)
        pairs = zip(*(map(unescaped, column.tolist()) for column in cells), strict=True)
        for row, (name, label) in enumerate(pairs, start):
            if label == "-1":
                minus_ones[name] = -1
            elif label and found.setdefault(name, (label, row))[0] != label:
                repeats.append((name, label, row))
        start += len(id_cells)
    file.refuse_faults()
    numbers = as_integers({label for label, _ in found.values()} | {r[1] for r in repeats}) or {}
    repeats = [r for r in repeats if not numbers or numbers[r[1]] != numbers[found[r[0]][0]]]
    if repeats:
        lines = (
            f"{file.place(row)}: the duplicate id {name!r} is labelled {label!r}, and "
            f"{found[name][0]!r} at {file.place(found[name][1])}."
            for name, label, row in repeats
        )
        raise InputError(all_at_once(lines, len(repeats)))
    by_id = minus_ones | {name: numbers.get(label, label) for name, (label, _) in found.items()}
    return by_id
