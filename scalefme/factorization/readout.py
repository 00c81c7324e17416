"""From codes to clusters: by nearness in V, with each column times its concept's length."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from scalefme.core.layout import Layout, PlacedLabels
from scalefme.data.partitions import matrices
from scalefme.engine.execution import map_reduce
from scalefme.engine.job import Job
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, map_blocks
from scalefme.evaluation.kmeans import cluster_sums, kmeans, nearest_centers
from scalefme.factorization.alternation import Factors
from scalefme.factorization.codes import best_codes
from scalefme.factorization.model import Model
from scalefme.factorization.passes import class_sums
from scalefme.factorization.scaled import Scaled
from scalefme.factorization.start import Start
from scalefme.factorization.target import Target


def _points(rows: Table, row_numbers: np.ndarray, lengths: np.ndarray) -> Table:
    coded = rows["V"].any(axis=1)
    points = (rows["V"][coded] * lengths).astype(rows["V"].dtype)
    return {"points": points, "row": row_numbers[coded]}


def _class_codes(rows: Table, n_classes: int) -> np.ndarray:
    return class_sums(rows["V"], rows["class"], n_classes)


def _find_clusters(
    rows: Blocks, row_numbers: Blocks, U: np.ndarray, labels: PlacedLabels, start: Start
) -> Table:
    """The clusters' "centers" and "names". As many clusters as classes are named after those."""
    k = len(U)
    lengths = np.linalg.norm(U, axis=1)
    named = len(labels.classes) == len(U)
    classes = (
        map_reduce(_class_codes, rows, k) / labels.counts[:, None] * lengths if named else U[:0]
    )
    if start.from_labels and len(np.unique(classes, axis=0)) == k:
        # k-means would split the large classes and merge the small ones.
        return {"centers": classes, "names": labels.classes}
    centers = kmeans(map_blocks(_points, rows, row_numbers, lengths).cached(), k, start.seed)
    centers = centers if len(centers) else np.diag(lengths)
    if not named:
        return {"centers": centers, "names": np.arange(len(centers))}
    _, matched = linear_sum_assignment(cdist(centers, classes, "sqeuclidean"))
    return {"centers": centers, "names": labels.classes[matched]}


def _clusters(V: np.ndarray, nearest: np.ndarray, U: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """A zero code says nothing, so its row joins the cluster that most uses its nearest concept."""
    by_code = nearest_centers(V * np.linalg.norm(U, axis=1), centers)
    return np.where(V.any(axis=1), by_code, centers.argmax(axis=0)[nearest])


def cluster_names(V: np.ndarray, nearest: np.ndarray, state: Table) -> np.ndarray:
    return state["names"][_clusters(V, nearest, state["U"], state["centers"])]


def _as_new_rows(part: list, rows: Table, state: Table, model: Model) -> Table:
    U = state["U"]
    G = state["U"] @ state["U"].T
    batches = (Scaled(X, model.factor) for _, X in matrices(part))
    R = np.concatenate([model.targets(X.times(U), X.squares(), G) for X in batches])
    fitted = _clusters(rows["V"], rows["nearest"], U, state["centers"])
    return {"V": best_codes(G, R), "nearest": R.argmax(axis=1), "cluster": fitted}


def _code_sums(rows: Table, count: int) -> tuple:
    return cluster_sums(rows["V"], rows["cluster"], count)


def _agreeing(rows: Table, U: np.ndarray, centers: np.ndarray) -> int:
    return (_clusters(rows["V"], rows["nearest"], U, centers) == rows["cluster"]).sum()


def _query_centers(job: Job, parts: Blocks, rows: Blocks, state: Table, model: Model) -> Table:
    """Centres for `predict`, and on what share of the fitted rows it agrees with `labels_`.

    Codes that a graph has smoothed, or that multiplicative updates have left unfinished, lie
    elsewhere than the exact ones that new rows get.
    """
    U = state["U"]
    centers = state["centers"].copy()
    exact = map_blocks(_as_new_rows, parts, rows, job.share(state), model).cached()
    sums, sizes = map_reduce(_code_sums, exact, len(centers))
    used = sizes > 0
    centers[used] = sums[used] / sizes[used, None] * np.linalg.norm(U, axis=1)
    agreement = map_reduce(_agreeing, exact, job.share({"U": U})["U"], centers) / sizes.sum()
    return {"query_centers": centers, "agreement": np.array([agreement])}


def cluster_codes(
    job: Job,
    target: Target,
    layout: Layout,
    labels: PlacedLabels,
    model: Model,
    factors: Factors,
    start: Start,
) -> Table:
    """All that names a row's cluster, with the concepts "U" and their "lengths" for output."""
    # Only without alpha and a graph can a concept be rescaled at no change in the objective.
    lengths = np.linalg.norm(factors.U, axis=1) / model.factor
    lengths[(lengths == 0) | bool(model.alpha or model.lam)] = 1
    state = {"U": factors.U, "lengths": lengths}
    with job.progress.step("cluster"):
        state |= _find_clusters(factors.rows, layout.row_numbers, factors.U, labels, start)
        if model.lam or model.multiplicative:
            state |= _query_centers(job, target.parts, factors.rows, state, model)
    return state
