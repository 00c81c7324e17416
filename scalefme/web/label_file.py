"""The file of labels, which is the page's whole state. A change is on disk before it counts."""

import codecs
import csv
import io
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from scalefme.data.class_names import tidy_names
from scalefme.data.ids import UNKNOWN, find_rows, id_key
from scalefme.data.messages import listed
from scalefme.data.sources import DataSource
from scalefme.engine.storage.locks import lock_file
from scalefme.errors import InputError, StorageError
from scalefme.io.readers.labels.files import label_columns, open_label_table, read_label_file
from scalefme.io.spreadsheets import escaped, unescaped
from scalefme.io.store.swapping import changing


@dataclass(frozen=True)
class _Table:
    """The file's cells as they were written, so that writing them again changes only labels."""

    head: str  # the title lines and the header
    separator: str
    lines: list[list[str]]
    id_column: int = 0
    label_column: int = 1
    width: int = 2

    def with_labels(self, labels: Mapping[str, str]) -> "_Table":
        """Return the table with these labels, by id. An id that it lacks gets a new line."""
        lines = []
        unwritten = dict(labels)
        by_key = {id_key(name): name for name in labels}
        for cells in self.lines:
            name = unescaped(cells[self.id_column])
            if name not in labels:
                name = by_key.get(id_key(name), name)
            if name in labels:
                at = self.label_column
                cells = [*cells[:at], labels[name], *cells[at + 1 :]]
                unwritten.pop(name, None)
                has_only_its_id = sum(map(bool, cells)) == 1
                if has_only_its_id and len(self.lines) > 1:
                    continue
            lines.append(cells)
        for name, label in unwritten.items():
            filled = {self.id_column: escaped(name), self.label_column: label}
            lines.append([filled.get(at, "") for at in range(self.width)])
        return replace(self, lines=lines)

    def encoded_like(self, original: bytes) -> bytes:
        """Return the file's content, with the line endings and the byte order mark it had."""
        ending = "\r\n" if b"\r\n" in original else "\n"
        encoding = "utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8"
        text = io.StringIO(newline="")
        csv.writer(text, delimiter=self.separator, lineterminator=ending).writerows(self.lines)
        return (self.head + text.getvalue()).encode(encoding)


class LabelFile:
    """A CSV or TSV file of labels. Its other columns, its separator and its titles are kept.

    `labels` holds each labelled row's class by its number. A change replaces that dictionary and
    never edits it, so another thread may keep reading the one that it has.
    """

    def __init__(self, path: str, source: DataSource, ids: list[str]) -> None:
        self.path = path
        self._file = Path(os.path.realpath(path))
        self._source = source
        self._ids = ids
        self._load(self._on_disk())

    def _on_disk(self) -> bytes:
        return self._file.read_bytes() if self._file.exists() else b""

    def _empty_table(self) -> _Table:
        separator = "\t" if self.path.lower().endswith(".tsv") else ","
        return _Table(f"id{separator}label\n", separator, [])

    def _read_table(self) -> _Table:
        file = open_label_table(self.path, self._source)
        id_column, label_column, *_ = label_columns(file, self._source)
        if id_column is None:
            raise InputError(f"{self.path} needs a column id, by which the page saves labels.")
        head, separator, lines = file.as_written()  # type: ignore[attr-defined]
        return _Table(head, separator, lines, id_column, label_column, len(file.fields))

    def _read_labels(self) -> dict[int, str]:
        found = read_label_file(self.path, self._source, corrects=True, by_content=False)
        ids = self._source.ids
        rows = find_rows(list(found), ids.table if ids else None, len(self._ids))
        unknown = [name for name, row in zip(found, rows, strict=True) if row == UNKNOWN]
        if unknown:
            raise InputError(f"{self.path} has a label for the unknown id {listed(unknown)}.")
        blanks = ("-1", *self._source.unlabelled)
        pairs = zip(rows.tolist(), map(str, found.values()), strict=True)
        labels = {row: label for row, label in pairs if label not in blanks}
        if self._source.choices.get("exact_labels"):
            return labels
        changes = tidy_names(Counter(labels.values()), len(self._ids), self.path)
        return {row: name for row, label in labels.items() if (name := changes.get(label, label))}

    def _load(self, content: bytes) -> None:
        is_empty = not content.strip()
        table = self._empty_table() if is_empty else self._read_table()
        self.labels = {} if is_empty else self._read_labels()
        self._table = table
        self._content = content

    def reload_if_edited(self) -> bool:
        """Take over an edit made outside, and return whether there was one.

        If the edited file cannot be read, this raises an error and nothing changes.
        """
        content = self._on_disk()
        if content == self._content:
            return False
        if self.labels and not self._file.exists():
            raise StorageError(f"{self.path} has been removed or renamed. Put it back to go on.")
        try:
            self._load(content)
        except InputError as error:
            raise InputError(
                f"The labels were edited outside, and cannot be read: {error}"
            ) from None
        return True

    def write(self, changes: Mapping[int, str | None]) -> None:
        """Save these labels, by row number. None takes one back. A failure changes nothing."""
        cells = {self._ids[row]: escaped(label or "") for row, label in changes.items()}
        table = self._table.with_labels(cells)
        content = table.encoded_like(self._content)
        try:
            self._file.open("a").close()
            with changing(str(self._file)) as copy:
                Path(copy).write_bytes(content)
        except OSError as error:
            raise StorageError(f"That was not saved: cannot write {self.path}. {error}") from None
        merged = {**self.labels, **changes}
        self.labels = {row: label for row, label in merged.items() if label is not None}
        self._table = table
        self._content = content


@contextmanager
def locked_label_file(path: str, source: DataSource, ids: list[str]) -> Iterator[LabelFile]:
    """Open the file of labels, which need not exist yet, and keep other servers away from it."""
    if "://" in path or not path.lower().endswith((".csv", ".tsv")):
        raise InputError(f"The labels must be a local .csv or .tsv file; got {path}.")
    real_path = os.path.realpath(path)
    folder = os.path.dirname(real_path)
    if not os.path.isdir(folder):
        raise InputError(f"The folder {folder} of the labels does not exist.")
    with lock_file(f"{real_path}.scalefme-lock") as is_ours:
        if not is_ours:
            raise StorageError(
                f"{path} is in use by another labelling page: use that one, or stop it."
            )
        yield LabelFile(path, source, ids)
