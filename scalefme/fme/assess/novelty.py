"""How far each fitted row lies from every label, where 1 is as far as a typical unlabelled row.

Two measures are multiplied: the angle to the nearest label, and how little of the labels reaches
the row along the graph. A row that is very far in plain distance gets that instead.
"""

from dataclasses import dataclass

import numpy as np

from scalefme import constants
from scalefme.core.layout import PlacedLabels
from scalefme.data.labels import UNLABELLED
from scalefme.data.statistics import random_keys
from scalefme.engine.execution import gather
from scalefme.engine.job import Job, materialize
from scalefme.engine.tables import Table, concatenate, named, take
from scalefme.engine.tasks import Blocks, fuse_blocks, map_blocks
from scalefme.fme.blockwise import map_once, walk
from scalefme.fme.predictors.novelty import (
    NoveltyPredictor,
    Remoteness,
    in_units,
    label_angles,
    label_distances,
    novelty_of,
)
from scalefme.fme.solve.graph_operator import GraphOperator
from scalefme.fme.solve.propagation import label_weights, residual_weights
from scalefme.fme.training.context import ClassificationProblem, compact_labels
from scalefme.solvers.pcg import pcg

_MOST_LABELS = 2000
_SAMPLED_ROWS = 2000
_TOL, _MOST_ITERATIONS = 1e-2, 30
_LEAST_REACH = 0.01  # of the typical one, below which the solve has no digits


@dataclass(frozen=True, eq=False)
class Novelty:
    """The fitted rows' novelty, and what gives that of new rows."""

    values: Blocks
    distances: Blocks  # from the nearest label, over the typical one
    labelled: Table  # the compact "rows" of the labels, or of a sample of many, and their "rest"
    predictor: Remoteness


def _own_measures(
    rows: np.ndarray, rest: np.ndarray, codes: np.ndarray, shared: Table
) -> np.ndarray:
    distances = label_distances(rows, rest, shared["rows"])
    angles = label_angles(rows, shared["rows"], shared["scales"])
    return np.column_stack([distances, angles]) * (codes == UNLABELLED)[:, None]


def _reach(job: Job, problem: ClassificationProblem, labels: PlacedLabels) -> Blocks:
    """The chance that a random walk, which may end at any step, ends at a label."""
    degree = problem.laplacian.mean_degree
    leak = constants.NOVELTY_LEAK * degree * labels.counts.sum() / problem.n_rows
    U = fuse_blocks(label_weights, labels.codes, constants.NOVELTY_LABEL_WEIGHT * degree)
    system = GraphOperator(problem.laplacian, fuse_blocks(np.add, U, leak), job.resources)
    rhs, weights = fuse_blocks(np.reshape, U, (-1, 1)), fuse_blocks(residual_weights, U, degree)
    reach = pcg(system, rhs, tol=_TOL, max_iter=_MOST_ITERATIONS, weights=weights).x
    # Stored, or the loss of a worker would repeat the solve.
    return materialize(job.scratch, fuse_blocks(named, "x", reach)).blocks["x"]


def _with_reach(measures: np.ndarray, reach: np.ndarray) -> np.ndarray:
    return np.column_stack([measures, reach.astype(np.float32)])


def _sampled(
    measures: np.ndarray, rows: np.ndarray, rest: np.ndarray, numbers: np.ndarray, rate: float
) -> Table:
    table = {"measures": measures, "rows": rows, "rest": rest, "numbers": numbers}
    return take(table, random_keys(numbers, 5) < rate)


def _remoteness(reach: np.ndarray, unit: float) -> np.ndarray:
    return np.maximum(reach / unit, _LEAST_REACH) ** -constants.NOVELTY_POWER


def _values(measures: np.ndarray, units: np.ndarray) -> np.ndarray:
    distances, angles = (measures[:, :2] / units[:2]).T
    return novelty_of(distances, angles * _remoteness(measures[:, 2], units[2]))


def measure_novelty(job: Job, problem: ClassificationProblem, labels: PlacedLabels) -> Novelty:
    """Half of a row's distance is its neighbours', since a class without labels has many rows."""
    compact = problem.compact
    labelled = compact_labels(problem, labels, _MOST_LABELS)
    scales = (compact.variances + (0.01 * compact.variances.sum() or 1)) ** -0.5
    shared = job.share({"rows": labelled["rows"], "scales": scales})
    own = map_blocks(_own_measures, compact.rows, compact.rest, labels.codes, shared)
    walked = walk(problem.laplacian, labels.codes, own, 0.5)
    measures = map_once(_with_reach, walked, _reach(job, problem, labels))
    arguments = measures, compact.rows, compact.rest, problem.layout.row_numbers
    sample = concatenate(gather(_sampled, *arguments, _SAMPLED_ROWS / problem.n_rows))
    sample = take(sample, np.argsort(sample["numbers"]))
    others = sample["measures"][sample["measures"][:, 0] > 0]
    units = np.array([np.median(own[own > 0]) if (own > 0).any() else 1.0 for own in others.T])

    mean = problem.statistics.mean
    plain = NoveltyPredictor(mean, compact.basis, compact.total, labelled["rows"], units[0])
    remoteness = _remoteness(sample["measures"][:, 2], units[2]).astype(np.float32)
    predictor = Remoteness(plain, scales, sample["rows"], remoteness).calibrated(sample["rest"])
    values = fuse_blocks(_values, measures, units)
    return Novelty(values, fuse_blocks(in_units, measures, units[0]), labelled, predictor)
