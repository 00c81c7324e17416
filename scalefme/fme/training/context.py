"""All that a source of scores is given, and that the later steps share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from scalefme.core.layout import PlacedLabels
from scalefme.core.storable import share
from scalefme.data.labels import UNLABELLED
from scalefme.data.parameters import Stopping
from scalefme.data.partitions import matrices
from scalefme.data.sources import DataSource
from scalefme.data.statistics import random_keys
from scalefme.data.targets.cells import known_cells
from scalefme.engine.execution import gather
from scalefme.engine.job import Job
from scalefme.engine.resources import setting
from scalefme.engine.tables import Table, concatenate, stack, take
from scalefme.engine.tasks import Blocks
from scalefme.fme.blockwise import at_rows, map_once
from scalefme.fme.compact import Compact, project
from scalefme.fme.predictors.protocol import LinearPredictor, Predictor
from scalefme.fme.problem import Problem, linear_values
from scalefme.fme.rules import likely_shares
from scalefme.fme.training.sample import Sample, draw_sample
from scalefme.fme.training.shares import class_weights, expected_shares
from scalefme.fme.training.typical import Typical, find_typical
from scalefme.fme.used_columns import UsedColumns
from scalefme.graph.search.metric import Scaling

T = TypeVar("T")

_LEAST_A_CLASS = 4
_MOST_LABELS = 4000
_LARGE_ROWS = 100_000  # below this, testing labels on all rows costs more than it gains


@dataclass(frozen=True, eq=False)
class ClassificationProblem(Problem):
    """Adds what only classifiers need. Labels change none of it, so it serves many fits."""

    source: DataSource  # which has the rows' ids
    columns: UsedColumns | None  # to which X was narrowed
    compact: Compact
    batches: PlacedLabels | None  # each row's batch, if the user named them
    is_table: bool  # whether the features are a table's columns, by their names
    is_prepared: bool  # from mixed columns
    n_columns: int  # the first features, which are a table's. Any others are texts or vectors.


def _draw_labels(
    rows: np.ndarray, rest: np.ndarray, codes: np.ndarray, numbers: np.ndarray, rates: np.ndarray
) -> Table:
    kept = np.flatnonzero(codes != UNLABELLED)
    kept = kept[random_keys(numbers[kept], 2) < rates[codes[kept]]]
    return take({"rows": rows, "rest": rest, "codes": codes, "numbers": numbers}, kept)


def compact_labels(problem: ClassificationProblem, labels: PlacedLabels, most: int) -> Table:
    """About `most` labelled rows in compact form, with some of each class, in the input's order."""
    rates = np.maximum(most / labels.counts.sum(), _LEAST_A_CLASS / labels.counts)
    if labels.weights is not None:
        rates = np.minimum(rates, labels.weights)
    compact = problem.compact
    numbers = problem.layout.row_numbers
    parts = gather(_draw_labels, compact.rows, compact.rest, labels.codes, numbers, rates)
    found = concatenate(parts)
    return take(found, np.argsort(found["numbers"]))


def _score_partition(part: list, predictor: Predictor) -> np.ndarray:
    return stack([predictor(X).astype(np.float32) for _, X in matrices(part)])


@dataclass(frozen=True, eq=False)
class Training:
    """One set of labels on a problem."""

    job: Job
    problem: ClassificationProblem
    labels: PlacedLabels
    sample: Sample  # a few rows in this process, with the labels that are left out in turn
    typical: Typical
    counts: np.ndarray  # of each class's labels, with copies counted once
    shares: np.ndarray  # of all rows, that each class is expected to have
    prior: np.ndarray | None  # the same, if the user gave them
    stopping: Stopping
    starts: Mapping[str, Blocks]  # each source's scores under nearly the same labels, if known
    seeds: np.ndarray  # the rows among the `labels` that only stand in for a class without any
    _results: dict[tuple, Any] = field(default_factory=dict, init=False)

    @cached_property
    def weights(self) -> np.ndarray | None:
        """For a label of each class, if some have far more labels than their shares call for."""
        return class_weights(self.counts, self.shares)

    def scores_of(self, predictor: Predictor) -> Blocks:
        """What `predictor` gives for every fitted row, in tasks."""
        if type(predictor) is LinearPredictor:  # whose products need only float32
            coefficients = predictor.about(self.problem.statistics.mean).coefficients
            return linear_values(self.job, self.problem, coefficients, np.float32)
        return map_once(_score_partition, self.problem.features.parts, share(self.job, predictor))

    @property
    def is_large(self) -> bool:
        """Whether the graph of all rows can be far better than the sample's."""
        return self.problem.n_rows > setting("retested-rows", _LARGE_ROWS)

    def once(self, function: Callable[..., T], *args: object) -> T:
        """`function(self, *args)`, computed only for the first step that asks for it."""
        key = function, *args
        if key not in self._results:
            self._results[key] = function(self, *args)
        return self._results[key]

    def forget(self) -> None:
        """Free what `once` has kept, such as the sample's dense matrices."""
        self._results.clear()


def compact_sample(training: Training) -> Table:
    """The sample's compact "rows", and their "rest". Ask for them through `Training.once`."""
    compact = training.problem.compact
    scaling = Scaling(training.problem.statistics.mean, compact.total**0.5)
    rows, rest = project(training.sample.X, scaling, compact.basis, compact.total)
    return {"rows": rows, "rest": rest}


def sample_targets(training: Training) -> np.ndarray:
    """The sample's labelled rows of Y, with NaN for unknown. Ask through `Training.once`."""
    assert training.labels.Y
    rows = training.sample.rows[training.sample.labelled]
    Y = at_rows(training.labels.Y, training.problem.layout.row_numbers, rows)
    return np.where(known_cells(Y), Y, np.nan)


def start_training(
    job: Job,
    problem: ClassificationProblem,
    labels: PlacedLabels,
    prior: np.ndarray | None,
    stopping: Stopping,
    starts: Mapping[str, Blocks],
    seeds: np.ndarray,
) -> Training:
    """Draw the sample, and estimate the classes' shares."""
    sample = draw_sample(problem, labels)
    typical = find_typical(problem, labels)
    counts = sample.distinct_counts(labels.counts)
    prior = np.ones(1) if labels.targets else prior
    shares = likely_shares(counts) if prior is None else prior
    if prior is None and len(seeds):  # whose count says nothing of their classes' sizes
        shares = np.full(len(counts), 1 / len(counts))
    elif prior is None and np.ptp(shares) > 1e-9:
        labelled = compact_labels(problem, labels, _MOST_LABELS)
        unlabelled = typical.sample(problem.compact.rows)
        shares = expected_shares(counts, labelled["rows"], labelled["codes"], unlabelled)
    return Training(
        job, problem, labels, sample, typical, counts, shares, prior, stopping, starts, seeds
    )
