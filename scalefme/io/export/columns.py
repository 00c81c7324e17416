"""The columns of an export that a model does not hold as they are."""

import numpy as np

from scalefme.data.columns import Column, Results, as_table
from scalefme.data.labels import with_blank
from scalefme.engine.shards import Mapped, Sharded, side_by_side, split_rows
from scalefme.engine.tables import Table


def _marked(count: int, rows: np.ndarray, suggested: np.ndarray, blank: object) -> Table:
    cells = np.full((count, *suggested.shape[1:]), blank, suggested.dtype)
    cells[rows] = suggested
    return {"suspect": np.isin(np.arange(count), rows), "suggested_label": cells}


def suspect_columns(
    like: Sharded, rows: np.ndarray, suggested: np.ndarray, classes: np.ndarray | None
) -> Results:
    """Whether each row's given label is suspect, and what the model would choose.

    `suggested` are codes of `classes`, or rows of targets.
    """
    blank: object = np.nan if suggested.dtype.kind == "f" else -1
    if suggested.ndim == 1 and classes is not None:
        suggested, blank = with_blank(classes)[suggested], with_blank(classes)[-1]
    order = np.argsort(rows)
    parts = zip(
        np.diff(like.bounds),
        split_rows(rows[order], like.bounds),
        np.split(suggested[order], np.searchsorted(rows[order], like.bounds[1:-1])),
        strict=True,
    )
    table = Sharded(like.bounds, [Mapped(_marked, (), (*part, blank)) for part in parts])
    return {
        "suspect": Column(table, "suspect", np.dtype(bool)),
        "suggested_label": Column(table, "suggested_label", suggested.dtype, suggested.shape[1:]),
    }


def _if_confident(table: Table, least: float, blank: np.ndarray) -> Table:
    return {
        "labels": np.where(table["confidence"] < least, blank, table["labels"].astype(blank.dtype))
    }


def count_below(confidence: Sharded, least: float) -> int:
    return sum(int((shard.read()["confidence"] < least).sum()) for shard in confidence.shards)


def blank_below_confidence(results: Results, classes: np.ndarray, least: float) -> Results:
    """With a blank label wherever the confidence is below `least`."""
    blank = with_blank(classes)[-1:]
    both = side_by_side(*(as_table(results[name], name) for name in ("labels", "confidence")))
    return results | {
        "labels": Column(both.map(_if_confident, least, blank), "labels", blank.dtype)
    }


def _second_guess(table: Table, classes: np.ndarray) -> Table:
    others = table["probabilities"].copy()
    others[table["labels"].astype(classes.dtype)[:, None] == classes] = -1
    codes = others.argmax(axis=1)
    confidence = others[np.arange(len(codes)), codes]
    labels = with_blank(classes)[np.where(confidence > 0, codes, -1)]
    return {"second_label": labels, "second_confidence": confidence}


def second_guesses(results: Results, classes: np.ndarray) -> Results:
    """The likeliest class after each row's label, and its probability."""
    parts = (as_table(results[name], name) for name in ("probabilities", "labels"))
    table = side_by_side(*parts).map(_second_guess, classes)
    return {
        "second_label": Column(table, "second_label", with_blank(classes).dtype),
        "second_confidence": Column(table, "second_confidence", np.dtype(np.float32)),
    }
