"""Rows with their labels and guesses, as the page's card, grids and map show them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from scalefme.web.checks import checked_row, checked_rows
from scalefme.web.items import Items
from scalefme.web.saving.records import Record
from scalefme.web.saving.spelling import Spelling
from scalefme.web.view import View

PAGE_ROWS = 60
_EXAMPLES = 4


@dataclass(frozen=True, eq=False)
class Display:
    """Turns rows into the JSON that one person's page shows. It changes nothing."""

    items: Items
    view: View
    spelling: Spelling
    records: Mapping[int, Record]  # as they are now, which may be newer than the view
    classes: Collection[str]
    hidden: frozenset[int]  # rows of which a guess, or another's label, would sway the answer
    points: np.ndarray  # each row in a few principal components
    hints: Mapping[str, np.ndarray]

    def _record(self, row: int) -> Record:
        return Record() if row in self.hidden else self.records.get(row, Record())

    def _is_suspect(self, row: int) -> bool:
        """A row is no longer suspect once its label has changed since the refit."""
        return row in self.view.suspects and self.view.labels.get(row) == self._record(row).label

    def entry(self, row: int, whole: bool = False) -> dict:
        """Return a row, with what is known of it."""
        record, is_hidden = self._record(row), row in self.hidden
        return self.items.show(row, whole) | {
            "label": record.label,
            "by": record.by,
            "votes": [vote[:2] for vote in record.votes] if record.is_disputed else [],
            "guess": None if is_hidden else self.view.guess(row),
            "rather": self.view.suspects[row] if self._is_suspect(row) else None,
            "is_blind": is_hidden,
        }

    def _nearest(self, row: int, among: np.ndarray | slice) -> np.ndarray:
        gaps = self.points[among] - self.points[row]
        return np.argsort(np.einsum("ij,ij->i", gaps, gaps), kind="stable")

    def _choices(self, row: int) -> list[list]:
        choices = [own for own in self.view.choices(row) if own[0] in self.classes]
        if not self._is_suspect(row) or (likelier := self.view.suspects[row]) not in self.classes:
            return choices
        return [[likelier, None, True], *(own for own in choices if own[0] != likelier)]

    def card(self, row: int) -> dict:
        """Return a whole row, with its best guesses, its hints, and the nearest labelled rows."""
        entry = self.entry(row, whole=True)
        entry["marked"] = list(self.spelling.classes_in(entry["label"])) if entry["label"] else None
        if row in self.hidden:
            return entry | {"choices": [], "hints": [], "examples": []}
        pool = self.view.examples
        nearest = pool[self._nearest(row, pool)[: 3 * _EXAMPLES]].tolist()
        others = [other for other in nearest if other != row and self._record(other).label]
        return entry | {
            "choices": self._choices(row),
            "hints": [[name, own[row]] for name, own in self.hints.items() if own[row]],
            "examples": list(map(self.entry, others[:_EXAMPLES])),
        }

    def _open(self, rows: np.ndarray, passed: Collection[int]) -> np.ndarray:
        return rows[~np.isin(rows, [*self.records, *self.hidden, *passed])]

    def _rows(self, kind: object, subject: object, passed: Collection[int]) -> np.ndarray | list:
        records, n_rows = self.records.items(), len(self.items)
        if kind == "search":
            return self.items.search(str(subject))
        if kind == "lasso":
            return checked_rows(subject, n_rows)
        if kind == "suspects":
            return list(filter(self._is_suspect, self.view.suspects))
        if kind == "disputed":
            return [row for row, own in records if own.is_disputed and row not in self.hidden]
        if kind == "labelled":
            has = {own.label for _, own in records if own.label}
            has = {label for label in has if subject in self.spelling.classes_in(label)}
            return [row for row, own in records if own.label in has and row not in self.hidden][
                ::-1
            ]
        if kind == "neighbours":
            return self._open(self._nearest(checked_row(subject, n_rows), slice(None)), passed)
        if kind == "class":
            is_known = subject in self.view.classes
            return self._open(self.view.members(str(subject)), passed) if is_known else []
        farthest = np.argsort(-self.view.arrays["novelty"], kind="stable")
        return self._open(farthest, passed) if self.records else []

    def listing(self, kind: object, subject: object, page: int, passed: Collection[int]) -> dict:
        """Return one page of a list, or its last. Rows that others have open are `passed` over."""
        rows = self._rows(kind, subject, passed)
        start = PAGE_ROWS * min(page, max(0, len(rows) - 1) // PAGE_ROWS)
        entries = [self.entry(int(row)) for row in rows[start : start + PAGE_ROWS]]
        return {"rows": entries, "page": start // PAGE_ROWS, "start": start, "total": len(rows)}

    def map_points(self, rows: np.ndarray, places: np.ndarray) -> list[list]:
        """Return each point's row, its x and y from 0 to 1, its class, and if that was given."""
        span = np.maximum(np.ptp(places, axis=0), 1e-30)
        scaled = ((places - places.min(axis=0)) / span).round(4)
        points = []
        for row, place in zip(rows.tolist(), scaled.tolist(), strict=True):
            label = self._record(row).label
            given = next(iter(self.spelling.classes_in(label)), None) if label else None
            name = None if row in self.hidden else given or self.view.colour(row)
            points.append([row, *place, name, label is not None])
        return points
