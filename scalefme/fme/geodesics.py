"""Landmark Isomap (de Silva and Tenenbaum, 2003): scaling of path lengths to a few rows."""

from typing import Any

import numpy as np

from scalefme.engine.checkpoints import Checkpoints
from scalefme.engine.execution import compute, map_reduce
from scalefme.engine.kernels import frozen, kernel
from scalefme.engine.tables import Matrix, Table
from scalefme.engine.tasks import Blocks, add_up, map_blocks
from scalefme.fme.problem import Problem
from scalefme.fme.spectral import check_found, signs
from scalefme.graph.matrix import GraphMatrix
from scalefme.graph.weights import symmetrize

_ALL_LANDMARKS_UP_TO = 2000
_LANDMARKS = 128


def count_landmarks(n_rows: int, n_components: int) -> int:
    return (
        n_rows if n_rows <= _ALL_LANDMARKS_UP_TO else min(n_rows, max(_LANDMARKS, 2 * n_components))
    )


def _lengths(squares: np.ndarray) -> np.ndarray:
    return np.sqrt(squares) + 1e-150  # a sparse matrix would drop the edge between duplicates


@kernel
def _relax(
    indptr: np.ndarray,
    indices: np.ndarray,
    lengths: np.ndarray,
    source: np.ndarray,
    paths: np.ndarray,
) -> int:
    shortened = 0
    for row in range(len(paths)):
        own = paths[row]
        for edge in range(indptr[row], indptr[row + 1]):
            other, length = source[indices[edge]], lengths[edge]
            for landmark in range(len(own)):
                path = other[landmark] + length
                shortened += path < own[landmark]
                own[landmark] = min(path, own[landmark])
    return shortened


def _relax_edges(edges: Matrix, source: np.ndarray, paths: np.ndarray) -> int:
    return _relax(frozen(edges.indptr), frozen(edges.indices), frozen(edges.data), source, paths)


def _settle(part: Table, state: Table, halo: np.ndarray) -> Table:
    """Bellman-Ford inside one partition, from what its neighbours know so far."""
    paths = state["paths"].copy()
    changed = _relax_edges(part["outer"], halo, paths)
    while shortened := _relax_edges(part["inner"], paths, paths):
        changed += shortened
    return {"paths": paths, "changed": np.array([changed])}


def _start(rows: np.ndarray, landmarks: np.ndarray) -> Table:
    return {"paths": np.where(rows[:, None] == landmarks, 0, np.inf)}


def _summarize(paths: np.ndarray, rows: np.ndarray, landmarks: np.ndarray) -> tuple:
    between, ours = np.zeros((len(landmarks),) * 2), np.isin(rows, landmarks)
    between[np.searchsorted(landmarks, rows[ours])] = paths[ours] ** 2
    return between, (paths**2).sum(axis=0), np.isinf(paths[:, 0]).sum()


def _place(paths: np.ndarray, mean: np.ndarray, projection: np.ndarray) -> np.ndarray:
    return (mean - paths**2) @ projection / 2


def isomap(problem: Problem, n_components: int) -> tuple[Blocks, dict[str, Any]]:
    job, lists, n_rows = problem.job, problem.graph._lists, problem.n_rows
    problem.graph_settings("isomap")
    rng = np.random.default_rng(problem.settings.seed)
    landmarks = np.sort(rng.choice(n_rows, count_landmarks(n_rows, n_components), replace=False))
    with job.progress.step("shortest paths"):
        edges = symmetrize(job.scratch, lists, _lengths, kind="binary")
        matrix, rows = (
            GraphMatrix.partition(edges, problem.bounds, laplacian=True),
            problem.load(lists, "row"),
        )
        checkpoints = Checkpoints(job, "shortest paths", problem.bounds)
        state, changed = map_blocks(_start, rows, landmarks), 1
        state, rounds = checkpoints.resume(state) or (state, 0)
        while changed:
            state = map_blocks(_settle, matrix.parts, state, matrix.halo(state["paths"]))
            ((changed,),) = compute(add_up(state["changed"]), keep=state)
            rounds += 1
            state = checkpoints.offer(state, rounds)
    between, sums, unreached = map_reduce(_summarize, state["paths"], rows, landmarks)
    if unreached:
        raise ValueError(
            f"Isomap needs a connected graph, and {unreached} of {n_rows} rows have no path to row "
            f"{landmarks[0]}: raise n_neighbors, or embed the parts separately."
        )
    centered = between - between.mean(axis=0) - between.mean(axis=1, keepdims=True) + between.mean()
    values, vectors = (
        part[..., ::-1][..., :n_components] for part in np.linalg.eigh(-centered / 2)
    )
    check_found(int((values > 1e-12 * values[0]).sum()), n_components)
    F = map_blocks(_place, state["paths"], sums / n_rows, vectors / np.sqrt(values))
    return map_blocks(np.multiply, F, signs(F)).cached(), {
        "eigenvalues_": values,
        "n_iter_": rounds,
    }
