"""The guides of one fit, and a row to stand in for each class that has no label."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from scalefme.core.layout import PlacedLabels, place_labels
from scalefme.data.labels import UNLABELLED
from scalefme.engine.execution import gather
from scalefme.engine.job import Job
from scalefme.engine.tables import Table, concatenate, take
from scalefme.engine.tasks import Blocks
from scalefme.errors import InputError
from scalefme.fme.blockwise import map_once
from scalefme.fme.guidance.guides import Guide, by_hints, by_names
from scalefme.fme.guidance.knowledge import Known
from scalefme.fme.training.context import ClassificationProblem

_SPARE_ROWS = 2  # for each class, since several may want the same one


@dataclass(frozen=True, eq=False)
class Guidance:
    """All that names and hints give a fit."""

    known: Known
    guides: dict[str, Guide]  # any of "names", "hints" and "own hints"
    hints: Blocks | None  # each row's class by each source, or UNLABELLED
    trusted: PlacedLabels
    seeded: PlacedLabels  # those, and one row for each other class: what the sources learn from
    seeds: np.ndarray  # the numbers of these rows


def _columns(*codes: np.ndarray) -> np.ndarray:
    return np.column_stack(codes).astype(np.int32)


def _candidates(
    scores: np.ndarray, codes: np.ndarray, numbers: np.ndarray, missing: np.ndarray
) -> Table:
    """A labelled row serves only where no other is left."""
    merits = log_softmax(scores, axis=1)[:, missing] - 1e3 * (codes != UNLABELLED)[:, None]
    count = min(len(codes), _SPARE_ROWS)
    best = np.argpartition(-merits, count - 1, axis=0)[:count]
    spare = np.lexsort((numbers, codes != UNLABELLED))[: 2 * scores.shape[1]]
    return take({"merits": merits, "codes": codes, "rows": numbers}, np.union1d(best, spare))


def _with_seeds(
    codes: np.ndarray, numbers: np.ndarray, rows: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    _, own, theirs = np.intersect1d(numbers, rows, True, return_indices=True)
    seeded = codes.copy()
    seeded[own] = classes[theirs]
    return seeded


def _seed(
    problem: ClassificationProblem, labels: PlacedLabels, guide: Guide
) -> tuple[PlacedLabels, np.ndarray]:
    """Give each class that has no label the row that is surest to be of it."""
    missing, numbers = np.flatnonzero(labels.counts == 0), problem.layout.row_numbers
    if not len(missing):
        return labels, missing
    found = concatenate(gather(_candidates, guide.rows, labels.codes, numbers, missing))
    found = take(found, np.argsort(found["rows"]))
    counts, places = np.append(labels.counts, problem.n_rows), list[int]()
    for merits in found["merits"].T:
        is_free = counts[found["codes"]] > 1
        is_free[places] = False
        if not is_free.any():
            raise InputError(f"X has too few rows for {len(labels.classes):,} classes.")
        places.append(int(np.where(is_free, merits, -np.inf).argmax()))
        counts[found["codes"][places[-1]]] -= 1
    rows = found["rows"][places]
    codes = map_once(_with_seeds, labels.codes, numbers, rows, missing)
    return replace(labels, codes=codes, counts=np.maximum(counts[:-1], 1)), rows


def find_guidance(
    job: Job,
    problem: ClassificationProblem,
    known: Known,
    trusted: PlacedLabels,
    last: Guidance | None,
) -> Guidance:
    """The names' guide is that of the `last` guidance, if the names are the same."""
    guides, hints = {}, None
    if (directions := known.directions) is not None:
        with job.progress.step("follow names"):
            kept = last.guides["names"] if last and last.known.directions is directions else None
            guides["names"] = kept or by_names(job, problem, directions)
    if known.hints:
        with job.progress.step("follow hints"):
            placed = (place_labels(job, problem.layout, own).codes for own in known.hints.values())
            hints = map_once(_columns, *placed)
            counts = np.array([own.counts for own in known.hints.values()])
            found = by_hints(job, problem, directions, hints, counts, trusted)
            guides["hints"], guides["own hints"] = found
    seeded, seeds = _seed(problem, trusted, guides.get("hints") or guides["names"])
    return Guidance(known, guides, hints, trusted, seeded, seeds)
