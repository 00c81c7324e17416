"""From scores to classes and probabilities, for the fitted rows and for new ones alike."""

from dataclasses import dataclass

import numpy as np

from scalefme.core.storable import Storable
from scalefme.data.labels import UNLABELLED, with_blank
from scalefme.engine.tables import Table
from scalefme.fme.rules import Rule, row_softmax


@dataclass(frozen=True, eq=False)
class Softmax(Storable):
    """A rule, and then a softmax at some temperature."""

    rule: Rule
    by_row: bool  # for scores whose size fades with the distance from the labels
    inverse_temperature: float

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """What the softmax is taken of. They are finite, however far a row lies."""
        values = np.clip(np.nan_to_num(self.rule(scores)), -1e100, 1e100)
        if self.by_row:
            values /= np.maximum(np.abs(values).sum(axis=1, keepdims=True), 1e-300)
        return self.inverse_temperature * values

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return row_softmax(self.logits(scores))


def label_rows(
    softmax: Softmax,
    classes: np.ndarray,
    scores: np.ndarray,
    reached: np.ndarray | None = None,
    with_probabilities: bool = False,
) -> Table:
    """The "labels", their "confidence", and perhaps all classes' "probabilities".

    A row that is not `reached` gets no class.
    """
    logits = softmax.logits(scores)
    codes = logits.argmax(axis=1)
    probabilities = row_softmax(logits)
    labels = classes[codes]
    if reached is not None:
        # Every block must get the type that can hold a blank, even one that has none.
        labels = with_blank(classes)[np.where(reached, codes, UNLABELLED)]
        probabilities = probabilities * reached[:, None]
    table = {"labels": labels, "confidence": probabilities[np.arange(len(codes)), codes]}
    return (
        table | {"probabilities": probabilities.astype(np.float32)} if with_probabilities else table
    )
