"""Choosing the cells: the cheapest cut in which nearly all true neighbours share a cell."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from scalefme.data.sources import Rows
from scalefme.data.statistics import Statistics
from scalefme.engine.job import Job
from scalefme.engine.resources import setting
from scalefme.engine.tables import Matrix, Table
from scalefme.graph.search.cells import (
    MOST_COPIES,
    Projection,
    count_members,
    rank_cells,
    within_reach,
)
from scalefme.graph.search.costs import SearchCosts
from scalefme.graph.search.grid import GRID_SIDES, line_sizes
from scalefme.graph.search.probes import N_PROBES, search_probes, with_lengths
from scalefme.graph.search.reduced import TRIED_LENGTH, usable_reductions
from scalefme.graph.settings import GraphSettings
from scalefme.kernels.neighbors import MISSING

_WANTED_COVERAGE = 0.99
_REACHES = (1.0, 1.02, 1.05, 1.1, 1.15, 1.2, 1.3, 1.4, 1.5, 1.6, 1.8, 2.0, 2.5, 3.0, 5.0)
_LEAST_CELL_ROWS, _USUAL_CELL_ROWS = 1000, 4000
_MOST_CELL_ROWS = 250_000
_MOST_SMALL_CELLS = 2048
_HOPED_WIDTH, _LEAST_GAIN, _FLAT_SHARE = 32, 0.9, 0.95
# All rows are one cell when searching that exactly takes no longer than this.
_ONE_CELL_SECONDS = {"auto": 0.5, "exact": 15.0, "nndescent": 0.05}


@dataclass(frozen=True, eq=False)
class CellPlan:
    """How the rows are cut for the search, and the probes that will measure its recall."""

    k: int
    most_rows: int  # of a cell
    probe_rows: np.ndarray
    probe_squares: np.ndarray  # each probe's squared distance to its last true neighbour
    cells: Table | None = None  # a `Projection`, "centers", "reach" and "visits"; None for one cell
    grid_side: int = 0  # if the lines of a grid are searched, and the cells only order the rows
    reduction: Table | None = None  # a `Projection` to search in, "candidates" and "share"

    def costs(self, sample: Matrix, method: str) -> SearchCosts:
        costs = SearchCosts.of(sample, method, self.k)
        if self.reduction is None:
            return costs
        n_features, width = self.reduction["basis"].shape
        return costs.reduced(n_features, width, int(self.reduction["candidates"][0]))


class _Cut(NamedTuple):
    centers: np.ndarray
    reach: float
    coverage: float
    seconds: float
    grid_side: int = 0

    @property
    def rank(self) -> tuple[float, float]:
        return -min(self.coverage, _WANTED_COVERAGE), self.seconds


def rough_centers(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # duplicates give fewer cells
        kmeans = KMeans(
            min(count, len(points)), init="random", n_init=1, max_iter=8, random_state=seed
        )
        return kmeans.fit(
            np.random.default_rng(seed).permutation(points)[: 256 * count]
        ).cluster_centers_


def _homes(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return rank_cells(points, centers, 1)[0][:, 0]


def _find_centers(points: np.ndarray, count: int, least: int, most: float, seed: int) -> np.ndarray:
    """Cells with `least` to `most` of `points` each, in an order that keeps near cells together."""
    centers = rough_centers(points, count, seed)
    for _ in range(3):
        homes = _homes(points, centers)
        sizes = np.bincount(homes, minlength=len(centers))
        splits = [
            rough_centers(points[homes == cell], math.ceil(sizes[cell] / most), seed)
            for cell in np.flatnonzero(sizes > most)
        ]
        if not splits:
            break
        centers = np.vstack([centers[sizes <= most], *splits])
    sizes = np.bincount(_homes(points, centers), minlength=len(centers))
    centers = centers[sizes >= min(least, sizes.max())]
    return centers[leaves_list(linkage(centers, "ward"))] if len(centers) > 1 else centers


def most_cell_rows(job: Job, rows: Rows, k: int) -> int:
    # A search holds a cell's rows about four times, and its lists besides.
    fitting = job.resources.thread_memory / 2 / (4 * rows.row_bytes + 100 * k)
    return max(setting("cell-rows") or int(min(fitting, _MOST_CELL_ROWS)), 8 * (k + 1))


class _Planner:
    def __init__(
        self, job: Job, rows: Rows, statistics: Statistics, settings: GraphSettings
    ) -> None:
        self.job, self.rows, self.statistics, self.settings = job, rows, statistics, settings
        self.k = min(settings.n_neighbors, len(rows) - 1)
        self.costs = SearchCosts.of(statistics.sample, settings.method, self.k)
        self.most_rows = most_cell_rows(job, rows, self.k)

    def is_small(self) -> bool:
        n_rows = len(self.rows)
        seconds = float(self.costs.exact(np.array(n_rows)))
        return n_rows <= self.most_rows and seconds <= _ONE_CELL_SECONDS[self.settings.method]

    def cell_counts(self) -> list[int]:
        """The numbers of cells to try, finest first."""
        n_rows = len(self.rows)
        fewest = 1 if n_rows <= self.most_rows else math.ceil(3 * n_rows / self.most_rows)
        if self.settings.method == "nndescent":
            return [max(fewest, 4, self.job.resources.threads)]  # its cost is linear in the rows
        sampled = len(self.statistics.sample_rows) // (2 * self.k + 2)
        counts = [max(fewest, min(n_rows // _LEAST_CELL_ROWS, sampled, _MOST_SMALL_CELLS))]
        while counts[-1] > fewest:
            counts.append(max(fewest, counts[-1] // 3))
        return counts

    def cheapest_overlap(self, centers: np.ndarray, points: np.ndarray, pairs: np.ndarray) -> _Cut:
        """`pairs` holds each probe's point, followed by its true neighbours' points."""
        ranked = rank_cells(points, centers, MOST_COPIES)
        ranked_pairs = rank_cells(pairs.reshape(-1, pairs.shape[2]), centers, MOST_COPIES)
        cuts: list[_Cut] = []
        for reach in _REACHES:
            members = count_members(within_reach(*ranked, reach), len(centers))
            sizes = members * len(self.rows) / len(points)
            # Only duplicates overfill a cell at the least reach; more overlap must not add to them.
            if reach == 1:
                allowed = np.where(sizes > self.most_rows, np.inf, self.most_rows)
            elif (sizes > allowed).any():
                break
            cells = within_reach(*ranked_pairs, reach).reshape(*pairs.shape[:2], -1)
            probe, others = cells[:, :1, :, None], cells[:, 1:, None, :]
            coverage = ((probe == others) & (probe != MISSING)).any(axis=(2, 3)).mean()
            seconds = self.costs.total(sizes, self.job.resources.threads)
            cuts.append(_Cut(centers, reach, coverage, seconds))
            if coverage >= _WANTED_COVERAGE:
                break
        return min(cuts, key=lambda cut: cut.rank)

    def choose(self, points: np.ndarray, pairs: np.ndarray) -> _Cut:
        most = self.most_rows / 2 * len(points) / len(self.rows)
        cuts: list[_Cut] = []
        for count in self.cell_counts():
            without_overlap = np.full(count, len(self.rows) / count)
            least = self.costs.total(without_overlap, self.job.resources.threads)
            if any(cut.rank < (-_WANTED_COVERAGE, least) for cut in cuts):
                continue
            centers = _find_centers(
                points, count, self.k + 1, max(most, 4 * self.k), self.settings.seed
            )
            cuts.append(self.cheapest_overlap(centers, points, pairs))
        best = min(cuts, key=lambda cut: cut.rank)
        if best.coverage >= _WANTED_COVERAGE:
            return best
        return min(self.grids(best.centers), key=lambda cut: cut.rank, default=best)

    def grids(self, centers: np.ndarray) -> Iterator[_Cut]:
        for side in GRID_SIDES:
            sizes = line_sizes(len(self.rows), side)
            if 2 * (self.k + side) < sizes[0] <= self.most_rows:
                yield _Cut(centers, 1, 1, self.costs.total(sizes, self.job.resources.threads), side)


def _cell_seconds(costs: SearchCosts) -> float:
    return costs.total(np.array([_USUAL_CELL_ROWS]), 1)


def _could_reduce(costs: SearchCosts, projection: Projection, sample: np.ndarray) -> bool:
    """Whether a search in few components is worth trying: rows are flat, or pairs are dear."""
    points, norms = projection.with_norms(sample[:: 1 + len(sample) // N_PROBES])
    hoped = costs.reduced(sample.shape[1], _HOPED_WIDTH, 2 * costs.k)
    is_flat = np.square(points, dtype=np.float64).sum() > _FLAT_SHARE * norms.sum(dtype=np.float64)
    return is_flat or _cell_seconds(hoped) < _LEAST_GAIN * _cell_seconds(costs)


def _cheapest_reduction(
    costs: SearchCosts, projection: Projection, pairs: np.ndarray, norms: np.ndarray
) -> Table | None:
    n_features = len(projection.basis)
    usable = {
        _cell_seconds(costs.reduced(n_features, *each[:2])): each
        for each in usable_reductions(pairs, norms, costs.k)
    }
    if not usable or min(usable) > _cell_seconds(costs):
        return None
    width, count, share = usable[min(usable)]
    return projection.first(width).to_table() | {
        "candidates": np.array([count]),
        "share": np.array([share]),
    }


def plan_cells(job: Job, rows: Rows, statistics: Statistics, settings: GraphSettings) -> CellPlan:
    planner, sample = _Planner(job, rows, statistics, settings), statistics.sample
    small = planner.is_small()
    if small and settings.method != "nndescent":
        return CellPlan(planner.k, planner.most_rows, np.zeros(0, np.int64), np.zeros(0))
    rng = np.random.default_rng(settings.seed)
    projection, k = Projection.fit(sample, settings.metric, rng, False), planner.k
    is_long = (
        settings.method == "auto"
        and not rows.sparse
        and len(rows) > 10 * TRIED_LENGTH * k
        and _could_reduce(planner.costs, projection, sample)
    )
    if is_long:
        projection = Projection.fit(sample, settings.metric, rng, True)
    is_long = (
        is_long
        and 3 * projection.basis.shape[1] <= rows.n_features
        and not projection.basis.shape[1] % 16
    )
    chosen = np.sort(rng.permutation(sample.shape[0])[:N_PROBES])
    probe_rows, length = statistics.sample_rows[chosen], TRIED_LENGTH * k if is_long else k
    nearest = search_probes(job, rows, sample[chosen], probe_rows, projection, length)
    plan = CellPlan(k, planner.most_rows, probe_rows, nearest.squares[:, k - 1])
    if small:
        return plan
    found = np.hstack([with_lengths(projection, sample[chosen])[:, None], nearest.points])
    pairs, norms = found[..., :-1], found[..., -1]
    if is_long:
        plan = replace(plan, reduction=_cheapest_reduction(planner.costs, projection, pairs, norms))
        planner.costs = plan.costs(sample, settings.method)
    points = (projection := projection.first())(sample)
    pairs = np.ascontiguousarray(pairs[:, : k + 1, : points.shape[1]])
    cut = planner.choose(points, pairs)
    cells = projection.to_table() | {
        "centers": cut.centers,
        "reach": np.array([cut.reach]),
        "visits": np.array([_visits(cut.centers, pairs)]),
    }
    return replace(plan, cells=cells, grid_side=cut.grid_side)


def _visits(centers: np.ndarray, pairs: np.ndarray) -> int:
    """How many of its nearest cells a new row must visit to meet its neighbours at home."""
    order = rank_cells(pairs[:, 0], centers, 64)[0]
    homes = _homes(pairs[:, 1:].reshape(-1, pairs.shape[2]), centers).reshape(len(pairs), -1)
    met = (homes[:, :, None] == order[:, None, :]).cumsum(axis=2).mean(axis=(0, 1))
    return min(int(np.searchsorted(met, _WANTED_COVERAGE)) + 1, len(met))
