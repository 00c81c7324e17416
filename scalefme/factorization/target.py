"""The matrix that is factorized: X, or Nystroem features, whose dot products are an RBF kernel."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scalefme.core.layout import Layout
from scalefme.data.partitions import partition_rows
from scalefme.data.sources import Rows
from scalefme.data.statistics import Statistics
from scalefme.engine.execution import gather
from scalefme.engine.job import Job, write_shard
from scalefme.engine.shards import Sharded
from scalefme.engine.storage.scratch import Scratch
from scalefme.engine.tables import Matrix, Table, dense
from scalefme.engine.tasks import Blocks, Inline
from scalefme.factorization.options import Options
from scalefme.factorization.scaled import Scaled

MOST_LANDMARKS = 8192
_BATCH_ENTRIES = 2**21


def _squared_distances(X: Matrix, landmarks: Matrix) -> np.ndarray:
    X = X.astype(np.float64)
    if not sparse.issparse(landmarks):
        # About their mean, so that an offset does not cancel.
        origin = landmarks.mean(axis=0)
        X = dense(X) - origin
        landmarks = landmarks - origin
    squares = Scaled(X).squares()[:, None] + Scaled(landmarks).squares()
    return np.maximum(squares - 2 * dense(X @ landmarks.T), 0)


def _choose_landmarks(statistics: Statistics, most: int, gamma: float | None, seed: int) -> Table:
    """The "landmarks", "gamma", and the "whitening" that turns kernel values into features."""
    order = np.random.default_rng(seed).permutation(statistics.sample.shape[0])
    landmarks = statistics.sample[np.sort(order[:most])].astype(np.float64)
    squares = _squared_distances(landmarks, landmarks)
    if gamma is None:
        gamma = 2 / (statistics.squares.sum() / statistics.n_rows or 1)
    values, vectors = np.linalg.eigh(np.exp(-gamma * squares))
    kept = values > 1e-10 * values[-1]
    whitening = vectors[:, kept] / np.sqrt(values[kept])
    return {"landmarks": landmarks, "gamma": np.array([gamma]), "whitening": whitening}


def feature_batches(X: Matrix, kernel: Table) -> Iterator[np.ndarray]:
    landmarks = kernel["landmarks"]
    step = max(1, _BATCH_ENTRIES // max(landmarks.shape[: 1 if sparse.issparse(landmarks) else 2]))
    for start in range(0, X.shape[0], step):
        squares = _squared_distances(X[start : start + step], landmarks)
        yield np.exp(-kernel["gamma"] * squares) @ kernel["whitening"]


def _write_features(scratch: Scratch, table: Table, kernel: Table, dtype: type) -> tuple:
    written = []
    sums = np.zeros(kernel["whitening"].shape[1])
    for features in feature_batches(table["X"], kernel):
        written.append(write_shard(scratch, {"X": features.astype(dtype)}))
        sums += features.sum(axis=0)
    return written, sums


def _feature_rows(job: Job, rows: Rows, kernel: Table, dtype: type) -> tuple[Rows, np.ndarray]:
    """The features of `rows`, computed once into scratch space, and their mean."""
    shared: Inline = job.share(kernel)

    def write(scratch: Scratch) -> list:
        with job.progress.step("kernel features"):
            done = gather(_write_features, scratch, rows.table.blocks, shared, dtype)
        shards, lengths = zip(*(shard for written, _ in done for shard in written), strict=True)
        return [Sharded(np.cumsum([0, *lengths]), shards), sum(sums for _, sums in done)]

    table, sums = job.stage("features", write)
    row_bytes = len(sums) * np.dtype(dtype).itemsize
    return Rows(table, len(sums), np.dtype(dtype), False, row_bytes), sums / len(rows)


@dataclass(frozen=True, eq=False)
class Target:
    parts: Blocks
    mean: np.ndarray
    factor: float  # brings the entries near 1: a power of two, so that multiplying by it is exact
    signed: bool  # whether X has negative entries
    kernel: Table  # what makes the features, or nothing


def prepare_target(
    job: Job, layout: Layout, statistics: Statistics, options: Options, dtype: type
) -> Target:
    rows = layout.rows
    mean = statistics.mean
    factor = 1.0
    kernel = {}
    if options.n_landmarks:
        arguments = statistics, options.n_landmarks, options.gamma, options.graph.seed
        kernel = _choose_landmarks(*arguments)
        rows, mean = _feature_rows(job, rows, kernel, dtype)
    else:
        size = max(np.sqrt(statistics.squares.max() / len(rows)), np.abs(mean).max())
        factor = float(2.0 ** -np.clip(np.round(np.log2(size or 1)), -1000, 1000))
    parts = partition_rows(job, rows, layout.bounds)
    return Target(parts, mean, factor, bool(statistics.negative), kernel)
