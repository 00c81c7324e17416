"""The rows that describe a column of scores: its moments over them, and a sample of them."""

from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from scalefme.core.layout import PlacedLabels
from scalefme.data.labels import UNLABELLED
from scalefme.data.statistics import random_keys
from scalefme.engine.execution import compute, gather
from scalefme.engine.tables import Table, concatenate
from scalefme.engine.tasks import Blocks, Node, map_blocks, tree_reduce
from scalefme.fme.blockwise import map_once
from scalefme.fme.problem import Problem
from scalefme.fme.rules import Moments, has_enough_unlabelled
from scalefme.kernels.vectors import column_dots, column_sums

_SAMPLE_ROWS = 20_000
_SAMPLE_ENTRIES = 2_000_000


def _mask(codes: np.ndarray, among: np.ndarray | bool, only_unlabelled: bool) -> np.ndarray:
    return among & ((codes == UNLABELLED) | (not only_unlabelled))


def _own_moments(F: np.ndarray, mask: np.ndarray) -> tuple:
    """The count, the mean, and the squares about it: with few labels F is nearly constant."""
    rows = F.compress(mask, axis=0)
    mean = column_sums(rows) / max(len(rows), 1)
    gaps = rows - mean
    return len(rows), mean, column_dots(gaps, gaps)


def _pooled(*parts: tuple) -> tuple:
    counts, means, squares = map(np.array, zip(*parts, strict=True))
    mean = counts @ means / max(counts.sum(), 1)
    return counts.sum(), mean, squares.sum(axis=0) + counts @ (means - mean) ** 2


def _moments(F: Blocks, mask: Blocks) -> Node:
    return tree_reduce(_pooled, map_blocks(_own_moments, F, mask))


def _from_squares(count: int, mean: np.ndarray, squares: np.ndarray) -> Moments:
    return Moments(mean, np.sqrt(squares / count))


def moments_of(F: Blocks, mask: Blocks) -> Moments:
    """The moments of F's columns over the rows in `mask`."""
    return _from_squares(*compute(_moments(F, mask))[0])


def _draw(mask: np.ndarray, rows: np.ndarray, rate: float) -> Table:
    keys = random_keys(rows, 1)
    drawn = np.flatnonzero(mask & (keys < rate))
    return {"at": drawn, "key": keys[drawn]}


def _pick(drawn: Table, values: np.ndarray) -> Table:
    return {"key": drawn["key"], "values": values[drawn["at"]]}


def _in_order(*picked: Table) -> np.ndarray:
    found = concatenate(picked)
    return found["values"][np.argsort(found["key"])]


@dataclass(frozen=True, eq=False)
class Typical:
    """The unlabelled rows, or all rows if those are very few.

    A labelled row's scores are peaked, and so say little of its class's other rows.
    """

    mask: Blocks
    _drawn: Blocks

    def moments(self, values: Blocks) -> Moments:
        """The moments of the columns over all typical rows."""
        return moments_of(values, self.mask)

    def sample(self, values: Blocks) -> np.ndarray:
        """The same rows in the same random order, whatever the values and the partitions."""
        return _in_order(*gather(_pick, self._drawn, values))

    def describe(self, *values: Blocks) -> list[tuple[Moments, np.ndarray]]:
        """The `moments` and the `sample` of each, in one wait."""
        nodes = [(_moments(own, self.mask), *map_blocks(_pick, self._drawn, own)) for own in values]
        results = iter(compute(*chain(*nodes)))
        found = (islice(results, len(own)) for own in nodes)
        return [(_from_squares(*pooled), _in_order(*picked)) for pooled, *picked in found]


def find_typical(
    problem: Problem, labels: PlacedLabels, among: Blocks | bool = True, n_excluded: int = 0
) -> Typical:
    """The typical rows within the mask `among`, which leaves out `n_excluded` unlabelled ones."""
    n_classes = len(labels.classes)
    n_rows = problem.n_rows - n_excluded
    n_unlabelled = n_rows - labels.counts.sum()
    only_unlabelled = has_enough_unlabelled(n_unlabelled, n_classes)
    mask = map_once(_mask, labels.codes, among, only_unlabelled)
    size = min(_SAMPLE_ROWS, _SAMPLE_ENTRIES / labels.width)
    rate = size / (n_unlabelled if only_unlabelled else n_rows)
    return Typical(mask, map_once(_draw, mask, problem.layout.row_numbers, rate))
