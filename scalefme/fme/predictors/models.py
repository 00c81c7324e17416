"""The fitted models of the family, and all that they can say of new rows."""

import operator
from dataclasses import dataclass

import numpy as np

from scalefme.core.storable import Storable
from scalefme.data.sources import Rows
from scalefme.engine.job import Job
from scalefme.engine.tables import Table, named
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.errors import InputError
from scalefme.fme.predictors.batches import BatchCorrection
from scalefme.fme.predictors.protocol import Predictor, Scorer
from scalefme.fme.predictors.softmax import Softmax, label_rows
from scalefme.fme.used_columns import UsedColumns


@dataclass(frozen=True, eq=False)
class EmbeddingModel(Storable):
    """Each method gives a table for each shard of `rows`."""

    embedding: Scorer

    def embed(self, job: Job, rows: Rows) -> Blocks:
        """F, as the "embedding"."""
        return fuse_blocks(named, "embedding", self.embedding.score_rows(job, rows))


def _probabilities(softmax: Softmax, scores: np.ndarray) -> Table:
    return {"values": softmax(scores)}


def _decision_values(softmax: Softmax, by_row: bool, scores: np.ndarray) -> Table:
    values = Softmax(softmax.rule, True, 1.0).logits(scores) if by_row else softmax.rule(scores)
    return {"values": values[:, 1] - values[:, 0] if values.shape[1] == 2 else values}


@dataclass(frozen=True, eq=False)
class ClassifierModel(EmbeddingModel):
    """Adds what turns new rows into classes."""

    scores: Scorer | None  # None if they are the embedding itself
    softmax: Softmax
    agreement: float  # the share of the fitted rows whose class these scores give too
    novelty: Predictor | None
    batches: BatchCorrection | None
    suggested: np.ndarray  # for each of `label_issues_`, the class that it should have, or -1
    columns: UsedColumns | None = None  # in which all the above take their rows

    def _score(self, job: Job, rows: Rows) -> Blocks:
        return (self.scores or self.embedding).score_rows(job, rows)

    def label(self, job: Job, rows: Rows, classes: np.ndarray) -> Blocks:
        """The "labels" and their "confidence"."""
        return fuse_blocks(label_rows, self.softmax, classes, self._score(job, rows))

    def probabilities(self, job: Job, rows: Rows) -> Blocks:
        """Each class's probability, as the "values"."""
        return fuse_blocks(_probabilities, self.softmax, self._score(job, rows))

    def decision_values(self, job: Job, rows: Rows) -> Blocks:
        """Each class's score, as the "values". Of two classes, only the second one's lead."""
        by_row = self.softmax.by_row and self.scores is not None
        return fuse_blocks(_decision_values, self.softmax, by_row, self._score(job, rows))

    def measure_novelty(self, job: Job, rows: Rows) -> Blocks:
        """The "novelty"."""
        if self.novelty is None:
            raise InputError("This model was stored without what novelty needs: fit it again.")
        return fuse_blocks(named, "novelty", self.novelty.score_rows(job, rows))

    def answer(self, job: Job, rows: Rows, classes: np.ndarray, with_probabilities: bool) -> Blocks:
        """What `label_rows` gives and, if the model can tell it, the "novelty"."""
        scores = self._score(job, rows)
        labels = fuse_blocks(label_rows, self.softmax, classes, scores, None, with_probabilities)
        if self.novelty is None:
            return labels
        return fuse_blocks(operator.or_, labels, self.measure_novelty(job, rows))
