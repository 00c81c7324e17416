"""From a checked stack to the objective of its reduction, a start, and the minimum."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from scalefme.data.labels import Labels
from scalefme.data.parameters import Stopping
from scalefme.data.partitions import partition_rows
from scalefme.engine.job import Job, materialize
from scalefme.engine.progress import logger, report_iteration
from scalefme.engine.shards import Sharded
from scalefme.engine.storage.scratch import Scratch
from scalefme.engine.tasks import map_blocks
from scalefme.errors import InputError
from scalefme.graph.classwise import class_affinities
from scalefme.graph.settings import GraphSettings
from scalefme.solvers.convergence import warn_unless_converged
from scalefme.solvers.grassmann import Iterate, descend, eigen_steps
from scalefme.solvers.sparse.slices import link_partition
from scalefme.spd.forms import FORMS
from scalefme.spd.geometry.means import frechet_means
from scalefme.spd.geometry.space import Space
from scalefme.spd.geometry.stack import Stack, View
from scalefme.spd.geometry.tangents import Flattener, flat_points, scatter_about, scatter_along
from scalefme.spd.objective import Objective


def _flattener(view: View, metric: str) -> Flattener:
    return Flattener(view, logarithm=metric != "frobenius")


def _objective(stack: Stack, view: View, metric: str) -> Objective:
    if metric != "logeuclid_approx":
        return Objective(stack, view.basis, FORMS[metric])

    def write(scratch: Scratch) -> Sharded:
        with stack.job.progress.step("logarithms"):
            return materialize(scratch, stack.rows.table.map(_flattener(view, metric).table).blocks)

    side = stack.space.rank
    table = stack.job.stage("logarithms", write)
    dtype = np.dtype(np.float64)
    rows = replace(stack.rows, table=table, n_features=side, dtype=dtype, row_bytes=8 * side**2)
    as_they_are = Space(np.ones(side), np.zeros((side, 0)), shrinkage=0, symmetrize=False)
    parts = partition_rows(stack.job, rows, stack.bounds)
    logarithms = replace(stack, rows=rows, parts=parts, space=as_they_are)
    return Objective(logarithms, np.eye(side), FORMS[metric])


def find_affinities(
    stack: Stack, view: View, metric: str, labels: Labels, within: GraphSettings, n_between: int
) -> Sharded:
    job = stack.job

    def search(scratch: Scratch) -> Sharded:
        space = job.scratch.child("points")
        with job.progress.step("flatten"):
            points = flat_points(stack, space, _flattener(view, metric), within.seed)
        with job.progress.step("neighbours"):
            found = class_affinities(job, scratch, points, labels, within, n_between, stack.bounds)
        space.remove()
        return found

    return job.stage("affinities", search)


def supervised_problem(
    stack: Stack, view: View, metric: str, affinities: Sharded, seed: int
) -> tuple[Objective, np.ndarray]:
    """The objective, and the matrix whose lowest eigenvectors are its start."""
    scatter = stack.job.step(
        "start", scatter_along, stack, _flattener(view, metric), affinities, seed
    )
    table = affinities.recut(stack.bounds)
    links = map_blocks(link_partition, table.blocks, table.starts, stack.bounds).pinned().cached()
    return replace(_objective(stack, view, metric), links=links), scatter


def unsupervised_problem(stack: Stack, view: View, metric: str) -> tuple[Objective, np.ndarray]:
    job = stack.job
    flatten = _flattener(view, metric)
    mean = job.step("mean", frechet_means, stack, view, metric)[0]
    center = flatten.of_viewed(mean)
    scatter = job.step("start", scatter_about, stack, flatten, center)
    objective = _objective(stack, view, metric)
    # Any matrix that the basis takes to the mean will do.
    Q, R = np.linalg.qr(objective.basis)
    back = np.linalg.solve(R, Q.T)
    mean = center if metric == "logeuclid_approx" else mean
    return replace(objective, mean=back.T @ mean @ back), scatter


def _iterates(
    objective: Objective, W: np.ndarray, now: Iterate | None, solver: str, stopping: Stopping
) -> Iterator[Iterate]:
    tol, max_iter = stopping.tol, stopping.max_iter
    if solver == "eigen":
        W = W if now is None else now.W
        for now in eigen_steps(objective.scatter, W, tol=tol / 10, max_iter=max_iter):
            yield now
    elif now is None:
        now = Iterate.at(W, *objective(W))
        if now.costs[0] == np.inf:
            raise InputError("The matrices are too near singular: set shrinkage to about 0.01.")
    assert now is not None
    yield now
    # This also finishes for the eigen-solver, if that made the cost rise.
    yield from descend(objective, now, conjugate=solver == "cg", tol=tol, max_iter=max_iter)


def minimize(
    job: Job, objective: Objective, W: np.ndarray, solver: str, stopping: Stopping
) -> Iterate:
    """From W, or from a stopped job's last step. The state is so small that each is recorded."""
    now = job.recall("solve")
    scratch = job.space("solve")
    if now:
        logger.warning(f"solve: resumed from the workdir at iteration {len(now.costs) - 1}")
    with job.progress.step("solve"):
        for now in _iterates(objective, W, now, solver, stopping):  # noqa: B020
            job.record("solve", now, scratch)
            report_iteration(len(now.costs) - 1, now.fall)
    assert now is not None
    warn_unless_converged("The reduction", len(now.costs) - 1, now.fall, stopping.tol)
    return now
