"""Given labels that are probably wrong."""

from collections import Counter

import numpy as np

from scalefme import constants
from scalefme.data.labels import UNLABELLED
from scalefme.engine.execution import gather
from scalefme.engine.tables import Table, concatenate, take
from scalefme.fme.combine.result import Combined
from scalefme.fme.rules import leads, margins
from scalefme.fme.training.context import Training


def _outvoted(
    part: Table, scores: np.ndarray, halo: np.ndarray, codes: np.ndarray, rows: np.ndarray
) -> Table:
    labelled = np.flatnonzero((codes != UNLABELLED) & (part["diagonal"] > 0))
    sums = part["inner"][labelled] @ scores + part["outer"][labelled] @ halo
    margin = margins(sums, codes[labelled])
    found = {"rows": rows[labelled], "margins": margin, "codes": sums.argmax(axis=1)}
    return take(found, margin < 0)


def _places(values: np.ndarray) -> np.ndarray:
    """Each value's place among the others, from 0 to 1, so that unlike scores can share a list."""
    return np.searchsorted(np.sort(values), values) / max(len(values), 1)


def suspect_rows(training: Training, combined: Combined) -> Table:
    """The "rows", worst first, and the "codes" that they should have instead.

    A label that was not left out is judged by its neighbours.
    """
    tested, given = training.sample.tested_rows, training.sample.tested_codes
    found = {"rows": tested, "leads": leads(combined.fair, given)}
    found["codes"] = combined.fair.argmax(axis=1)
    found = take(found, margins(combined.fair, given) < constants.SUSPECT_MARGIN)
    # A wrong label makes its neighbours' margins look as bad as its own, but not their leads.
    found["places"] = _places(found.pop("leads"))
    labels = training.labels
    if len(tested) < labels.counts[labels.counts > 1].sum():
        M = training.problem.laplacian
        numbers = training.problem.layout.row_numbers
        halo = M.halo(combined.rows)
        more = concatenate(gather(_outvoted, M.parts, combined.rows, halo, labels.codes, numbers))
        more = take(more, ~np.isin(more["rows"], [*tested, *training.seeds]))
        more["places"] = _places(more.pop("margins"))
        found = concatenate([found, more])
    return take(found, np.lexsort((found["rows"], found["places"])))


def confusions(training: Training, combined: Combined) -> list[list[int]]:
    """The commonest pairs of a left-out label and another predicted class, with counts."""
    given = training.sample.tested_codes.tolist()
    found = combined.left_out.argmax(axis=1).tolist()
    pairs = Counter(pair for pair in zip(given, found, strict=True) if pair[0] != pair[1])
    return [[*pair, count] for pair, count in pairs.most_common(15)]
