"""A file of classes: one name a line, or a table with a column class."""

import json
from collections import defaultdict

from scalefme.data.messages import listed, naming
from scalefme.data.named_classes import KEYWORD_KEYS, TEXT_KEYS, NamedClasses
from scalefme.errors import InputError
from scalefme.io.readers.formats import format_of
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.table_formats import open_table_file
from scalefme.io.readers.tables.table_file import TableFile
from scalefme.io.readers.tables.tabular import as_integers
from scalefme.io.readers.text_files import encoding_of, lines_of
from scalefme.io.spreadsheets import unescaped
from scalefme.io.store.replacing import locate
from scalefme.schema.texts import folded

_NAME_KEYS = ("class", "classes", "name", "label", "category", "cell type")


def _is_header(first: list[str], *_: object) -> bool:
    return bool({*map(folded, first)} & {*map(folded, _NAME_KEYS)})


def _rows(file: TableFile) -> list[tuple[str, dict[str, str]]]:
    keys = [folded(field.name) for field in file.fields] if file.named else []
    at = next((keys.index(folded(key)) for key in _NAME_KEYS if folded(key) in keys), None)
    if at is None and len(file.fields) > 1:
        found = listed([f.name for f in file.fields]) if file.named else "no such header"
        raise InputError(
            f"{file.path} must have one name a line, or a header with class and any of "
            f"description, keywords and markers; it has {found}."
        )
    if at and not keys[0] and not all(cell.isdigit() for cell in file.fields[0].sample):
        raise InputError(
            f"{file.path} has more cells in a line than names in its header. Put quotes around a "
            "cell that holds commas, such as a list of keywords."
        )
    known = {key: keys.index(key) for key in (*TEXT_KEYS, *KEYWORD_KEYS) if key in keys}
    rows: list[tuple[str, dict[str, str]]] = []
    for batch in file.batches([at or 0, *known.values()]) if file.has_rows else ():
        for name, *cells in zip(*(file.text(own).to_pylist() for own in batch), strict=True):
            if not name.strip() and any(cell.strip() for cell in cells):
                raise InputError(f"{file.place(len(rows))}: the class has no name.")
            rows.append((name, dict(zip(known, cells, strict=True))))
    return rows


def _lines(path: str, encoding: str | None) -> list[str] | None:
    """Those of a text file that is no table. A name may hold commas."""
    lines = [line.strip() for line in lines_of(path, encoding_of(path, encoding)) if line.strip()]
    is_named_table = path.lower().endswith((".csv", ".tsv"))
    has_header = any(key in folded(lines[0]) for key in (*TEXT_KEYS, "keyword")) if lines else False
    if lines and (is_named_table or (has_header and any(sep in lines[0] for sep in ",;\t"))):
        return None
    return (
        lines[1:]
        if _is_header(lines[:1]) and folded(lines[0]).startswith(("class", "label"))
        else lines
    )


def _as_in_python(path: str, encoding: str | None) -> dict | list | None:
    """JSON that is a mapping from names, or a list of them, and no table."""
    try:
        found = json.loads("".join(lines_of(path, encoding_of(path, encoding))))
    except ValueError:
        return None
    if isinstance(found, dict):
        return None if set(map(folded, found)) & {"class", "classes", "columns"} else found
    is_names = isinstance(found, list) and not any(isinstance(own, dict) for own in found)
    return found if is_names else None


def read_class_file(path: str, encoding: str | None = None) -> NamedClasses:
    """A class may have several lines, each with an example."""
    locate(path)
    if path.lower().endswith(".json") and (given := _as_in_python(path, encoding)) is not None:
        with naming(path):
            return NamedClasses.of(given)
    lines = _lines(path, encoding) if format_of(path) == "text" else None
    if lines is None:
        options = ReadOptions(encoding=encoding, empty_rows="skip")
        rows = _rows(open_table_file(path, options, _is_header))
    else:
        parts = (line.partition("\t") for line in lines)
        rows = [(name, {"description": rest} if rest else {}) for name, _, rest in parts]
    entries: dict[str, dict[str, list[str]]] = {}
    for name, cells in rows:
        entry = entries.setdefault(unescaped(name.strip()), defaultdict(list))
        for key, cell in cells.items():
            entry[key].append(cell)
    entries.pop("", None)
    numbers = as_integers(entries) or {}
    try:
        return NamedClasses.of({numbers.get(name, name): own for name, own in entries.items()})
    except InputError as error:
        raise InputError(path + str(error).removeprefix("classes")) from None
