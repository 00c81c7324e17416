"""The file of labels, which is the page's whole state. A change is on disk before it counts."""

import codecs
import csv
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scalefme.data.messages import listed
from scalefme.data.sources import Source
from scalefme.engine.storage.locks import lock_file
from scalefme.errors import InputError, StorageError
from scalefme.io.readers.tables.label_files import label_columns, open_label_table, read_label_file
from scalefme.io.spreadsheets import escaped, unescaped
from scalefme.io.store.swapping import changing


class Book:
    """Its other columns, its separator and its title lines stay as they are."""

    def __init__(self, path: str, source: Source, ids: list[str]) -> None:
        self.path, self._file, self._source, self._ids = (
            path,
            Path(os.path.realpath(path)),
            source,
            ids,
        )
        self._row_of = {name: row for row, name in enumerate(ids)}
        self._load(self._on_disk())

    def _on_disk(self) -> bytes:
        return self._file.read_bytes() if self._file.exists() else b""

    def _load(self, content: bytes) -> None:
        sep = "\t" if self.path.lower().endswith(".tsv") else ","
        head, lines, columns, width, found = f"id{sep}label\n", [], (0, 1), 2, {}
        if content.strip():
            found = read_label_file(self.path, False, self._source)
            table = open_label_table(self.path, False, self._source)
            columns, width = label_columns(table, self._source.origin), len(table.fields)
            head, sep, lines = table.as_written()  # type: ignore[attr-defined]
        if unknown := [name for name in found if name not in self._row_of]:
            raise InputError(f"{self.path} has a label for the unknown id {listed(unknown)}.")
        blanks = ("-1", *self._source.unlabelled)
        self.labels = {
            self._row_of[name]: str(label)
            for name, label in found.items()
            if str(label) not in blanks
        }
        self._head, self._sep, self._lines, self._columns, self._width = (
            head,
            sep,
            lines,
            columns,
            width,
        )
        self._content = content

    def reload_if_edited(self) -> bool:
        """Take over an edit made outside. If that cannot be read, nothing changes."""
        if (content := self._on_disk()) == self._content:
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

    def _changed_lines(self, changes: dict[int, str | None]) -> list[list[str]]:
        (ids, labels), lines = self._columns, []
        wanted = {self._ids[row]: escaped(label or "") for row, label in changes.items()}
        unwritten = dict(wanted)
        for cells in self._lines:
            if (name := unescaped(cells[ids])) in wanted or (name := name.strip()) in wanted:
                cells = [*cells[:labels], wanted[name], *cells[labels + 1 :]]
                unwritten.pop(name, None)
                if sum(map(bool, cells)) == 1 and len(self._lines) > 1:  # nothing but the id
                    continue
            lines.append(cells)
        for name, label in unwritten.items():
            lines.append(
                [{ids: escaped(name), labels: label}.get(at, "") for at in range(self._width)]
            )
        return lines

    def write(self, changes: dict[int, str | None]) -> None:
        lines, text = self._changed_lines(changes), io.StringIO(newline="")
        ending = "\r\n" if b"\r\n" in self._content else "\n"
        csv.writer(text, delimiter=self._sep, lineterminator=ending).writerows(lines)
        encoding = "utf-8-sig" if self._content.startswith(codecs.BOM_UTF8) else "utf-8"
        content = (self._head + text.getvalue()).encode(encoding)
        try:
            self._file.open("a").close()
            with changing(str(self._file)) as copy:
                Path(copy).write_bytes(content)
        except OSError as error:
            raise StorageError(f"That was not saved: cannot write {self.path}. {error}") from None
        merged = self.labels | changes
        self.labels = {row: label for row, label in merged.items() if label is not None}
        self._lines, self._content = lines, content


@contextmanager
def open_book(path: str, source: Source, ids: list[str]) -> Iterator[Book]:
    if "://" in path or not path.lower().endswith((".csv", ".tsv")):
        raise InputError(f"The labels must be a local .csv or .tsv file; got {path}.")
    if not os.path.isdir(folder := os.path.dirname(os.path.realpath(path))):
        raise InputError(f"The folder {folder} of the labels does not exist.")
    with lock_file(f"{os.path.realpath(path)}.scalefme-lock") as is_ours:
        if not is_ours:
            raise StorageError(
                f"{path} is in use by another labelling page: use that one, or stop it."
            )
        yield Book(path, source, ids)
