"""One fit, from checked input to results in the input's units."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scalefme.data.partitions import matrices, partition_rows
from scalefme.engine.checkpoints import Checkpoints
from scalefme.engine.execution import compute, map_reduce
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, add_up, fuse_blocks, map_blocks
from scalefme.engine.threads import single_threaded
from scalefme.factorization.model import Model
from scalefme.factorization.nystroem import choose_landmarks, feature_rows
from scalefme.factorization.products import Scaled
from scalefme.factorization.readout import cluster_names, find_clusters, query_centers
from scalefme.factorization.solver import Factors, Solver
from scalefme.factorization.start import Start, first_pass, starting_rows
from scalefme.graph.problem import GraphProblem

# On centred data with no locality at all, concepts drift away from the classes that they start at.
_LEAST_SIGNED_ALPHA = 0.03


@dataclass(frozen=True)
class Options:
    """An estimator's parameters, checked. None stands for "auto"."""

    alpha: float | None
    graph_weight: float
    free: bool
    multiplicative: bool
    n_landmarks: int  # 0 without a kernel
    gamma: float | None
    tol: float
    max_iter: int


def _factor(problem: GraphProblem) -> float:
    """What brings X's entries near 1: a power of two, so that multiplying by it is exact."""
    overview = problem.overview
    size = max(np.sqrt(overview.squares.max() / overview.n_rows), np.abs(overview.mean).max())
    return float(2.0 ** -np.clip(np.round(np.log2(size or 1)), -1000, 1000))


def refuse_negative(entry: tuple[int, int] | None, options: Options) -> None:
    if entry and (options.free or options.multiplicative):
        row, column = entry
        remedy = "CF, LCF or SLCF" if options.free else 'solver="cone"'
        raise ValueError(
            f"Negative values in data: X has one in row {row}, column {column} (counting from 0). "
            f"For signed data, use {remedy}."
        )


def _factorize(
    problem: GraphProblem,
    parts: Blocks,
    mean: np.ndarray,
    start: Start,
    model: Model,
    options: Options,
) -> tuple[Model, Factors]:
    job, sizes = problem.job, start.class_sizes
    with job.progress.step("start"):
        numbers, codes = problem.row_numbers, problem.codes
        passed = map_blocks(first_pass, parts, numbers, codes, start, model.factor)
        e = passed[0].detached()
        (sums,) = compute(add_up(passed[1]), keep=e)
    mean_square = sums["E"] / problem.n_rows
    automatic = np.sum((model.factor * mean) ** 2) / (mean_square or 1)
    if start.from_labels and problem.overview.negative:
        automatic = max(automatic, _LEAST_SIGNED_ALPHA)
    model = replace(
        model,
        alpha=float(automatic if options.alpha is None else options.alpha),
        lam=options.graph_weight * mean_square,
        total_squares=sums["E"],
    )
    U, Z = start.concepts(sums), sums["class_V"] / sizes[:, None]
    first = {"U": U, "Z": Z, "weight_sums": sums["W"], "objective": np.zeros(0)}
    if not (model.free or model.multiplicative):
        first["D"] = np.zeros_like(U)
    classes = {"size": sizes, "X": sums["class_X"] / sizes[:, None], "e": sums["class_e"] / sizes}
    laplacian = problem.laplacian if model.lam else None
    solver = Solver(model, parts, job.share(classes), len(sizes), laplacian)
    shared = job.share(first)
    rows = fuse_blocks(starting_rows, e, numbers, codes, start, shared)
    with job.progress.step("solve"):
        checkpoints = Checkpoints(job, "solve", problem.bounds)
        return model, solver.solve(
            rows, shared, tol=options.tol, max_iter=options.max_iter, checkpoints=checkpoints
        )


def _weighted_rows(part: list, W: np.ndarray) -> np.ndarray:
    return np.sum([Scaled(X).summed_by(W[at]) for at, X in matrices(part)], axis=0)


def _row_results(rows: Table, state: Table, dtype: type) -> Table:
    results = {
        "embedding": (rows["V"] * state["lengths"]).astype(dtype),
        "labels": cluster_names(rows["V"], rows["nearest"], state),
    }
    if "W" in rows:
        results["concept_weights"] = (rows["W"] / state["lengths"]).astype(dtype)
    return results


def fit_factors(
    problem: GraphProblem, start: Start, options: Options
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The per-row results, the state that new rows need, and the other fitted attributes."""
    job, rows, mean = problem.job, problem.ordered_rows, problem.overview.mean
    dtype = start.dtype
    model = Model(0, free=options.free, multiplicative=options.multiplicative, dtype=dtype)
    kernel: Table = {}
    if options.n_landmarks:
        kernel = single_threaded(
            choose_landmarks, problem.overview, options.n_landmarks, options.gamma, start.seed
        )
        rows, mean = feature_rows(job, rows, kernel, dtype)
    else:
        model = replace(model, factor=_factor(problem))
    parts = partition_rows(job, rows, problem.bounds)
    model, factors = _factorize(problem, parts, mean, start, model, options)
    # Only without alpha and a graph can a concept be rescaled at no change in the objective.
    lengths = np.linalg.norm(factors.U, axis=1) / model.factor
    lengths[(lengths == 0) | bool(model.alpha or model.lam)] = 1
    state = {"U": factors.U, "lengths": lengths}
    with job.progress.step("cluster"):
        numbers = problem.row_numbers
        state |= find_clusters(factors.rows, numbers, factors.U, problem.labels, start.seed)
        if model.lam or model.multiplicative:
            state |= query_centers(job, parts, factors.rows, state, model)
    with job.progress.step("results"):
        components = factors.U / model.factor
        if kernel:
            inputs = partition_rows(job, problem.ordered_rows, problem.bounds)
            components = map_reduce(_weighted_rows, inputs, factors.rows["W"])
        per_row = problem.results(fuse_blocks(_row_results, factors.rows, job.share(state), dtype))
    fitted = {
        "components_": components / lengths[:, None],
        "objective_": factors.objective / model.factor / model.factor,
        "n_iter_": len(factors.objective),
        "alpha_": model.alpha,
    }
    return per_row, state | kernel | {"factor": np.array([model.factor])}, fitted
