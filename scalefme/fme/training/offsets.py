"""Finding batches that nobody named: offsets by which many rows, and no labels, are moved."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtr, entr

from scalefme import constants
from scalefme.fme.blockwise import map_once
from scalefme.fme.predictors.batches import LEAST_ROWS
from scalefme.fme.training.batches import Batches, named_batches
from scalefme.fme.training.context import Training, compact_labels, compact_sample
from scalefme.graph.search.metric import squared_norms

_MOST_LABELS, _SEARCHED_ROWS = 500, 2000
_LEAST_LABELS = 12  # to tell how far apart labels usually lie
_MOST_FOUND, _STEPS = 4, 10


def _nearest(
    rows: np.ndarray, labelled: np.ndarray, own: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's squared distance to its nearest label, and which that is. With `own`, another."""
    squares = squared_norms(labelled) - 2 * rows @ labelled.T
    if own:
        np.fill_diagonal(squares, np.inf)
    nearest = squares.argmin(axis=1)
    return (squares[np.arange(len(rows)), nearest] + squared_norms(rows)).clip(0), nearest


def _assign(rows: np.ndarray, labelled: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The offset without which each row is nearest to a label."""
    tiles = np.array_split(rows, 1 + len(rows) // 4096)
    found = (
        np.argmin([_nearest(tile - o, labelled)[0] for o in offsets], axis=0) for tile in tiles
    )
    return np.concatenate(list(found)).astype(np.int32)


def _entropy(codes: np.ndarray) -> float:
    return entr(np.bincount(codes) / len(codes)).sum()


def _holds_no_labels(labelled: np.ndarray, offset: np.ndarray, moved_share: float) -> bool:
    """Were the labels drawn like the other rows of their classes, that share would be moved too."""
    with_offset = _nearest(labelled - offset, labelled, own=True)[0]
    seen = with_offset < _nearest(labelled, labelled, own=True)[0]
    is_unlikely = bdtr(seen.sum(), len(seen), moved_share) < constants.BATCH_SIGNIFICANCE
    return is_unlikely and 3 * seen.mean() < moved_share


def _is_mixed(rows: np.ndarray, classes: np.ndarray, moved: np.ndarray) -> bool:
    """One class without labels would match one class.

    Where classes overlap much, a batch may too, but it is as broad as the other rows.
    """
    if 2 * _entropy(classes[moved]) > _entropy(classes):
        return True
    return not moved.all() and rows[moved].var(axis=0).sum() > 0.8 * rows[~moved].var(axis=0).sum()


def _next_offset(
    rows: np.ndarray, labelled: np.ndarray, codes: np.ndarray, offsets: np.ndarray
) -> np.ndarray | None:
    """An offset by which many rows, of several classes, lie beside the labels and no label does."""
    squares, nearest = zip(*(_nearest(rows - offset, labelled) for offset in offsets), strict=True)
    before = np.min(squares, axis=0)
    matched = np.choose(np.argmin(squares, axis=0), nearest)
    moved = before > np.median(before)
    if not moved.any():
        return None
    offset = (rows - labelled[matched])[moved].mean(axis=0)
    for _ in range(_STEPS):  # iterated closest points
        after, rematched = _nearest(rows - offset, labelled)
        moved = after < before
        if moved.sum() < max(LEAST_ROWS, constants.LEAST_BATCH_SHARE * len(rows)):
            return None
        offset = (rows - labelled[rematched])[moved].mean(axis=0)
    # Labels from a search lie in tight clumps, and then no offset brings other rows as near.
    usual = np.median(_nearest(labelled, labelled, own=True)[0])
    if np.quantile(after[moved], 0.25) > constants.APART_SQUARES * usual:
        return None
    classes = codes[np.where(moved, rematched, matched)]
    count = codes.max() + 1
    rates = np.bincount(classes, moved, count) / np.bincount(classes, minlength=count).clip(1)
    is_batch = _holds_no_labels(labelled, offset, rates[codes].mean())
    return offset if is_batch and _is_mixed(rows, classes, moved) else None


@dataclass(frozen=True, eq=False)
class FoundBatches:
    """The batches to align, if any."""

    batches: Batches | None
    has_unlabelled: bool  # whether one of them holds no label
    apart: float  # the share of rows that lie apart from all labels, unless batches were named


def find_batches(training: Training) -> FoundBatches:
    """Those that the user named, or else any that hold no label. Ask through `Training.once`."""
    if named := named_batches(training):
        return FoundBatches(named, named.has_unlabelled(training.labels.codes), 0.0)
    compact = training.problem.compact
    sample = training.sample
    if sample.n_copies:  # which would lie so near each other that no label ever seemed moved
        distinct = training.once(compact_sample)["rows"][sample.labelled]
        found = {"rows": distinct, "codes": sample.label_codes}
    else:
        # A class with far more labels would draw the other classes' rows, as an offset does.
        thinned = replace(training.labels, weights=training.weights)
        found = compact_labels(training.problem, thinned, _MOST_LABELS)
    labelled = found["rows"].astype(np.float64)
    if not 2 <= len(labelled) <= 8 * _MOST_LABELS:
        return FoundBatches(None, False, 0.0)
    rows = training.typical.sample(compact.rows)[:_SEARCHED_ROWS].astype(np.float64)
    offsets = np.zeros((1, rows.shape[1]))
    while len(offsets) <= _MOST_FOUND:
        offset = _next_offset(rows, labelled, found["codes"], offsets)
        if offset is None:
            break
        offsets = np.vstack([offsets, offset])
    if len(offsets) > 1:
        batches = Batches(map_once(_assign, compact.rows, labelled, offsets), len(offsets))
        return FoundBatches(batches, True, float(np.mean(_assign(rows, labelled, offsets) > 0)))
    if len(labelled) < _LEAST_LABELS:
        return FoundBatches(None, False, 0.0)
    usual = np.quantile(_nearest(labelled, labelled, own=True)[0], 0.99)
    is_apart = _nearest(rows, labelled)[0] > constants.APART_SQUARES * usual + 1e-9
    return FoundBatches(None, False, float(is_apart.mean()))
