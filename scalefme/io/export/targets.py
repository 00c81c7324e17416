"""The columns of an export for several labels a row, and for numbers."""

import numpy as np

from scalefme.data.columns import Column, Results, as_table
from scalefme.data.targets.tags import tag_answers, tag_text
from scalefme.engine.shards import side_by_side
from scalefme.engine.tables import Table

_RENAMED = {"values": "value", "given": "given_value", "suggested_label": "suggested_value"}


def _joined(table: Table, classes: np.ndarray, least: float, as_lists: bool) -> Table:
    Y = np.where(table["confidence"][:, None] < least, -1, table["Y"])
    answers = tag_answers(Y, classes)
    cells = (
        (None if a is None else list(a) for a in answers) if as_lists else map(tag_text, answers)
    )
    return {"cells": np.fromiter(cells, object, len(Y))}


def with_tags_joined(
    results: Results, classes: np.ndarray, least: float, as_lists: bool
) -> Results:
    """One cell for each row's labels, which is blank if their confidence is below `least`."""
    found = dict(results)
    confidence = as_table(results["confidence"], "confidence")
    for name in results.keys() & {"labels", "given", "suggested_label"}:
        table = side_by_side(as_table(results[name], "Y"), confidence)
        own = (least, as_lists) if name == "labels" else (0, False)
        found[name] = Column(table.map(_joined, classes, *own), "cells", np.dtype(object))
    return found


def _one_column(table: Table, at: int) -> Table:
    return {"cells": table["Y"].reshape(len(table["Y"]), -1)[:, at]}


def with_values_named(results: Results) -> Results:
    """With "value", "low" and "high", and one column for each other number."""

    def column(name: str, at: int = 0) -> Column:
        return Column(as_table(results[name], "Y").map(_one_column, at), "cells", np.dtype(float))

    others = {name: own for name, own in results.items() if name not in (*_RENAMED, "intervals")}
    renamed = {new: column(name) for name, new in _RENAMED.items() if name in results}
    return others | renamed | {"low": column("intervals"), "high": column("intervals", 1)}
