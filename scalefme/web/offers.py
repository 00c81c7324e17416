"""Which row each person is asked about."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain, islice

import numpy as np

from scalefme.web.saving.records import Record

SECOND_EVERY = 10  # of a person's cards, one repeats another's row, to measure their agreement
_RECENT_ROWS = 500  # from which that one is drawn
_ABSENT_SECONDS = 600


class Offers:
    """A row that one person has open is offered to nobody else, until they have long gone."""

    def __init__(self, n_rows: int) -> None:
        self.skipped: set[int] = set()
        self._n_rows = n_rows
        self._open: dict[str, int] = {}
        self._seconds: dict[str, int] = {}  # open rows that someone else has labelled already
        self._last_seen: dict[str, float] = {}
        self._n_cards = Counter[str]()
        self._random = np.random.default_rng()

    def note_presence(self, person: str) -> None:
        """A page that is open calls this every second."""
        self._last_seen[person] = time.monotonic()

    def with_others(self, person: str) -> set[int]:
        """The rows that other people have open."""
        since = time.monotonic() - _ABSENT_SECONDS
        others = (name for name in self._open if name != person)
        return {self._open[name] for name in others if self._last_seen.get(name, since) > since}

    def second_opinion(self, person: str) -> int | None:
        """Their open row, if its label must be hidden from them."""
        return self._seconds.get(person)

    def hold(self, person: str, row: int, is_second: bool) -> None:
        """Make it their open row."""
        self._open[person] = row
        self._seconds.pop(person, None)
        if is_second:
            self._seconds[person] = row

    def _to_repeat(self, person: str, records: Mapping[int, Record], taken: set[int]) -> int | None:
        recent = islice(reversed(records.items()), _RECENT_ROWS)  # type: ignore[call-overload]
        rows = [row for row, own in recent if own.by not in ("", person) and not own.votes]
        rows = [row for row in rows if row not in taken and row not in self.skipped]
        return rows[self._random.integers(len(rows))] if rows else None

    def _any_rows(self) -> Iterable[int]:
        yield from self._random.integers(self._n_rows, size=50).tolist()
        yield from self._random.permutation(self._n_rows).tolist()

    def next(
        self, person: str, records: Mapping[int, Record], audited: list[int], suggested: list[int]
    ) -> int | None:
        """An audit's rows come first. If the suggestions run out in a refit, any row will do."""
        self.note_presence(person)
        taken, own = self.with_others(person), self._open.pop(person, None)

        def first_free(rows: Iterable[int | None]) -> int | None:
            rows = (row for row in rows if row is not None and row not in self.skipped)
            return next((row for row in rows if row not in records and row not in taken), None)

        second = self._seconds.pop(person, -1)
        row = first_free([own if own in audited else None, *audited])
        is_waiting = second in records and records[second].takes_vote_of(person)
        if row is None and is_waiting and second not in self.skipped:
            row = self._seconds[person] = second
        if row is None and (row := first_free([own])) is None:
            self._n_cards[person] += 1
            is_due = person and self._n_cards[person] % SECOND_EVERY == 0
            if is_due and (row := self._to_repeat(person, records, taken)) is not None:
                self._seconds[person] = row
            else:
                row = first_free(chain(suggested, self._any_rows()))
        if row is not None:
            self._open[person] = row
        return row
