"""The parts of a row that are prepared apart: its table, and each text, picture and vector."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scalefme import constants
from scalefme.data.columns import Column
from scalefme.data.scales import have_one_unit, range_ratio
from scalefme.data.sources import DataSource
from scalefme.engine.resources import Resources
from scalefme.engine.shards import side_by_side
from scalefme.engine.tables import Table, dense
from scalefme.schema.texts import is_family

_LEAST_EMBEDDING_COLUMNS = 16
_KINDS = {"text": "text", "picture": "images", "vector": "vector", "integers": "vector"}


class Part(NamedTuple):
    kind: str  # "table", "vector", "text" or "images"
    name: str  # for people
    numbers: list[str] | None  # its columns of X, or None for all of an X that has no names
    texts: list[str]  # its other columns, which beside a vector may be numbers too


def is_embedding(X: np.ndarray, names: list[str]) -> bool:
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


def _embeddings(X: np.ndarray, names: list[str]) -> list[list[str]]:
    """The groups of columns that are one vector each, as e0 to e383 are."""
    families = defaultdict(list)
    for at, name in enumerate(names):
        families[re.sub(r"\d+", "0", name)].append(at)
    # A few numbered columns among others are more likely a survey's questions.
    least = min(2 * _LEAST_EMBEDDING_COLUMNS, 0.9 * len(names))
    groups = ((own, [names[at] for at in own]) for own in families.values() if len(own) >= least)
    found = [group for own, group in groups if is_embedding(X[:, own], group)]
    return found or ([names] if is_embedding(X, names) else [])


def parts_of(source: DataSource, sample: Table) -> list[Part]:
    """The table, if there is one, comes first."""
    raw = source.raw
    parts = []
    numbers: list[str] | None = []
    if source.names is not None:
        groups = _embeddings(dense(sample["X"]), numbers := source.names.tolist())
        parts = [Part("vector", f"{own[0]!r} to {own[-1]!r}", own, []) for own in groups]
        grouped = {name for own in groups for name in own}
        numbers = [name for name in numbers if name not in grouped]
    elif key := source.origin.get("features"):
        parts = [Part("vector", repr(key), None, [])]
    elif source.shape[1]:
        numbers = None
    kinds = {name: _KINDS.get(raw.schema[name].kind) for name in raw.usable}
    parts += [Part(kind, repr(name), [], [name]) for name, kind in kinds.items() if kind]
    others = [name for name, kind in kinds.items() if not kind]
    return (
        [Part("table", "the table", numbers, others), *parts] if others or numbers != [] else parts
    )


def _numbers_of(
    table: Table, places: list[int] | None, written: list[int], is_vector: bool
) -> Table:
    X = table["X"] if places is None else dense(table["X"][:, places])
    if written and is_vector:
        return {"X": np.array(list(map(json.loads, table["texts"][:, written[0]])), np.float32)}
    if written:
        cells = table["texts"][:, written]
        return {"X": np.hstack([X, np.where(cells == "", "nan", cells).astype(float)])}
    return {"X": X}


def narrowed(source: DataSource, part: Part) -> DataSource:
    """The source as if it had only the columns of `part`."""
    raw = source.raw
    written = [name for name in part.texts if not raw.schema[name].is_text]
    usable = tuple(name for name in part.texts if name not in written)
    raw = replace(raw, usable=usable, left_out={}, flaw=raw.flaw or "It has no numbers.")
    if part.kind in ("text", "images"):
        return replace(source, raw=raw)
    table = source.shards(Resources.available())
    if written and raw.texts:
        table = side_by_side(table, raw.texts.table)
    known = {name: at for at, name in enumerate(() if source.names is None else source.names)}
    places = None if part.numbers is None else [known[name] for name in part.numbers]
    at = list(map(raw.names.index, written))
    table = table.map(_numbers_of, places, at, part.kind == "vector")
    first = table.shards[0].read()["X"]
    X = Column(table, "X", first.dtype, first.shape[1:], source.sparse and places is None)
    is_named = part.numbers is not None and part.kind == "table"
    return replace(
        source,
        data=X,
        shape=X.shape,
        dtype=X.dtype,
        sparse=X.sparse,
        row_bytes=8.0 * max(1, X.shape[1]),
        names=np.array([*(part.numbers or ()), *written], object) if is_named else None,
        raw=raw,
    )
