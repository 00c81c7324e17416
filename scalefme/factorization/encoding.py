"""The codes and clusters of rows, new or fitted, in the units of X."""

import numpy as np

from scalefme.data.partitions import matrices
from scalefme.data.sources import Rows
from scalefme.data.statistics import check_finite
from scalefme.engine.job import Job
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.factorization.codes import best_codes
from scalefme.factorization.model import Model
from scalefme.factorization.readout import cluster_names
from scalefme.factorization.scaled import Scaled
from scalefme.factorization.target import feature_batches


def _encode(table: Table, first_row: int, state: Table, alpha: float, output: str) -> Table:
    """The one column `output`: "embedding" or "labels"."""
    X = table["X"]
    U = state["U"]
    check_finite(X, first_row)
    state = state | {"centers": state.get("query_centers", state["centers"])}
    G = U @ U.T
    answers = []
    for batch in feature_batches(X, state) if "landmarks" in state else [X]:
        rows = Scaled(batch, state["factor"].item())
        R = Model(alpha).targets(rows.times(U), rows.squares(), G)
        V = best_codes(G, R)
        if output == "labels":
            answers.append(cluster_names(V, R.argmax(axis=1), state))
        else:
            answers.append((V * state["lengths"]).astype(np.result_type(X.dtype, np.float32)))
    return {output: np.concatenate(answers)}


def weighted_rows(part: list, W: np.ndarray) -> np.ndarray:
    return np.sum([Scaled(X).summed_by(W[at]) for at, X in matrices(part)], axis=0)


def fitted_rows(rows: Table, state: Table, dtype: type) -> Table:
    results = {
        "embedding": (rows["V"] * state["lengths"]).astype(dtype),
        "labels": cluster_names(rows["V"], rows["nearest"], state),
    }
    if "W" in rows:
        results["concept_weights"] = (rows["W"] / state["lengths"]).astype(dtype)
    return results


def encode_rows(job: Job, rows: Rows, state: Table, alpha: float, output: str) -> Blocks:
    table = rows.table
    return fuse_blocks(_encode, table.blocks, table.starts, job.share(state), alpha, output)
