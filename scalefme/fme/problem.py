"""What the family adds to a problem on a graph: the linear map's features."""

from functools import cached_property

import numpy as np

from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks
from scalefme.fme.features import Features
from scalefme.graph.problem import GraphProblem
from scalefme.graph.settings import GraphSettings


def row_results(F: np.ndarray, fitted: np.ndarray, more: Table | None) -> Table:
    return {"embedding": F, "residual": F - fitted} | (more or {})


class Problem(GraphProblem):
    def graph_settings(self, kind: str) -> GraphSettings:
        """The settings of a graph that has neighbour lists, which `kind` needs."""
        if self.graph._settings is None:
            raise ValueError(
                f"kind={kind!r} needs a graph from knn_graph, not a matrix of weights."
            )
        return self.graph._settings

    @property
    def spread(self) -> float:
        """trace(Xc'Xc): the unit of a ridge penalty. It is 1 if all rows are equal."""
        return float(self.overview.squares.sum()) or 1.0

    @cached_property
    def features(self) -> Features:
        return Features.partition(self.job, self.ordered_rows, self.overview, self.bounds)

    @cached_property
    def gram(self) -> np.ndarray:
        """Z'Z."""
        return self.reused("moments", self.features.gram)

    def fitted_values(self, coefficients: np.ndarray) -> Blocks:
        return self.features.expand(self.job.share({"c": coefficients})["c"])
