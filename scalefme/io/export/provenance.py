"""Knowing the fitted rows again, so that answers are never put beside other rows."""

import os
import warnings
import zlib
from typing import Any

import numpy as np

from scalefme.data.columns import values_at
from scalefme.data.ids import UNKNOWN, find_rows
from scalefme.data.sources import DataSource
from scalefme.data.statistics import checksum, row_hashes
from scalefme.engine.job import RunOptions
from scalefme.engine.resources import Resources
from scalefme.engine.shuffle import for_each_shard
from scalefme.engine.storage.filesystems import absolute_url, stamp_of
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.io.readers.dispatch import open_file
from scalefme.io.readers.options import ReadOptions

_WITNESSES, _WITNESS_RUNS = 50, 4  # cells in a run, and runs of them
_TOP_GENES, _LEAST_GENES = 12, 30


def _sum_of_numbers(table: Table, start: int) -> int:
    return checksum(row_hashes(table["X"]), start)


def _sum_of_texts(table: Table, start: int) -> int:
    hashes = [zlib.crc32("\0".join(row).encode()) for row in table["texts"].tolist()]
    return checksum(np.array(hashes, np.uint64), start)


def _fingerprint(source: DataSource) -> str:
    """For numbers alone, it is that of `Statistics`."""
    sums = []
    if source.shape[1]:
        sums += for_each_shard(_sum_of_numbers, source.shards(Resources.available()))
    if source.raw.texts:
        sums += for_each_shard(_sum_of_texts, source.raw.texts.table)
    return f"{source.shape[0]}x{source.shape[1]}-{sum(sums) % 2**64:016x}"


def _signatures(source: DataSource, rows: np.ndarray) -> list[int]:
    """Of genes, the order of a cell's highest, which normalising and filtering leave as it is."""
    X = values_at(source.shards(Resources.available()), "X", rows)
    if source.raw.kind != "cells" or X.shape[1] < _LEAST_GENES:
        return [zlib.crc32(row.astype(np.float32).tobytes()) for row in X]
    names = np.asarray(source.names, str)
    by_name = np.argsort(names)
    tops = np.argsort(-X[:, by_name].astype(np.float32), axis=1, kind="stable")[:, :_TOP_GENES]
    return [zlib.crc32(" ".join(own).encode()) for own in names[by_name][tops].tolist()]


def _witnesses(source: DataSource) -> dict[str, int]:
    """The signatures of some cells, by their ids."""
    is_annotated = source.raw.kind == "cells" or source.origin.get("features", "")[:5] == "obsm/"
    if not is_annotated or source.ids is None or hasattr(source.data, "dask"):
        return {}
    starts = np.linspace(0, max(0, source.shape[0] - _WITNESSES), _WITNESS_RUNS).astype(int)
    rows = np.unique((starts[:, None] + np.arange(_WITNESSES)).clip(max=source.shape[0] - 1))
    ids = values_at(source.ids.table, "ids", rows).tolist()
    return dict(zip(map(str, ids), _signatures(source, rows), strict=True))


def provenance_of(source: DataSource, fingerprint: str | None = None) -> dict[str, Any]:
    """Plain values for a model's notes. `fingerprint` is that of the rows after any preparation.

    Only a local path is kept: a URL may hold a secret, and a stored model must not call one.
    """
    raw = source.raw.original or source
    found: dict[str, Any] = {"witnesses": _witnesses(raw)}
    if fingerprint and raw.path:
        is_plain = raw is source and not raw.raw.texts
        found["fingerprint"] = fingerprint if is_plain else _fingerprint(raw)
        found["choices"] = raw.choices
        if raw.stamp and "://" not in (path := absolute_url(raw.path)):
            found |= {"path": path, "stamp": raw.stamp}
    return found


def fitted_file(provenance: dict[str, Any], path: str | None) -> str | None:
    """`path`, or else the file of the fit if it is still there."""
    own = provenance.get("path", "")
    return path or (own if os.path.isabs(own) and os.path.exists(own) else None)


def check_fitted_rows(provenance: dict[str, Any], path: str, remedy: str) -> None:
    """Refuse a file whose rows are not those of the fit. Its labels may have changed."""
    if path == provenance.get("path") and stamp_of(path) == provenance["stamp"]:
        return
    with warnings.catch_warnings(action="ignore"):  # which the fit has given
        try:
            source = open_file(path, ReadOptions(**provenance["choices"]))
        except InputError as error:
            raise InputError(f"{path} has changed since the fit: {error} {remedy}") from None
    with RunOptions().job(source.n_bytes, source.shape[0]):
        found = _fingerprint(source)
    if found != provenance["fingerprint"]:
        before = int(provenance["fingerprint"].partition("x")[0])
        counts = f": it has {source.shape[0]:,} rows, and had {before:,}"
        raise InputError(
            f"The rows of {path} are not those of the fit{counts * (before != source.shape[0])}. "
            f"{remedy}"
        )


def has_witnesses(source: DataSource, witnesses: dict[str, int]) -> bool:
    """Whether the cells of `source` that have the ids of `witnesses` are, in the main, those."""
    assert source.ids
    rows = find_rows(list(witnesses), source.ids.table, source.shape[0])
    if not (is_here := rows != UNKNOWN).any():
        return True
    expected = np.array(list(witnesses.values()))[is_here]
    return bool(np.mean(_signatures(source, rows[is_here]) == expected) >= 0.5)
