"""The family's fit, step by step. Start reading here."""

import numpy as np

from scalefme.core.inputs import Input, read_input
from scalefme.core.layout import (
    Layout,
    PlacedLabels,
    arrange,
    diagnose,
    place_labels,
    restore_order,
)
from scalefme.core.results import Fitted
from scalefme.data.aliases import Data
from scalefme.data.partitions import partition_rows
from scalefme.engine.execution import map_reduce
from scalefme.engine.job import Job
from scalefme.engine.tables import Table
from scalefme.engine.tasks import fuse_blocks
from scalefme.errors import InputError
from scalefme.factorization.alternation import Factors, alternate
from scalefme.factorization.encoding import fitted_rows, weighted_rows
from scalefme.factorization.model import Model
from scalefme.factorization.options import Options
from scalefme.factorization.readout import cluster_codes
from scalefme.factorization.start import initialize, plan_start
from scalefme.factorization.target import Target, prepare_target
from scalefme.graph.build import build_graph
from scalefme.prepare.steps import prepared_job


def fit_factorization(X: Data, y: Data, graph: Data, options: Options) -> Fitted:
    if graph is not None and not options.graph_weight:
        raise InputError("graph has no effect with graph_weight=0: raise it, or pass no graph.")
    kernel_bytes = 4 * options.n_landmarks
    with prepared_job(X, graph, options.request, options.run, None, kernel_bytes) as (job, source):
        data = read_input(job, source, y, graph, options.graph.seed, least_classes=0)
        start = plan_start(data, options)
        job.identify(options, data.fingerprint, source.dtype.str)
        ordered = None
        if options.graph_weight:
            ordered = data.graph or build_graph(job, data.rows, data.statistics, options.graph)
        layout = arrange(job, data, ordered, start.k)
        target = prepare_target(job, layout, data.statistics, options, start.dtype)
        labels = place_labels(job, layout, data.labels)
        initial = initialize(job, target, layout, labels, start, options)
        factors = alternate(job, target, layout, labels, initial, options.stopping)
        clusters = cluster_codes(job, target, layout, labels, initial.model, factors, start)
        return _collect(job, data, layout, target, labels, initial.model, factors, clusters)


def _collect(
    job: Job,
    data: Input,
    layout: Layout,
    target: Target,
    labels: PlacedLabels,
    model: Model,
    factors: Factors,
    clusters: Table,
) -> Fitted:
    """Bring the results back into the input's order and units."""
    with job.progress.step("results"):
        components = factors.U / model.factor
        if target.kernel:
            inputs = partition_rows(job, layout.rows, layout.bounds)
            components = map_reduce(weighted_rows, inputs, factors.rows["W"])
        tables = fuse_blocks(fitted_rows, factors.rows, job.share(clusters), model.dtype)
        per_row = restore_order(job, data, layout, tables)
        notes = diagnose(data, layout, labels)
    attributes = {
        "components_": components / clusters["lengths"][:, None],
        "objective_": factors.objective / model.factor / model.factor,
        "n_iter_": len(factors.objective),
        "alpha_": model.alpha,
    } | ({"classes_": labels.classes} if len(labels.classes) else {})
    state = clusters | target.kernel | {"factor": np.array([model.factor])}
    return Fitted(data.source, job.progress, attributes, per_row, state, notes)
