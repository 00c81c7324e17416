"""Several sources, as one whose rows follow each other."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from scalefme.data.arrays import in_order
from scalefme.data.columns import Column, as_table, column_of, renamed
from scalefme.data.messages import listed
from scalefme.data.sources import DataSource
from scalefme.engine.resources import Resources
from scalefme.engine.shards import Sharded
from scalefme.engine.tables import Table, dense
from scalefme.errors import InputError


def _cast(table: Table, name: str, dtype: np.dtype, as_sparse: bool) -> Table:
    values = table[name]
    if dtype.kind in "OU" and values.dtype.kind not in "OU":
        return {
            name: np.where(values == -1, "", values.astype(str))
            if name == "y"
            else values.astype(str)
        }
    if dtype.kind in "OU":
        return table
    return {name: (sparse.csr_array(values) if as_sparse else dense(values)).astype(dtype)}


def _joined(columns: list[Column], name: str) -> Column:
    kinds = [column.dtype for column in columns]
    dtype = np.dtype(object) if any(kind.kind in "OU" for kind in kinds) else np.result_type(*kinds)
    parts = [
        as_table(column, name).map(_cast, name, dtype, columns[0].sparse) for column in columns
    ]
    bounds = np.cumsum([0, *np.concatenate([np.diff(part.bounds) for part in parts])])
    table = Sharded(bounds, [shard for part in parts for shard in part.shards])
    return replace(columns[0], table=table, name=name, dtype=dtype)


def _texts_at(table: Table, order: list[int]) -> Table:
    return {"texts": table["texts"][:, order]}


def _like(source: DataSource, first: DataSource) -> DataSource:
    """With its columns in the order of the first."""
    own, wanted = ({*(() if s.names is None else s.names), *s.raw.usable} for s in (source, first))
    if odd := sorted(own ^ wanted):
        raise InputError(f"{source.path} and {first.path} differ in the columns {listed(odd)}.")
    source = source if first.names is None else in_order(source, first.names.tolist())
    if source.shape[1:] != first.shape[1:] or set(source.raw.usable) != set(first.raw.usable):
        raise InputError(
            f"{source.path} has {source.shape[1]} features, and {first.path} {first.shape[1]}."
        )
    if bool(source.ids) != bool(first.ids):
        raise InputError(f"Of {first.path} and {source.path}, only one has ids.")
    if source.graph is not None:
        raise InputError(f"{source.path} comes with a graph, which cannot be joined to others.")
    return source


def join_sources(sources: list[DataSource]) -> DataSource:
    """Rows from a source without labels are unlabelled."""
    first = sources[0]
    resources = Resources.available()
    sources = [_like(source, first) for source in sources]
    X = _joined(
        [Column(s.shards(resources), "X", s.dtype, s.shape[1:], s.sparse) for s in sources], "X"
    )

    def labels(role: str) -> Column | None:
        found = [getattr(source, role) for source in sources]
        blanks = (column_of(np.full(source.shape[0], -1, np.int8), "y") for source in sources)
        return (
            _joined([a or b for a, b in zip(found, blanks, strict=True)], "y")
            if any(found)
            else None
        )

    def answers(source: DataSource) -> Column:
        if tuple(source.raw.tags) != tuple(first.raw.tags):
            raise InputError(f"{source.path} and {first.path} differ in their columns of labels.")
        own = source.answers or source.y or column_of(np.full(source.shape[0], "", object), "y")
        return renamed(own, "answers")

    has_answers = any(source.answers or not source.y for source in sources) and labels("y")
    names = [name for name in first.raw.names if all(name in s.raw.names for s in sources)]
    texts = []
    for raw in (source.raw for source in sources if names):
        assert raw.texts
        table = raw.texts.table.map(_texts_at, list(map(raw.names.index, names)))
        texts.append(replace(raw.texts, table=table, row_shape=(len(names),)))
    flaw = next((source.raw.flaw for source in sources if source.raw.flaw), "")
    raw = replace(
        first.raw, texts=_joined(texts, "texts") if names else None, names=tuple(names), flaw=flaw
    )
    ids = first.ids and _joined([source.ids for source in sources if source.ids], "ids")
    return replace(
        first,
        data=X,
        shape=X.shape,
        dtype=X.dtype,
        y=labels("y"),
        answers=_joined(list(map(answers, sources)), "answers") if has_answers else None,
        batch=labels("batch"),
        ids=ids,
        raw=raw,
    )
