"""What an audit's answers say of all rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scalefme.auditing import bounds
from scalefme.auditing.population import Population
from scalefme.data.aliases import Array
from scalefme.data.columns import Column, as_array

_LEAST_ROWS_OF_A_CLASS = 10
_CURVE_POINTS = 50


@dataclass(frozen=True, eq=False)
class Certificate:
    """With that `confidence`, at least the share `precision` of the accepted rows is right.

    Attributes
    ----------
    accepted : array of shape (n,)
        Rows that the fit had a label for are never accepted, nor are those found to be wrong.
    n_accepted, n_unlabelled : int
    accuracy_interval : (float, float)
        Of all unlabelled rows.
    share_intervals : array of shape (classes, 2)
        Of all rows, in the order of `classes_`. For a regression, one interval for the mean.
    precision_intervals, recall_intervals : arrays of shape (classes, 2)
        NaN for a class with under 10 audited rows.
    more_rows : int or None
        If no row is accepted, about how many more audited rows would accept some. None if the
        labels seem too poor for any number to.
    audit : Audit
        With these answers. Its `extend` continues it.
    """

    precision: float
    confidence: float
    n_accepted: int
    n_unlabelled: int
    accuracy_interval: tuple[float, float]
    more_rows: int | None
    share_intervals: np.ndarray = field(repr=False)
    precision_intervals: np.ndarray = field(repr=False)
    recall_intervals: np.ndarray = field(repr=False)
    curve: np.ndarray = field(repr=False)  # rows of a share accepted, its precision, and a bound
    threshold: float | None = field(repr=False)  # the least confidence of an accepted row
    audit: Any = field(repr=False)
    _accepted: Column | np.ndarray = field(repr=False)

    @property
    def accepted(self) -> Array:
        """A Boolean for each row. It is lazy if the fit's results are."""
        return as_array(self._accepted)

    def __str__(self) -> str:
        promise = f"{100 * self.precision:g}%"
        if self.n_accepted:
            outcome = (
                f"Accepted {self.n_accepted:,} of {self.n_unlabelled:,} unlabelled rows "
                f"({self.n_accepted / self.n_unlabelled:.0%}). With {100 * self.confidence:g}% "
                f"confidence, at least {promise} of them are right."
            )
        elif self.more_rows:
            outcome = (
                f"No row can be accepted at a precision of {promise}. About {self.more_rows:,} "
                "more audited rows would likely accept some."
            )
        else:
            outcome = (
                f"No row can be accepted at a precision of {promise}. More audited rows are "
                "unlikely to help: label more rows and fit again, or ask for a lower precision."
            )
        low, high = self.accuracy_interval
        lines = [outcome, f"Of all unlabelled rows, {low:.0%} to {high:.0%} are right."]
        answers = list(self.audit.answers_as_drawn().values())
        lines += filter(None, [self.audit._drawn_from().judge.remark(answers).strip()])
        if count := len(self.audit.unanswered):
            lines.append(f"{count:,} audited rows have no answer, and count as wrong.")
        return "\n".join(lines)

    def summary(self) -> dict[str, Any]:
        """All but the rows, in the types of JSON."""
        found = {n: v for n, v in vars(self).items() if n not in ("audit", "_accepted")}
        arrays = {n: v for n, v in found.items() if isinstance(v, np.ndarray)}
        plain = {name: np.where(v == v, v, np.array(None)).tolist() for name, v in arrays.items()}
        return found | plain | {"n_audited": len(self.audit.rows), "message": str(self)}


def _tallies(
    population: Population, ranks: np.ndarray, is_wrong: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At each threshold: all rows, the audited ones, and those of them that were wrong."""
    seen, wrong = (
        len(own) - np.searchsorted(np.sort(own), population.thresholds)
        for own in (ranks, ranks[is_wrong])
    )
    return population.totals["counts"], seen, wrong


def _curve(sizes: np.ndarray, seen: np.ndarray, wrong: np.ndarray, confidence: float) -> np.ndarray:
    places = np.flatnonzero(seen >= min(_LEAST_ROWS_OF_A_CLASS, seen[-1]))[::-1]
    points = []
    for at in places[:: 1 + len(places) // _CURVE_POINTS][::-1]:
        low = bounds.exact_interval(seen[at] - wrong[at], wrong[at], 0, 2 * confidence - 1)[0]
        points.append([sizes[at] / sizes[-1], 1 - wrong[at] / seen[at], low])
    return np.array(points)


def _shares(
    population: Population, estimates: np.ndarray, answers: list, confidence: float
) -> np.ndarray:
    judge, totals = population.judge, population.totals
    n_rows = int(totals["counts"][-1])
    is_open = np.array([answer is None for answer in answers])
    found = np.zeros(estimates.shape)
    found[~is_open] = judge.indicators([answer for answer in answers if answer is not None])
    # A row without an answer may have any: the low end takes the least, and the high end the most.
    extremes = (0, 1) if judge.counts_shares else (found[~is_open].min(), found[~is_open].max())
    doubts = totals["doubts"] / n_rows if judge.counts_shares else None
    means = totals["estimates"] / n_rows
    ends = []
    for end, extreme in enumerate(extremes):
        found[is_open] = extreme
        own = bounds.mean_intervals(found, estimates, means, doubts, n_rows, confidence)[:, end]
        ends.append(own.clip(0, 1) if judge.counts_shares else own)
    return (n_rows * np.column_stack(ends) + totals["given"][:, None]) / len(population)


def _by_class(
    population: Population, predictions: list, answers: list, confidence: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's precision and recall."""
    judge = population.judge
    if not judge.counts_shares:
        return np.zeros((0, 2)), np.zeros((0, 2))
    is_open = np.array([answer is None for answer in answers])
    predicted = judge.indicators(predictions) > 0
    true = judge.indicators([answer for answer in answers if answer is not None]) > 0
    hits, n_open = (predicted[~is_open] & true).sum(axis=0), predicted[is_open].sum(axis=0)
    extra, missed = predicted[~is_open].sum(axis=0) - hits, true.sum(axis=0) - hits
    found = np.full((2, len(hits), 2), np.nan)
    for at, right in enumerate(hits):
        if right + extra[at] >= _LEAST_ROWS_OF_A_CLASS:
            found[0, at] = bounds.exact_interval(right, extra[at], n_open[at], confidence)
        if right + missed[at] >= _LEAST_ROWS_OF_A_CLASS:
            low = bounds.exact_interval(right, missed[at], is_open.sum() - n_open[at], confidence)[
                0
            ]
            found[1, at] = low, bounds.exact_interval(right, missed[at], n_open[at], confidence)[1]
    return found[0], found[1]


def certificate_of(
    audit: Any, population: Population, precision: float, confidence: float
) -> Certificate:
    """A later sitting never takes back what an earlier one certified, as both are covered."""
    table, judge = population.at(audit.rows), population.judge
    predictions = judge.predictions(table)
    given: Mapping[int, object] = audit.answers_as_drawn()
    answers = [given.get(row) for row in audit.rows]
    pairs = zip(predictions, answers, strict=True)
    is_right = np.array([a is not None and judge.is_right(p, a) for p, a in pairs])
    passed, lot = [], np.random.default_rng(audit.seed).random()
    for sitting, count in enumerate(audit.sittings):
        tallies = _tallies(population, table["rank"][:count], ~is_right[:count])
        passed.append(
            bounds.last_certified(*tallies, precision, bounds.risk_of(sitting, confidence), lot)
        )
    best = max((at for at in passed if at is not None), default=None)
    least = np.inf if best is None else population.thresholds[best]
    is_refuted = ~is_right & np.array([answer is not None for answer in answers])
    n_refuted = int(np.sum(is_refuted & (table["rank"] >= least)))
    next_risk = bounds.risk_of(len(audit.sittings), confidence)
    counts = int(is_right.sum()), int(is_refuted.sum()), answers.count(None)
    precisions, recalls = _by_class(population, predictions, answers, confidence)
    return Certificate(
        precision=precision,
        confidence=confidence,
        n_accepted=0 if best is None else int(tallies[0][best]) - n_refuted,
        n_unlabelled=int(tallies[0][-1]),
        accuracy_interval=bounds.exact_interval(*counts, confidence),
        more_rows=bounds.rows_needed(*tallies, precision, next_risk) if best is None else 0,
        share_intervals=_shares(population, judge.estimates(table), answers, confidence),
        precision_intervals=precisions,
        recall_intervals=recalls,
        curve=_curve(*tallies, confidence),
        threshold=None if best is None else max(float(least.real), -1e300),
        audit=audit,
        _accepted=population.accepted(least, np.array(audit.rows)[is_refuted].tolist()),
    )
