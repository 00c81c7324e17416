"""The codes and clusters of new rows."""

import numpy as np

from scalefme.data.survey import check_finite
from scalefme.engine.tables import Table
from scalefme.factorization.codes import best_codes
from scalefme.factorization.model import Model
from scalefme.factorization.nystroem import feature_batches
from scalefme.factorization.products import Scaled
from scalefme.factorization.readout import cluster_names


def encode(table: Table, first_row: int, state: Table, alpha: float, output: str) -> Table:
    """The one column `output`: "embedding" or "labels"."""
    X, U = table["X"], state["U"]
    check_finite(X, first_row)
    state = state | {"centers": state.get("query_centers", state["centers"])}
    G, answers = U @ U.T, []
    for batch in feature_batches(X, state) if "landmarks" in state else [X]:
        rows = Scaled(batch, state["factor"].item())
        R = Model(alpha).targets(rows.times(U), rows.squares(), G)
        V = best_codes(G, R)
        if output == "labels":
            answers.append(cluster_names(V, R.argmax(axis=1), state))
        else:
            answers.append((V * state["lengths"]).astype(np.result_type(X.dtype, np.float32)))
    return {output: np.concatenate(answers)}
