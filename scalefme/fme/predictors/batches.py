"""New rows from a batch that the fit did not see, moved to where the labelled rows lie."""

from dataclasses import dataclass, replace

import numpy as np

from scalefme.core.storable import Storable
from scalefme.data.labels import Labels
from scalefme.data.messages import listed
from scalefme.data.sources import Rows
from scalefme.data.statistics import check_finite
from scalefme.engine.execution import map_reduce
from scalefme.engine.job import Job
from scalefme.engine.shards import side_by_side
from scalefme.engine.tables import Table, dense
from scalefme.errors import InputError
from scalefme.evaluation.kmeans import cluster_sums

LEAST_ROWS = 20  # a batch of fewer has too vague a mean


def _batch_sums(table: Table, start: int, count: int) -> np.ndarray:
    check_finite(table["X"], start)
    return dense(cluster_sums(table["X"], table["code"] + 1, count + 1)[0])[1:]


def _moved(table: Table, offsets: np.ndarray) -> Table:
    return {"X": dense(table["X"]) + offsets[table["code"]]}


@dataclass(frozen=True, eq=False)
class BatchCorrection(Storable):
    """It takes each new batch to hold a like mix of classes as the fitted rows."""

    reference: np.ndarray  # the mean row of the fitted batch that had the most labels
    known: tuple[str, ...]  # the fitted batches, whose offsets the model has learnt already

    def apply(self, job: Job, rows: Rows, batches: Labels) -> Rows:
        """Give each new batch the `reference` mean. Rows that name no batch stay as they are."""
        is_new = np.array([str(name) not in self.known for name in batches.classes.tolist()], bool)
        if not is_new.any():
            return rows
        if small := batches.classes[is_new & (batches.counts < LEAST_ROWS)].tolist():
            raise InputError(
                f"A batch that is new to this model needs at least {LEAST_ROWS} rows for its "
                f"offset to be found, and these have fewer: {listed(small)}. Predict more of "
                "their rows at once, or name no batch for them."
            )
        table = side_by_side(rows.table, batches.table)
        means = map_reduce(_batch_sums, table.blocks, table.starts, len(is_new))
        means /= batches.counts[:, None]
        offsets = np.vstack([(self.reference - means) * is_new[:, None], 0 * self.reference])
        if rows.sparse:  # which the offsets fill in
            table = table.recut(job.resources.shard_bounds(len(rows), 8 * rows.n_features))
        return replace(rows, table=table.map(_moved, offsets))
