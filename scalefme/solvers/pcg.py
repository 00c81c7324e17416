"""Preconditioned conjugate gradients for several right-hand sides at once.

An iteration has one round of sums, which give both the step and the residual after it. Each worker
works out that step for itself, so several iterations can be one task graph and one wait.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from scalefme.engine.checkpoints import Checkpoints
from scalefme.engine.execution import compute
from scalefme.engine.progress import report_iteration
from scalefme.engine.resources import setting
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, Inline, Node, add_up, map_blocks
from scalefme.errors import InputError
from scalefme.kernels.vectors import WITH_DIRECTION, add_scaled, column_dots, search_dots

_LEAST_FLOAT32_TOL = 1e-5
_RESOLVED_FALL = 1e-14  # of the squared residual in one step, past which its formula cancels
_ROUGH_FALL, _LEAST_ROUGH_GAIN = 1e-3, 8  # of the residual between restarts: sought, and required
_MOST_AT_ONCE = 8  # iterations
_ENTRIES_AT_ONCE = 10**7  # a larger iteration dwarfs a wait, and needs the old state's room
_FASTEST_FALL = 0.3  # of the residual in an iteration, but for the first few


class System(ABC):
    """A symmetric positive semi-definite operator A, with a preconditioner T."""

    is_rough = False  # whether `precondition` leaves a small part of A out, for restarts to mend

    @abstractmethod
    def apply(self, x: Blocks) -> Blocks:
        """A x, in full precision."""

    @abstractmethod
    def precondition(self, residual: Blocks) -> Blocks:
        """Pairs of z = T `residual` and A z. Made together, they can share passes over the data.

        z may be float32.
        """

    def raise_precision(self) -> bool:
        """Make `precondition` more precise, and return whether that was possible."""
        return False


@dataclass(frozen=True)
class PcgResult:
    x: Blocks
    n_iter: int
    residual: float  # the worst column's, relative, computed afresh from x


def _squares(residual: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    if weights is None or (weights == 1).all():
        return column_dots(residual, residual)
    weighted = weights[:, None] * residual
    return column_dots(weighted, weighted)


def _start(rhs: np.ndarray) -> Table:
    return {"x": np.zeros_like(rhs), "r": rhs}


def _restart(x: np.ndarray, rhs: np.ndarray, product: np.ndarray) -> Table:
    return {"x": np.asarray(x, np.float64), "r": rhs - product}


def _with_search(state: Table, found: tuple, dtype: type) -> Table:
    """The state, with z and A z."""
    z, Az = found
    vectors = state | {"z": z, "Az": Az}
    return {
        name: np.asarray(v, np.float64 if name == "x" else dtype) for name, v in vectors.items()
    }


def _dots(state: Table, weights: np.ndarray | None) -> np.ndarray:
    z, Az = state["z"], state["Az"]
    p, Ap = (state["p"], state["Ap"]) if "p" in state else (z, Az)
    dots = search_dots(state["r"], z, Az, p, Ap, weights)
    dots[WITH_DIRECTION] *= "p" in state
    return dots


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)


def _plan_step(dots: np.ndarray, squares: np.ndarray, settled: np.ndarray) -> Table:
    """For the direction z + "turn" p: the step's "length", and the residual's new "squares".

    A column rests once its `squares` are `settled`.
    """
    zr, zAz, rr, rAz, AzAz, zAp, pAp, pr, rAp, AzAp, ApAp = dots
    with np.errstate(over="ignore", invalid="ignore"):
        # Making p conjugate explicitly, rather than by the usual ratio, tolerates a float32 T.
        turn = -_ratio(zAp, pAp)
        length = _ratio(zr + turn * pr, zAz + turn * zAp) * (squares > settled)
        change = length * (AzAz + turn * (2 * AzAp + turn * ApAp)) - 2 * (rAz + turn * rAp)
        squares = np.maximum(rr + length * change, _RESOLVED_FALL * rr)
    return {"turn": turn, "length": length, "squares": squares}


def _step(state: Table, plan: Table) -> Table:
    turn, length = plan["turn"], plan["length"]
    p, Ap = state["z"], state["Az"]
    if "p" in state:
        p, Ap = add_scaled(p, state["p"], turn), add_scaled(Ap, state["Ap"], turn)
    x, r = add_scaled(state["x"], p, length), add_scaled(state["r"], Ap, -length)
    return {"x": x, "r": r, "p": p, "Ap": Ap}


@dataclass(frozen=True, eq=False)
class _Iteration:
    system: System
    weights: Blocks | None
    settled: np.ndarray
    dtype: type

    def repeat(
        self, state: Blocks, last: np.ndarray, count: int
    ) -> tuple[Blocks, list[np.ndarray]]:
        """The new state, and the residual's squares after each step. The `last` were those."""
        plans: list[Node] = []
        squares: np.ndarray | Inline = last
        for _ in range(count):
            found = self.system.precondition(state["r"])
            searched = map_blocks(_with_search, state, found, self.dtype)
            dots = add_up(map_blocks(_dots, searched, self.weights))
            plans.append(Node(_plan_step, dots, squares, self.settled).replicated())
            state, squares = map_blocks(_step, searched, plans[-1]), plans[-1]["squares"]
        steps = compute(*plans, keep=searched)
        return map_blocks(_step, searched, steps[-1]), [step["squares"] for step in steps]


def _safe_iterations(residual: float, goal: float, done: int) -> int:
    """How many more will surely be needed. A system that is solved at once must show so first."""
    return max(1, min(2 * done, int(math.log(goal / residual) / math.log(_FASTEST_FALL))))


def _sizes(rhs: np.ndarray, weights: np.ndarray | None) -> tuple:
    return _squares(rhs, weights), rhs.size


def _vector_type(rhs_squares: np.ndarray, tol: float) -> type:
    """Of every vector but x. What their rounding leaves of the residual, a restart mends."""
    fits = ((rhs_squares > 1e-20) & (rhs_squares < 1e20)).all()
    return np.float32 if fits and tol >= _LEAST_FLOAT32_TOL else np.float64


def pcg(
    system: System,
    rhs: Blocks,
    *,
    tol: float,
    max_iter: int,
    start: Blocks | None = None,
    weights: Blocks | None = None,
    checkpoints: Checkpoints | None = None,
) -> PcgResult:
    """Solve A x = `rhs` from `start` or 0, until |w (rhs - A x)| <= tol |w rhs| in every column.

    The `weights` w, one a row, keep a few heavy rows from deciding the norm. The residual that the
    iteration updates drifts, so the true one has the last word; if it is too large, the iteration
    restarts from it for as long as that helps.
    """
    state, iteration = map_blocks(_start, rhs), 0
    if start is not None:
        state = map_blocks(_restart, start := start.detached(), rhs, system.apply(start))
    if checkpoints and (resumed := checkpoints.resume(state)):
        state, iteration = resumed

    def measured(state: Blocks) -> Node:
        return add_up(map_blocks(_squares, state["r"], weights))

    sizes = add_up(map_blocks(_sizes, rhs, weights))
    (rhs_squares, n_entries), squares = compute(sizes, measured(state), keep=state)
    steps = _Iteration(
        system, weights, (tol / 100) ** 2 * rhs_squares, _vector_type(rhs_squares, tol)
    )
    at_once = int(np.clip(_ENTRIES_AT_ONCE // max(n_entries, 1), 1, _MOST_AT_ONCE))
    at_once = setting("iterations-at-once", at_once)

    def worst_of(squares: np.ndarray) -> float:
        if not np.isfinite(squares).all():
            raise InputError("The solver overflowed: use less extreme parameters or weights.")
        return float(np.sqrt(_ratio(squares, rhs_squares)).max())

    worst, last_true = worst_of(squares), np.inf
    while True:
        before = worst
        goal = max(tol / 2, _ROUGH_FALL * before) if system.is_rough and before > tol else tol
        while worst > (goal := max(goal, 1e-16)) and iteration < max_iter:
            count = min(_safe_iterations(worst, goal, iteration), at_once, max_iter - iteration)
            state, history = steps.repeat(state, squares, count)
            residuals = list(map(worst_of, history))
            squares, worst = history[-1], residuals[-1]
            iteration += count
            if checkpoints:
                for number, residual in enumerate(residuals, iteration - count + 1):
                    report_iteration(number, residual)
                state = checkpoints.offer(state, iteration)
        state = map_blocks(_restart, state["x"], rhs, system.apply(state["x"]))
        (squares,) = compute(measured(state), keep=state)
        worst = worst_of(squares)
        if system.is_rough and worst > tol and iteration < max_iter:
            if worst > before / _LEAST_ROUGH_GAIN:
                system.raise_precision()
            continue
        if (
            worst <= tol
            or iteration >= max_iter
            or not (system.raise_precision() or worst < last_true / 2)
        ):
            return PcgResult(state["x"], iteration, worst)
        last_true, steps = worst, replace(steps, dtype=np.float64)
