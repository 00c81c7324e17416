"""What a partition does in each pass over its rows.

Its `rows` hold the codes "V", the squared lengths "e", and each row's "class". Mixed concepts add
the weights "W", with the candidates "N" for the cone solver or "P" = XU' for the multiplicative
one. A graph adds "degree" and "neighbors" = SV.

What all partitions share is "U", "G" = UU', the classes' codes "Z", and for the cone solver the
directions "D" and the mixture "C" that is still to be applied to W.
"""

import numpy as np

from scalefme.data.labels import UNLABELLED
from scalefme.data.partitions import matrices
from scalefme.engine import tables
from scalefme.engine.tables import Table
from scalefme.evaluation.kmeans import cluster_sums
from scalefme.factorization.codes import best_codes, rescale, update_codes
from scalefme.factorization.model import Model
from scalefme.factorization.scaled import Scaled
from scalefme.solvers.sparse.matrix import edge_sums


def class_sums(values: np.ndarray, classes: np.ndarray, n_classes: int) -> np.ndarray:
    labelled = np.flatnonzero(classes != UNLABELLED)
    return cluster_sums(values[labelled], classes[labelled], n_classes)[0]


def tie(V: np.ndarray, classes: np.ndarray, Z: np.ndarray) -> None:
    labelled = np.flatnonzero(classes != UNLABELLED)
    V[labelled] = Z[classes[labelled]]


def _current_weights(rows: Table, shared: Table) -> np.ndarray:
    if "C" not in shared:
        return rows["W"]
    return np.hstack([rows["W"], rows["V"], rows["N"]]) @ shared["C"].astype(rows["W"].dtype)


def code_pass(part: list, rows: Table, shared: Table, model: Model) -> tuple[Table, Table]:
    """New codes, and this partition's share of the sums that the concepts need."""
    U = shared["U"]
    k = len(shared["U"])
    cone = "D" in shared
    directions = np.vstack([U, shared["D"]]) if cone else U
    columns: np.ndarray = np.empty((len(rows["e"]), len(directions)), model.dtype)
    moments = np.zeros(directions.shape)
    products = []
    for at, matrix in matrices(part):
        X = Scaled(matrix, model.factor, model.dtype)
        PQ = X.times(directions)
        columns[at, :k] = update_codes(model, tables.take(rows, at), PQ[:, :k], shared["G"])
        columns[at, k:] = np.maximum(PQ[:, k:], 0)
        tie(columns[at, :k], rows["class"][at], shared["Z"])
        moments += X.summed_by(columns[at])
        products += [PQ] if model.multiplicative and not model.free else []
    new = {"V": np.ascontiguousarray(columns[:, :k]), "e": rows["e"], "class": rows["class"]}
    if not model.free:
        new["W"] = _current_weights(rows, shared)
        new |= {"N": columns[:, k:].copy()} if cone else {"P": np.concatenate(products)}
    H, q = model.code_sums(new["V"], new["e"])
    return new, {"B": moments[:k], "NX": moments[k:], "H": H, "q": q}


def weight_pass(part: list, rows: Table, sums: Table, model: Model) -> tuple[Table, Table]:
    """The multiplicative update of W, and this partition's share of U = W'X."""
    W: np.ndarray = np.empty(rows["W"].shape, model.dtype)
    U = np.zeros(sums["B"].shape)
    for at, matrix in matrices(part):
        X = Scaled(matrix, model.factor, model.dtype)
        top = (1 + model.alpha) * X.times(sums["B"])
        W[at] = rescale(rows["W"][at], top, rows["P"][at] @ sums["H"], model.dtype)
        U += X.summed_by(W[at])
    return {name: rows[name] for name in rows if name != "P"} | {"W": W}, {"U": U}


def add_neighbors(
    rows: Table, edges: Table, halo: np.ndarray, n_classes: int
) -> tuple[Table, Table]:
    """SV for the next step, and this partition's share of tr V'MV and of the classes' sums."""
    V = rows["V"]
    degree = edges["diagonal"]
    graph = {"degree": degree, "neighbors": edge_sums(edges, V, halo)}
    sums = {name: class_sums(graph[name], rows["class"], n_classes) for name in graph}
    dirichlet = np.vdot(V, degree[:, None] * V - graph["neighbors"])
    return rows | graph, sums | {"dirichlet": dirichlet}


def last_pass(part: list, rows: Table, shared: Table, model: Model) -> tuple[Table, Table]:
    """The final codes and weights, with each row's "nearest" concept for when its code is zero."""
    G = shared["G"]
    V = rows["V"].astype(np.float64)
    e = rows["e"]
    nearest = np.empty(len(V), np.int32)
    gain = 0.0
    erased = 0
    for at, matrix in matrices(part):
        P = Scaled(matrix, model.factor, model.dtype).times(shared["U"])
        R = model.targets(P, e[at], G)
        old = V[at]
        free = rows["class"][at] == UNLABELLED
        if not (model.lam or model.multiplicative):
            new = old.copy()
            new[free] = best_codes(G, R[free])
            gain += np.vdot(new - old, 2 * R - (new + old) @ G)
            V[at] = new
        nearest[at] = R.argmax(axis=1)
        # Multiplicative updates only ever approach 0.
        zero = R.max(axis=1) <= 0 if model.multiplicative else ~V[at].any(axis=1)
        erased += (zero & (P.max(axis=1) > 0)).sum()
    final = {"V": V.astype(rows["V"].dtype), "nearest": nearest, "class": rows["class"]}
    if not model.free:
        final["W"] = _current_weights(rows, shared)
    return final, {"gain": gain, "erased": erased, "nonzero": np.count_nonzero(e)}
