"""Which preparation the evidence calls for, if any. docs/preparing.md gives the rules."""

import numpy as np

from scalefme import constants
from scalefme.data.messages import listed
from scalefme.data.scales import have_one_unit, range_ratio
from scalefme.data.sources import DataSource
from scalefme.data.texts import are_pictures, is_family, is_prose
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.prepare.counts import are_counts
from scalefme.prepare.pictures import locate_picture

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


def content_column(source: DataSource, sample: Table, kind: str) -> str | None:
    """The column that holds the text, or the pictures' paths."""
    raw = source.raw
    test = are_pictures if kind == "images" else is_prose
    found = [name for at, name in enumerate(raw.names) if test(sample["texts"][:1000, at].tolist())]
    named = [name for name in raw.names if name.casefold().strip() == "text"] * (kind == "text")
    if len(raw.usable) == 1 and not source.shape[1] and (kind == "text" or raw.usable[0] in found):
        return raw.usable[0]
    if len(found := named or found) > 1:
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
    if _is_embedding(X, names):
        return None
    if raw.usable:
        if X.shape[1] <= _MOST_BESIDE_PICTURES and (
            name := content_column(source, sample, "images")
        ):
            fs, path = locate_picture(raw.folder, sample["texts"][0, raw.names.index(name)])
            if not X.shape[1] or fs.exists(path):
                return "images"
        is_named = "text" in (name.casefold().strip() for name in raw.usable)
        if is_named or (not X.shape[1] and content_column(source, sample, "text")):
            return "text"
        return "table"
    if have_one_unit(X) and not raw.flaw and not np.isnan(X).any():
        return None
    is_sparse = X.shape[1] >= _LEAST_GENES_IN_A_TABLE and np.mean(X == 0) > 0.5
    return "counts" if is_sparse and are_counts(X) else "table"
