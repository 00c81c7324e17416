"""The iteration: one task graph and one wait, of which only the objective reaches the client."""

from dataclasses import dataclass, replace

import numpy as np

from scalefme import constants
from scalefme.core.layout import Layout, PlacedLabels
from scalefme.data.parameters import Stopping
from scalefme.engine.checkpoints import Checkpoints
from scalefme.engine.execution import compute
from scalefme.engine.job import Job
from scalefme.engine.progress import report_iteration, warn
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, Inline, Node, add_up, map_blocks
from scalefme.factorization import passes
from scalefme.factorization.codes import update_codes
from scalefme.factorization.concepts import free_concepts, mixed_concepts
from scalefme.factorization.model import Model
from scalefme.factorization.start import Initial
from scalefme.factorization.target import Target
from scalefme.solvers.convergence import warn_unless_converged
from scalefme.solvers.sparse.matrix import GraphMatrix

_WINDOW = 5
# Below this share of E, float32 products leave too few digits of O to see whether it falls.
_LEAST_FLOAT32_OBJECTIVE = 1e-3
_MOST_ERASED = 0.05
_PLAIN_ITERATIONS = 3  # from a random start, the first steps are long without over-relaxation


def _share(
    model: Model,
    concepts: Table,
    before: Table,
    sums: Table | None,
    graph: Table | None,
    classes: Table,
) -> Table:
    """What the next pass needs. A class moves as one row: the mean of its rows' terms."""
    U = concepts["U"]
    history = before["objective"]
    rows = {"V": before["Z"], "e": classes["e"]}
    G = U @ U.T
    if graph:
        rows["degree"] = graph["degree"] / classes["size"]
        rows["neighbors"] = graph["neighbors"] / classes["size"][:, None]
    if sums:
        history = np.append(history, model.objective(U, sums, graph["dirichlet"] if graph else 0))
    Z = update_codes(model, rows, classes["X"] @ U.T, G)
    return concepts | {"G": G, "Z": Z, "objective": history}


def _fall(history: np.ndarray, total_squares: float) -> float:
    """By what share O has lately fallen in an iteration."""
    if len(history) <= _WINDOW:
        return np.inf
    scale = max(history[-1], 1e-12 * total_squares)
    return (history[-1 - _WINDOW] - history[-1]) / (_WINDOW * scale) if scale else 0.0


def _split(passed: Blocks) -> tuple[Blocks, Node]:
    return passed[0].detached(), add_up(passed[1])


@dataclass(frozen=True, eq=False)
class Factors:
    """The minimum found, in the model's units."""

    rows: Blocks  # as from `passes.last_pass`
    U: np.ndarray
    objective: np.ndarray


@dataclass(frozen=True, eq=False)
class _Solver:
    model: Model
    parts: Blocks
    classes: Node  # each class's "size", and its means "X" and "e"
    n_classes: int
    laplacian: GraphMatrix | None

    def _conclude(
        self, rows: Blocks, concepts: Inline, before: Inline, sums: Node | None
    ) -> tuple[Blocks, Node]:
        graph = None
        if M := self.laplacian:
            halo = M.halo(rows["V"])
            rows, graph = _split(
                map_blocks(passes.add_neighbors, rows, M.parts, halo, self.n_classes)
            )
        return rows, Node(_share, self.model, concepts, before, sums, graph, self.classes)

    def _iterate(self, rows: Blocks, shared: Node) -> tuple[Blocks, Node]:
        model = self.model
        rows, sums = _split(map_blocks(passes.code_pass, self.parts, rows, shared, model))
        concepts: Inline
        if model.free or not model.multiplicative:
            update = free_concepts if model.free else mixed_concepts
            concepts = Inline(update, model, shared["U"], sums)
        else:
            rows, concepts = _split(map_blocks(passes.weight_pass, self.parts, rows, sums, model))
        return self._conclude(rows, concepts, shared, sums)

    def solve(
        self, rows: Blocks, start: Node, stopping: Stopping, checkpoints: Checkpoints
    ) -> Factors:
        model = self.model
        tol = stopping.tol
        max_iter = stopping.max_iter
        rows, shared = self._conclude(rows.detached(), start, start, None)
        if resumed := checkpoints.resume(Blocks([*rows, shared])):
            *parts, shared = resumed[0]
            rows = Blocks(parts)
        while True:
            (history,) = compute(Node(dict.__getitem__, shared, "objective"), keep=[*rows, shared])
            fall = _fall(history, model.total_squares)
            if len(history):
                report_iteration(len(history), fall)
                if history[-1] < _LEAST_FLOAT32_OBJECTIVE * model.total_squares:
                    model = replace(model, dtype=np.float64)
            if model.free and not model.lam and len(history) >= _PLAIN_ITERATIONS:
                model = replace(model, stride=constants.NMF_OVERRELAXATION)
            solver = replace(self, model=model)
            # Multiplicative updates crawl at first, which looks like convergence.
            if len(history) >= max_iter or (tol and fall <= tol and not model.multiplicative):
                break
            *parts, shared = checkpoints.offer(Blocks([*rows, shared]), len(history))
            rows, shared = solver._iterate(Blocks(parts), shared)
        if tol:
            warn_unless_converged("The factorization", len(history), fall, tol)
        return solver._finish(rows, shared, history)

    def _finish(self, rows: Blocks, shared: Node, history: np.ndarray) -> Factors:
        rows, sums = _split(map_blocks(passes.last_pass, self.parts, rows, shared, self.model))
        U, totals = compute(Node(dict.__getitem__, shared, "U"), sums, keep=rows)
        if self.model.alpha and totals["erased"] > _MOST_ERASED * totals["nonzero"]:
            warn(
                f"alpha={self.model.alpha:g} gives {totals['erased']:,} of {totals['nonzero']:,} "
                "rows a zero code, because no concept is near enough to them: lower alpha."
            )
        return Factors(rows, U, np.append(history[:-1], max(0, history[-1] - totals["gain"])))


def alternate(
    job: Job, target: Target, layout: Layout, labels: PlacedLabels, initial: Initial, stop: Stopping
) -> Factors:
    """Improve the codes and the concepts in turn, until the objective stops falling."""
    model = initial.model
    laplacian = layout.laplacian if model.lam else None
    solver = _Solver(model, target.parts, initial.classes, len(labels.classes), laplacian)
    with job.progress.step("solve"):
        return solver.solve(
            initial.rows, initial.shared, stop, Checkpoints(job, "solve", layout.bounds)
        )
