"""The parameters of an estimator that can build a graph."""

from scalefme.data.estimator import Estimator, estimator
from scalefme.graph.settings import GraphSettings


@estimator
class GraphEstimator(Estimator):
    n_neighbors: int = 10
    metric: str = "euclidean"
    weights: str = "mutual"
    t: float | None = None
    method: str = "auto"

    def _graph_settings(self) -> GraphSettings:
        return GraphSettings.checked(
            self.n_neighbors, self.metric, self.weights, self.t, self.method, self.random_state
        )
