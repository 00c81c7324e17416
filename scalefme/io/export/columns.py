"""The columns of an export that a model does not hold as they are."""

import numpy as np

from scalefme.data.columns import Column, Results, as_table
from scalefme.data.labels import with_blank
from scalefme.engine.shards import Mapped, Sharded, side_by_side, split_rows
from scalefme.engine.tables import Table


def _marked(count: int, rows: np.ndarray, codes: np.ndarray, names: np.ndarray) -> Table:
    suspect = np.zeros(count, bool)
    suggested = np.full(count, -1)
    suspect[rows] = True
    suggested[rows] = codes
    return {"suspect": suspect, "suggested_label": names[suggested]}


def suspect_columns(
    like: Sharded, rows: np.ndarray, codes: np.ndarray, classes: np.ndarray
) -> Results:
    """Whether each row's given label is suspect, and the class that the model would choose."""
    order = np.argsort(rows)
    names = with_blank(classes)
    codes = codes[order]
    parts = zip(
        np.diff(like.bounds),
        split_rows(rows[order], like.bounds),
        np.split(codes, np.searchsorted(rows[order], like.bounds[1:-1])),
        strict=True,
    )
    table = Sharded(like.bounds, [Mapped(_marked, (), (*part, names)) for part in parts])
    return {
        "suspect": Column(table, "suspect", np.dtype(bool)),
        "suggested_label": Column(table, "suggested_label", names.dtype),
    }


def _if_confident(table: Table, least: float, blank: np.ndarray) -> Table:
    return {
        "labels": np.where(table["confidence"] < least, blank, table["labels"].astype(blank.dtype))
    }


def blank_below_confidence(
    results: Results, classes: np.ndarray, least: float
) -> tuple[Results, int]:
    """With a blank label wherever the confidence is below `least`, and how many those are."""
    confidence = as_table(results["confidence"], "confidence")
    blank = with_blank(classes)[-1:]
    count = sum(int((shard.read()["confidence"] < least).sum()) for shard in confidence.shards)
    table = side_by_side(as_table(results["labels"], "labels"), confidence).map(
        _if_confident, least, blank
    )
    return results | {"labels": Column(table, "labels", blank.dtype)}, count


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
