"""What a report needs of the fitted rows, read a shard at a time."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from scalefme.core.estimator import Estimator
from scalefme.data.columns import as_table, values_at
from scalefme.data.targets.cells import known_rows
from scalefme.engine.shards import side_by_side
from scalefme.engine.tables import Table


def has_targets(model: Estimator) -> bool:
    """Whether it gives several labels a row, or a number."""
    return hasattr(model, "_as_texts")


def is_blank(labels: np.ndarray) -> np.ndarray:
    if labels.ndim > 1:
        return ~known_rows(labels)
    return labels == ("" if labels.dtype.kind in "OU" else -1)


def count_rows(model: Estimator) -> int:
    return next((column.shape[0] for column in model._per_row.values()), 0)


def _scan(model: Estimator, *names: str) -> Iterator[Table]:
    table = side_by_side(*(as_table(model._per_row[n], n) for n in names if n in model._per_row))
    for shard, start, stop in zip(table.shards, table.bounds, table.bounds[1:], strict=False):
        yield shard.read() | {"row": np.arange(start, stop)}


def rows_at(model: Estimator, rows: np.ndarray, *names: str) -> Table:
    """Those of the columns that the model has, in the order of `rows`."""
    names = tuple(name for name in names if name in model._per_row)
    found = {name: values_at(as_table(model._per_row[name], name), name, rows) for name in names}
    return {"ids": rows} | found


def class_counts(model: Estimator, name: str) -> Counter:
    """The rows of each class in the column `name`. Unlabelled ones count under None."""
    counts: Counter = Counter()
    for block in _scan(model, name) if name in model._per_row else ():
        if block[name].ndim > 1:
            names = vars(model)["classes_"].tolist()
            counts.update(dict(zip(names, (block[name] > 0).sum(axis=0).tolist(), strict=True)))
            continue
        classes, sizes = np.unique(block[name], return_counts=True)
        keys = np.where(is_blank(classes), np.array(None), classes).tolist()
        counts.update(dict(zip(keys, sizes.tolist(), strict=True)))
    return counts


def sample(model: Estimator, size: int) -> np.ndarray:
    """Random rows. Up to a tenth of them are labelled ones, which would rarely be drawn."""
    rng = np.random.default_rng(0)
    n_rows = count_rows(model)
    known = np.zeros(0, np.int64)
    for block in _scan(model, "given") if "given" in model._per_row else ():
        known = np.append(known, block["row"][~is_blank(block["given"])])
        if len(known) > size // 10:
            known = known[:0]
            break
    return np.union1d(known, rng.choice(n_rows, min(n_rows, size - len(known)), replace=False))
