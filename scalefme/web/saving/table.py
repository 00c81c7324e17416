"""The lines of a file of labels as they were written, so that saving changes only labels."""

import codecs
import csv
import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Table:
    """Lines are kept as text, since rendering all of them at each label would be slow."""

    head: str  # the title lines and the header
    separator: str
    ending: str
    encoding: str
    columns: dict[str, int]  # of "id", "label" and the notes that it has
    width: int
    lines: list[str]  # "" for one that was removed
    places: dict[int, list[int]]  # each row's lines

    @classmethod
    def like(cls, original: bytes, head: str, separator: str, columns: dict, width: int) -> Self:
        """Without lines, and with the line ending and the byte order mark of the `original`."""
        ending = "\r\n" if b"\r\n" in original else "\n"
        encoding = "utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8"
        return cls(head, separator, ending, encoding, columns, width, [], {})

    def _line(self, cells: list[str]) -> str:
        text = io.StringIO(newline="")
        # Both marks, so that a cell which holds either one is quoted.
        csv.writer(text, delimiter=self.separator, lineterminator="\r\n").writerow(cells)
        return text.getvalue()[:-2] + self.ending

    def _cells(self, line: str) -> list[str]:
        cells = next(csv.reader(io.StringIO(line, newline=""), delimiter=self.separator), [])
        return cells + [""] * (self.width - len(cells))

    def holding(self, lines: list[list[str]], rows: list[int]) -> Self:
        """With these lines, which are those of the `rows`."""
        places: dict[int, list[int]] = {}
        for at, row in enumerate(rows):
            places.setdefault(row, []).append(at)
        return replace(self, lines=list(map(self._line, lines)), places=places)

    def with_columns(self, names: list[str], has_header: bool) -> Self:
        """With further columns, which are blank."""
        head = self.head.rstrip("\r\n")
        if not has_header:
            known = {at: name for name, at in self.columns.items()}
            head = self.head + self.separator.join(known.get(at, "") for at in range(self.width))
        columns = self.columns | {name: self.width + at for at, name in enumerate(names)}
        head = self.separator.join([head, *names]) + self.ending
        wider = replace(self, head=head, columns=columns, width=self.width + len(names))
        return replace(wider, lines=[wider._line(wider._cells(line)) for line in self.lines])

    def with_cells(self, changes: Mapping[int, Mapping[str, str]]) -> Self:
        """With these cells, by row and by column. A row that it lacks gets a new line."""
        lines, places = list(self.lines), dict(self.places)
        for row, new in changes.items():
            if row not in places:
                places[row] = [len(lines)]
                lines.append("")
            for at in places[row]:
                cells = self._cells(lines[at])
                for name in self.columns.keys() - ({"id"} if lines[at] else set()):
                    cells[self.columns[name]] = new[name]
                lines[at] = self._line(cells)
                # One line stays, since a header alone would not show which column is which.
                if sum(map(bool, cells)) == 1 and len(lines) - lines.count("") > 1:
                    lines[at] = ""
        return replace(self, lines=lines, places=places)

    def content(self) -> bytes:
        """The whole file."""
        return (self.head + "".join(self.lines)).encode(self.encoding)
