"""Which preparation the evidence calls for, if any. docs/preparing.md gives the rules."""

import numpy as np

from scalefme.data.messages import listed
from scalefme.data.scales import have_one_unit
from scalefme.data.sources import DataSource
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.prepare.counts import are_counts
from scalefme.prepare.parts import parts_of
from scalefme.schema.texts import folded

_LEAST_GENES_IN_A_TABLE = 200


def content_column(source: DataSource, kind: str) -> str:
    """The one column that holds the text, or the pictures."""
    raw = source.raw
    wanted = "picture" if kind == "images" else "text"
    found = [name for name in raw.usable if raw.schema[name].kind == wanted]
    found = found or [name for name in raw.names if raw.schema[name].kind == wanted]
    if kind == "text" and not found and len(raw.usable) == 1:
        return raw.usable[0]
    given = [name for name in found if raw.schema[name].given]
    named = [name for name in found if folded(name) == "text"]
    if len(found := given or named or found) != 1:
        several = f"several columns of {kind}, {listed(found)}" if found else f"no column of {kind}"
        raise InputError(f"X has {several}: name one with open_dataset(text=...).")
    return found[0]


def _is_lone_text(source: DataSource, sample: Table) -> bool:
    """A column that is alone, and too varied for categories, is text whatever it looks like."""
    raw = source.raw
    if source.shape[1] or len(raw.usable) != 1:
        return False
    column = raw.schema[raw.usable[0]]
    cells = sample["texts"][:, raw.names.index(raw.usable[0])]
    return column.kind == "category" and not column.given and 2 * len(set(cells)) > len(cells)


def choose_kind(source: DataSource, sample: Table) -> str | None:
    raw = source.raw
    X = sample["X"]
    if raw.kind == "cells":
        return "counts" if are_counts(X) else None
    first, *others = parts_of(source, sample)
    if others:
        return "row"
    if first.kind != "table":
        return None if first.kind == "vector" else first.kind
    if raw.usable:
        return "text" if _is_lone_text(source, sample) else "table"
    units = {column.unit for column in raw.schema.values()}
    if have_one_unit(X) and len(units) < 2 and not raw.flaw and not np.isnan(X).any():
        return None
    is_sparse = X.shape[1] >= _LEAST_GENES_IN_A_TABLE and np.mean(X == 0) > 0.5
    return "counts" if is_sparse and are_counts(X) else "table"
