"""The accuracy on random rows, each judged by the prediction made before it was labelled."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import betaincinv

from scalefme.labelling.read_only import ReadOnlyMapping

_TAIL = 0.05  # on each side of a 90% interval


@dataclass(frozen=True)
class Audit:
    """Random rows, what was predicted for them, and the answers that a person has given since.

    An audit never changes: its methods return a new one. `Audit()` has no rows.

    Attributes
    ----------
    predictions : mapping from row number to class
        The rows are in the order in which they were drawn.
    answers : mapping from row number to class
        A row that was skipped, or has not been asked yet, has no answer.
    """

    predictions: Mapping[int, object] = field(default_factory=dict)
    answers: Mapping[int, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "predictions", ReadOnlyMapping(self.predictions))
        object.__setattr__(self, "answers", ReadOnlyMapping(self.answers))

    @classmethod
    def draw(
        cls,
        count: int,
        n_rows: int,
        labelled: Collection[int],
        predict: Callable[[list[int]], Sequence[object]],
        random: np.random.Generator,
    ) -> "Audit":
        """Draw up to `count` random rows that are not `labelled`, and `predict` their classes."""
        drawn = random.choice(n_rows, min(n_rows, count + len(labelled)), replace=False)
        rows = [row for row in drawn.tolist() if row not in labelled][:count]
        return cls(dict(zip(rows, predict(rows), strict=True)))

    def with_answers(self, labels: Mapping[int, object]) -> "Audit":
        """Return this audit with its answers taken from `labels`, which are all labels so far."""
        answers = {row: labels[row] for row in self.predictions if row in labels}
        return replace(self, answers=answers)

    def following_renames(
        self, before: Mapping[int, object], after: Mapping[int, object]
    ) -> "Audit":
        """Return this audit after a change of labels, so that renaming a class makes no errors.

        A class counts as renamed if all the rows that had it `before` have one other `after`.
        """
        successors: dict[object, set[object]] = defaultdict(set)
        for row, label in before.items():
            successors[label].add(after.get(row))
        names = {
            old: new.pop() for old, new in successors.items() if len(new) == 1 and None not in new
        }
        predictions = {row: names.get(guess, guess) for row, guess in self.predictions.items()}
        return Audit(predictions).with_answers(after)

    @property
    def unanswered(self) -> list[int]:
        """The rows that have no answer, in the order in which they were drawn."""
        return [row for row in self.predictions if row not in self.answers]

    @property
    def n_right(self) -> int:
        """The number of answers that agree with their prediction."""
        return sum(answer == self.predictions[row] for row, answer in self.answers.items())

    @property
    def accuracy(self) -> float:
        """The share of the answers that agree with their prediction, or NaN with no answers."""
        return self.n_right / len(self.answers) if self.answers else math.nan

    @property
    def interval(self) -> tuple[float, float] | None:
        """Clopper and Pearson's exact 90% interval for the accuracy, or None with no answers.

        People skip the hard rows, so the answered ones alone are no random sample. A row without
        an answer therefore counts as wrong for the lower end, and as right for the upper end.
        """
        if not self.answers:
            return None
        right = self.n_right
        wrong = len(self.answers) - right
        unknown = len(self.unanswered)
        low = betaincinv(right, wrong + unknown + 1, _TAIL) if right else 0.0
        high = betaincinv(right + unknown + 1, wrong, 1 - _TAIL) if wrong else 1.0
        return float(low), float(high)
