"""Genes are matched by name. Two samples that were filtered apart never have quite the same."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from scalefme.data.arrays import made_unique
from scalefme.data.columns import Column
from scalefme.data.messages import listed
from scalefme.data.sources import DataSource
from scalefme.engine.progress import warn
from scalefme.engine.resources import Resources
from scalefme.engine.tables import Table
from scalefme.errors import InputError

_MOST_MISSING = 0.2  # of the genes that the model uses


def _as_fitted(table: Table, order: np.ndarray, means: np.ndarray) -> Table:
    is_present = order >= 0
    X = sparse.csr_array(sparse.csr_array(table["X"])[:, order].multiply(is_present))
    known = means * is_present
    # A missing gene gets its fitted mean, in proportion to how deeply the cell was sequenced.
    is_counted = known.min() >= 0 and known.any()
    depths = X @ (known > 0) / known.sum() if is_counted else np.ones(X.shape[0])
    filling = sparse.csr_array(depths[:, None]) @ sparse.csr_array((means - known)[None])
    if not (X.data % 1).any():  # counts must stay whole, to be known for counts
        filling.data = filling.data.round()
    X = X + filling
    return {"X": X if sparse.issparse(table["X"]) else X.toarray()}


def with_fitted_genes(
    source: DataSource, names: list[str], used: np.ndarray | None, usual: list[list] | None
) -> DataSource:
    """`used` are the places of the genes that count, and `usual` has some places and means."""
    assert source.names is not None
    places = {name: at for at, name in enumerate(made_unique(source.names.tolist()))}
    by_case = {name.casefold(): at for name, at in places.items()}
    wanted = made_unique(names)
    order = np.array([places.get(name, by_case.get(name.casefold(), -1)) for name in wanted])
    if not len(missing := np.flatnonzero(order < 0)):
        spelled = source.names.copy()
        spelled[order] = wanted
        return replace(source, names=spelled)
    counted = order if used is None else order[used]
    lacks = f"lacks {len(missing):,} of the {len(names):,} fitted genes"
    examples = listed([names[at] for at in missing], 4)
    if np.mean(counted < 0) > _MOST_MISSING:
        raise InputError(
            f"X {lacks}, such as {examples}; its own begin with {listed(list(places)[:3])}. At "
            f"most {_MOST_MISSING:.0%} of those that the model uses may be missing: name them "
            "alike, or fit on the genes that both have."
        )
    warn(f"{source.path or 'X'} {lacks}, which get their fitted means: {examples}.")
    means = np.zeros(len(names))
    if usual:
        means[usual[0]] = usual[1]
    table = source.shards(Resources.available()).map(_as_fitted, order, means)
    X = Column(table, "X", np.dtype(float), (len(names),), source.sparse)
    return replace(source, data=X, shape=X.shape, dtype=X.dtype, names=np.array(names, object))
