"""How far each fitted row lies from every label, where 1 is as far as a typical unlabelled row."""

from dataclasses import dataclass

import numpy as np

from scalefme.core.layout import PlacedLabels
from scalefme.data.labels import UNLABELLED
from scalefme.data.statistics import random_keys
from scalefme.engine.execution import gather
from scalefme.engine.job import Job
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, extract, fuse_blocks, map_blocks
from scalefme.fme.blockwise import map_once, walk
from scalefme.fme.predictors.novelty import NoveltyPredictor, in_units, label_distances
from scalefme.fme.training.context import ClassificationProblem, compact_labels

_MOST_LABELS = 2000
_SAMPLED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Novelty:
    """The fitted rows' novelty, and what gives that of new rows."""

    values: Blocks
    labelled: Table  # the compact "rows" of the labels, or of a sample of many, and their "rest"
    predictor: NoveltyPredictor


def _unless_labelled(distances: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return distances * (codes == UNLABELLED)[:, None]


def _sampled(values: np.ndarray, numbers: np.ndarray, rate: float) -> np.ndarray:
    return values[random_keys(numbers, 5) < rate, 0]


def measure_novelty(job: Job, problem: ClassificationProblem, labels: PlacedLabels) -> Novelty:
    """Half of a row's distance is its neighbours', since a class without labels has many rows."""
    compact = problem.compact
    labelled = compact_labels(problem, labels, _MOST_LABELS)
    shared = job.share({"rows": labelled["rows"]})["rows"]
    distances = fuse_blocks(label_distances, compact.rows, compact.rest, shared)
    own = map_blocks(_unless_labelled, distances, labels.codes)
    values = map_once(extract, walk(problem.laplacian, labels.codes, own, 0.5))
    rate = _SAMPLED_ROWS / problem.n_rows
    sample = np.concatenate(gather(_sampled, values, problem.layout.row_numbers, rate))
    unit = float(np.median(sample[sample > 0])) if sample.any() else 1.0
    predictor = NoveltyPredictor(
        problem.statistics.mean, compact.basis, compact.total, labelled["rows"], unit
    )
    return Novelty(fuse_blocks(in_units, values, unit), labelled, predictor)
