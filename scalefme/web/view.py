"""The results of one refit, in the form that the page reads."""

from dataclasses import dataclass, replace

import numpy as np

from scalefme.auditing.population import Population
from scalefme.labelling.snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class View:
    """A `Snapshot` with its arrays in memory and its classes as text, and the rows to ask for."""

    labels: dict[int, str]  # those that the refit saw, which may be older than the file's
    classes: list[str]
    guesses: np.ndarray  # for each row a few indexes into `classes`, or -1 if there are none
    probabilities: np.ndarray  # of the guesses
    novelty: np.ndarray
    suggested: list[int]
    suspects: dict[int, str]  # the class that each of these rows should have instead
    estimated_interval: tuple[float, float]
    population: Population

    @classmethod
    def of(cls, snapshot: Snapshot, labels: dict[int, str], suggested: list[int]) -> "View":
        """Read a snapshot into memory. `labels` are its given labels, as the file spells them."""
        return cls(
            labels=labels,
            classes=[str(name) for name in snapshot.classes.tolist()],
            guesses=np.asarray(snapshot.guesses),
            probabilities=np.asarray(snapshot.guess_probabilities),
            novelty=np.asarray(snapshot.novelty),
            suggested=suggested,
            suspects={row: str(name) for row, name in snapshot.suspects.items()},
            estimated_interval=snapshot.estimated_interval,
            population=snapshot.population(),
        )

    def guess(self, row: int) -> str | None:
        """Return a row's likeliest class, or None if there are no classes yet."""
        return self.classes[self.guesses[row, 0]] if self.classes else None

    def class_sizes(self) -> dict[str, int]:
        """Return the number of rows that each class is the best guess for."""
        if not self.classes:
            return {}
        sizes = np.bincount(self.guesses[:, 0], minlength=len(self.classes))
        return dict(zip(self.classes, sizes.tolist(), strict=True))

    def renamed(self, old: str, new: str) -> "View":
        """Return this view with a class renamed, to show until the next refit is done."""
        classes = [new if name == old else name for name in self.classes]
        suspects = {row: new if name == old else name for row, name in self.suspects.items()}
        return replace(self, classes=classes, suspects=suspects)
