"""The first step of every fit on rows: X, y and a given graph, read and checked."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from scalefme.data.aliases import Data
from scalefme.data.labels import Labels
from scalefme.data.limits import check_task_memory
from scalefme.data.scales import warn_of_dominant_values
from scalefme.data.sources import DataSource, Rows
from scalefme.data.statistics import Statistics, scan_rows
from scalefme.engine.job import Job
from scalefme.errors import InputError
from scalefme.graph.given import open_graph
from scalefme.graph.graph import Graph
from scalefme.graph.ordered import OrderedGraph
from scalefme.io.export.provenance import provenance_of
from scalefme.io.opening import open_labels
from scalefme.prepare.blocks import weighed_by_labels


@dataclass(frozen=True, eq=False)
class Input:
    source: DataSource
    rows: Rows
    statistics: Statistics
    labels: Labels  # with no classes, if the method takes none
    graph: OrderedGraph | None  # the user's
    memo: dict | None  # of a `Graph` that the user keeps for further fits
    provenance: dict  # by which an export knows the same rows again

    @property
    def fingerprint(self) -> tuple:
        graph = self.graph and (self.graph.fingerprint, self.graph.settings, self.graph.token)
        return self.statistics.fingerprint, self.labels.fingerprint, graph


def read_input(
    job: Job,
    source: DataSource,
    y: Data,
    graph: Data,
    seed: int,
    least_classes: int | None,
    open_y: Callable[..., Labels] = open_labels,
) -> Input:
    """One pass over X. `least_classes` is None for a method that ignores y."""
    graph = source.graph if graph is None else graph
    with job.progress.step("read and check"):
        rows = source.rows(job)
        given = None if graph is None else open_graph(job, graph, len(rows))
        y = {} if least_classes is None else y
        labels = open_y(job, y, source, len(rows), least_classes or 0)
        check_task_memory(f"{labels.width:,} classes", labels.width, rows.n_features)
        statistics = scan_rows(rows, seed)
    if not source.preparation:
        warn_of_dominant_values(rows, statistics, source.names)
    if given and given.settings and given.fingerprint != statistics.fingerprint:
        raise InputError(
            "graph was built from other rows than X: the values or their order differ. Build it "
            "again, or pass graph.to_scipy() if that is intended."
        )
    provenance = provenance_of(source, statistics.fingerprint)
    memo = graph._memo if isinstance(graph, Graph) else None
    data = Input(source, rows, statistics, labels, given, memo, provenance)
    return weigh_blocks(job, data, labels, seed)


def weigh_blocks(job: Job, data: Input, labels: Labels, seed: int, tolerance: float = 0) -> Input:
    """With a row's blocks as `labels` weigh them, or else `data` itself. A given graph stays."""
    if (source := weighed_by_labels(job, data.source, labels, tolerance)) is data.source:
        return data
    rows = source.rows(job)
    return replace(data, source=source, rows=rows, statistics=scan_rows(rows, seed), memo=None)
