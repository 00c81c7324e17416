"""Batches: rows from several sources, each moved by an offset of its own.

A linear score then differs between batches by a constant, and the graph hardly joins them. So each
batch's scores are given the mean and deviation that they have where the labels are.
"""

from dataclasses import dataclass, replace

import numpy as np

from scalefme.data.labels import UNLABELLED
from scalefme.engine.execution import map_reduce
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.evaluation.kmeans import cluster_sums
from scalefme.fme.blockwise import map_once
from scalefme.fme.compact import Compact
from scalefme.fme.predictors.batches import LEAST_ROWS
from scalefme.fme.training.context import Training


def _batch_sizes(batches: np.ndarray, codes: np.ndarray, count: int) -> tuple:
    labelled = batches[codes != UNLABELLED]
    return np.bincount(batches, minlength=count), np.bincount(labelled, minlength=count)


def _batch_sums(values: np.ndarray, batches: np.ndarray, codes: np.ndarray, count: int) -> tuple:
    free = codes == UNLABELLED
    sums, sizes = cluster_sums(values[free].astype(np.float64), batches[free], count)
    return sums, sizes, np.bincount(batches[~free], minlength=count)


def _batch_squares(
    values: np.ndarray, batches: np.ndarray, codes: np.ndarray, means: np.ndarray
) -> np.ndarray:
    squares = np.square(values - means[batches]).sum(axis=1) * (codes == UNLABELLED)
    return np.bincount(batches, squares, len(means))


def _aligned(
    values: np.ndarray,
    batches: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    mean: np.ndarray,
) -> np.ndarray:
    return ((values - means[batches]) * factors[batches, None] + mean).astype(values.dtype)


@dataclass(frozen=True, eq=False)
class Batches:
    """Each row's batch, from 0 to `count` - 1."""

    codes: Blocks
    count: int

    def sizes(self, label_codes: Blocks) -> tuple[np.ndarray, np.ndarray]:
        """Each batch's number of rows, and of labels."""
        return map_reduce(_batch_sizes, self.codes, label_codes, self.count)

    def has_unlabelled(self, label_codes: Blocks) -> bool:
        """Whether some batch of more than a few rows holds no label."""
        n_rows, n_labels = self.sizes(label_codes)
        return bool(((n_rows >= LEAST_ROWS) & (n_labels == 0)).any())

    def align(self, values: Blocks, label_codes: Blocks, rescale: bool) -> Blocks:
        """`values` with the same mean in each batch and, with `rescale`, the same deviation."""
        sums, sizes, n_labels = map_reduce(_batch_sums, values, self.codes, label_codes, self.count)
        usable = sizes >= LEAST_ROWS
        if not n_labels[usable].any():
            return values
        weights = n_labels * usable / n_labels[usable].sum()
        means = sums / np.maximum(sizes, 1)[:, None]
        means[~usable] = mean = weights @ means
        factors = np.ones(self.count)
        if rescale:
            squares = map_reduce(_batch_squares, values, self.codes, label_codes, means)
            deviations = np.sqrt(squares / np.maximum(sizes, 1))
            varies = usable & (deviations > 0)
            np.divide(weights @ deviations, deviations, out=factors, where=varies)
        return map_once(_aligned, values, self.codes, means, factors, mean)

    def align_compact(self, training: Training) -> Compact:
        """The compact rows without their batches' offsets."""
        compact = training.problem.compact
        rows = self.align(compact.rows, training.labels.codes, rescale=False)
        moments = training.typical.moments(rows)
        rows = map_once(np.subtract, rows, moments.mean.astype(np.float32))
        return replace(compact, rows=rows, variances=moments.deviation**2)


def named_batches(training: Training) -> Batches | None:
    """Those that the user named. Rows that name none form one more."""
    named = training.problem.batches
    return Batches(fuse_blocks(np.add, named.codes, 1), len(named.classes) + 1) if named else None
