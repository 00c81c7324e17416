"""What makes a row right, for each kind of target."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np

from scalefme.auditing.population import Judge
from scalefme.data.class_names import class_key, means_no_label
from scalefme.data.labels import is_blank, plain_labels
from scalefme.data.named_classes import find_classes
from scalefme.data.targets.cells import in_memory, known_cells, known_rows
from scalefme.data.targets.tags import as_matrix, tag_answer, tag_answers
from scalefme.data.targets.values import value_answer
from scalefme.engine.tables import Table, length


def _of_strangers(names: Sequence[object], classes: np.ndarray) -> str:
    """They count as wrong, and may only be misspelt."""
    own = classes.astype(str).tolist()
    counts = Counter(name for name in map(str, names) if name not in own)
    parts = (
        f"{name!r} ({count}; the nearest is {get_close_matches(name, own, 1, 0)[0]!r})"
        for name, count in counts.most_common(5)
    )
    return f"Answers that the model has no class for: {', '.join(parts)}." if counts and own else ""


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
        if is_blank(value) or (means_no_label(str(value)) and str(value) not in self._spellings):
            return None
        return self._spellings.get(str(value), self._spellings.get(class_key(str(value)), value))

    def remark(self, answers: Sequence[Any]) -> str:
        """Of the classes that the model lacks."""
        return _of_strangers(answers, self.classes)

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


@dataclass(frozen=True, eq=False)
class AllLabels(Judge):
    """An answer names all of a row's labels, and a row is right if it has just those."""

    classes: np.ndarray
    columns = ("labels", "confidence", "given", "probabilities")

    def is_given(self, table: Table) -> np.ndarray:
        """Also those that were labelled in part."""
        return known_rows(table["given"])

    def predictions(self, table: Table) -> list:
        """Sorted names."""
        return tag_answers(table["labels"], self.classes)

    def answer(self, value: object) -> object:
        """One that is only in part counts as none."""
        return names if isinstance(names := self.read(value), tuple) else None

    def read(self, value: object) -> tuple | str | None:
        """A `tag_answer` in the model's own spellings, also from a row of 1, 0 and -1."""
        if isinstance(value, list | np.ndarray):
            row = as_matrix(in_memory([value]))
            if row.shape == (1, len(self.classes)):
                value = tag_answers(row.astype(float), self.classes)[0]
        if not isinstance(names := tag_answer(value), tuple):
            return names
        own = self.classes.astype(str).tolist()
        pairs = zip(find_classes(names, self.classes), names, strict=True)
        return tuple(sorted({own[code] if code >= 0 else name for code, name in pairs}))

    def remark(self, answers: Sequence[Any]) -> str:
        """Of what is right, and of the labels that the model lacks."""
        strangers = _of_strangers([name for own in answers for name in own], self.classes)
        return f"A row counts as right if it has all of its labels, and no other. {strangers}"

    def indicators(self, answers: Sequence[Any]) -> np.ndarray:
        """1 in the column of each label."""
        names = self.classes.astype(str)
        found = [np.isin(names, answer) for answer in answers]
        return np.array(found, np.float32).reshape(len(answers), len(names))

    def estimates(self, table: Table) -> np.ndarray:
        """The probabilities."""
        return table["probabilities"]

    def given(self, table: Table) -> np.ndarray:
        """Of a row that was labelled in part, the other cells count by their probability."""
        given: np.ndarray = table["given"]
        return np.where(known_cells(given), given, self.estimates(table))


@dataclass(frozen=True, eq=False)
class WithinInterval(Judge):
    """An answer is a number, and a row is right if its interval holds it."""

    unit: str
    typical: float = 0.0  # the size of the values
    columns = ("values", "intervals", "given")
    counts_shares = False

    def is_given(self, table: Table) -> np.ndarray:
        """Which rows the fit was told of."""
        return known_rows(table["given"])

    def confidence(self, table: Table) -> np.ndarray:
        """Narrow intervals are accepted first."""
        return table["intervals"][:, 0] - table["intervals"][:, 1]

    def predictions(self, table: Table) -> list:
        """Pairs of low and high."""
        return list(map(tuple, table["intervals"].tolist()))

    def answer(self, value: object) -> object:
        """In the model's unit."""
        return value_answer(value, self.unit, self.typical)

    def is_right(self, prediction: Any, answer: Any) -> bool:
        """Whether the interval holds the answer."""
        return bool(prediction[0] <= answer <= prediction[1])

    def remark(self, answers: Sequence[Any]) -> str:
        """Of what is right."""
        return "A row counts as right if its interval holds the true value."

    def indicators(self, answers: Sequence[object]) -> np.ndarray:
        """The numbers, as one column."""
        return np.array(answers, float).reshape(-1, 1)

    def estimates(self, table: Table) -> np.ndarray:
        """The values."""
        return table["values"][:, None]

    def given(self, table: Table) -> np.ndarray:
        """The known values."""
        return table["given"]
