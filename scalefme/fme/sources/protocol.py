"""What a source of scores must give. docs/development.md walks through a new one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from scalefme.engine.tasks import Blocks
from scalefme.errors import InputError
from scalefme.fme.predictors.protocol import Predictor
from scalefme.fme.training.context import Training


@dataclass(frozen=True, eq=False)
class SourceScores:
    """Scores with a column for each class, on any scale. A higher one speaks for its class.

    Every row's scores should have the same sum, as probabilities do, or a row's level would be
    taken for evidence. Subtracting each row's mean gives that.
    """

    rows: Blocks  # of every fitted row
    left_out: np.ndarray  # of each of the sample's labelled rows, made without its label
    predictor: Predictor  # of new rows


class ScoreSource(Protocol):
    """A method that scores every row from the labels."""

    @property
    def name(self) -> str:
        """Its key in `source_weights_`."""

    def fit(self, training: Training) -> SourceScores | None:
        """Its scores, or None if it does not suit this problem."""


def _check(name: str, scores: SourceScores, training: Training) -> None:
    kinds = {"rows": Blocks, "left_out": np.ndarray, "predictor": Predictor}
    for field, kind in kinds.items():
        if not isinstance(getattr(scores, field), kind):
            raise InputError(f"The source {name!r} must give {field} as a {kind.__name__}.")
    shape = len(training.sample.label_codes), training.labels.width
    if np.shape(scores.predictor(training.sample.X[:2])) != (2, shape[1]):
        raise InputError(f"The predictor of the source {name!r} must give a column for each class.")
    if np.shape(scores.left_out) != shape:
        raise InputError(
            f"The source {name!r} gave left_out of shape {np.shape(scores.left_out)}. It needs "
            f"{shape}: a row for each of the sample's labels, and a column for each class."
        )
    if not np.isfinite(scores.left_out).all():
        raise InputError(f"The source {name!r} gave NaN or infinity in left_out.")


def fit_sources(training: Training, sources: Sequence[ScoreSource]) -> dict[str, SourceScores]:
    """The scores of each source that suits the problem, by its name."""
    found = {}
    for source in sources:
        if scores := source.fit(training):
            _check(source.name, scores, training)
            found[source.name] = scores
    return found
