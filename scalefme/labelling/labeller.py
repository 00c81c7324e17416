"""The loop of asking for labels."""

import copy
import uuid
import weakref
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from scalefme.core.inputs import read_input
from scalefme.core.layout import restore_order
from scalefme.data.class_names import warn_of_suspicious_classes
from scalefme.data.columns import Results, as_array, as_table, values_at
from scalefme.data.hints import Array, Data, PathLike, Seed
from scalefme.data.items import ids_at
from scalefme.data.labels import (
    UNLABELLED,
    Labels,
    encode_labels,
    plain_labels,
    rows_of,
    table_of_mapping,
)
from scalefme.data.parameters import check_integer
from scalefme.engine.job import Job, cleaning_up_later
from scalefme.errors import InputError
from scalefme.fme.classifiers import FME
from scalefme.fme.coverage import rows_to_label
from scalefme.fme.fit import classify, lay_ground
from scalefme.io.opening import open_batches
from scalefme.labelling.audits import Audit, exact_interval, share_right
from scalefme.labelling.rounds import METHOD, RULE, Round, play_round
from scalefme.prepare.steps import prepared_job

_EXPECTED_CLASSES = 10  # for the size of the partitions


def _by_row(labels: Labels) -> dict[int, object]:
    found: dict[int, object] = {}
    for shard, start in zip(labels.table.shards, labels.table.starts, strict=True):
        rows = np.flatnonzero((codes := shard.read()["code"]) != UNLABELLED)
        found.update(
            zip((start + rows).tolist(), labels.classes[codes[rows]].tolist(), strict=True)
        )
    return found


class Labeller:
    """Suggests which rows to label, and labels all the others from your answers.

    The graph is built once. After `teach`, the next use of a result updates all rows.

    Parameters
    ----------
    X, y, graph
        As in `FME.fit`, but there need be no labels yet. By default, those that came with X.
    random_state : int, RandomState or None
    prepare, encoder, workdir, verbose
        As in `FME`.

    Attributes
    ----------
    labels_, confidence_, novelty_ : arrays of shape (n,)
        As in `FME`, but a row that was taught keeps its label. With no labels, all are -1.
    classes_ : array of shape (classes,)
    accuracy_ : float
        The share of the last audit's rows that were predicted rightly, or else NaN.
    accuracy_interval_ : (float, float)
        A 90% interval from that audit. Without one it is wide, since suggested rows tell little of
        how right the others are.

    Examples
    --------
    >>> import scalefme
    >>> from sklearn.datasets import load_iris
    >>> X, truth = load_iris(return_X_y=True)
    >>> loop = scalefme.Labeller(X)
    >>> loop.teach({row: truth[row] for row in loop.suggest(6)})
    >>> print((loop.labels_ == truth).mean() > 0.85)
    True
    >>> loop.teach({row: truth[row] for row in loop.audit(30)})
    >>> loop.accuracy_ > 0.8, loop.fit().classes_.tolist()
    (True, [0, 1, 2])
    """

    def __init__(
        self,
        X: Data,
        y: Data = None,
        graph: Data = None,
        random_state: Seed = 0,
        *,
        prepare: str = "auto",
        encoder: PathLike | None = None,
        workdir: PathLike | None = None,
        verbose: bool = False,
    ) -> None:
        self._model = FME(
            prepare=prepare,
            encoder=encoder,
            random_state=random_state,
            workdir=workdir,
            verbose=verbose,
        )
        options = self._options = self._model._options()
        with cleaning_up_later() as scope:
            with prepared_job(X, graph, options.request, options.run) as (job, source):
                data = read_input(job, source, y, graph, options.graph.seed, least_classes=0)
                batches = open_batches(job, None, source, len(data.rows))
                width = max(len(data.labels.classes), _EXPECTED_CLASSES)
                self._ground = lay_ground(job, data, batches, options, width)
            weakref.finalize(self, scope.pop_all().close)  # the job's scratch space lasts as long
        self._job, self._data, self._random = job, data, np.random.default_rng(options.graph.seed)
        self._given, self._suggested = _by_row(data.labels), set[int]()
        self._were_typical, self._audit = data.labels.are_typical, Audit()
        self._round: Round | None = None
        self._of_round: dict[int, object] = {}  # the labels that it saw
        self._results: Results | None = None
        self._jobs: list[Job] = []

    def __repr__(self) -> str:
        return f"Labeller({len(self._data.rows):,} rows, {len(self._given):,} labelled)"

    def _labels(self, job: Job, least_classes: int = 0) -> Labels:
        source, n_rows = replace(self._data.source, ids=None), len(self._data.rows)
        labels = encode_labels(
            job, table_of_mapping(job, self._given, source, n_rows, "y"), least_classes, "The loop"
        )
        return replace(
            labels, are_typical=self._were_typical and self._suggested.isdisjoint(self._given)
        )

    def _current(self) -> Round:
        if self._round is None or self._of_round != self._given:
            job = self._job.part(uuid.uuid4().hex)
            job.progress.keeps_warnings = True  # a handful of labels is no fault here
            self._jobs.append(job)
            last = self._round if self._of_round.items() <= self._given.items() else None
            with job.progress.recording():
                self._round = play_round(job, self._ground, self._labels(job), last)
            self._of_round, self._results = dict(self._given), None
            while len(self._jobs) > 1:
                self._jobs.pop(0).scratch.remove()
        return self._round

    def _per_row(self) -> Results:
        rows = self._current().rows()
        if self._results is None:
            self._results = restore_order(
                self._jobs[-1], self._data, self._ground.problem.layout, rows, cache=True
            )
        return self._results

    def _suggest_rows(self, n: int, passed: np.ndarray | tuple = ()) -> np.ndarray:
        now, ground = self._current(), self._ground
        rows = rows_to_label(
            ground.problem, now.labels, ground.compact, now.scores, now.novelty, n, passed
        )
        self._suggested.update(rows.tolist())
        return rows

    def suggest(self, n: int = 10) -> list:
        """The ids of `n` varied rows that have no label yet, or their numbers if X has no ids.

        The most useful come first. There are fewer only if fewer rows are left.
        """
        return ids_at(self._data.source, self._suggest_rows(check_integer("n", n, 1)))

    def teach(self, labels: Mapping) -> None:
        """Add or change labels, by id or row number. None takes one back."""
        if not hasattr(labels, "items"):
            raise InputError(
                f"teach takes a mapping from ids to labels; got {type(labels).__name__}."
            )
        labels = dict(labels.items())
        rows = rows_of(self._job, list(labels), self._data.source, len(self._data.rows), "teach")
        merged = self._given | dict(zip(rows.tolist(), labels.values(), strict=True))
        plain = plain_labels(np.fromiter(merged.values(), object, len(merged)))
        rows = np.fromiter(merged, np.int64, len(merged))[plain["given"]]
        given = dict(zip(rows.tolist(), plain["y"][plain["given"]].tolist(), strict=True))
        self._given, self._audit = given, self._audit.following(self._given, given)

    def audit(self, n: int = 50) -> list:
        """The ids of `n` random rows that have no label yet. Teach them all, for `accuracy_`."""
        n_rows, n = len(self._data.rows), check_integer("n", n, 1)
        if not self._given:
            raise InputError("There is nothing to audit yet: teach some labels first.")
        drawn = self._random.choice(n_rows, min(n_rows, n + len(self._given)), replace=False)
        rows = drawn[~np.isin(drawn, list(self._given))][:n]
        guesses = values_at(as_table(self._per_row()["labels"], "labels"), "labels", rows)
        self._audit = Audit(dict(zip(rows.tolist(), guesses.tolist(), strict=True)))
        return ids_at(self._data.source, rows)

    def fit(self) -> FME:
        """An ordinary fitted `FME`, on the labels so far."""
        job = self._job.part(uuid.uuid4().hex)
        try:
            with job.progress.recording():
                data = replace(self._data, labels=self._labels(job, least_classes=2))
                warn_of_suspicious_classes(data.labels.classes, data.labels.counts, len(data.rows))
                fitted = classify(job, data, self._ground, METHOD, RULE, self._options)
        finally:
            job.scratch.remove()
        if results := self._audit.results(self._given):
            fitted = replace(
                fitted,
                attributes={**fitted.attributes, "accuracy_interval_": exact_interval(results)},
            )
        return copy.copy(self._model)._adopt(fitted)

    @property
    def labels_(self) -> Array:
        return as_array(self._per_row()["labels"])

    @property
    def confidence_(self) -> Array:
        return as_array(self._per_row()["confidence"])

    @property
    def novelty_(self) -> Array:
        return as_array(self._per_row()["novelty"])

    @property
    def classes_(self) -> np.ndarray:
        return np.unique(list(self._given.values()))

    @property
    def accuracy_(self) -> float:
        return share_right(self._audit.results(self._given))

    @property
    def accuracy_interval_(self) -> tuple[float, float]:
        if results := self._audit.results(self._given):
            return exact_interval(results)
        decision = self._current().decision
        return decision.attributes["accuracy_interval_"] if decision else (0.0, 1.0)  # type: ignore[return-value]
