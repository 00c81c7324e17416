"""What a loop does in its own way for one class a row, for several labels, and for a number."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from scalefme.auditing.judges import AllLabels, OneClass, WithinInterval
from scalefme.auditing.population import Judge
from scalefme.data.items import number_text
from scalefme.data.labels import (
    UNLABELLED,
    Labels,
    encode_labels,
    plain_labels,
    table_of_mapping,
    targets_of,
)
from scalefme.data.named_classes import NamedClasses
from scalefme.data.sources import DataSource
from scalefme.data.targets.cells import as_cell
from scalefme.data.targets.tags import tag_answers, tag_text
from scalefme.data.targets.values import number_format, read_numbers, typical_size, value_answer
from scalefme.engine.job import Job
from scalefme.engine.tables import Table
from scalefme.fme.classifiers import FME
from scalefme.fme.tags_and_values import FMERegressor, MultiLabelFME
from scalefme.io.targets import open_tags, open_values


@dataclass(frozen=True)
class Task(ABC):
    """An answer is what a person gives one row, in a form that can be compared."""

    name: ClassVar[str]
    estimator: ClassVar[Any]
    named: NamedClasses | None = None
    unit: str = ""

    @abstractmethod
    def checked(self, kept: dict, labels: Mapping, classes: np.ndarray) -> dict[int, object]:
        """The `kept` answers and those that `labels` give, without any that mean none."""

    @abstractmethod
    def encode(
        self, job: Job, given: Mapping, source: DataSource, n_rows: int, least: int
    ) -> Labels:
        """The answers by their rows' numbers, as a fit takes them."""

    @abstractmethod
    def answers(self, Y: np.ndarray, names: np.ndarray) -> list:
        """Of some classes' codes, or of some rows of targets."""

    @abstractmethod
    def judge(self, classes: np.ndarray) -> Judge:
        """For an audit."""

    def text(self, answer: Any) -> str:
        """As a cell of a file."""
        return str(answer)

    def guesses(self, rows: Table, classes: np.ndarray) -> list:
        """The answers that the results of these rows give."""
        return self.judge(classes).predictions(rows)

    def beginning_with(self, labels: Mapping[int, object]) -> Self:
        """With what the spelling of these first labels settles."""
        return self

    def by_row(self, labels: Labels) -> dict[int, object]:
        """The answer of each labelled row, by its number."""
        found: dict[int, object] = {}
        table = labels.targets.table if labels.targets else labels.table
        for codes, own, start in zip(labels.table.shards, table.shards, table.starts, strict=True):
            rows = np.flatnonzero(codes.read()["code"] != UNLABELLED)
            (Y,) = own.read().values()
            found.update(
                zip((start + rows).tolist(), self.answers(Y[rows], labels.names), strict=True)
            )
        return found


class Classes(Task):
    """An answer is a class."""

    name, estimator = "classes", FME

    def checked(self, kept: dict, labels: Mapping, classes: np.ndarray) -> dict[int, object]:
        """They must be all text, or all numbers."""
        labels = {**kept, **labels}
        plain = plain_labels(np.fromiter(labels.values(), object, len(labels)))
        rows = np.fromiter(labels, np.int64, len(labels))[plain["given"]]
        names = plain["y"][plain["given"]]
        if self.named:
            names = self.named.names[self.named.codes_of(names.tolist(), "teach")]
        return dict(zip(rows.tolist(), names.tolist(), strict=True))

    def encode(
        self, job: Job, given: Mapping, source: DataSource, n_rows: int, least: int
    ) -> Labels:
        """Each as it is spelled."""
        return encode_labels(job, table_of_mapping(given, source, n_rows, "y"), least, "The loop")

    def answers(self, Y: np.ndarray, names: np.ndarray) -> list:
        """The classes."""
        return names[Y].tolist()

    def judge(self, classes: np.ndarray) -> Judge:
        """The class must be right."""
        return OneClass(classes)


class Tags(Task):
    """An answer is a tuple of sorted names or, for a row that is labelled in part, JSON."""

    name, estimator = "multilabel", MultiLabelFME

    def checked(self, kept: dict, labels: Mapping, classes: np.ndarray) -> dict[int, object]:
        """In the spellings that the loop has."""
        judge = AllLabels(classes)
        answers = ((row, judge.read(own)) for row, own in labels.items())
        return kept | {row: answer for row, answer in answers if answer not in (None, "{}")}

    def encode(
        self, job: Job, given: Mapping, source: DataSource, n_rows: int, least: int
    ) -> Labels:
        """With a column for each name."""
        return open_tags(job, given, source, n_rows, least, self.named)

    def answers(self, Y: np.ndarray, names: np.ndarray) -> list:
        """The names."""
        return tag_answers(Y, names)

    def judge(self, classes: np.ndarray) -> Judge:
        """All labels must be right."""
        return AllLabels(classes)

    def text(self, answer: Any) -> str:
        """Joined by semicolons."""
        return tag_text(answer)


class Values(Task):
    """An answer is a number, in the `unit` that the first answers had."""

    name, estimator = "regression", FMERegressor

    def beginning_with(self, labels: Mapping[int, object]) -> Self:
        """With their unit."""
        cells = [as_cell(value) for value in labels.values() if isinstance(value, str)]
        return replace(self, unit=number_format(cells, ".").unit)

    def checked(self, kept: dict, labels: Mapping, classes: np.ndarray) -> dict[int, object]:
        """Text is read as a cell is."""
        texts = {row: own for row, own in labels.items() if isinstance(own, str)}
        if texts and not kept:  # the first ones show their notation together, as a column does
            cells = np.array(list(texts.values()), object)
            values = read_numbers(cells, number_format(list(cells), None))
            labels = {**labels, **dict(zip(texts, values.tolist(), strict=True))}
        typical = typical_size(kept.values())
        answers = ((row, value_answer(own, self.unit, typical)) for row, own in labels.items())
        return kept | {row: answer for row, answer in answers if answer is not None}

    def encode(
        self, job: Job, given: Mapping, source: DataSource, n_rows: int, least: int
    ) -> Labels:
        """As one column."""
        labels = open_values(job, given, source, n_rows, least)
        return replace(labels, targets=replace(targets_of(labels), names=np.array([self.unit])))

    def answers(self, Y: np.ndarray, names: np.ndarray) -> list:
        """The numbers."""
        return Y[:, 0].tolist()

    def judge(self, classes: np.ndarray) -> Judge:
        """The interval must hold the number."""
        return WithinInterval(self.unit)

    def text(self, answer: Any) -> str:
        """To six digits."""
        return number_text(answer)

    def guesses(self, rows: Table, classes: np.ndarray) -> list:
        """The values."""
        return rows["values"].tolist()


TASKS: dict[str, type[Task]] = {task.name: task for task in (Classes, Tags, Values)}
