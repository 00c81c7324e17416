"""The file of labels, which is the page's whole state. A change is on disk before it counts."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from scalefme.data.ids import find_rows
from scalefme.data.sources import DataSource
from scalefme.engine.storage.locks import lock_file
from scalefme.errors import InputError, StorageError
from scalefme.io.readers.labels.files import NOTES, label_columns, open_label_table
from scalefme.io.spreadsheets import escaped, unescaped
from scalefme.io.store.swapping import changing
from scalefme.web.saving.records import Record, Vote
from scalefme.web.saving.spelling import Spelling
from scalefme.web.saving.table import Table


def write_at_once(path: Path, content: bytes) -> None:
    """A kill at any moment leaves the old content or the new."""
    try:
        path.open("a").close()
        with changing(str(path)) as copy:
            Path(copy).write_bytes(content)
    except OSError as error:
        raise StorageError(f"That was not saved: cannot write {path.name}. {error}") from None


def _record(label: str | None, cells: list[str], columns: Mapping[str, int], place: str) -> Record:
    by, at, votes = (unescaped(cells[columns[name]]) if name in columns else "" for name in NOTES)
    with suppress(ValueError, TypeError):
        return Record(
            label, by, at, tuple(Vote(*map(str, own)) for own in json.loads(votes or "[]"))
        )
    raise InputError(f"{place}: its {NOTES[-1]} is damaged. Correct that cell, or empty it.")


class LabelFile:
    """A CSV or TSV file of labels. Its other columns, its separator and its titles are kept.

    `records` and `labels` go by the rows' numbers. A change replaces those dictionaries and never
    edits them, so another thread may keep reading the ones that it has.
    """

    def __init__(
        self, path: str, source: DataSource, ids: list[str], spelling: Spelling, has_team: bool
    ) -> None:
        self.path, self.spelling = path, spelling
        self.real_path = Path(os.path.realpath(path))
        self._source, self._ids, self._has_team = source, ids, has_team
        self._load(self._on_disk())

    def _on_disk(self) -> bytes:
        return self.real_path.read_bytes() if self.real_path.exists() else b""

    def _read(self, content: bytes) -> tuple[Table, bool, dict[int, Record]]:
        """The table, whether it has a header, and its records."""
        if not content.strip():
            separator = "\t" if self.path.lower().endswith(".tsv") else ","
            head = f"id{separator}label\n"
            return Table.like(content, head, separator, {"id": 0, "label": 1}, 2), True, {}
        file = open_label_table(self.path, self._source)
        id_column, label_column, *_ = label_columns(file, self._source)
        if id_column is None:
            raise InputError(f"{self.path} needs a column id, by which the page saves labels.")
        head, separator, lines = file.as_written()  # type: ignore[attr-defined]
        columns = {own.name: at for at, own in enumerate(file.fields) if own.name in NOTES}
        columns |= {"id": id_column, "label": label_column}
        lines = [cells + [""] * (len(file.fields) - len(cells)) for cells in lines]
        typed = [unescaped(cells[label_column]) for cells in lines if cells[label_column].strip()]
        labels = self.spelling.read(self.path, typed, separator)
        ids, names = self._source.ids, [unescaped(cells[id_column]).strip() for cells in lines]
        rows = find_rows(names, ids.table if ids else None, len(self._ids)).tolist()
        if labels.keys() - {*rows}:
            raise InputError(
                f"The ids of {self.path} must be the data's, for the page to save them."
            )
        records = {
            row: _record(labels.get(row), cells, columns, f"{self.path}, id {name!r}")
            for row, name, cells in zip(rows, names, lines, strict=True)
        }
        kept = {row: own for row, own in records.items() if row >= 0 and (own.label or own.votes)}
        table = Table.like(content, head, separator, columns, len(file.fields))
        return table.holding(lines, rows), file.named, kept

    def _load(self, content: bytes) -> None:
        table, has_header, records = self._read(content)
        if self._has_team and (missing := [name for name in NOTES if name not in table.columns]):
            table = table.with_columns(missing, has_header)
        self._table, self._content, self.records = table, content, records
        self.labels = {row: own.label for row, own in records.items() if own.label is not None}
        self.counts = self._count(self.labels)
        self.spelling.note(self.labels)
        self.disputed = frozenset(records.keys() - self.labels.keys())

    def _count(self, labels: Mapping[int, str]) -> Counter[str]:
        counts = Counter[str]()
        for label, count in Counter(labels.values()).items():
            counts.update(dict.fromkeys(self.spelling.classes_in(label), count))
        return counts

    def reload_if_edited(self) -> bool:
        """Take over an edit made outside, and return whether there was one.

        If the edited file cannot be read, this raises an error and nothing changes.
        """
        content = self._on_disk()
        if content == self._content:
            return False
        if self.records and not self.real_path.exists():
            raise StorageError(f"{self.path} has been removed or renamed. Put it back to go on.")
        try:
            self._load(content)
        except InputError as error:
            raise InputError(
                f"The labels were edited outside, and cannot be read: {error}"
            ) from None
        return True

    def _cells(self, row: int, record: Record) -> dict[str, str]:
        votes = json.dumps(record.votes, ensure_ascii=False) if record.votes else ""
        label = self.spelling.cell(record.label) if record.label else ""
        cells = map(escaped, (self._ids[row], label, record.by, record.at, votes))
        return dict(zip(("id", "label", *NOTES), cells, strict=True))

    def write(self, changes: Mapping[int, Record]) -> None:
        """Save these records. An empty one takes a label back. A failure changes nothing."""
        table = self._table.with_cells({row: self._cells(row, own) for row, own in changes.items()})
        write_at_once(self.real_path, content := table.content())
        records, labels = dict(self.records), dict(self.labels)
        gone = {row: labels.pop(row) for row in changes if row in labels}
        new = {row: own.label for row, own in changes.items() if own.label is not None}
        records.update(changes)
        for row in (row for row, own in changes.items() if not own.label and not own.votes):
            del records[row]
        labels.update(new)
        disputed = {row for row, own in changes.items() if own.is_disputed}
        self.disputed = self.disputed.difference(changes) | disputed
        self.counts = self.counts + self._count(new) - self._count(gone)
        self._table, self._content, self.records, self.labels = table, content, records, labels
        self.spelling.note(labels)


@contextmanager
def locked_label_file(
    path: str, source: DataSource, ids: list[str], spelling: Spelling, has_team: bool
) -> Iterator[LabelFile]:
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
        yield LabelFile(path, source, ids, spelling, has_team)
