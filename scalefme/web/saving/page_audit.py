"""The page's audit. It keeps the predictions that it judges, since each answer changes the fit."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from scalefme.auditing.audit import Audit
from scalefme.auditing.certificate import Certificate
from scalefme.auditing.population import Population
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.labelling.tasks import TASKS, Task
from scalefme.web.saving.label_file import write_at_once


def _renamed(names: np.ndarray, changes: Mapping[str, str]) -> np.ndarray:
    distinct, codes = np.unique(names, return_inverse=True)
    return np.array([changes.get(name, name) for name in distinct.tolist()], str)[codes]


def _population(task: Task, drawn: Table, names: Mapping[str, str]) -> Population:
    columns = {
        n: _renamed(own, names) if own.dtype.kind == "U" else own for n, own in drawn.items()
    }
    judge = task.judge(columns.pop("classes"))
    return Population(dict(columns), judge)


@dataclass(frozen=True, eq=False)
class PageAudit:
    """Its answers are not its own, but the labels that its rows have now."""

    task: Task
    drawn: Table  # the results of all rows, and the "classes", when the audit began
    population: Population  # the same, under the classes' names of now
    audit: Audit
    precision: float
    n_labels: int  # that those results came from
    names: Mapping[str, str] = field(default_factory=dict)  # of the classes renamed since
    skipped: tuple[int, ...] = ()

    @classmethod
    def draw(cls, task: Task, drawn: Table, count: int, precision: float, n_labels: int) -> Self:
        """A new one, of `count` rows."""
        population = _population(task, drawn, {})
        return cls(
            task, drawn, population, Audit.draw(population, count, None), precision, n_labels
        )

    def extended(self, count: int) -> Self:
        """With a further sitting."""
        return replace(self, audit=self.audit.extend(count))

    def answered(self, labels: Mapping[int, str]) -> Self:
        """With the answers that these labels give."""
        answers = {row: labels[row] for row in self.audit.rows if row in labels}
        return replace(self, audit=replace(self.audit, answers={}).answered(answers))

    def under(self, names: Mapping[str, str]) -> Self:
        """With these `names` for the classes that it began with, and as yet no answers."""
        population = _population(self.task, self.drawn, names)
        record = {"seed": self.audit.seed, "sittings": self.audit.sittings, "answers": []}
        return replace(
            self, population=population, audit=Audit.restored(record, population), names=names
        )

    def names_after(self, old: str, new: str) -> dict[str, str]:
        """Its `names` once a class is renamed."""
        now = {name: self.names.get(name, name) for name in self.drawn["classes"].tolist()}
        return {first: new if name == old else name for first, name in now.items()}

    @cached_property
    def certificate(self) -> Certificate | None:
        """A row without an answer counts as wrong."""
        return self.audit.certify(None, self.precision) if self.audit.answers else None


class AuditFile:
    """Where the audit is kept, beside the labels. It is of no other rows, and no other task."""

    def __init__(self, labels: Path, ids: list[str], task: str) -> None:
        self._path = labels.with_name(f"{labels.stem}-audit.npz")
        self._mark = [task, len(ids), zlib.crc32("\n".join(ids).encode())]

    def save(self, own: PageAudit) -> None:
        """All but the answers."""
        notes: dict = {"mark": self._mark, "unit": own.task.unit, "names": own.names}
        notes |= {"seed": own.audit.seed, "sittings": own.audit.sittings}
        notes |= {"precision": own.precision, "n_labels": own.n_labels, "skipped": own.skipped}
        content = io.BytesIO()
        np.savez_compressed(content, notes=json.dumps(notes), **own.drawn)
        write_at_once(self._path, content.getvalue())

    def load(self) -> PageAudit | None:
        """Without its answers."""
        if not self._path.exists() or not self._path.stat().st_size:
            return None
        try:
            drawn = dict(np.load(self._path))
            notes = json.loads(drawn.pop("notes").item())
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
            raise InputError(
                f"{self._path} is damaged. Remove it, which ends that audit."
            ) from None
        if notes["mark"] != self._mark:
            raise InputError(f"{self._path} audits other rows, or another task. Move it away.")
        task = TASKS[notes["mark"][0]](unit=notes["unit"])
        population = _population(task, drawn, notes["names"])
        audit = Audit.restored(notes | {"answers": []}, population)
        return PageAudit(
            task,
            drawn,
            population,
            audit,
            *map(notes.get, ("precision", "n_labels", "names", "skipped")),
        )
