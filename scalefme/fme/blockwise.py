"""Passes over all rows, and the lifetime of what they leave in the workers' memory.

The statistics say what to compute for a block of rows. Only this file says what is cached.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from scalefme.data.labels import UNLABELLED
from scalefme.engine.execution import compute, gather, map_reduce
from scalefme.engine.tables import Table, concatenate
from scalefme.engine.tasks import Blocks, map_blocks
from scalefme.fme import rules
from scalefme.kernels.csr import Edges, combine, cut_weights
from scalefme.solvers.sparse.matrix import GraphMatrix


def map_once(function: Callable, *args: object) -> Blocks:
    """`map_blocks` for a result that is used many times. It is computed at its first use."""
    return map_blocks(function, *args).cached()


class Stage:
    """A step whose inputs and intermediate values are freed when it ends."""

    def __init__(self, *inputs: Blocks) -> None:
        self._inputs = inputs
        self._intermediates: list[Blocks] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for values in self._inputs:
            values.release()  # a later step may load them again
        for values in self._intermediates:
            values.release(for_good=True)

    def map(self, function: Callable, *args: object) -> Blocks:
        """`map_once`, for the length of this stage."""
        self._intermediates.append(map_once(function, *args))
        return self._intermediates[-1]

    def result(self, function: Callable, *args: object) -> Blocks:
        """`map_once`, started now, while what it is made from is still in memory."""
        values = map_once(function, *args)
        compute(keep=values)
        return values


def _pick(values: np.ndarray, numbers: np.ndarray, rows: np.ndarray) -> Table:
    _, own, theirs = np.intersect1d(numbers, rows, True, return_indices=True)
    return {"values": values[own], "places": theirs}


def at_rows(values: Blocks, numbers: Blocks, rows: np.ndarray) -> np.ndarray:
    """The `values` of a few `rows`, which are named by their `numbers` in the input."""
    found = concatenate(gather(_pick, values, numbers, rows))
    return found["values"][np.argsort(found["places"])]


def _walk(
    part: Table, codes: np.ndarray, x: np.ndarray, halo: np.ndarray, move: float
) -> np.ndarray:
    degree = part["diagonal"]
    move = move * ((codes == UNLABELLED) & (degree > 0))
    factors = 1 - move, move / np.where(degree > 0, degree, 1)
    inner = Edges.of(part["inner"])
    outer = Edges.of(part["outer"])
    return combine(inner, x, outer, halo, factors=factors, dtype=part["inner"].dtype.type)


def walk(laplacian: GraphMatrix, codes: Blocks | int, values: Blocks, move: float) -> Blocks:
    """A step of the random walk, made with probability `move`. Labelled rows stay as they are."""
    return map_blocks(_walk, laplacian.parts, codes, values, laplacian.halo(values), move)


@dataclass(frozen=True, eq=False)
class Splits:
    """Several assignments of all rows to classes, as the graph sees them."""

    cuts: np.ndarray  # the weight between classes
    sizes: np.ndarray  # assignments x classes
    total: float  # all the weight

    def log_cuts(self) -> np.ndarray:
        """`rules.log_cut` of each assignment."""
        pairs = zip(self.cuts, self.sizes, strict=True)
        return np.array([rules.log_cut(cut, self.total, sizes) for cut, sizes in pairs])


def _cuts(part: Table, classes: np.ndarray, halo: np.ndarray, n_classes: int) -> tuple:
    cuts = cut_weights(part["inner"], classes, classes) + cut_weights(part["outer"], classes, halo)
    sizes = [np.bincount(own, minlength=n_classes) for own in classes.T]
    return cuts, np.array(sizes), part["diagonal"].sum()


def measure_splits(laplacian: GraphMatrix, classes: Blocks, n_classes: int) -> Splits:
    """`classes` has a column for each assignment. One pass over the graph serves them all."""
    return Splits(*map_reduce(_cuts, laplacian.parts, classes, laplacian.halo(classes), n_classes))
