"""Features whose dot products approximate an RBF kernel, so that kernel concepts cost O(n)."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from scalefme.data.sources import Rows
from scalefme.data.survey import Survey
from scalefme.engine.execution import gather
from scalefme.engine.job import Job, write_shard
from scalefme.engine.scratch import Scratch
from scalefme.engine.shards import Sharded
from scalefme.engine.tables import Matrix, Table, dense
from scalefme.engine.tasks import Inline
from scalefme.factorization.products import Scaled

MOST_LANDMARKS = 8192
_BATCH_ENTRIES = 2**21


def _squared_distances(X: Matrix, landmarks: Matrix) -> np.ndarray:
    X = X.astype(np.float64)
    if not sparse.issparse(landmarks):
        # About their mean, so that an offset does not cancel.
        origin = landmarks.mean(axis=0)
        X, landmarks = dense(X) - origin, landmarks - origin
    squares = Scaled(X).squares()[:, None] + Scaled(landmarks).squares()
    return np.maximum(squares - 2 * dense(X @ landmarks.T), 0)


def choose_landmarks(overview: Survey, most: int, gamma: float | None, seed: int) -> Table:
    """The "landmarks", "gamma", and the "whitening" that turns kernel values into features."""
    order = np.random.default_rng(seed).permutation(overview.sample.shape[0])
    landmarks = overview.sample[np.sort(order[:most])].astype(np.float64)
    squares = _squared_distances(landmarks, landmarks)
    if gamma is None:
        gamma = 2 / (overview.squares.sum() / overview.n_rows or 1)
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
    written, sums = [], np.zeros(kernel["whitening"].shape[1])
    for features in feature_batches(table["X"], kernel):
        written.append(write_shard(scratch, {"X": features.astype(dtype)}))
        sums += features.sum(axis=0)
    return written, sums


def feature_rows(job: Job, rows: Rows, kernel: Table, dtype: type) -> tuple[Rows, np.ndarray]:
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
