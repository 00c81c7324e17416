"""What the server remembers of each tab of a browser: its own acts, and the rows that it lists."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from scalefme.web.saving.records import Record

_UNDOABLE_STEPS = 1000


class Step(NamedTuple):
    """One act: a change of some rows, or a skip."""

    what: str
    before: Mapping[int, Record] = {}
    after: Mapping[int, Record] = {}
    skip: tuple[int, bool] | None = None  # a row, and whether it is skipped afterwards
    names: tuple[Mapping, Mapping] | None = None  # an audit's, before and after a class is renamed

    def reversed(self) -> "Step":
        """The step that takes this one back."""
        skip = self.skip and (self.skip[0], not self.skip[1])
        names = self.names and (self.names[1], self.names[0])
        return Step(self.what, self.after, self.before, skip, names)

    def where_unchanged(self, records: Mapping[int, Record]) -> "Step":
        """Only for the rows that are still as it expects them."""
        before = {row: own for row, own in self.before.items() if records.get(row, Record()) == own}
        return self._replace(before=before, after={row: self.after[row] for row in before})


@dataclass(eq=False)
class Tab:
    """`person` is "" if there is no team."""

    person: str = ""
    done: deque[Step] = field(default_factory=partial(deque, maxlen=_UNDOABLE_STEPS))
    undone: deque[Step] = field(default_factory=deque)
    listed: Mapping[int, Record] = field(default_factory=dict)  # as its last grid showed them
