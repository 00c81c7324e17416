"""The family's fits, step by step. Start reading here."""

from dataclasses import dataclass, replace

import numpy as np

from scalefme.core.results import Fitted, as_results
from scalefme.data.aliases import Data
from scalefme.data.parameters import Stopping, check_integer
from scalefme.data.sources import DataSource
from scalefme.engine.job import RunOptions
from scalefme.engine.progress import warn
from scalefme.engine.shards import side_by_side
from scalefme.engine.tables import named
from scalefme.engine.tasks import fuse_blocks
from scalefme.errors import InputError
from scalefme.graph.settings import GraphSettings
from scalefme.io.opening import open_labels
from scalefme.solvers.grassmann import orthonormal
from scalefme.spd.geometry.algebra import power
from scalefme.spd.geometry.means import frechet_means, in_input_space, metric_view, whitened_view
from scalefme.spd.geometry.metrics import metric_named
from scalefme.spd.geometry.stack import Stack, View, open_stack
from scalefme.spd.inference import viewed_partition
from scalefme.spd.lloyd import first_clusters, lloyd
from scalefme.spd.minimization import (
    find_affinities,
    minimize,
    supervised_problem,
    unsupervised_problem,
)
from scalefme.spd.nearest import MOST_COMPARED, labelled_matrices
from scalefme.spd.objective import Objective

_DEFAULT_COMPONENTS = 8
QUADRATIC_METRICS = ("logeuclid_approx", "frobenius")
# With labels the eigen-solver exchanges D x m numbers a matrix, where L-BFGS needs m x m / 2.
_MOST_EIGEN_ROWS = 16_384


@dataclass(frozen=True)
class Geometry:
    """The checked parameters that every estimator on matrices has."""

    metric: str
    shrinkage: float
    run: RunOptions

    @property
    def invariant(self) -> bool:
        return metric_named(self.metric).invariant


@dataclass(frozen=True)
class Reduction:
    """`SPDReduction`'s own."""

    n_components: int | None
    supervised: bool | str
    within: GraphSettings
    n_between: int
    whiten: bool
    solver: str
    stopping: Stopping


def fit_reduction(X: Data, y: Data, geometry: Geometry, options: Reduction) -> Fitted:
    """The search is for W inside a whitened `view` of the matrices, and P = `view.basis` W."""
    source = open_stack(X)
    metric = geometry.metric
    side = source.shape[1]
    m = check_integer(
        "n_components", options.n_components or min(side, _DEFAULT_COMPONENTS), 1, side
    )
    with geometry.run.job(source.n_bytes) as job:
        rows = source.rows(job)
        labels = (
            open_labels(job, y, source, len(rows)) if _is_supervised(source, y, options) else None
        )
        width = m * max(
            m, side // 8
        )  # numbers held for each matrix: P'XP, or a batch's share of XP
        stack = Stack.read(job, rows, geometry.shrinkage, width)
        if options.n_components and m > (rank := stack.space.rank):
            raise InputError(f"Too many components: {m}, and the matrices have rank {rank}.")
        job.identify(geometry, options, stack.fingerprint, labels and labels.fingerprint)
        view = whitened_view(stack) if options.whiten else metric_view(stack, invariant=False)
        if labels:
            edges = find_affinities(stack, view, metric, labels, options.within, options.n_between)
            objective, scatter = supervised_problem(stack, view, metric, edges, options.within.seed)
        else:
            objective, scatter = unsupervised_problem(stack, view, metric)
        start = np.linalg.eigh(scatter)[1][:, :m]
        solver = _solver(options, objective, metric)
        found = minimize(job, objective, start, solver, options.stopping)
        reduced = _reduced_view(view, found.W, geometry)
        with job.progress.step("results"):
            per_row = as_results(
                job, source, fuse_blocks(viewed_partition, stack.parts, reduced), labels
            )
    attributes = {
        "components_": reduced.basis.T.copy(),
        "objective_": np.array(found.costs),
        "n_iter_": len(found.costs) - 1,
        "n_evaluations_": found.evaluations,
    }
    return Fitted(source, job.progress, attributes, per_row, reduced.to_state())


def _is_supervised(source: DataSource, y: Data, options: Reduction) -> bool:
    given = y is not None or source.y is not None
    supervised = given if options.supervised == "auto" else bool(options.supervised)
    if supervised and options.n_between < options.within.n_neighbors:
        warn(
            "n_between is below n_within, so the fit may choose directions in which nothing "
            "varies. Compare its accuracy with that of the defaults."
        )
    return supervised


def _solver(options: Reduction, objective: Objective, metric: str) -> str:
    if options.solver != "auto":
        return options.solver
    small = objective.links is None or len(objective.stack) <= _MOST_EIGEN_ROWS
    return "eigen" if small and metric in QUADRATIC_METRICS else "lbfgs"


def _reduced_view(view: View, W: np.ndarray, geometry: Geometry) -> View:
    # In mixed units, orthonormal rows would make the small matrices singular.
    free = geometry.invariant and not view.space.has_mixed_units
    return view._replace(basis=orthonormal(view.basis @ W) if free else view.basis @ W)


def fit_class_means(X: Data, y: Data, geometry: Geometry) -> Fitted:
    """MDM."""
    source = open_stack(X)
    metric = geometry.metric
    with geometry.run.job(source.n_bytes) as job:
        rows = source.rows(job)
        labels = open_labels(job, y, source, len(rows))
        stack = Stack.read(job, rows, geometry.shrinkage)
        view = metric_view(stack, geometry.invariant)
        codes = stack.beside(labels.table, "code")
        means = job.step("means", frechet_means, stack, view, metric, codes, len(labels.classes))
    attributes = {"means_": in_input_space(stack, means, metric), "classes_": labels.classes}
    state = view.to_state() | {"centers": means, "metric": metric}
    return Fitted(source, job.progress, attributes, {}, state)


def fit_neighbors(X: Data, y: Data, geometry: Geometry, k: int) -> Fitted:
    """KNN, which only keeps the labelled matrices."""
    source = open_stack(X)
    metric = geometry.metric
    with geometry.run.job(source.n_bytes) as job:
        rows = source.rows(job)
        labels = open_labels(job, y, source, len(rows))
        stack = Stack.read(job, rows, geometry.shrinkage)
        n_labels = int(labels.counts.sum())
        view = metric_view(stack, geometry.invariant)
        whitening = None
        if n_labels > MOST_COMPARED:
            whitening = power(frechet_means(stack, view, "jeffrey")[0], -0.5)
        table = side_by_side(rows.table, labels.table).map(
            labelled_matrices, view, whitening, metric
        )
        kept = as_results(job, replace(source, ids=None), table.blocks)
    state = (
        view.to_state() | kept | {"whitening": whitening, "metric": metric, "k": min(k, n_labels)}
    )
    return Fitted(source, job.progress, {"classes_": labels.classes}, {}, state)


def fit_clusters(X: Data, geometry: Geometry, count: int, seed: int, stop: Stopping) -> Fitted:
    """k-means."""
    source = open_stack(X)
    metric = geometry.metric
    with geometry.run.job(source.n_bytes) as job:
        stack = Stack.read(job, source.rows(job), geometry.shrinkage)
        view = metric_view(stack, geometry.invariant)
        with job.progress.step("start"):
            codes = first_clusters(stack, view, metric, count, seed)
        clusters = lloyd(stack, view, metric, codes, count, stop)
        per_row = as_results(job, source, fuse_blocks(named, "labels", clusters.codes))
    attributes = {
        "cluster_centers_": in_input_space(stack, clusters.centers, metric),
        "inertia_": clusters.inertia,
        "n_iter_": clusters.n_iter,
    }
    state = view.to_state() | {"centers": clusters.centers, "metric": metric}
    return Fitted(source, job.progress, attributes, per_row, state)
