"""What every way of combining scores gives."""

from dataclasses import dataclass

import numpy as np

from scalefme.engine.tasks import Blocks
from scalefme.fme.predictors.protocol import Predictor
from scalefme.fme.rules import Rule
from scalefme.fme.training.batches import Batches
from scalefme.fme.training.typical import Typical


@dataclass(frozen=True, eq=False)
class Average:
    """The sources' scores, in one table."""

    rows: Blocks
    predictor: Predictor  # the part of them that a new row's features alone give
    weights: dict[str, float]  # of each source, by its name


@dataclass(frozen=True, eq=False)
class Combined(Average):
    """The final scores of classes. A row's class is the one with the highest."""

    left_out: np.ndarray  # what the sample's tested labels would have scored
    fair: np.ndarray  # the same, under a rule that is fair to judge a label by
    margins: tuple[np.ndarray, np.ndarray]  # the best class's lead: on those labels, and on others
    typical: Typical
    batches: Batches | None = None  # whose offsets were evened out
    rule: Rule | None = None  # if the scores are just one F under a rule
    reached: Blocks | None = None  # if some rows are out of every label's reach
    n_unreached: int = 0
