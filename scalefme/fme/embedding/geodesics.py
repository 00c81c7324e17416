"""Landmark Isomap (de Silva and Tenenbaum, 2003): scaling of path lengths to a few rows."""

import numpy as np

from scalefme.engine.checkpoints import Checkpoints
from scalefme.engine.execution import compute, map_reduce
from scalefme.engine.job import Job
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, add_up, map_blocks
from scalefme.errors import InputError
from scalefme.fme.embedding.spectral import check_found, signs
from scalefme.fme.problem import Problem
from scalefme.graph.weights import symmetrize
from scalefme.kernels.paths import relax
from scalefme.solvers.sparse.matrix import GraphMatrix

_ALL_LANDMARKS_UP_TO = 2000
_LANDMARKS = 128


def count_landmarks(n_rows: int, n_components: int) -> int:
    """How many rows the path lengths are measured to: all of a small problem."""
    return (
        n_rows if n_rows <= _ALL_LANDMARKS_UP_TO else min(n_rows, max(_LANDMARKS, 2 * n_components))
    )


def _lengths(squares: np.ndarray) -> np.ndarray:
    return np.sqrt(squares) + 1e-150  # a sparse matrix would drop the edge between duplicates


def _settle(part: Table, state: Table, halo: np.ndarray) -> Table:
    """Bellman-Ford inside one partition, from what its neighbours know so far."""
    paths = state["paths"].copy()
    changed = relax(part["outer"], halo, paths)
    while shortened := relax(part["inner"], paths, paths):
        changed += shortened
    return {"paths": paths, "changed": np.array([changed])}


def _start(rows: np.ndarray, landmarks: np.ndarray) -> Table:
    return {"paths": np.where(rows[:, None] == landmarks, 0, np.inf)}


def _summarize(paths: np.ndarray, rows: np.ndarray, landmarks: np.ndarray) -> tuple:
    between = np.zeros((len(landmarks),) * 2)
    ours = np.isin(rows, landmarks)
    between[np.searchsorted(landmarks, rows[ours])] = paths[ours] ** 2
    return between, (paths**2).sum(axis=0), np.isinf(paths[:, 0]).sum()


def _place(paths: np.ndarray, mean: np.ndarray, projection: np.ndarray) -> np.ndarray:
    return (mean - paths**2) @ projection / 2


def isomap(job: Job, problem: Problem, n_components: int) -> tuple[Blocks, dict[str, object]]:
    """The embedding that keeps the shortest paths' lengths best, and its attributes."""
    lists = problem.graph.lists
    n_rows = problem.n_rows
    bounds = problem.layout.bounds
    rng = np.random.default_rng(problem.seed)
    landmarks = np.sort(rng.choice(n_rows, count_landmarks(n_rows, n_components), replace=False))
    with job.progress.step("shortest paths"):
        edges = symmetrize(job.scratch, lists, _lengths, kind="binary")
        matrix = GraphMatrix.partition(edges, bounds, laplacian=True)
        rows = problem.layout.row_numbers
        checkpoints = Checkpoints(job, "shortest paths", bounds)
        state = map_blocks(_start, rows, landmarks)
        changed = 1
        state, rounds = checkpoints.resume(state) or (state, 0)
        while changed:
            state = map_blocks(_settle, matrix.parts, state, matrix.halo(state["paths"]))
            ((changed,),) = compute(add_up(state["changed"]), keep=state)
            rounds += 1
            state = checkpoints.offer(state, rounds)
    between, sums, unreached = map_reduce(_summarize, state["paths"], rows, landmarks)
    if unreached:
        raise InputError(
            f"Isomap needs a connected graph, and {unreached} of {n_rows} rows have no path to row "
            f"{landmarks[0]}: raise n_neighbors, or embed the parts separately."
        )
    centered = between - between.mean(axis=0) - between.mean(axis=1, keepdims=True) + between.mean()
    values, vectors = (
        part[..., ::-1][..., :n_components] for part in np.linalg.eigh(-centered / 2)
    )
    check_found(int((values > 1e-12 * values[0]).sum()), n_components)
    F = map_blocks(_place, state["paths"], sums / n_rows, vectors / np.sqrt(values))
    F = map_blocks(np.multiply, F, signs(F)).cached()
    return F, {"eigenvalues_": values, "n_iter_": rounds}
