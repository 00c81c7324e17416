"""What a person can do on the page. Every tab of every person talks to the one session."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from scalefme.data.parameters import check_choice, check_integer
from scalefme.errors import InputError, ScalefmeError
from scalefme.labelling.labeller import Labeller
from scalefme.web.checks import checked_row, checked_rows
from scalefme.web.display import Display
from scalefme.web.download import write_download
from scalefme.web.history import History
from scalefme.web.items import Items
from scalefme.web.ledger import Ledger
from scalefme.web.offers import Offers
from scalefme.web.refitting import Answers, Refitter
from scalefme.web.saving.label_file import LabelFile
from scalefme.web.saving.page_audit import AuditFile, PageAudit
from scalefme.web.saving.records import Record, Vote, agreement
from scalefme.web.tabs import Step, Tab
from scalefme.web.view import View

_SUGGESTED_ROWS = 30  # for each person
_MOST_SUGGESTED_ROWS = 150


def _locked(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(self: "Session", *args: object, **more: object) -> object:
        with self._lock:
            return method(self, *args, **more)

    return wrapper


class Session:
    """The page's actions, which take what the browser sent unchecked.

    None of them waits for a refit, except for `download` and `save`. Those that change something
    return the card to show next, and what to say. `output` is where the model is saved, and
    `format_error` turns an error into the message to show.
    """

    def __init__(
        self,
        items: Items,
        file: LabelFile,
        make_loop: Callable[[], Labeller],
        output: str,
        format_error: Callable[[object], str],
        task: str = "classes",
        people: Sequence[str] = (),
    ) -> None:
        self.items, self.format_error = items, format_error
        self._file, self._output, self._task, self._people = file, output, task, people
        self._lock = threading.RLock()
        count = min(_SUGGESTED_ROWS * max(1, len(people)), _MOST_SUGGESTED_ROWS)
        self.refitter = Refitter(make_loop, self._answers, self._publish, file.spelling, count)
        self._offers = Offers(len(items))
        audit_file = AuditFile(file.real_path, items.ids, task)
        self._ledger = Ledger(file, audit_file, self._offers, self._note_change)
        self._tabs: dict[tuple[str, str], Tab] = {}
        self._view: View | None = None
        self._history = History()
        self._notice = ""
        self._version = 0  # tells a tab that what it shows is out of date

    @_locked
    def tab(self, person: str, name: str) -> Tab:
        """Return what is remembered of the tab that calls itself so."""
        self._offers.note_presence(person)
        return self._tabs.setdefault((person, name), Tab(person))

    @_locked
    def state(self, tab: Tab) -> dict:
        """Return the counts, the progress and any problem, which every tab asks for regularly."""
        try:
            self._reload_if_edited()
            problem = self._refit_problem()
        except ScalefmeError as error:
            problem = self.format_error(error)
        view, sizes = self._view, self._view.sizes if self._view else {}
        return {
            "version": self._version,
            "name": self.items.name,
            "file": self._file.path,
            "task": self._task,
            "person": tab.person,
            "rows": len(self.items),
            "labelled": len(self._file.labels),
            "disputed": len(self._file.disputed),
            "ready": view is not None,
            "has_guesses": view is not None and self._tells_rows_apart(view),
            "status": self.refitter.status,
            "busy": self.refitter.is_busy,
            "problem": problem,
            "notice": self._notice,
            "classes": [
                [n, count, sizes.get(n, 0)] for n, count in sorted(self._classes().items())
            ],
            "is_closed": self._file.spelling.named is not None,
            "estimate": view and view.estimate(),
            "audit": self._audit_state(),
            "changed": self._history.change,
            "mapped": self.refitter.map is not None,
            "undo": tab.done[-1].what if tab.done else None,
            "redo": tab.undone[-1].what if tab.undone else None,
        }

    def descriptions(self, tab: Tab) -> dict[str, str]:
        """Return what the file of classes says of each."""
        if (named := self._file.spelling.named) is None:
            return {}
        pairs = zip(named.names.tolist(), named.entries, strict=True)
        return {str(name): "; ".join(entry.texts) for name, entry in pairs if entry.texts}

    def item(self, tab: Tab, row: object) -> dict:
        """Return the card of one row."""
        return {"card": self._display(tab).card(checked_row(row, len(self.items))), "said": ""}

    @_locked
    def next(self, tab: Tab) -> dict:
        """Return the card to label next, which is None if no row is left."""
        return self._next(tab, "")

    @_locked
    def label(
        self, tab: Tab, row: object, label: object, seen: object = None, is_new: object = False
    ) -> dict:
        """Save a row's label, or take it back with None. Only one that `is_new` makes a class.

        `seen` is what the tab showed: the label, or True for a disagreement. So it cannot overwrite
        a newer one unawares.
        """
        row = checked_row(row, len(self.items))
        self._reload_if_edited()
        name = None if label is None else self._checked(label, is_new)
        before, what = self._file.records.get(row, Record()), f"id {self.items.ids[row]}"
        if (before.is_disputed or before.label) == seen:
            after = before.decided(Vote.now(tab.person, name)) if name else Record()
        elif name and tab.person and seen is None and before.takes_vote_of(tab.person):
            after = before.with_vote(Vote.now(tab.person, name))
        elif before.label != name or before.is_disputed:
            now = "disputed" if before.is_disputed else f"labelled {before.label!r}"
            now = now if before != Record() else "cleared"
            raise InputError(f"That row has meanwhile been {now} elsewhere, so it was left so.")
        else:
            after = before
        if (after.label, after.votes) != (before.label, before.votes):
            what = f"{name} for {what}" if name else f"the removal of the label of {what}"
            self._act(tab, Step(what, {row: before}, {row: after}))
        return self._next(tab, f"Saved: {name}" if name else "Label removed")

    @_locked
    def label_many(self, tab: Tab, rows: object, label: object, is_new: object = False) -> dict:
        """Give one label to some rows of the tab's last grid, but for those that have changed."""
        chosen = checked_rows(rows, len(self.items))
        self._reload_if_edited()
        if not chosen or not tab.listed.keys() >= set(chosen):
            raise InputError("Those rows are not the ones of this grid. Open it again.")
        vote = Vote.now(tab.person, self._checked(label, is_new))
        before = {row: tab.listed[row] for row in chosen}
        step = Step("", before, {row: own.decided(vote) for row, own in before.items()})
        step = step.where_unchanged(self._file.records)
        what = f"{vote.label} for {len(step.after)} row{'s' * (len(step.after) != 1)}"
        if step.after:
            self._act(tab, step._replace(what=what))
        return self._next(tab, f"Saved: {what}{_left_alone(len(chosen) - len(step.after))}")

    @_locked
    def skip(self, tab: Tab, row: object) -> dict:
        """Leave a row without a label, and do not suggest it again."""
        row = checked_row(row, len(self.items))
        self._act(tab, Step(f"the skip of id {self.items.ids[row]}", skip=(row, True)))
        return self._next(tab, "Skipped")

    @_locked
    def undo(self, tab: Tab) -> dict:
        """Take back this tab's last act."""
        return self._take_back(tab, tab.done, tab.undone, "Undone")

    @_locked
    def redo(self, tab: Tab) -> dict:
        """Do again what this tab last took back."""
        return self._take_back(tab, tab.undone, tab.done, "Redone")

    @_locked
    def rename(self, tab: Tab, old: object, new: object) -> dict:
        """Rename a class. If a class has the new name already, this merges the two."""
        self._reload_if_edited()
        spelling, others = self._file.spelling, self._classes()
        if spelling.named or not isinstance(old, str) or not others.pop(old, 0):
            raise InputError("Only a class that has labels, and was not given, can be renamed.")
        name = spelling.name(new, others, True)
        name = spelling.checked(name, others, True) if self._task == "classes" else name
        change = functools.cache(lambda label: spelling.renamed(label, old, name))
        after = {row: own.renamed(change) for row, own in self._file.records.items()}
        before = {row: own for row, own in self._file.records.items() if own != after[row]}
        audit = self._ledger.page_audit
        names = (audit.names, audit.names_after(old, name)) if audit else None
        what = f"renaming {old} to {name}"
        self._act(tab, Step(what, before, {row: after[row] for row in before}, None, names))
        self._history = replace(self._history, views=())
        return self._next(tab, "Renamed")

    @_locked
    def audit(
        self, tab: Tab, count: object = 100, precision: object = 0.9, anew: object = False
    ) -> dict:
        """Go on with the audit, or start one. `anew` starts one of the guesses as they are now."""
        view, ledger = self._ready_view(), self._ledger
        count = check_integer("count", count, 1, 1000)
        if anew or ledger.page_audit is None:
            if not self._tells_rows_apart(view):
                raise InputError("An audit needs guesses to check: label some more rows first.")
            promise = float(check_choice("precision", str(precision), "0.8", "0.9", "0.95", "0.99"))
            task = replace(view.snapshot.task, named=None)
            drawn = PageAudit.draw(task, view.columns(), count, promise, len(view.labels))
            if not drawn.audit.rows:
                raise InputError("Every row has a label, so there is none to audit.")
            ledger.keep_audit(drawn)
        elif not ledger.waiting_for_audit():
            ledger.keep_audit(replace(ledger.page_audit.extended(count), skipped=()))
        self._version += 1
        return self._next(tab, "")

    def listing(self, tab: Tab, kind: object, subject: object = "", page: object = 0) -> dict:
        """Return a page of a grid. Its rows are then the only ones that `label_many` takes."""
        with self._lock:
            display, passed = self._display(tab), self._offers.with_others(tab.person)
        found = display.listing(kind, subject, check_integer("page", page, 0), passed)
        rows = (entry["row"] for entry in found["rows"] if not entry["is_blind"])
        tab.listed = {row: display.records.get(row, Record()) for row in rows}
        return found

    def map(self, tab: Tab) -> list:
        """Return the points of the map, or none until it has been laid out."""
        return self._display(tab).map_points(*self.refitter.map) if self.refitter.map else []

    def team(self, tab: Tab) -> list[list]:
        """Return each person's count of answers, and their agreement with the others."""
        return agreement(self._file.records.values(), self._people)

    def download(self, folder: Path, suffix: str, keep_columns: bool) -> Path:
        """Wait for a refit, and write every row's label into a file in that `folder`."""
        self._after_refit(lambda _: None)
        with self._lock:
            view, audit = self._ready_view(), self._finished_audit()
        return write_download(folder, suffix, self.items.source, view, audit, keep_columns)

    def save(self, tab: Tab) -> str:
        """Fit and save a model on the labels so far, and return its path."""

        def fit_and_save(loop: Labeller) -> None:
            loop.fit(audit=self._ledger.audit).save(self._output, overwrite=True)

        self._after_refit(fit_and_save)
        return self._output

    def _classes(self) -> dict[str, int]:
        """Those that can be chosen, with their counts of labels."""
        named = self._file.spelling.named
        given = named.names.tolist() if named else self.refitter.hinted_classes(self._view)
        return dict.fromkeys(map(str, given), 0) | self._file.counts

    def _checked(self, label: object, is_new: object) -> str:
        return self._file.spelling.checked(label, self._classes(), is_new is True)

    def _tells_rows_apart(self, view: View) -> bool:
        return view.snapshot.has_guesses and (self._task != "classes" or len(view.classes) > 1)

    def _act(self, tab: Tab, step: Step) -> None:
        self._ledger.apply(step)
        tab.done.append(step)
        tab.undone.clear()

    def _take_back(self, tab: Tab, source: deque[Step], target: deque[Step], verb: str) -> dict:
        self._reload_if_edited()
        if not source:
            raise InputError(f"This tab has nothing that can be {verb.lower()}.")
        whole = source[-1].reversed()
        step = whole.where_unchanged(self._file.records)
        self._ledger.apply(step)
        source.pop()  # only now, since the write may fail
        if not step.after and not step.skip:
            raise InputError(f"Not {verb.lower()}, since it was changed elsewhere: {step.what}.")
        target.append(step)
        said = f"{verb}: {step.what}{_left_alone(len(whole.after) - len(step.after))}"
        rows = step.skip[:1] if step.skip else tuple(step.after)
        if verb != "Undone" or len(rows) != 1:
            return self._next(tab, said)
        # If they had not seen another's answer, they must not see it now.
        now, then = (own.get(rows[0], Record()) for own in (self._file.records, step.before))
        is_second = len(now.votes) < len(then.votes) or (
            bool(step.skip) and now.by not in ("", tab.person)
        )
        self._offers.hold(tab.person, rows[0], is_second)
        return {"card": self._display(tab).card(rows[0]), "said": said}

    def _next(self, tab: Tab, said: str) -> dict:
        wanted = self._ledger.waiting_for_audit(), self._ready_view().suggested
        row = self._offers.next(tab.person, self._file.records, *wanted)
        return {"card": None if row is None else self._display(tab).card(row), "said": said}

    @_locked
    def _display(self, tab: Tab) -> Display:
        file, refitter, second = self._file, self.refitter, self._offers.second_opinion(tab.person)
        rows = [*self._ledger.audit.unanswered, *([] if second is None else [second])]
        hidden = frozenset(rows) - (file.disputed - {second})
        known = file.spelling, file.records, self._classes(), hidden
        return Display(self.items, self._ready_view(), *known, refitter.points, refitter.hints)

    def _finished_audit(self) -> PageAudit | None:
        """Nobody sees a certificate before then, or they could stop when it looks good."""
        return None if self._ledger.waiting_for_audit() else self._ledger.page_audit

    def _audit_state(self) -> dict | None:
        if (own := self._ledger.page_audit) is None:
            return None
        audit, n_waiting = own.audit, len(self._ledger.waiting_for_audit())
        certificate = own.certificate if self._finished_audit() else None
        return {
            "done": len(audit.answers),
            "left": n_waiting,
            "right": audit.n_right,
            "skipped": len(audit.unanswered) - n_waiting,
            "interval": audit.interval,
            "outcome": certificate and str(certificate).partition("\n")[0],
            "labels_then": own.n_labels,
        }

    @_locked
    def _answers(self) -> Answers:
        passed = self._offers.skipped | self._file.disputed
        return Answers(self._file.labels, list(self._file.counts), list(passed))

    def _publish(self, view: View) -> None:
        history = self._history.followed_by(view)  # outside the lock, since it compares all rows
        with self._lock:
            self._history, self._view = history, view
            self._version += 1

    def _note_change(self) -> None:
        self._version += 1
        self.refitter.refit()

    def _ready_view(self) -> View:
        if self._view is None:
            raise InputError("The data is not ready yet.")
        return self._view

    def _refit_problem(self) -> str:
        if (failure := self.refitter.failure) is None:
            return ""
        lead = "The last update failed, but your labels are saved. " if self._view else ""
        return lead + (self.format_error(failure) or type(failure).__name__)

    def _after_refit(self, function: Callable[[Labeller], None]) -> None:
        self._ready_view()  # without one, the refitter may have stopped, and would never answer
        self.refitter.call(function).result()

    def _reload_if_edited(self) -> None:
        if self._ledger.reload_if_edited():
            self._notice = f"{self._file.path} was edited outside, and those edits were taken over."


def _left_alone(count: int) -> str:
    return f". {count} had been changed elsewhere, and stayed so" * bool(count)
