"""The results of one refit, in the form that the page reads."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from scalefme.data.items import number_text
from scalefme.data.named_classes import find_classes
from scalefme.data.targets.tags import tag_answers, tag_text
from scalefme.engine.tables import Table
from scalefme.labelling.snapshot import Snapshot

_GUESSES = 9  # one for each digit key
_EXAMPLE_POOL = 3000


@dataclass(frozen=True, eq=False)
class View(ABC):
    """A `Snapshot` with its arrays in memory and its classes as text, and the rows to ask for."""

    snapshot: Snapshot
    arrays: Table
    labels: dict[int, str]  # those that the refit saw, which may be older than the file's
    classes: list[str]
    suggested: list[int]

    @staticmethod
    def of(snapshot: Snapshot, labels: dict[int, str], names: list[str], suggested: list) -> "View":
        """`labels` are the snapshot's given ones, and `names` their classes, as on the page."""
        own = snapshot.classes.tolist()
        codes = find_classes(own, np.array(names, str))
        classes = [
            names[code] if code >= 0 else str(name) for code, name in zip(codes, own, strict=True)
        ]
        view = _VIEWS[snapshot.task.name](
            snapshot, snapshot.in_memory(), labels, classes, suggested
        )
        _ = view.sizes, view.examples  # now, so that no request waits for them
        return view

    @abstractmethod
    def guess(self, row: int) -> str | None:
        """A row's likeliest label, or None if nothing is known yet."""

    def choices(self, row: int) -> list[list]:
        """Its likeliest classes, with their probabilities and whether each is the guess."""
        return []

    def colour(self, row: int) -> str | None:
        """The one class that stands for it on the map."""
        return next((name for name, _, is_guess in self.choices(row) if is_guess), None)

    def members(self, name: str) -> np.ndarray:
        """The rows that are predicted to have a class, the surest first."""
        return np.zeros(0, int)

    @cached_property
    def sizes(self) -> dict[str, int]:
        """How many rows each class has."""
        return {}

    def changed_since(self, before: Any) -> float | None:
        """The share of the rows whose guess is another."""
        return None

    @abstractmethod
    def estimate(self) -> list | None:
        """What is measured of the guesses before any audit, and an interval for it."""

    def columns(self) -> Table:
        """The results that an audit judges, with the "classes"."""
        return self.arrays | {"classes": np.array(self.classes, str)}

    def given(self) -> np.ndarray:
        """As an export has them."""
        return self.arrays["given"]

    @cached_property
    def examples(self) -> np.ndarray:
        """Some labelled rows, among which a card's nearest are quick to find."""
        rows = np.fromiter(self.labels, np.int64, len(self.labels))
        return rows[:: 1 + len(rows) // _EXAMPLE_POOL]

    @cached_property
    def suspects(self) -> dict[int, str]:
        """The label that each of these rows should have instead."""
        task = self.snapshot.task
        names = dict(zip(map(str, self.snapshot.classes.tolist()), self.classes, strict=True))
        texts = ((row, task.text(answer)) for row, answer in self.snapshot.suspects.items())
        return {row: names.get(text, text) for row, text in texts}


class ClassView(View):
    """One class a row."""

    def guess(self, row: int) -> str | None:
        """The class."""
        return self.classes[self.arrays["guesses"][row, 0]] if self.classes else None

    def choices(self, row: int) -> list[list]:
        """Up to three."""
        codes, odds = (self.arrays[n][row].tolist() for n in ("guesses", "guess_probabilities"))
        pairs = zip(codes, odds, strict=True)
        return [[self.classes[code], own, code == codes[0]] for code, own in pairs if code >= 0]

    def members(self, name: str) -> np.ndarray:
        """Those whose best guess it is."""
        rows = np.flatnonzero(self.arrays["guesses"][:, 0] == self.classes.index(name))
        return rows[np.argsort(-self.arrays["guess_probabilities"][rows, 0], kind="stable")]

    @cached_property
    def sizes(self) -> dict[str, int]:
        """By the best guess."""
        sizes = np.bincount(self.arrays["guesses"][:, 0] + 1, minlength=len(self.classes) + 1)
        return dict(zip(self.classes, sizes[1:].tolist(), strict=True))

    def changed_since(self, before: Any) -> float | None:
        """A class that is gone has changed."""
        if not before.classes or not self.classes:
            return None
        codes = find_classes(before.classes, np.array(self.classes))
        return float(np.mean(codes[before.arrays["guesses"][:, 0]] != self.arrays["guesses"][:, 0]))

    def estimate(self) -> list | None:
        """Nothing is known of names alone."""
        low, high = self.snapshot.estimated_interval
        return ["Likely right", low, high] if high - low < 1 else None

    def columns(self) -> Table:
        """With the classes as text."""
        names = np.array([*self.classes, ""])
        codes = (
            np.searchsorted(self.snapshot.classes, self.arrays["labels"]) if self.classes else -1
        )
        kept = {name: self.arrays[name] for name in ("confidence", "given", "novelty")}
        return kept | {"labels": names[codes + 0 * kept["given"]], "classes": names[:-1]}

    def given(self) -> np.ndarray:
        """Their classes."""
        return np.where(self.arrays["given"], self.columns()["labels"], "")


class TagView(View):
    """Several labels a row."""

    def guess(self, row: int) -> str | None:
        """Joined."""
        if not self.snapshot.has_guesses:
            return None
        return tag_text(tag_answers(self.arrays["labels"][[row]], np.array(self.classes))[0])

    def choices(self, row: int) -> list[list]:
        """All that are guessed, and the next likeliest."""
        odds, marks = self.arrays["probabilities"][row], self.arrays["labels"][row]
        likely = np.argsort(-odds, kind="stable")[: max(_GUESSES, marks.sum())].tolist()
        has_odds = self.snapshot.has_guesses
        return [
            [self.classes[at], float(odds[at]) if has_odds else None, bool(marks[at])]
            for at in likely
        ]

    def members(self, name: str) -> np.ndarray:
        """Whatever other labels they have."""
        rows = np.flatnonzero(self.arrays["labels"][:, at := self.classes.index(name)])
        return rows[np.argsort(-self.arrays["probabilities"][rows, at], kind="stable")]

    @cached_property
    def sizes(self) -> dict[str, int]:
        """A row counts for each of its labels."""
        return dict(zip(self.classes, self.arrays["labels"].sum(axis=0).tolist(), strict=True))

    def changed_since(self, before: Any) -> float | None:
        """In any label."""
        if before.classes != self.classes:
            return None
        return float((before.arrays["labels"] != self.arrays["labels"]).any(axis=1).mean())

    def estimate(self) -> list | None:
        """The micro-F1."""
        interval = cast(tuple, self.snapshot.account.get("f1_interval_"))
        return ["Likely micro-F1", *interval] if interval else None


class ValueView(View):
    """A number for each row."""

    def guess(self, row: int) -> str | None:
        """With its interval."""
        if not self.snapshot.has_guesses:
            return None
        numbers = self.arrays["values"][row], *self.arrays["intervals"][row]
        value, low, high = (number_text(float(f"{own:.4g}")) for own in numbers)
        return f"{f'{value} {self.snapshot.task.unit}'.strip()} ({low} to {high})"

    def colour(self, row: int) -> str | None:
        """Its fifth of the range."""
        if not self.snapshot.has_guesses:
            return None
        at = np.searchsorted(self._fifths[1:-1], self.arrays["values"][row])
        return "{:.3g} to {:.3g}".format(*self._fifths[at : at + 2])

    @cached_property
    def _fifths(self) -> np.ndarray:
        return np.quantile(self.arrays["values"], np.linspace(0, 1, 6))

    def estimate(self) -> list | None:
        """The mean absolute error."""
        interval = cast(tuple, self.snapshot.account.get("error_interval_"))
        return ["Likely error", *interval] if interval else None


_VIEWS: dict[str, Any] = {"classes": ClassView, "multilabel": TagView, "regression": ValueView}
