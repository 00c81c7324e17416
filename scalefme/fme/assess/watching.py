"""Whether new rows still look like the fitted ones, and which of them can be relied on."""

from dataclasses import dataclass, field

import numpy as np
from scipy.stats import chi2, norm

from scalefme.data.aliases import Array
from scalefme.data.columns import Column, Results, as_array, as_table
from scalefme.engine.progress import warn
from scalefme.engine.shards import side_by_side
from scalefme.engine.shuffle import for_each_shard
from scalefme.engine.tables import Table
from scalefme.engine.tasks import add
from scalefme.fme.predictors.novelty import FALSE_ALARMS, Remoteness

_SIGNIFICANCE = 1e-3
_LEAST_NOVEL_SHARE, _LEAST_MOVED_SHARE = 2.5 * FALSE_ALARMS, 0.1


@dataclass(frozen=True, eq=False)
class Watch:
    """New rows, judged one by one and as a whole. The per-row arrays are lazy for out-of-core X.

    Attributes
    ----------
    labels, confidence : arrays of shape (n,)
    novel : array of shape (n,)
        Rows that fit no known class. Of rows like the fitted ones, about 5% are marked.
    accepted : array of shape (n,)
        Rows as sure as those that the fit's certificate accepts. None is, unless there is a
        certificate and the rows are `like_the_fit`.
    like_the_fit : bool
        False if too many rows are novel, or if the classes' shares have moved.
    novel_share : float
    class_shares, fitted_shares : arrays of shape (classes,)
    """

    like_the_fit: bool
    novel_share: float
    class_shares: np.ndarray = field(repr=False)
    fitted_shares: np.ndarray = field(repr=False)
    _message: str = field(repr=False)
    _results: Results = field(repr=False)

    labels = property(lambda self: as_array(self._results["labels"]))
    confidence = property(lambda self: as_array(self._results["confidence"]))
    novel = property(lambda self: as_array(self._results["novel"]))

    @property
    def accepted(self) -> Array:
        """A Boolean for each row."""
        return as_array(self._results["accepted"])

    def __str__(self) -> str:
        return self._message


def _counts(table: Table, start: int, classes: np.ndarray, alarm: float) -> tuple:
    codes = np.searchsorted(classes, table["labels"].astype(classes.dtype))
    return np.bincount(codes, minlength=len(classes)), np.sum(table["novelty"] > alarm)


def _marks(table: Table, alarm: float, least: float) -> Table:
    novel = table["novelty"] > alarm
    return {"novel": novel, "accepted": ~novel & (table["confidence"] >= least)}


def _too_novel(n_novel: int, n_new: int, n_fitted: int) -> list[str]:
    noise = FALSE_ALARMS * (1 - FALSE_ALARMS) * (1 / n_new + 1 / n_fitted)
    is_clear = (n_novel - 1) / n_new - FALSE_ALARMS > norm.isf(_SIGNIFICANCE) * np.sqrt(noise)
    if not is_clear or n_novel / n_new <= _LEAST_NOVEL_SHARE:
        return []
    return [f"{n_novel / n_new:.0%} of them are novel, where {FALSE_ALARMS:.0%} would be usual"]


def _count_novel(table: Table, start: int, alarm: float) -> int:
    return int(np.sum(table["novelty"] > alarm))


def warn_of_novel_rows(results: Results, novelty: Remoteness) -> None:
    """For answers that are no single class, and so have no shares to compare."""
    table = as_table(results["novelty"], "novelty")
    n_novel = sum(for_each_shard(_count_novel, table, novelty.alarm))
    if changes := _too_novel(n_novel, len(table), len(novelty.sample)):
        warn(_account(changes, n_novel / len(table), None))


def _changes(
    counts: np.ndarray, n_novel: int, fitted: np.ndarray, classes: np.ndarray
) -> list[str]:
    """Those that are both large, and beyond chance. `fitted` are the counts in a sample."""
    n_new, n_fitted = counts.sum(), fitted.sum()
    changes = _too_novel(n_novel, n_new, n_fitted)
    gaps, pooled = counts / n_new - fitted / n_fitted, (counts + fitted + 1) / (n_new + n_fitted)
    # The deviance, which a few rows in a rare class do not inflate as they would Pearson's sum.
    deviance = sum(
        2 * own[own > 0] @ np.log(own[own > 0] / own.sum() / pooled[own > 0])
        for own in (counts, fitted)
    ) + 2 * len(classes)
    if (
        chi2.sf(deviance, len(classes) - 1) < _SIGNIFICANCE
        and abs(gaps).sum() / 2 > _LEAST_MOVED_SHARE
    ):
        at = abs(gaps).argmax()
        changes.append(
            f"the classes' shares have moved, most that of {classes[at].item()!r}, from "
            f"{fitted[at] / n_fitted:.0%} to {counts[at] / n_new:.0%}"
        )
    return changes


def _account(changes: list[str], novel_share: float, certificate: dict | None) -> str:
    if changes:
        lost = " So none is accepted: audit a fit that includes them." * bool(certificate)
        return f"The new rows do not look like the fitted ones: {', and '.join(changes)}.{lost}"
    line = f"The new rows look like the fitted ones: {novel_share:.0%} are novel."
    if not certificate or certificate["threshold"] is None:
        return line
    return (
        f"{line} The promise of a precision of {100 * certificate['precision']:g}% among the "
        "accepted ones is only for rows that are drawn like the audited ones."
    )


def watch(
    results: Results,
    classes: np.ndarray,
    fitted: np.ndarray,
    alarm: float,
    certificate: dict | None,
) -> Watch:
    """Of predicted rows. `fitted` counts the classes that the same model gives the fit's sample."""
    names = ("labels", "confidence", "novelty")
    table = side_by_side(*(as_table(results[name], name) for name in names))
    counts, n_novel = add(*for_each_shard(_counts, table, classes, alarm))
    changes = _changes(counts, n_novel, fitted, classes)
    least = certificate["threshold"] if certificate and not changes else None
    marks = table.map(_marks, alarm, np.inf if least is None else least)
    columns = {name: Column(marks, name, np.dtype(bool)) for name in ("novel", "accepted")}
    is_lazy = isinstance(results["labels"], Column)
    results = results | {name: own if is_lazy else own.read() for name, own in columns.items()}
    share = float(n_novel / len(table))
    message = _account(changes, share, certificate)
    return Watch(not changes, share, counts / len(table), fitted / fitted.sum(), message, results)
