"""Lloyd's iteration for k-means of matrices, with Frechet means."""

from dataclasses import dataclass

import numpy as np

from scalefme.data.parameters import Stopping
from scalefme.engine import tables
from scalefme.engine.execution import map_reduce
from scalefme.engine.progress import report_iteration
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, fuse_blocks, map_blocks
from scalefme.evaluation.kmeans import kmeans, nearest_centers
from scalefme.solvers.convergence import warn_unless_converged
from scalefme.spd.geometry.means import frechet_means, whitened_view
from scalefme.spd.geometry.metrics import metric_named
from scalefme.spd.geometry.stack import Stack, View, stack_batches
from scalefme.spd.geometry.tangents import Flattener, flat_points
from scalefme.spd.inference import lifted_centers, nearest_center


def _numbered(points: np.ndarray, start: int) -> Table:
    return {"points": points, "row": start + np.arange(len(points))}


def first_clusters(stack: Stack, view: View, metric: str, count: int, seed: int) -> Blocks:
    """By k-means++ and restarts in a flat space, where they are cheap."""
    view = whitened_view(stack) if metric_named(metric).invariant else view
    flatten = Flattener(view, logarithm=metric != "frobenius")
    points = stack.beside(flat_points(stack, stack.job.scratch, flatten, seed).table, "X")
    centers = kmeans(fuse_blocks(_numbered, points, stack.starts), count, seed)
    return map_blocks(nearest_centers, points, centers).cached()


def _assign(part: list, view: View, centers: Table, metric: str) -> Table:
    found = (nearest_center(view(X), centers, metric) for _, X in stack_batches(part))
    return tables.concatenate(
        [{"labels": f["code"], "squares": f["embedding"].min(axis=1) ** 2} for f in found]
    )


def _sizes(codes: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(codes, minlength=count)


def _tally(assigned: Table, before: np.ndarray) -> tuple[float, int]:
    return assigned["squares"].sum(), int((assigned["labels"] != before).sum())


@dataclass(frozen=True, eq=False)
class Clusters:
    codes: Blocks
    centers: np.ndarray
    inertia: float
    n_iter: int


def lloyd(
    stack: Stack, view: View, metric: str, codes: Blocks, count: int, stop: Stopping
) -> Clusters:
    inertia = np.inf
    fall = np.inf
    n_iter = 0
    with stack.job.progress.step("cluster"):
        while fall > stop.tol and n_iter < stop.max_iter:
            used = map_reduce(_sizes, codes, count) > 0
            codes = fuse_blocks(np.take, used.cumsum() - 1, codes)
            centers = frechet_means(stack, view, metric, codes, used.sum())
            shared = lifted_centers(stack.job, centers, metric)
            assigned = map_blocks(_assign, stack.parts, view, shared, metric).cached()
            total, moved = map_reduce(_tally, assigned, codes)
            fall = (inertia - total) / total if moved and total else 0
            codes = assigned["labels"]
            inertia = total
            n_iter = n_iter + 1
            report_iteration(n_iter, fall)
    warn_unless_converged("k-means", n_iter, fall, stop.tol)
    return Clusters(codes, centers, float(inertia), n_iter)
