"""A label on the page is text. This is how each task reads, checks and writes that text."""

import re
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import islice

from scalefme.data.class_names import class_key, means_no_label, tidy_names
from scalefme.data.ids import rows_of
from scalefme.data.labels import is_blank
from scalefme.data.named_classes import NamedClasses
from scalefme.data.sources import DataSource
from scalefme.data.targets.cells import as_cell
from scalefme.data.targets.tags import (
    first_separator,
    read_cell,
    separators_in,
    tag_answer,
    tag_text,
)
from scalefme.data.targets.values import number_format, typical_size, value_answer
from scalefme.engine.job import Job
from scalefme.errors import InputError
from scalefme.io.readers.labels.files import read_label_file
from scalefme.io.readers.tables.table_file import LONGEST_TEXT
from scalefme.io.readers.tables.tabular import as_integers
from scalefme.io.targets import open_tags, open_values
from scalefme.labelling.tasks import Tags, Values

_LONGEST_NAME, _JUDGED_LABELS = 200, 200


def _tidy_name(text: object) -> str:
    name = " ".join(text.split()) if isinstance(text, str) else ""
    # These are control characters and lone surrogates.
    is_unwritable = any(letter < " " or "\ud800" <= letter <= "\udfff" for letter in name)
    if is_blank(name) or is_unwritable or len(name) > _LONGEST_NAME:
        raise InputError(
            f"A class needs a name of up to {_LONGEST_NAME} characters, other than -1."
        )
    return name


class Spelling(ABC):
    """It learns a file's own notation as it reads it, and writes new labels in that."""

    def __init__(self, source: DataSource, named: NamedClasses | None) -> None:
        self.named = named
        self._source, self._has_labels = source, False
        self._is_exact = bool(source.choices.get("exact_labels"))

    @abstractmethod
    def read(self, path: str, cells: list[str], separator: str) -> dict[int, str]:
        """The labels of a file by row, as a fit would read them. `cells` are its column."""

    @abstractmethod
    def checked(self, typed: object, classes: Mapping[str, int], may_add: bool) -> str:
        """What the browser sent, as a label. `classes` counts those that exist."""

    def note(self, labels: Mapping[int, str]) -> None:
        """Learn from the labels, after each change."""
        self._has_labels = bool(labels)

    def cell(self, label: str) -> str:
        """As the file holds it."""
        return label

    def classes_in(self, label: str) -> Sequence[str]:
        """Those that it names."""
        return ()

    def renamed(self, label: str, old: str, new: str) -> str:
        """With one class in place of another."""
        return new if label == old else label

    def taught(self, labels: Mapping[int, str]) -> Mapping[int, object]:
        """As a `Labeller` takes them."""
        return labels

    def name(self, typed: object, classes: Mapping[str, int], may_add: bool) -> str:
        """One of the `classes` however it is spelled, or if it `may_add` one, a new class."""
        name = _tidy_name(typed)
        if name in classes:
            return name
        if self.named:
            return str(self.named.names[self.named.codes_of([name], "The page")[0]])
        if not self._is_exact and (same := [c for c in classes if class_key(c) == class_key(name)]):
            return same[0]
        if not may_add:
            raise InputError(f"There is no class {name!r} any more. Type it again to make one.")
        if name in self._source.unlabelled or (means_no_label(name) and not self._is_exact):
            raise InputError(f"In a file, {name!r} means that a row has no label: skip the row.")
        return name


class ClassSpelling(Spelling):
    """A label is a class, as the file spells it."""

    def read(self, path: str, cells: list[str], separator: str) -> dict[int, str]:
        """1.0 stays 1.0, so that the file never mixes it with 1."""
        source, n_rows = self._source, self._source.shape[0]
        found = read_label_file(path, source, corrects=True, by_content=False)
        rows = rows_of(list(found), source, n_rows, f"{path} has a label for").tolist()
        whole = {class_key(c): c.strip() for c in cells if re.fullmatch(r"\s*-?\d+\.0+\s*", c)}
        pairs = zip(rows, map(str, found.values()), strict=True)
        blanks = ("-1", *source.unlabelled)
        labels = {row: whole.get(label, label) for row, label in pairs if label not in blanks}
        changes = {} if self._is_exact else tidy_names(Counter(labels.values()), n_rows, path)
        if self.named:
            names = [name for name in set(labels.values()) if changes.get(name, name)]
            given = self.named.names[self.named.codes_of(names, path)].astype(str).tolist()
            changes |= zip(names, given, strict=True)
        return {row: name for row, label in labels.items() if (name := changes.get(label, label))}

    def checked(self, typed: object, classes: Mapping[str, int], may_add: bool) -> str:
        """A new class must leave a file that can be read again."""
        if (name := self.name(typed, classes, may_add)) in classes or self.named:
            return name
        if classes and name.isdecimal() and all(re.fullmatch(r"-?\d+\.0", c) for c in classes):
            name += ".0"
        if not self._is_exact:
            try:
                with warnings.catch_warnings(action="ignore"):
                    tidy_names({**classes, name: 1}, self._source.shape[0], "it")
            except InputError as error:
                raise InputError(
                    f"The file could not be read with that class, as {error}"
                ) from None
        return name

    def classes_in(self, label: str) -> Sequence[str]:
        """Itself."""
        return (label,)

    def taught(self, labels: Mapping[int, str]) -> Mapping[int, object]:
        """As when a file is read, classes that are all whole numbers become integers."""
        numbers = as_integers(set(labels.values()))
        return {row: numbers[name] for row, name in labels.items()} if numbers else labels


class TagSpelling(Spelling):
    """A label is a row's names, joined by semicolons."""

    _has_other_separator = False

    def read(self, path: str, cells: list[str], separator: str) -> dict[int, str]:
        """In any of the spellings that a fit reads."""
        with Job(0) as job:
            labels = open_tags(job, path, self._source, self._source.shape[0], 0, self.named)
            answers = Tags().by_row(labels)
        self._has_other_separator = first_separator(separators_in(cells)) != ";"
        return {row: Tags().text(answer) for row, answer in answers.items()}

    def checked(self, typed: object, classes: Mapping[str, int], may_add: bool) -> str:
        """From a list of names."""
        if not isinstance(typed, list):
            raise InputError("A row's labels must come as a list.")
        label = tag_text(tuple(sorted({self.name(name, classes, may_add) for name in typed})))
        if len(self.cell(label)) > LONGEST_TEXT:
            raise InputError(f"A row's labels may have {LONGEST_TEXT:,} characters in all.")
        return label

    def cell(self, label: str) -> str:
        """A JSON list reads the same beside any separator."""
        is_joined = ";" in label and label[0] not in "[{"
        return as_cell(tag_answer(label)) if is_joined and self._has_other_separator else label

    def classes_in(self, label: str) -> Sequence[str]:
        """Those that apply."""
        return present_tags(label)

    def renamed(self, label: str, old: str, new: str) -> str:
        """The other labels of the row stay."""
        cell = read_cell(label, ";")
        assert cell
        flags = {name: flag for name, flag in cell.flags.items() if name != old}
        if old in cell.flags:
            flags[new] = max(cell.flags[old], flags.get(new, 0))
        return tag_text(tag_answer(list(flags) if cell.is_whole else flags))


def present_tags(label: str) -> list[str]:
    """The names in a `tag_text`."""
    cell = read_cell(label, ";")
    return [name for name, flag in cell.flags.items() if flag > 0] if cell else []


class ValueSpelling(Spelling):
    """A label is a number, followed by the unit of all."""

    _unit, _mark, _typical = "", ".", 0.0

    def _text(self, value: object) -> str:
        number = f"{value:.15g}"
        number += "0" * bool(re.search(r"\.\d{3}$", number))  # which could be a group of thousands
        return f"{number} {self._unit}".strip()

    def read(self, path: str, cells: list[str], separator: str) -> dict[int, str]:
        """In the column's one unit."""
        with Job(0) as job:
            labels = open_values(job, path, self._source, self._source.shape[0], 0)
            values = Values().by_row(labels)
        written = number_format(cells, self._source.choices.get("decimal"), None, separator)
        self._unit, self._mark = written.unit, written.notation.decimal
        return {row: self._text(value) for row, value in values.items()}

    def checked(self, typed: object, classes: Mapping[str, int], may_add: bool) -> str:
        """The unit of the first value, or its lack of one, is that of all."""
        text = typed if isinstance(typed, str) else ""
        try:
            own = number_format([text], ".").unit
            unit = self._unit if self._has_labels else own
            value = value_answer(text, unit, self._typical) if unit or not own else None
        except InputError:
            value = None
        if value is None:
            unit = f" in {self._unit}" if self._unit else " without a unit" * self._has_labels
            raise InputError(f"{text[:40]!r} is no plain number{unit}, such as 1234.5.")
        self._unit = unit
        return self._text(value)

    def note(self, labels: Mapping[int, str]) -> None:
        """Their unit and their size."""
        super().note(labels)
        parts = [label.partition(" ") for label in islice(labels.values(), _JUDGED_LABELS)]
        self._unit = parts[0][2] if parts else ""
        self._typical = typical_size(float(number) for number, _, _ in parts)

    def cell(self, label: str) -> str:
        """With the file's decimal mark."""
        return label.replace(".", self._mark, 1)


SPELLINGS: dict[str, Callable[..., Spelling]] = {
    "classes": ClassSpelling,
    "multilabel": TagSpelling,
    "regression": ValueSpelling,
}
