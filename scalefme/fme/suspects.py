"""Given labels that are probably wrong."""

from typing import Any

import numpy as np

from scalefme.data.labels import UNLABELLED
from scalefme.engine.execution import gather
from scalefme.engine.tables import Table, concatenate
from scalefme.engine.tasks import Blocks
from scalefme.fme.problem import Problem
from scalefme.fme.rules import Rule, margins

_LEFT_OUT_MARGIN = -0.25


def _outvoted(
    part: Table, F: np.ndarray, halo: np.ndarray, codes: np.ndarray, rows: np.ndarray, rule: Rule
) -> Table:
    labelled = np.flatnonzero((codes != UNLABELLED) & (part["diagonal"] > 0))
    sums = part["inner"][labelled] @ F + part["outer"][labelled] @ halo
    margin = margins(rule(sums / part["diagonal"][labelled, None]), codes[labelled])
    return {"rows": rows[labelled][margin < 0], "margins": margin[margin < 0]}


def suspect_rows(problem: Problem, F: Blocks, rule: Rule, evidence: dict[str, Any]) -> np.ndarray:
    """Row numbers, worst first. A label that was not left out is judged by its neighbours' F."""
    wrong = evidence["margins"] < _LEFT_OUT_MARGIN
    rows, margin = evidence["rows"][wrong], evidence["margins"][wrong]
    counts, matrix = problem.labels.counts, problem.laplacian
    if len(evidence["rows"]) < counts[counts > 1].sum():
        found = concatenate(
            gather(
                _outvoted, matrix.parts, F, matrix.halo(F), problem.codes, problem.row_numbers, rule
            )
        )
        unjudged = ~np.isin(found["rows"], evidence["rows"])
        rows = np.append(rows, found["rows"][unjudged])
        margin = np.append(margin, found["margins"][unjudged])
    return rows[np.lexsort((rows, margin))].astype(np.int64)
