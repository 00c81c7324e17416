"""Frechet means as map-reduces, of several groups of matrices at once."""

from collections.abc import Callable

import numpy as np

from scalefme.data.labels import UNLABELLED
from scalefme.engine.execution import map_reduce
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks
from scalefme.evaluation.kmeans import cluster_sums
from scalefme.solvers.convergence import warn_unless_converged
from scalefme.spd.geometry.algebra import apply, congruence, logm, power, symmetric
from scalefme.spd.geometry.metrics import metric_named
from scalefme.spd.geometry.stack import Stack, View, stack_batches

# Stein's gradient saturates far from the mean, so it can take longer steps.
_STEP_LIMITS = {"airm": (0.05, 1), "stein": (0.05, 20)}


def _itself(Z: np.ndarray) -> np.ndarray:
    return Z


def _with_inverse(Z: np.ndarray) -> np.ndarray:
    return np.stack([Z, np.linalg.inv(Z)], axis=1)


def _stein_gradient(Z: np.ndarray) -> np.ndarray:
    identity = np.eye(Z.shape[-1])
    return 2 * (identity - np.linalg.inv((Z + identity) / 2))


def _group_sums(
    part: list, groups: np.ndarray | None, view: View, term: Callable, frames: Table, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's sum of term(Z), or of term(R Z R') if it has a frame R, and its size."""
    shape = term(np.eye(view.basis.shape[1])[None]).shape[1:]
    sums = np.zeros((count, *shape))
    sizes = np.zeros(count)
    for at, X in stack_batches(part):
        codes = np.zeros(len(X), np.int32) if groups is None else groups[at]
        if (members := codes != UNLABELLED).any():
            Z = view(X[members])
            codes = codes[members]
            if frames:
                Z = frames["R"][codes] @ Z @ frames["R"][codes].mT
            present, codes = np.unique(codes, return_inverse=True)
            totals, counts = cluster_sums(term(Z).reshape(len(Z), -1), codes, len(present))
            sums[present] += totals.reshape(-1, *shape)
            sizes[present] += counts
    return sums, sizes


def frechet_means(
    stack: Stack,
    view: View,
    metric: str,
    groups: Blocks | None = None,
    count: int = 1,
    *,
    tol: float = 1e-6,
    max_iter: int = 100,
) -> np.ndarray:
    """The means, in `view`, of `count` groups, of which none is empty. By default, of all."""

    def average(term: Callable, **frames: np.ndarray) -> np.ndarray:
        shared: object = stack.job.share(frames) if frames else {}
        sums, sizes = map_reduce(_group_sums, stack.parts, groups, view, term, shared, count)
        return symmetric((sums.T / sizes).T)

    if metric == "frobenius":
        return average(_itself)
    if metric.startswith("logeuclid"):
        return symmetric(apply(np.exp, average(logm)))
    # Jeffrey's mean F F' is the geometric mean of the arithmetic and the harmonic one.
    arithmetic, inverse_harmonic = average(_with_inverse).swapaxes(0, 1)
    root = np.linalg.cholesky(arithmetic)
    F = root @ power(root.mT @ inverse_harmonic @ root, -0.25)
    if metric == "jeffrey":
        return symmetric(F @ F.mT)
    steps = np.ones(count)
    last = None
    for _ in range(max_iter):
        G = average(logm if metric == "airm" else _stein_gradient, R=np.linalg.inv(F))
        if last is not None:
            # The secant step along the last gradient.
            top, bottom = (np.einsum("gij,gij->g", A, last) for A in (last, last - G))
            ratios = np.divide(top, bottom, out=np.ones(count), where=bottom > 0)
            steps = np.clip(steps * ratios, *_STEP_LIMITS[metric])
        F = F @ apply(np.exp, steps[:, None, None] * G / 2)
        last = G
        if (residual := np.linalg.norm(G, axis=(1, 2)).max()) <= tol:
            break
    warn_unless_converged("The Frechet mean", max_iter, residual, tol)
    return symmetric(F @ F.mT)


def metric_view(stack: Stack, invariant: bool) -> View:
    """The matrices without their shared null space, at their own distances."""
    return View(stack.space, stack.space.bases(orthonormal=not invariant)[0])


def whitened_view(stack: Stack) -> View:
    """The view in which Jeffrey's mean is the identity."""
    view = metric_view(stack, invariant=True)
    mean = stack.job.step("whiten", frechet_means, stack, view, "jeffrey")[0]
    return view._replace(basis=view.basis @ power(mean, -0.5))


def in_input_space(stack: Stack, means: np.ndarray, metric: str) -> np.ndarray:
    """Matrices in the `metric_view`, as they are in the input."""
    return congruence(means, stack.space.bases(not metric_named(metric).invariant)[1].T)
