"""The table of all labels that the page offers for download, as `export` would write it."""

import shutil
from pathlib import Path

import numpy as np

from scalefme.data.columns import Results
from scalefme.data.sources import DataSource
from scalefme.engine.storage.filesystems import stamp_of
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.io.export.answers import Extras, answer_columns
from scalefme.io.export.own_columns import OwnColumns, own_columns
from scalefme.io.export.result_files import check_format, write_results
from scalefme.io.readers.formats import TABLE_FORMATS, format_of
from scalefme.web.saving.page_audit import PageAudit
from scalefme.web.view import View

_ANSWERS = ("labels", "confidence", "values", "intervals")


def _widened(labels: np.ndarray, own: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A matrix of several labels, with a column for each of the `classes`."""
    return labels @ (own[:, None] == classes)


def _as_certified(now: Table, audit: PageAudit) -> Table:
    """The promise is of the guesses that were audited, so an accepted row keeps that one.

    If a person has since labelled it otherwise, it has their label, and is no longer accepted.
    """
    judge, then = audit.population.judge, dict(audit.population.results)
    assert audit.certificate
    if "labels" in now and now["labels"].ndim > 1:
        earlier = np.array([audit.names.get(n, n) for n in audit.drawn["classes"].tolist()], str)
        then["labels"] = _widened(np.asarray(then["labels"]), earlier, now["classes"])
    is_given, accepted = judge.is_given(now), np.array(audit.certificate.accepted)
    if "values" in now:
        low, high = np.asarray(then["intervals"]).T
        agrees = (low <= now["values"]) & (now["values"] <= high)
    else:
        agrees = (then["labels"] == now["labels"]).reshape(len(accepted), -1).all(axis=1)
    is_kept = accepted & ~is_given
    kept = {n: np.where(is_kept, np.asarray(then[n]).T, now[n].T).T for n in _ANSWERS if n in now}
    return now | kept | {"accepted": accepted & (agrees | ~is_given)}


def _input_columns(source: DataSource) -> OwnColumns | None:
    is_table = source.path and format_of(source.path) in TABLE_FORMATS
    if not is_table and not source.path.lower().endswith(".h5ad"):
        return None
    if stamp_of(source.path) != source.stamp:
        raise InputError(f"{source.path} has changed since the page began: leave out its columns.")
    return own_columns(source.path, source.choices, source.origin.get("ids"))


def write_download(
    folder: Path, suffix: str, source: DataSource, view: View, audit: PageAudit | None, keep: bool
) -> Path:
    """With the input's columns, if it should `keep` them and has any. A zarr store is zipped."""
    check_format(path := str(folder / f"all-labels.{suffix}"))
    table = view.columns()
    if audit and audit.certificate:
        table = _as_certified(table, audit)
    classes = table.pop("classes")
    results: Results = {**table, "given": view.given()}
    results["suspect"] = np.isin(np.arange(source.shape[0]), list(view.suspects))
    if source.ids:
        results["ids"] = source.ids
    own = _input_columns(source) if keep and suffix != "zarr" else None
    if keep and not own and suffix != "zarr" and source.raw.texts:  # as `convert` has kept them
        own = columns_of_texts(source)
    write_results(path, answer_columns(results, classes, Extras(), path)[0], False, classes, own)
    return Path(shutil.make_archive(path, "zip", path) if suffix == "zarr" else path)


def columns_of_texts(source: DataSource) -> OwnColumns:
    """Those that a converted store, or a folder of pictures, has."""
    import pyarrow as pa

    assert source.raw.texts
    shards, names = source.raw.texts.table.shards, list(source.raw.names)
    batches = (
        [pa.chunked_array([cells], pa.string()) for cells in shard.read()["texts"].T.tolist()]
        for shard in shards
    )
    return OwnColumns(names, [False] * len(names), batches)
