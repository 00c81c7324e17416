"""How much the last labels changed the guesses, which the page shows as "Still changing"."""

from dataclasses import dataclass
from typing import NamedTuple

from scalefme.web.view import View

_RECENT_LABELS = 10


class Change(NamedTuple):
    """The last `n_labels` labels changed the best guess of this `share` of all rows."""

    n_labels: int
    share: float


def _change(before: View, after: View) -> Change | None:
    share = after.changed_since(before)
    return None if share is None else Change(len(after.labels) - len(before.labels), share)


@dataclass(frozen=True)
class History:
    """The views that a later one may be compared with, oldest first, and the last comparison."""

    views: tuple[View, ...] = ()
    change: Change | None = None

    def followed_by(self, view: View) -> "History":
        """Add `view`, and compare it with the latest one that had at least 10 labels fewer."""
        n_labels = len(view.labels)
        older = [past for past in self.views if len(past.labels) <= n_labels - _RECENT_LABELS]
        recent = [past for past in self.views[len(older) :] if len(past.labels) < n_labels]
        change = _change(older[-1], view) if older else None
        return History((*older[-1:], *recent, view), change)
