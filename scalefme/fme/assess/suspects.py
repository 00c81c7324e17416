"""Given labels that are probably wrong."""

from collections import Counter

import numpy as np

from scalefme import constants
from scalefme.data.labels import UNLABELLED
from scalefme.engine.execution import gather
from scalefme.engine.tables import Table, concatenate, take
from scalefme.fme.combine.result import Combined
from scalefme.fme.rules import margins
from scalefme.fme.training.context import Training


def _outvoted(
    part: Table, scores: np.ndarray, halo: np.ndarray, codes: np.ndarray, rows: np.ndarray
) -> Table:
    labelled = np.flatnonzero((codes != UNLABELLED) & (part["diagonal"] > 0))
    sums = part["inner"][labelled] @ scores + part["outer"][labelled] @ halo
    margin = margins(sums, codes[labelled])
    found = {"rows": rows[labelled], "margins": margin, "codes": sums.argmax(axis=1)}
    return take(found, margin < 0)


def suspect_rows(training: Training, combined: Combined) -> Table:
    """The "rows", worst first, and the "codes" that they should have instead.

    A label that was not left out is judged by its neighbours.
    """
    tested = training.sample.tested_rows
    margin = margins(combined.fair, training.sample.tested_codes)
    found = {"rows": tested, "margins": margin, "codes": combined.fair.argmax(axis=1)}
    found = take(found, margin < constants.SUSPECT_MARGIN)
    labels = training.labels
    if len(tested) < labels.counts[labels.counts > 1].sum():
        M = training.problem.laplacian
        numbers = training.problem.layout.row_numbers
        halo = M.halo(combined.rows)
        more = concatenate(gather(_outvoted, M.parts, combined.rows, halo, labels.codes, numbers))
        found = concatenate([found, take(more, ~np.isin(more["rows"], tested))])
    return take(found, np.lexsort((found["rows"], found["margins"])))


def confusions(training: Training, combined: Combined) -> list[list[int]]:
    """The commonest pairs of a left-out label and another predicted class, with counts."""
    given = training.sample.tested_codes.tolist()
    found = combined.left_out.argmax(axis=1).tolist()
    pairs = Counter(pair for pair in zip(given, found, strict=True) if pair[0] != pair[1])
    return [[*pair, count] for pair, count in pairs.most_common(15)]
