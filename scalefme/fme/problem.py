"""All that labels do not change, as one value. Within a job, it serves any number of fits.

Between jobs, a `Graph` that the user keeps holds its costly parts, in its memo.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from scalefme.core.inputs import Input
from scalefme.core.layout import Layout, arrange
from scalefme.data.statistics import Statistics
from scalefme.engine.job import Job
from scalefme.engine.tasks import Blocks
from scalefme.fme.features import Features
from scalefme.graph.ordered import OrderedGraph
from scalefme.graph.settings import GraphSettings
from scalefme.solvers.sparse.matrix import GraphMatrix


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows and their graph, as the solvers hold them."""

    layout: Layout
    statistics: Statistics
    features: Features  # Z = [X - mean, 1]
    gram: np.ndarray | None  # Z'Z, unless X is too wide for that
    settings: GraphSettings  # the graph's own, or else the estimator's
    seed: int
    memo: dict  # see `remember`

    @property
    def n_rows(self) -> int:
        """The rows of X."""
        return self.statistics.n_rows

    @property
    def n_features(self) -> int:
        """The columns of X."""
        return len(self.statistics.mean)

    @property
    def scatter(self) -> float:
        """trace(Xc'Xc), to which ridges are relative. It is 1 if all rows are equal."""
        return float(self.statistics.squares.sum()) or 1.0

    @property
    def graph(self) -> OrderedGraph:
        """The graph, for a method that has one."""
        assert self.layout.graph
        return self.layout.graph

    @property
    def laplacian(self) -> GraphMatrix:
        """Its Laplacian M, by partitions."""
        assert self.layout.laplacian
        return self.layout.laplacian


def remember(
    job: Job, memo: dict, name: str, compute: Callable[[], np.ndarray], variant: str = ""
) -> np.ndarray:
    """`compute()`, unless a fit on the same problem, or on the same kept graph, has done so."""
    if (name, variant) not in memo:
        memo[name, variant] = job.step(name, compute, variant=variant)
    return memo[name, variant]


def prepare_problem(
    job: Job, data: Input, graph: OrderedGraph | None, settings: GraphSettings, width: int
) -> Problem:
    """Put X in the graph's order, cut both into partitions, and take the moments of X."""
    layout = arrange(job, data, graph, width)
    features = Features.partition(job, layout.rows, data.statistics, layout.bounds)
    memo = data.memo if graph and data.memo is not None else {}
    moments = partial(features.gram, layout.rows, job.resources)
    gram = None if features.wide else remember(job, memo, "moments", moments)
    own = (graph and graph.settings) or settings
    return Problem(layout, data.statistics, features, gram, own, settings.seed, memo)


def linear_values(
    job: Job, problem: Problem, coefficients: np.ndarray, dtype: type = np.float64
) -> Blocks:
    """Z @ coefficients, which stays in the workers' memory."""
    return problem.features.expand(job.share({"c": coefficients})["c"], dtype).detached().cached()


@dataclass(frozen=True, eq=False)
class Solution:
    """F on the fitted rows, and the linear map that goes with it."""

    F: Blocks
    coefficients: np.ndarray  # d + 1 rows: the weights, then the value at the mean row
    linear: Blocks  # that map's values on the fitted rows
    attributes: dict[str, object]  # fitted ones, by their public names
    beta: float = 0.0  # how strongly F was pulled toward the map
