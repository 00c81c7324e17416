"""Which preparation the evidence calls for, if any. docs/preparing.md gives the rules."""

import numpy as np

from scalefme import constants
from scalefme.data.messages import listed
from scalefme.data.scales import have_one_unit, range_ratio
from scalefme.data.sources import DataSource
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.prepare.counts import are_counts
from scalefme.prepare.pictures import picture_exists
from scalefme.schema.texts import folded, is_family

_LEAST_EMBEDDING_COLUMNS, _LEAST_GENES_IN_A_TABLE, _MOST_BESIDE_PICTURES = 16, 200, 3


def _is_embedding(X: np.ndarray, names: list[str]) -> bool:
    """Many columns of one kind. Numbered ones may differ more, as a network's often do."""
    if X.shape[1] < _LEAST_EMBEDDING_COLUMNS:
        return False
    if not is_family(names):
        return X.shape[1] > 4 * _LEAST_EMBEDDING_COLUMNS and have_one_unit(X)
    is_alike = (
        X.shape[1] >= 2 * _LEAST_EMBEDDING_COLUMNS
        and range_ratio(X) <= constants.ONE_UNIT_RANGES**2
    )
    return is_alike or have_one_unit(X)


def content_column(source: DataSource, kind: str) -> str | None:
    """The column that holds the text, or the pictures."""
    raw = source.raw
    wanted = "picture" if kind == "images" else "text"
    found = [name for name in raw.names if raw.schema[name].kind == wanted]
    if len(raw.usable) == 1 and not source.shape[1]:
        column = raw.schema[name := raw.usable[0]]
        if name in found or (kind == "text" and column.kind == "category" and not column.given):
            return name
    given = [name for name in found if raw.schema[name].given]
    named = [name for name in found if folded(name) == "text"]
    if len(found := given or named or found) > 1:
        raise InputError(
            f"X has several columns of {kind}, {listed(found)}: use open_dataset(text=...)."
        )
    return found[0] if found else None


def choose_kind(source: DataSource, sample: Table) -> str | None:
    raw = source.raw
    X = sample["X"]
    if raw.kind == "cells":
        return "counts" if are_counts(X) else None
    names = [] if source.names is None else source.names.tolist()
    given = {raw.schema[name].kind for name in raw.usable if raw.schema[name].given}
    if _is_embedding(X, names) and not given:
        return None
    if raw.usable:
        is_alone = X.shape[1] <= _MOST_BESIDE_PICTURES or "picture" in given
        name = content_column(source, "images") if is_alone else None
        first = sample["texts"][0, raw.names.index(name)] if name else ""
        if name and (not X.shape[1] or picture_exists(raw.folder, first)):
            return "images"
        is_named = "text" in given or "text" in map(folded, raw.usable)
        if is_named or (not X.shape[1] and content_column(source, "text")):
            return "text"
        return "table"
    units = {column.unit for column in raw.schema.values()}
    if have_one_unit(X) and len(units) < 2 and not raw.flaw and not np.isnan(X).any():
        return None
    is_sparse = X.shape[1] >= _LEAST_GENES_IN_A_TABLE and np.mean(X == 0) > 0.5
    return "counts" if is_sparse and are_counts(X) else "table"
