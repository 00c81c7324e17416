"""The fit of an embedding, step by step."""

from scalefme.core.inputs import read_input
from scalefme.core.layout import place_labels
from scalefme.core.results import Fitted
from scalefme.data.aliases import Data
from scalefme.fme.embedding.criteria import Criterion
from scalefme.fme.options import Options
from scalefme.fme.problem import prepare_problem
from scalefme.fme.results.embedding import collect_embedding
from scalefme.graph.build import build_graph
from scalefme.prepare.steps import prepared_job


def fit_embedder(
    X: Data, y: Data, graph: Data, criterion: Criterion, n_components: int | None, options: Options
) -> Fitted:
    """An embedding: FME/U, and the classical ones that are its special cases."""
    with prepared_job(X, graph, options.request, options.run) as (job, source):
        least_classes = 2 if criterion.supervised else None
        data = read_input(job, source, y, graph, options.graph.seed, least_classes)
        count = criterion.count(n_components, data)
        job.identify(criterion, count, options, data.fingerprint)
        ordered = None
        if criterion.uses_graph:
            ordered = data.graph or build_graph(job, data.rows, data.statistics, options.graph)
        width = criterion.width(count, len(data.rows))
        problem = prepare_problem(job, data, ordered, options.graph, width)
        labels = place_labels(job, problem.layout, data.labels)
        solution = criterion.solve(job, problem, labels, count, options.stopping)
        return collect_embedding(job, data, problem, labels, solution, options.out_of_sample)
