"""The results that every fit of the family has: F, and its linear map."""

from dataclasses import replace

import numpy as np

from scalefme.core.inputs import Input
from scalefme.core.layout import PlacedLabels, diagnose, restore_order
from scalefme.core.results import Fitted
from scalefme.data.columns import Column
from scalefme.engine.job import Job
from scalefme.engine.tables import Table, named
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.errors import InputError
from scalefme.fme.predictors.models import EmbeddingModel
from scalefme.fme.predictors.neighbors import GraphExtension, NeighborIndex
from scalefme.fme.predictors.protocol import LinearPredictor
from scalefme.fme.problem import Problem, Solution


def kept_values(job: Job, values: Blocks, width: int, in_memory: bool) -> Column | np.ndarray:
    """Numbers for each fitted row, in the graph's order, that outlive the job."""
    column = Column(job.persist(fuse_blocks(named, "F", values)), "F", np.dtype(float), (width,))
    return column.read() if in_memory else column


def _graph_extension(
    job: Job, problem: Problem, solution: Solution, linear: LinearPredictor, in_memory: bool
) -> GraphExtension:
    settings = problem.settings
    if settings.weights == "heat" and settings.t is None:
        raise InputError('With a SciPy graph, out_of_sample="graph" and weights="heat" need t.')
    rows = problem.layout.rows
    X = replace(rows, table=job.persist(rows.table.blocks)).column()
    index = NeighborIndex(
        X=X.read() if in_memory else X,
        cells=problem.graph.cells or {"bounds": np.array([0, problem.n_rows])},
        n_neighbors=min(settings.n_neighbors, problem.n_rows),
        metric=settings.metric,
    )
    # A user's weights are in units of their own, which a new row's weights do not share.
    is_users = problem.graph.settings is None
    return GraphExtension(
        linear=linear,
        index=index,
        F=kept_values(job, solution.F, solution.coefficients.shape[1], in_memory),
        weights=settings.weights,
        t=settings.t,
        beta=solution.beta / (problem.laplacian.mean_degree if is_users else settings.scale),
        beta_is_relative=is_users,
    )


def _row_results(F: np.ndarray, linear: np.ndarray, more: Table | None) -> Table:
    return {"embedding": F, "residual": F - linear} | (more or {})


def collect_embedding(
    job: Job,
    data: Input,
    problem: Problem,
    labels: PlacedLabels,
    solution: Solution,
    out_of_sample: str,
    more_columns: Blocks | None = None,
) -> Fitted:
    """Bring the results back into the input's order, and out of the job's scratch space."""
    layout = problem.layout
    mean = problem.statistics.mean
    coefficients = np.ascontiguousarray(solution.coefficients)
    with job.progress.step("results"):
        tables = fuse_blocks(_row_results, solution.F, solution.linear, more_columns)
        per_row = restore_order(job, data, layout, tables)
        notes = diagnose(data, layout, labels)
        linear = LinearPredictor(mean, coefficients)
        model = EmbeddingModel(linear)
        if out_of_sample == "graph":
            in_memory = data.source.in_memory
            model = EmbeddingModel(_graph_extension(job, problem, solution, linear, in_memory))
    attributes = solution.attributes | {
        "coef_": coefficients[:-1].T.copy(),
        "intercept_": coefficients[-1] - mean @ coefficients[:-1],
        "recall_": layout.graph.recall if layout.graph else np.nan,
    }
    return Fitted(data.source, job.progress, attributes, per_row, {}, notes, model)
