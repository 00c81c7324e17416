"""What is known of one row: its label, who gave it, and what others said."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from itertools import permutations
from typing import NamedTuple


class Vote(NamedTuple):
    """One person's answer."""

    by: str
    label: str
    at: str

    @classmethod
    def now(cls, by: str, label: str) -> "Vote":
        """With the time, in UTC."""
        return cls(by, label, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))


class Record(NamedTuple):
    """A row on which people disagree has no label, so that no fit trusts it."""

    label: str | None = None
    by: str = ""
    at: str = ""
    votes: tuple[Vote, ...] = ()  # if several people answered, none seeing another's answer

    @property
    def is_disputed(self) -> bool:
        """Whether someone must still settle it."""
        return self.label is None and bool(self.votes)

    def takes_vote_of(self, person: str) -> bool:
        """Whether only others have answered, and nobody has settled their disagreement."""
        is_settled = self.label is not None and any(v.label != self.label for v in self.votes)
        return person not in (self.by, *(vote.by for vote in self.votes)) and not is_settled

    def with_vote(self, vote: Vote) -> "Record":
        """After an answer from someone who did not see this one."""
        votes = (*(self.votes or [Vote(self.by, str(self.label), self.at)]), vote)
        is_agreed = all(other.label == vote.label for other in votes)
        return self._replace(votes=votes) if is_agreed else Record(votes=votes)

    def decided(self, vote: Vote) -> "Record":
        """After an answer from someone who saw this one."""
        return Record(vote.label, vote.by, vote.at, self.votes)

    def renamed(self, change: Callable[[str], str]) -> "Record":
        """With each label changed. Two classes that merge may end a disagreement."""
        votes = tuple(vote._replace(label=change(vote.label)) for vote in self.votes)
        if self.is_disputed and len({vote.label for vote in votes}) == 1:
            return Record(votes[0].label, votes[0].by, votes[0].at, votes)
        return self._replace(label=self.label and change(self.label), votes=votes)


def agreement(records: Iterable[Record], people: Iterable[str]) -> list[list]:
    """For each person: their answers, those that met another's, and how many of those agreed."""
    given, compared, agreed = Counter[str](), Counter[str](), Counter[str]()
    for record in records:
        given.update({record.by, *(vote.by for vote in record.votes)})
        for own, other in permutations(record.votes, 2):
            compared[own.by] += 1
            agreed[own.by] += own.label == other.label
    names = dict.fromkeys(filter(None, [*people, *given]))
    return [[name, given[name], compared[name], agreed[name]] for name in names]
