"""Rows with their labels and guesses, as the page's card, lists and map show them."""

from dataclasses import dataclass

import numpy as np

from scalefme.web.items import Items
from scalefme.web.view import View

_LISTED_ROWS = 60
_EXAMPLES = 4


@dataclass(frozen=True, eq=False)
class Display:
    """Turns rows into the JSON that the page shows. It changes nothing."""

    items: Items
    view: View
    labels: dict[int, str]  # as they are now, which may be newer than the view's
    hidden: frozenset[int]  # an audit's rows, whose guess would sway the answer

    def _entry(self, row: int, whole: bool = False) -> dict:
        is_hidden = row in self.hidden
        return self.items.show(row, whole) | {
            "label": self.labels.get(row),
            "guess": None if is_hidden else self.view.guess(row),
            "audited": is_hidden,
        }

    def _entries(self, rows: list[int]) -> list[dict]:
        return [self._entry(row) for row in rows]

    def _unlabelled(self, rows: np.ndarray) -> list[int]:
        return [row for row in rows.tolist() if row not in self.labels]

    def _is_suspect(self, row: int) -> bool:
        """A row is no longer suspect once its label has changed since the refit."""
        return row in self.view.suspects and self.view.labels.get(row) == self.labels.get(row)

    def _guesses(self, row: int) -> list[list]:
        view = self.view
        existing = set(self.labels.values())
        pairs = zip(view.guesses[row].tolist(), view.probabilities[row].tolist(), strict=True)
        guesses: list[list] = [
            [view.classes[code], probability]
            for code, probability in pairs
            if code >= 0 and view.classes[code] in existing
        ]
        if not self._is_suspect(row):
            return guesses
        likelier = view.suspects[row]
        return [[likelier, None], *(guess for guess in guesses if guess[0] != likelier)]

    def _nearest_labelled(self, row: int, points: np.ndarray) -> list[int]:
        others = np.array([other for other in self.labels if other != row], np.int64)
        squares = np.square(points[others] - points[row]).sum(axis=1)
        return others[np.argsort(squares)[:_EXAMPLES]].tolist()

    def card(self, row: int, points: np.ndarray) -> dict:
        """Return a whole row, with its best guesses and the labelled rows nearest in `points`."""
        entry = self._entry(row, whole=True)
        if row in self.hidden:
            return entry | {"guesses": [], "examples": []}
        examples = self._entries(self._nearest_labelled(row, points))
        return entry | {"guesses": self._guesses(row), "examples": examples}

    def suspects(self) -> list[dict]:
        """List the rows whose label is probably wrong, each with a likelier class as its guess."""
        rows = [row for row in self.view.suspects if self._is_suspect(row)][:_LISTED_ROWS]
        return [self._entry(row) | {"guess": self.view.suspects[row]} for row in rows]

    def search(self, words: str) -> list[dict]:
        """List the rows whose id or text holds every word."""
        return self._entries(self.items.search(words, _LISTED_ROWS))

    def members(self, name: str) -> list[dict]:
        """List a class's last labels, and then some other rows from the surest to the least."""
        labelled = [row for row, label in self.labels.items() if label == name][-_LISTED_ROWS:]
        if name not in self.view.classes:
            return self._entries(labelled)
        rows = np.flatnonzero(self.view.guesses[:, 0] == self.view.classes.index(name))
        rows = rows[np.argsort(-self.view.probabilities[rows, 0])]
        evenly = np.linspace(0, len(rows) - 1, min(len(rows), _LISTED_ROWS)).astype(int)
        return self._entries(labelled + self._unlabelled(rows[evenly]))

    def novel(self) -> list[dict]:
        """List the unlabelled rows that are farthest from every label."""
        if not self.labels:
            return []
        farthest = np.argsort(-self.view.novelty)[:_LISTED_ROWS]
        return self._entries(self._unlabelled(farthest))

    def map_points(self, rows: np.ndarray, places: np.ndarray) -> list[list]:
        """Return each point's row, its x and y from 0 to 1, its class, and if that was given."""
        span = np.maximum(np.ptp(places, axis=0), 1e-30)
        scaled = ((places - places.min(axis=0)) / span).round(4)
        points = []
        for row, place in zip(rows.tolist(), scaled.tolist(), strict=True):
            name = None if row in self.hidden else self.labels.get(row) or self.view.guess(row)
            points.append([row, *place, name, row in self.labels])
        return points
