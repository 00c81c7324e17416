"""What a person can do on the page. Every tab talks to the one session."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scalefme.auditing.audit import Audit
from scalefme.errors import InputError, ScalefmeError
from scalefme.labelling.labeller import Labeller
from scalefme.web.checks import checked_class_name, checked_row
from scalefme.web.display import Display
from scalefme.web.download import all_labels_csv
from scalefme.web.history import History
from scalefme.web.items import Items
from scalefme.web.label_file import LabelFile
from scalefme.web.refitting import Refitter
from scalefme.web.view import View

_AUDITED_ROWS = 30


class _Skip(NamedTuple):
    row: int


class _Edit(NamedTuple):
    earlier: dict[int, str | None]  # the labels that it replaced
    is_rename: bool


class Session:
    """The page's actions. None of them waits for a refit, except for `table` and `save`.

    The server holds `lock` around the others, and passes on what the browser sent unchecked. Most
    return the card to show next. `output` is where the model is saved, and `format_error` turns an
    error into the message to show.
    """

    def __init__(
        self,
        items: Items,
        label_file: LabelFile,
        make_loop: Callable[[], Labeller],
        output: str,
        format_error: Callable[[object], str],
    ) -> None:
        self.items = items
        self.format_error = format_error
        self.lock = threading.RLock()
        self.refitter = Refitter(make_loop, self._answers, self._publish)
        self._file = label_file
        self._output = output
        self._view: View | None = None
        self._history = History()
        self._skipped: list[int] = []
        self._undoable: list[_Skip | _Edit] = []
        self._audit = Audit()
        self._notice = ""
        self._version = 0  # tells a tab that what it shows is out of date
        self._random = np.random.default_rng()

    def state(self) -> dict:
        """Return the counts, the progress and any problem, which every tab asks for regularly."""
        try:
            self._reload_if_edited()
            problem = self._refit_problem()
        except ScalefmeError as error:
            problem = self.format_error(error)
        view = self._view
        counts = Counter(self._file.labels.values())
        sizes = view.class_sizes() if view else {}
        audit = self._audit
        n_waiting = len(self._waiting_for_audit())
        return {
            "version": self._version,
            "name": self.items.name,
            "file": self._file.path,
            "rows": len(self.items),
            "ready": view is not None,
            "status": self.refitter.status,
            "busy": self.refitter.is_busy,
            "problem": problem,
            "notice": self._notice,
            "classes": [[name, counts[name], sizes.get(name, 0)] for name in sorted(counts)],
            "interval": audit.interval or (view.estimated_interval if view else None),
            "audit": {"done": len(audit.answers), "left": n_waiting, "right": audit.n_right},
            "audit_skipped": len(audit.unanswered) - n_waiting,
            "changed": self._history.change,
            "mapped": self.refitter.map is not None,
            "can_undo": bool(self._undoable),
        }

    def item(self, row: object) -> dict:
        """Return the card of one row."""
        row = checked_row(row, len(self.items))
        return self._display().card(row, self.refitter.points)

    def next(self) -> dict | None:
        """Return the card to label next, or None if every row is labelled or skipped.

        An audit's rows come first. If the suggestions run out during a refit, any row will do.
        """
        done = self._file.labels.keys() | self._skipped
        wanted = [*self._waiting_for_audit(), *self._ready_view().suggested]
        if done.issuperset(wanted):
            n_rows = len(self.items)
            wanted = self._random.choice(n_rows, min(n_rows, len(done) + 1), replace=False).tolist()
        row = next((row for row in wanted if row not in done), None)
        return None if row is None else self.item(row)

    def label(self, row: object, label: object, seen: object = None) -> dict | None:
        """Save a row's label, or take it back with None.

        `seen` is the label that the tab showed, so that it cannot overwrite a newer one unawares.
        """
        row = checked_row(row, len(self.items))
        name = None if label is None else checked_class_name(label)
        self._reload_if_edited()
        current = self._file.labels.get(row)
        if current not in (seen, name):
            raise InputError(
                f"That row has meanwhile been labelled {current!r} elsewhere, so it was left so."
            )
        if current != name:
            self._undoable.append(self._write({row: name}))
        return self.next()

    def skip(self, row: object) -> dict | None:
        """Leave a row without a label, and do not suggest it again."""
        row = checked_row(row, len(self.items))
        self._skipped.append(row)
        self._undoable.append(_Skip(row))
        return self.next()

    def undo(self) -> dict | None:
        """Take back the last label, skip or rename."""
        self._reload_if_edited()
        if not self._undoable:
            raise InputError("There is nothing to undo.")
        last = self._undoable[-1]
        if isinstance(last, _Skip):
            self._skipped.remove(last.row)
            rows = [last.row]
        else:
            self._write(last.earlier, last.is_rename)
            rows = list(last.earlier)
        self._undoable.pop()  # only now, since the write may fail
        return self.item(rows[0]) if len(rows) == 1 else self.next()

    def rename(self, old: object, new: object) -> dict | None:
        """Rename a class. If a class has the new name already, this merges the two."""
        self._reload_if_edited()
        name = checked_class_name(new)
        rows = [row for row, label in self._file.labels.items() if label == old]
        if not rows:
            raise InputError("There is no such class any more.")
        self._undoable.append(self._write(dict.fromkeys(rows, name), is_rename=True))
        self._history = replace(self._history, views=())
        self._view = self._ready_view().renamed(str(old), name)
        return self.next()

    def audit(self) -> dict | None:
        """Start an audit of 30 random rows, which replaces the last one."""
        view = self._ready_view()
        if len(view.classes) < 2:
            raise InputError("An audit needs labels of two classes first.")

        self._audit = Audit.draw(view.population, _AUDITED_ROWS, None)
        # A row that was skipped earlier is asked again, or the sample would lack the hard ones.
        drawn = self._audit.predictions
        self._skipped = [row for row in self._skipped if row not in drawn]
        self._undoable = [
            step for step in self._undoable if not (isinstance(step, _Skip) and step.row in drawn)
        ]
        self._version += 1
        return self.next()

    def listing(self, kind: object, text: object = "") -> list[dict]:
        """List the "suspects", a "search" for `text`, the "class" `text`, or else novel rows."""
        display = self._display()
        if kind == "suspects":
            return display.suspects()
        if kind == "search":
            return display.search(str(text))
        if kind == "class":
            return display.members(str(text))
        return display.novel()

    def map(self) -> list:
        """Return the points of the map, or none until it has been laid out."""
        if self.refitter.map is None:
            return []
        return self._display().map_points(*self.refitter.map)

    def table(self) -> str:
        """Wait for a refit, and return every row's label as CSV."""
        self._after_refit(lambda _: None)
        return all_labels_csv(self.items.ids, self._ready_view())

    def save(self) -> str:
        """Fit and save a model on the labels so far, and return its path."""
        if len(set(self._file.labels.values())) < 2:
            raise InputError("A model needs labels of two classes.")

        def fit_and_save(loop: Labeller) -> None:
            loop.fit(audit=self._audit).save(self._output, overwrite=True)

        self._after_refit(fit_and_save)
        return self._output

    def _answers(self) -> tuple[dict[int, str], list[int]]:
        return self._file.labels, list(self._skipped)

    def _publish(self, view: View) -> None:
        history = self._history.followed_by(view)  # outside the lock, since it compares all rows
        with self.lock:
            self._history = history
            self._view = view
            self._version += 1

    def _ready_view(self) -> View:
        if self._view is None:
            raise InputError("The data is not ready yet.")
        return self._view

    def _display(self) -> Display:
        hidden = frozenset(self._audit.unanswered)
        return Display(self.items, self._ready_view(), self._file.labels, hidden)

    def _waiting_for_audit(self) -> list[int]:
        return [row for row in self._audit.unanswered if row not in self._skipped]

    def _refit_problem(self) -> str:
        failure = self.refitter.failure
        if failure is None:
            return ""
        lead = "The last update failed, but your labels are saved. " if self._view else ""
        return lead + (self.format_error(failure) or type(failure).__name__)

    def _after_refit(self, function: Callable[[Labeller], None]) -> None:
        self._ready_view()  # without one, the refitter may have stopped, and would never answer
        self.refitter.call(function).result()

    def _reload_if_edited(self) -> None:
        if self._file.reload_if_edited():
            self._notice = f"{self._file.path} was edited outside, and those edits were taken over."
            self._undoable.clear()
            self._take_new_labels()

    def _write(self, changes: Mapping[int, str | None], is_rename: bool = False) -> _Edit:
        """Save the changes and start a refit. Return the step that would undo them."""
        before = self._file.labels
        self._file.write(changes)
        if is_rename:
            self._audit = self._audit.following_renames(before, self._file.labels)
        self._take_new_labels()
        return _Edit({row: before.get(row) for row in changes}, is_rename)

    def _take_new_labels(self) -> None:
        self._audit = self._audit.with_answers(self._file.labels)
        self._version += 1
        self.refitter.refit()
