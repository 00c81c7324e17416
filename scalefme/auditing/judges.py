"""What makes a row right, for each kind of target."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalefme.auditing.population import Judge
from scalefme.data.class_names import class_key
from scalefme.data.labels import is_blank, plain_labels
from scalefme.engine.tables import Table, length


@dataclass(frozen=True, eq=False)
class OneClass(Judge):
    """An answer is a class, which the model may lack."""

    classes: np.ndarray
    columns = ("labels", "confidence", "given", "probabilities")

    @cached_property
    def _spellings(self) -> dict[str, object]:
        names = self.classes.tolist()
        return {class_key(str(n)): n for n in names} | {str(name): name for name in names}

    def is_given(self, table: Table) -> np.ndarray:
        """Which rows the fit was told of."""
        if "given" not in table:
            return np.zeros(length(table), bool)
        return (
            table["given"]
            if table["given"].dtype == bool
            else plain_labels(table["given"])["given"]
        )

    def predictions(self, table: Table) -> list:
        """The classes."""
        return table["labels"].tolist()

    def answer(self, value: object) -> object:
        """The model's own spelling, if it has that class."""
        value = value.item() if isinstance(value, np.generic) else value
        if is_blank(value):
            return None
        return self._spellings.get(str(value), self._spellings.get(class_key(str(value)), value))

    def indicators(self, answers: Sequence[object]) -> np.ndarray:
        """1 in the column of each answer's class."""
        codes = {name: at for at, name in enumerate(self.classes.tolist())}
        found = np.array([codes.get(answer, -1) for answer in answers], int)
        return (found[:, None] == np.arange(len(codes))).astype(np.float32)

    def estimates(self, table: Table) -> np.ndarray:
        """The probabilities. A result that has none spreads its doubt over the other classes."""
        if "probabilities" in table:
            return table["probabilities"]
        own, confidence = self.indicators(self.predictions(table)), table["confidence"][:, None]
        return own * confidence + (1 - own) * (1 - confidence) / max(1, len(self.classes) - 1)

    def given(self, table: Table) -> np.ndarray:
        """Those of the given labels, which a labelling loop keeps as the rows' own."""
        name = "given" if "given" in table and table["given"].dtype != bool else "labels"
        return self.indicators(table[name].tolist())
