"""Clustering accuracy and NMI, from a contingency table that is summed over shards."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.special import entr

from scalefme.data.aliases import Data, PathLike
from scalefme.data.labels import UNLABELLED, Labels, encode_labels
from scalefme.engine.execution import map_reduce
from scalefme.engine.job import Job
from scalefme.engine.shards import Sharded
from scalefme.engine.tasks import Blocks
from scalefme.errors import InputError
from scalefme.io.opening import label_table


def _count_pairs(truth: np.ndarray, found: np.ndarray, shape: tuple[int, int]) -> Any:
    known = truth != UNLABELLED
    pairs = truth[known], found[known] + 1
    return sparse.coo_array((np.ones(known.sum(), np.int64), pairs), shape=shape).tocsr()


def _count_equal(
    codes: np.ndarray, found: np.ndarray, weights: np.ndarray | float, classes: np.ndarray
) -> tuple:
    if (classes.dtype.kind == "U") != (found.dtype.kind in "UO"):
        raise InputError("y must hold text or numbers as the fitted classes do.")
    known = codes != UNLABELLED
    weights = np.broadcast_to(weights, len(codes))[known]
    return weights @ (classes[codes[known]] == found[known]), weights.sum()


def accuracy(job: Job, truth: Labels, predicted: Sharded, sample_weight: Data) -> float:
    """The share of the labelled rows whose class is the one `predicted` ("y")."""
    bounds = truth.table.bounds
    weights = Blocks([1.0] * len(truth.table.shards))
    if sample_weight is not None:
        values = np.asarray(sample_weight, float)
        if values.shape != (bounds[-1],) or not np.isfinite(values).all():
            raise InputError(f"sample_weight must hold a number for each of the {bounds[-1]} rows.")
        weights = job.readable_by_workers(Sharded.of({"w": values}).recut(bounds)).blocks["w"]
    found = job.readable_by_workers(predicted.recut(bounds)).blocks["y"]
    right, total = map_reduce(
        _count_equal, truth.table.blocks["code"], found, weights, truth.classes
    )
    if not total:
        raise InputError("sample_weight is 0 on every labelled row.")
    return float(right / total)


def _contingency(y_true: Data, y_pred: Data, workdir: PathLike | None) -> Any:
    """Rows are classes. Columns are clusters, after a first one for the rows that are in none."""
    with Job(sum(getattr(y, "nbytes", math.inf) for y in (y_true, y_pred)), workdir) as job:
        tables = label_table(job, y_true), label_table(job, y_pred)
        if len(tables[0]) != len(tables[1]):
            raise InputError(
                f"y_true and y_pred have different lengths: {len(tables[0])} and {len(tables[1])}."
            )
        truth = encode_labels(job, tables[0], 1)
        found = encode_labels(job, tables[1], 0)
        return map_reduce(
            _count_pairs,
            truth.table.blocks["code"],
            found.table.recut(truth.table.bounds).blocks["code"],
            (len(truth.classes), len(found.classes) + 1),
        )


def clustering_accuracy(y_true: Data, y_pred: Data, *, workdir: PathLike | None = None) -> float:
    """The share of rows that are right under the best one-to-one matching of clusters to classes.

    Parameters
    ----------
    y_true, y_pred : arrays, Dask arrays, zarr arrays or paths, of shape (n,)
        Rows that are unlabelled in y_true are left out. Those unlabelled in y_pred are wrong.
    workdir : path or URL, optional
        Scratch space that every worker can reach.

    Returns
    -------
    float

    Examples
    --------
    >>> import scalefme
    >>> scalefme.evaluation.clustering_accuracy([0, 0, 1, 1], [5, 5, 5, 2])
    0.75
    """
    table = _contingency(y_true, y_pred, workdir).toarray()
    clusters = table[:, 1:]
    return float(clusters[linear_sum_assignment(clusters, maximize=True)].sum() / table.sum())


def nmi(y_true: Data, y_pred: Data, *, workdir: PathLike | None = None) -> float:
    """Mutual information, divided by the larger of the two entropies.

    Parameters
    ----------
    y_true, y_pred, workdir
        As in `clustering_accuracy`. Rows unlabelled in y_pred form one cluster.

    Returns
    -------
    float

    Examples
    --------
    >>> import scalefme
    >>> round(scalefme.evaluation.nmi([0, 0, 1, 1], [5, 5, 2, 2]), 6)
    1.0
    """
    table = _contingency(y_true, y_pred, workdir)
    classes, clusters, joint = (
        entr(counts / counts.sum()).sum()
        for counts in (table.sum(axis=1), table.sum(axis=0), table.data)
    )
    larger = max(classes, clusters)
    return float(np.clip((classes + clusters - joint) / larger, 0, 1)) if larger else 1.0
