"""Random rows, each judged by the prediction that was made before a person saw it."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from scalefme.auditing.bounds import exact_interval
from scalefme.auditing.certificate import Certificate, certificate_of
from scalefme.auditing.population import Population
from scalefme.auditing.read_only import ReadOnlyMapping
from scalefme.data.aliases import Seed
from scalefme.data.messages import listed
from scalefme.data.parameters import check_integer, check_number, draw_seed
from scalefme.errors import InputError

MOST_ROWS = 100_000


def _share(name: str, value: object) -> float:
    if not 0 < (share := check_number(name, value)) < 1:
        raise InputError(f"{name} must be between 0 and 1, such as 0.9; got {value!r}.")
    return share


@dataclass(frozen=True)
class Audit:
    """Random unlabelled rows of one fit, and the answers that a person has given for them.

    An audit never changes: its methods return a new one. `Audit()` has no rows.

    Attributes
    ----------
    rows : list of int
        Their numbers, counting from 0, in the order in which they were drawn.
    predictions : mapping from row number to class
    answers : mapping from row number to class
        A row that was skipped, or has not been asked yet, has no answer.
    sittings : tuple of int
        How many rows had been drawn by each sitting.
    """

    predictions: Mapping[int, object] = field(default_factory=dict, repr=False)
    answers: Mapping[int, object] = field(default_factory=dict, repr=False)
    sittings: tuple[int, ...] = ()
    seed: int = 0
    _population: Population | None = field(default=None, compare=False, repr=False)
    _notes: dict | None = field(default=None, compare=False, repr=False)  # of the fit, to keep it

    def __post_init__(self) -> None:
        object.__setattr__(self, "predictions", ReadOnlyMapping(self.predictions))
        object.__setattr__(self, "answers", ReadOnlyMapping(self.answers))

    @classmethod
    def draw(
        cls, population: Population, n: int, random_state: Seed, notes: dict | None = None
    ) -> Self:
        """Up to `n` rows. A certificate will be kept in the fit's `notes`."""
        # Not the seed itself, by which a fit with the same one chose its own samples.
        seed = int(np.random.default_rng(draw_seed(random_state)).integers(100, 2**32 - 1))
        return cls(seed=seed, _population=population, _notes=notes).extend(n)

    def extend(self, n: int) -> Self:
        """Return this audit with `n` more rows, for a further sitting.

        Each sitting spends a part of the risk, so the promise holds whenever you stop.
        """
        if (count := len(self.predictions) + check_integer("n", n, 1)) > MOST_ROWS:
            raise InputError(f"n gives an audit of {count:,} rows, and the limit is {MOST_ROWS:,}.")
        return self._with_rows(count)

    def _with_rows(self, count: int) -> Self:
        population = self._drawn_from()
        if len(rows := population.draw(count, self.seed)) == len(self.predictions):
            return self
        predictions = dict(
            zip(rows, population.judge.predictions(population.at(rows)), strict=True)
        )
        sittings = (*self.sittings, len(rows))
        return replace(self, predictions=predictions | dict(self.predictions), sittings=sittings)

    def _drawn_from(self) -> Population:
        if self._population is None:
            raise InputError("No audit has been drawn yet.")
        return self._population

    @property
    def rows(self) -> list[int]:
        """The numbers of the rows to ask a person about."""
        return list(self.predictions)

    @property
    def ids(self) -> list:
        """The ids of those rows, or their numbers if X has no ids."""
        return self._drawn_from().ids(self.rows)

    def certify(
        self, answers: Mapping | None = None, precision: float = 0.9, confidence: float = 0.9
    ) -> Certificate:
        """Accept as many rows as the answers vouch for.

        Parameters
        ----------
        answers : mapping from row number to class, optional
            They add to those that this audit has. A row without one counts as wrong.
        precision : float
            The least share of the accepted rows that is right. Choose it before you see a result.
        confidence : float
            The probability that this promise holds.
        """
        precision, confidence = _share("precision", precision), _share("confidence", confidence)
        audit = self.answered({} if answers is None else answers)
        if not audit.answers:
            raise InputError("answers has no answer for any row of the audit.")
        certificate = certificate_of(audit, self._drawn_from(), precision, confidence)
        if self._notes is not None:
            self._notes["audit"] = audit.record() | {"certificate": certificate.summary()}
        return certificate

    def answered(self, answers: Mapping) -> Self:
        """Return this audit with these answers too. A blank one takes none back."""
        if not hasattr(answers, "items"):
            raise InputError(
                f"answers must map rows to their labels; got {type(answers).__name__}."
            )
        answers = dict(answers.items())
        if others := [row for row in answers if row not in self.predictions]:
            raise InputError(
                f"answers has the row {listed(others)}, which the audit did not draw. Its keys "
                "are the numbers in audit.rows."
            )
        read = (
            (int(row), self._drawn_from().judge.answer(value)) for row, value in answers.items()
        )
        return replace(self, answers={**self.answers, **{r: a for r, a in read if a is not None}})

    def record(self) -> dict[str, Any]:
        """What `restored` needs, in the types of JSON."""
        return {
            "mark": self._drawn_from().mark,
            "seed": self.seed,
            "sittings": list(self.sittings),
            "answers": list(map(list, self.answers_as_drawn().items())),
        }

    @classmethod
    def restored(cls, record: dict, population: Population, notes: dict | None = None) -> Self:
        """The audit that gave this `record`."""
        audit = cls(seed=record["seed"], _population=population, _notes=notes)
        audit = audit._with_rows(record["sittings"][-1]).answered(dict(record["answers"]))
        return replace(audit, sittings=tuple(record["sittings"]))

    def with_answers(self, labels: Mapping[int, object]) -> Self:
        """Return this audit with its answers taken from `labels`, which are all labels so far."""
        return replace(self, answers={r: labels[r] for r in self.predictions if r in labels})

    def following_renames(self, before: Mapping[int, object], after: Mapping[int, object]) -> Self:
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
        return replace(self, predictions=predictions).with_answers(after)

    def answers_as_drawn(self) -> dict[int, object]:
        """The answers under the names that the classes had when the rows were drawn."""
        population = self._drawn_from()
        drawn = population.judge.predictions(population.at(self.rows))
        now = self.predictions.values()
        earlier = {new: old for old, new in zip(drawn, now, strict=True) if new != old}
        own = dict(zip(self.rows, drawn, strict=True))
        return {
            row: own[row]
            if answer == self.predictions[row]
            else earlier.get(answer, population.judge.answer(answer))
            for row, answer in self.answers.items()
        }

    @property
    def unanswered(self) -> list[int]:
        """The rows that have no answer, in the order in which they were drawn."""
        return [row for row in self.predictions if row not in self.answers]

    @property
    def n_right(self) -> int:
        """The number of answers that agree with their prediction."""
        agree = self._population.judge.is_right if self._population else lambda a, b: a == b
        return sum(agree(self.predictions[row], answer) for row, answer in self.answers.items())

    @property
    def accuracy(self) -> float:
        """The share of the answers that agree with their prediction, or NaN with no answers."""
        return self.n_right / len(self.answers) if self.answers else math.nan

    @property
    def interval(self) -> tuple[float, float] | None:
        """An exact 90% interval for the accuracy, or None with no answers.

        People skip the hard rows, so the answered ones alone are no random sample. A row without
        an answer therefore counts as wrong for the lower end, and as right for the upper end.
        """
        if not self.answers:
            return None
        right = self.n_right
        return exact_interval(right, len(self.answers) - right, len(self.unanswered), 0.9)
