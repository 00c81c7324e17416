"""Several labels a row, however they are written, as a matrix of 1, 0 and -1 for unknown."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from scalefme.data.class_names import class_key, common_spellings, means_no_label
from scalefme.data.labels import UNLABELLED, is_blank, plain_labels
from scalefme.data.limits import check_classes
from scalefme.data.targets.cells import as_cell, is_gap
from scalefme.engine.execution import gather
from scalefme.engine.shards import Sharded
from scalefme.engine.tables import Table
from scalefme.errors import InputError

BLANK = -2  # in a column for each label. It is 0 or unknown, as the other cells show.
NO_TAGS = "[]"
_SEPARATORS = (";", "|", "#", ",")  # a later one may stand inside a name
_QUOTED = r"""'[^']*'|"[^"]*\""""
_FLAGS = dict.fromkeys(["1", "true", "yes", "y", "x", "\u2713"], 1) | {"": BLANK, "nan": BLANK}
_FLAGS |= dict.fromkeys(["0", "false", "no", "n"], 0) | dict.fromkeys(["-1", "?"], UNLABELLED)


class Cell(NamedTuple):
    flags: dict[str, int]
    is_whole: bool  # so that the labels which it does not name are absent


def flag_of(value: object) -> int | None:
    return _FLAGS.get(as_cell(value).lower().removesuffix(".0"))


def _splitter(separator: str) -> re.Pattern:
    return re.compile(r"#(?=\w)" if separator == "#" else re.escape(separator))  # C# is a name


def _structure(text: str) -> Any:
    """A list or a mapping as JSON, Python or NumPy prints it. None for other text."""
    if text[:1] + text[-1:] not in ("[]", "{}", "()"):
        return None
    if re.fullmatch(rf"\[\s*(({_QUOTED})\s*)+\]", text) and "\\" not in text:
        return [name[1:-1] for name in re.findall(_QUOTED, text)]
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            if isinstance(found := parse(text), list | tuple | set | dict):
                return found
    if text[0] != "[":
        return None
    return re.split(r"\s+" if re.fullmatch(r"[\d\s]*", text[1:-1]) else "[,;]", text[1:-1])


def separators_in(cells: Iterable[str]) -> set[str]:
    plain = [cell for cell in cells if _structure(cell) is None]
    return {own for own in _SEPARATORS if any(map(_splitter(own).search, plain))}


def first_separator(found: Collection[str]) -> str:
    return next((own for own in _SEPARATORS if own in found), _SEPARATORS[0])


def read_cell(text: str, separator: str) -> Cell | None:
    """None for an unlabelled row."""
    if (parts := _structure(text)) is None:
        if is_blank(text) or means_no_label(text):
            return None
        parts = [part for line in text.splitlines() for part in _splitter(separator).split(line)]
    if isinstance(parts, dict) and isinstance(parts.get("choices"), list):  # Label Studio's
        parts = parts["choices"]
    if not isinstance(parts, dict):
        names = (as_cell(part) for part in parts)
        return Cell({name: 1 for name in names if name}, True)
    flags = {str(name).strip(): flag_of(value) for name, value in parts.items()}
    if None in flags.values():
        raise InputError(f"y has {text[:80]!r}, which must give each label 1, 0, or -1 if unknown.")
    return Cell({name: max(UNLABELLED, flag or 0) for name, flag in flags.items()}, False)


def _texts(table: Table) -> list[str]:
    if table["y"].dtype.kind == "f":
        plain_labels(table["y"])  # which refuses measurements
    return [as_cell(value) for value in table["y"].tolist()]


def _separators(table: Table) -> set[str]:
    return separators_in(set(_texts(table)))


def _names(table: Table, separator: str, blanks: Collection[str]) -> Counter:
    names: Counter = Counter()
    for text, count in Counter(_texts(table)).items():
        if text not in blanks and (cell := read_cell(text, separator)):
            names.update(dict.fromkeys(cell.flags, count))
        check_classes(len(names))
    return names


def _meanings(counts: Counter, is_exact: bool) -> dict[str, list[str]]:
    """What each name stands for: its common spelling, or several that another mark joined."""
    if is_exact:
        return {name: [name] for name in counts}
    spellings = common_spellings(counts)
    common = {class_key(name): spellings.get(name, name) for name in counts}
    found = {}
    for name in counts:
        keys = list(map(class_key, re.split(r"[;|,]|#(?=\w)", name)))
        are_known = all(key in common for key in keys)
        found[name] = [common[key] for key in (keys if are_known else [class_key(name)])]
    return found


def find_tags(cells: Sharded, blanks: Collection[str], is_exact: bool) -> tuple[str, dict]:
    """The separator, and the labels that each name in the `cells` means."""
    separator = first_separator(set().union(*gather(_separators, cells.blocks)))
    counts: Counter = sum(gather(_names, cells.blocks, separator, blanks), Counter())
    return separator, _meanings(counts, is_exact)


def tags_of_texts(
    table: Table, separator: str, blanks: Collection[str], places: Mapping, width: int
) -> Table:
    """`places` gives the columns of each name."""
    distinct: dict[str, int] = {}
    codes = [distinct.setdefault(text, len(distinct)) for text in _texts(table)]
    Y = np.full((len(distinct), width), UNLABELLED, np.int8)
    for row, text in zip(Y, distinct, strict=True):
        if text not in blanks and (cell := read_cell(text, separator)):
            row[:] = 0 if cell.is_whole else UNLABELLED
            for name, flag in cell.flags.items():
                row[places[name]] = flag
    return {"Y": Y[np.array(codes, int)]}


def as_matrix(rows: np.ndarray) -> np.ndarray:
    """Lists that are all as long, and hold only 1, 0 and -1, are the rows of a matrix."""
    if rows.dtype != object or rows.ndim != 1:
        return rows
    filled = [row for row in rows if not is_gap(row)]
    widths = {len(row) if isinstance(row, list | tuple | np.ndarray) else 0 for row in filled}
    if len(widths) != 1 or (width := widths.pop()) < 2:
        return rows
    if any(isinstance(v, str) or flag_of(v) is None for row in filled for v in row):
        return rows
    return np.array([[None] * width if is_gap(row) else list(row) for row in rows], object)


def flags_of(cells: np.ndarray, start: int, names: list) -> np.ndarray:
    """A column for each label, with BLANK for an empty cell."""
    distinct, codes = np.unique(cells.astype(str) if cells.dtype == object else cells, False, True)
    flags = list(map(flag_of, distinct.tolist()))
    if None in flags:
        row, column = np.argwhere(codes.reshape(cells.shape) == flags.index(None))[0]
        raise InputError(
            f"Row {start + row} (counting from 0) has {as_cell(cells[row, column])[:40]!r} for the "
            f"label {names[column]!r}. Write 1, 0, or -1 if it is not known."
        )
    return np.array(flags, np.int8)[codes].reshape(cells.shape)


def tags_of_flags(table: Table, has_zeros: bool, width: int) -> Table:
    """People who write no 0 at all leave an absent label blank. Further columns are unknown."""
    Y = table["y"]
    is_absent = (Y == 1).any(axis=1, keepdims=True) & (not has_zeros)
    Y = np.where(Y == BLANK, np.where(is_absent, 0, UNLABELLED), Y).astype(np.int8)
    return {"Y": np.pad(Y, ((0, 0), (0, width - Y.shape[1])), constant_values=UNLABELLED)}


def tag_answer(value: object) -> tuple | str | None:
    """One row's labels in a form that can be compared: sorted names, or JSON if only in part."""
    text = as_cell(value)
    if (cell := read_cell(text, first_separator(separators_in([text])))) is None:
        return None
    if cell.is_whole:
        return tuple(sorted(cell.flags))
    return as_cell({name: flag for name, flag in sorted(cell.flags.items()) if flag >= 0})


def tag_answers(Y: np.ndarray, names: np.ndarray) -> list:
    """`tag_answer` of each row of a matrix."""
    texts = names.astype(str)

    def answer(row: np.ndarray) -> tuple | str | None:
        if (known := row >= 0).all():
            return tuple(sorted(set(texts[row > 0].tolist())))
        flags = zip(texts[known].tolist(), row[known].tolist(), strict=True)
        return as_cell(dict(sorted(flags))) if known.any() else None

    return list(map(answer, Y))


def tag_text(answer: tuple | str | None) -> str:
    """A `tag_answer` as a cell that reads back as the same."""
    if not isinstance(answer, tuple):
        return answer or ""
    text = ";".join(answer)
    is_plain = not re.search("[|#,]", text) and tag_answer(text) == answer
    return text if is_plain else as_cell(answer)
