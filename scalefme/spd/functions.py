"""Distances, means and logarithms of stacks of matrices, in memory or out of core."""

from dataclasses import replace
from typing import Any

import numpy as np

from scalefme.core.results import as_results
from scalefme.data.aliases import Array, Data, PathLike
from scalefme.data.columns import as_array
from scalefme.data.parameters import check_integer, check_number
from scalefme.data.sources import DataSource, is_path
from scalefme.engine.execution import map_reduce
from scalefme.engine.job import Job
from scalefme.engine.tables import Table
from scalefme.engine.tasks import fuse_blocks
from scalefme.errors import InputError
from scalefme.kernels.packing import pack
from scalefme.spd.geometry.means import frechet_means, in_input_space, metric_view, whitened_view
from scalefme.spd.geometry.metrics import metric_named
from scalefme.spd.geometry.space import Space
from scalefme.spd.geometry.stack import Stack, View, check_shrinkage, open_stack, summarize
from scalefme.spd.geometry.tangents import Flattener


def _open(X: Any) -> tuple[DataSource, bool]:
    """A stack, and whether it stands for a single matrix."""
    single = not is_path(X) and len(X.shape if hasattr(X, "shape") else np.shape(X)) == 2
    return replace(open_stack(np.asarray(X)[None] if single else X), ids=None), single


def _viewed(table: Table, start: int, view: View, name: str) -> np.ndarray:
    return np.concatenate(list(view.checked(table["X"], start, name)))


def _squares(A: np.ndarray, B: np.ndarray, metric: str, pairwise: bool, squared: bool) -> Table:
    distance = metric_named(metric)
    measure = distance.pairwise if pairwise else distance.paired
    squares = measure(distance.lift(A), distance.lift(B))
    return {"values": squares if squared else np.sqrt(squares)}


def distance(
    A: Data,
    B: Data,
    metric: str = "stein",
    *,
    squared: bool = False,
    pairwise: bool = False,
    shrinkage: float = 0.0,
    workdir: PathLike | None = None,
) -> Any:
    """Distances between symmetric positive definite matrices.

    Parameters
    ----------
    A, B : arrays, Dask arrays, zarr arrays or paths, of shape (n, D, D) or (D, D)
        Two stacks are compared entry by entry, and a single matrix with each of a stack.
    squared : bool
        Give d2, the divergence itself for "stein" and "jeffrey", in place of its root.
    pairwise : bool
        Compare each of A with each of B, which must fit one worker's memory.
    metric, shrinkage, workdir
        As in `SPDReduction`.

    Returns
    -------
    A number, or an array of shape (n,) or, if `pairwise`, (len(A), len(B)). Lazy if out of core.

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> round(scalefme.spd.distance(np.eye(4), np.e * np.eye(4), "airm"), 6)
    2.0
    """
    invariant = metric_named(metric).invariant
    (first, single) = _open(A)
    (second, other_single) = _open(B)
    shrinkage = check_shrinkage(shrinkage)
    names = ("A", "B")
    if first.shape[1:] != second.shape[1:]:
        raise InputError(f"A's matrices have shape {first.shape[1:]}, and B's {second.shape[1:]}.")
    if first.shape[0] == 1 and not pairwise:
        first, second, names = second, first, ("B", "A")
    with Job(first.n_bytes + second.n_bytes, workdir) as job:
        rows = first.rows(job).table
        others = second.rows(job).table
        whole = pairwise or len(others) == 1
        if not whole and len(rows) != len(others):
            raise InputError(
                f"A has {len(rows)} matrices and B {len(others)}: for all pairs, set pairwise=True."
            )
        typical: Any = sum(
            map_reduce(summarize, table.blocks, table.starts, name)[0] / len(table)
            for table, name in zip((rows, others), names, strict=True)
        )
        coarser = min(first.dtype, second.dtype, key=lambda dtype: dtype != np.float32)
        space = Space.around(typical, coarser, shrinkage)
        view = View(space, space.bases(orthonormal=not invariant)[0])
        others = others.recut(np.array([0, len(others)]) if whole else rows.bounds)
        left = fuse_blocks(_viewed, rows.blocks, rows.starts, view, names[0])
        right: Any = fuse_blocks(_viewed, others.blocks, others.starts, view, names[1])
        right = right.detached().items[0] if whole else right
        squares = fuse_blocks(_squares, left, right, metric, pairwise, squared)
        values = as_array(as_results(job, first, squares)["values"])
    return float(values[0]) if single and other_single and not pairwise else values


def mean(
    X: Data,
    metric: str = "stein",
    *,
    shrinkage: float = 0.0,
    tol: float = 1e-8,
    max_iter: int = 100,
    workdir: PathLike | None = None,
) -> np.ndarray:
    """The Frechet mean: the matrix with the least sum of squared distances to those of X.

    Parameters
    ----------
    X : array, Dask array, zarr array or path, of shape (n, D, D)
    tol, max_iter
        "airm" and "stein" iterate until the gradient is this small, with one pass over X a step.
    metric, shrinkage, workdir
        As in `SPDReduction`.

    Returns
    -------
    array of shape (D, D)

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> scalefme.spd.mean(np.array([np.eye(2), 4 * np.eye(2)]), "airm").diagonal().round(6)
    array([2., 2.])
    """
    invariant = metric_named(metric).invariant
    source = open_stack(X)
    tol = check_number("tol", tol)
    max_iter = check_integer("max_iter", max_iter, 1)
    shrinkage = check_shrinkage(shrinkage)
    with Job(source.n_bytes, workdir) as job:
        stack = Stack.read(job, source.rows(job), shrinkage)
        view = metric_view(stack, invariant)
        found = frechet_means(stack, view, metric, tol=tol, max_iter=max_iter)
    return in_input_space(stack, found, metric)[0]


def _vectors(table: Table, flatten: Flattener) -> Table:
    return {"values": pack(flatten(table["X"]))}


def log_vectors(
    X: Data, *, whiten: bool = True, shrinkage: float = 0.0, workdir: PathLike | None = None
) -> Array:
    """Rows whose Euclidean distances are the log-Euclidean ones, for `FME` or any other method.

    Parameters
    ----------
    X : array, Dask array, zarr array or path, of shape (n, D, D)
    whiten : bool
        First make the matrices' mean the identity. Only rows from one call can then be compared.
    shrinkage, workdir
        As in `SPDReduction`.

    Returns
    -------
    array of shape (n, r (r + 1) / 2)
        For matrices of rank r. It is lazy if X is.

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> scalefme.spd.log_vectors(np.array([np.eye(3), 2 * np.eye(3)])).shape
    (2, 6)
    """
    source = replace(open_stack(X), ids=None)
    shrinkage = check_shrinkage(shrinkage)
    with Job(source.n_bytes, workdir) as job:
        stack = Stack.read(job, source.rows(job), shrinkage)
        view = whitened_view(stack) if whiten else metric_view(stack, invariant=False)
        vectors = stack.rows.table.map(_vectors, Flattener(view, logarithm=True))
        return as_array(as_results(job, source, vectors.blocks)["values"])
