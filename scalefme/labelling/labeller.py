"""The loop of asking for labels."""

import copy
import uuid
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scalefme.auditing.audit import Audit
from scalefme.core.inputs import Input, weigh_blocks
from scalefme.core.layout import restore_order
from scalefme.core.results import Fitted
from scalefme.data.aliases import Array, Data, PathLike, Seed
from scalefme.data.class_names import warn_of_suspicious_classes
from scalefme.data.ids import rows_of
from scalefme.data.items import fields_at, ids_at
from scalefme.data.labels import (
    Labels,
)
from scalefme.data.parameters import check_choice, check_integer
from scalefme.data.sources import Raw
from scalefme.engine.execution import compute
from scalefme.engine.job import Job, cleaning_up_later
from scalefme.engine.progress import warn
from scalefme.errors import InputError
from scalefme.fme.assess.suggestions import rows_to_label
from scalefme.fme.fit import Given, build_problem, learn, prepare_input
from scalefme.fme.guidance.knowledge import USELESS_NAMES, Knowledge, check_enough
from scalefme.fme.options import ClassPrior
from scalefme.fme.targets.results import Estimation
from scalefme.fme.training.context import ClassificationProblem
from scalefme.labelling.rounds import Round, fit_round
from scalefme.labelling.snapshot import Snapshot
from scalefme.labelling.tasks import TASKS, Task
from scalefme.prepare.encoders.objects import Encoder

_EXPECTED_CLASSES = 10  # for the size of the partitions
_KEPT_WEIGHTS = 0.1  # a smaller change in the roots of the blocks' shares is not worth a new graph


@dataclass(frozen=True, eq=False)
class _Basis:
    """The rows and their graph. Labels change them only where they weigh a row's blocks anew."""

    job: Job  # whose scratch space holds them
    data: Input
    problem: ClassificationProblem
    given: Mapping[int, object]  # the labels by which the blocks were last weighed


@dataclass(frozen=True, eq=False)
class _State:
    """All that a refit replaces. It is one value, so that a failed refit changes nothing."""

    job: Job  # whose scratch space holds the round's values
    basis: _Basis
    round: Round
    snapshot: Snapshot


class Labeller:
    """Suggests which rows to label, and labels all the others from your answers.

    `teach` updates all rows, and reading a result never fits again. The graph is built once, unless
    a row has several blocks, such as a text and a price, and the labels come to weigh them anew.

    Parameters
    ----------
    X, y, graph, classes, hints
        As in `FME.fit`, but there need be no labels yet. By default, those that came with X.
    task : {"classes", "multilabel", "regression"}
        What a row is taught: one class, a list of labels as in `MultiLabelFME`, or a number as in
        `FMERegressor`.
    random_state : int, RandomState or None
    prepare, encoder, workdir, verbose
        As in `FME`.

    Attributes
    ----------
    labels_, confidence_, novelty_ : arrays of shape (n,)
        As in `FME`, but a row that was taught keeps its label. With nothing known, all are -1.
        These arrays are read-only, and lazy for out-of-core X.
    values_, intervals_ : arrays
        In a regression, in place of `labels_` and `confidence_`.
    classes_ : array of shape (classes,)
    accuracy_ : float
        The share of the last audit's answered rows that were predicted rightly, or else NaN.
    accuracy_interval_ : (float, float)
        A 90% interval from that audit, which its rows without an answer widen. Without an audit it
        is estimated from the labels, as in `FME`.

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
        task: str = "classes",
        classes: Data = None,
        hints: Data = None,
        prepare: str = "auto",
        encoder: PathLike | Encoder | None = None,
        workdir: PathLike | None = None,
        verbose: bool = False,
    ) -> None:
        kind = TASKS[check_choice("task", task, *TASKS)]
        if (hints is not None and task != "classes") or (
            classes is not None and task == "regression"
        ):
            name = "classes" if hints is None else "hints"
            raise InputError(f'{name} must be left out with task="{task}".')
        self._model = kind.estimator(
            prepare=prepare,
            encoder=encoder,
            random_state=random_state,
            workdir=workdir,
            verbose=verbose,
        )
        self._plan, self._options = self._model._plan(), self._model._options()
        self._random = np.random.default_rng(self._options.graph.seed)
        with ExitStack() as clean_up:
            with cleaning_up_later() as scope:
                basis, own = self._open(Given(X, y, graph, None, classes, hints), kind)
                clean_up.push(scope.pop_all())
            self._state = self._refit(own, basis.given, Audit(), basis, None)
            # The job's scratch space must last as long as this object.
            weakref.finalize(self, clean_up.pop_all().close)

    def __repr__(self) -> str:
        n_labels = len(self.snapshot().given_labels)
        return f"Labeller({self._n_rows:,} rows, {n_labels:,} labelled)"

    def snapshot(self) -> Snapshot:
        """Return the labels so far and the results for all rows. Later calls leave it as it is."""
        return self._state.snapshot

    def suggest(self, n: int = 10, *, exclude: Iterable = (), by_row: bool = False) -> list:
        """Return the ids of `n` varied rows that have no label yet, the most useful first.

        There are fewer only if fewer rows are left. The rows in `exclude` are passed over. If X has
        no ids, or with `by_row`, both `exclude` and the result hold row numbers instead of ids.
        """
        count = check_integer("n", n, 1)
        if isinstance(exclude, str) or not isinstance(exclude, Iterable):
            raise InputError(f"exclude takes a list of ids; got {type(exclude).__name__}.")
        excluded = self._row_numbers(list(exclude), by_row, "exclude has")
        rows = self._choose_rows(count, excluded).tolist()
        return rows if by_row else self.ids(rows)

    def teach(self, labels: Mapping, *, by_row: bool = False) -> None:
        """Add or change labels, and update all rows. A call that fails changes nothing.

        Each call that changes a label fits again, so teach many labels in one call.

        Parameters
        ----------
        labels : mapping from id to class
            None takes a label back. If X has no ids, the keys are row numbers.
        by_row : bool
            Read the keys as row numbers even if X has ids.
        """
        if not hasattr(labels, "items"):
            raise InputError(
                f"teach takes a mapping from ids to labels; got {type(labels).__name__}."
            )
        labels = dict(labels.items())
        rows = self._row_numbers(list(labels), by_row, "teach has a label for").tolist()
        last = self._state
        before = last.snapshot.given_labels
        changed = dict(zip(rows, labels.values(), strict=True))
        kept = {row: own for row, own in before.items() if row not in changed}
        task = last.snapshot.task if kept else last.snapshot.task.beginning_with(changed)
        given = task.checked(kept, changed, last.snapshot.classes)
        if given == before:
            return
        audit = last.snapshot.audit
        audit = (
            audit.following_renames(before, given)
            if task.name == "classes"
            else audit.with_answers(given)
        )
        self._state = self._refit(
            task, given, audit, self._reweighed(task, last.basis, given), last
        )
        last.job.scratch.remove()
        if last.basis.job not in (self._job, self._state.basis.job):
            last.basis.job.scratch.remove()

    def audit(self, n: int = 50) -> list:
        """Return the ids of `n` random rows that have no label yet. Teach them, for `accuracy_`.

        Each of them that you leave without a label widens `accuracy_interval_`. A new audit
        replaces the last. `snapshot().audit.certify()` speaks of the labels as they are now.
        """
        count = check_integer("n", n, 1)
        snapshot = self.snapshot()
        if not snapshot.has_guesses:
            raise InputError("There is nothing to audit yet: teach some labels first.")
        audit = Audit.draw(snapshot.population(), count, int(self._random.integers(2**32)))
        self._state = replace(self._state, snapshot=replace(snapshot, audit=audit))
        return self.ids(audit.rows)

    def fit(self, *, audit: Audit | None = None) -> Any:
        """Return an ordinary fitted `FME`, or the task's own estimator, on the labels so far.

        An `FME`'s `accuracy_interval_` is that of the last audit, if that has an answer. A program
        that draws its own `audit`, as the labelling page does, passes that instead.
        """
        snapshot = self.snapshot()
        job = self._job.part(uuid.uuid4().hex)
        try:
            with job.progress.recording():
                least = 0 if self._knowledge.classes or self._knowledge.hints else 2
                labels = self._encode(snapshot.task, job, snapshot.given_labels, least)
                warn_of_suspicious_classes(labels.classes, labels.counts, self._n_rows)
                fitted = self._fit_in_full(job, labels)
        finally:
            job.scratch.remove()
        interval = (audit or snapshot.audit).interval
        if interval and "accuracy_interval_" in fitted.attributes:
            attributes = {**fitted.attributes, "accuracy_interval_": interval, "advice_": []}
            fitted = replace(fitted, attributes=attributes)
        return copy.copy(self._model)._adopt(fitted)

    def ids(self, rows: Sequence[int]) -> list:
        """Return the ids of the rows with these numbers, or the numbers if X has no ids."""
        numbers = self._row_numbers(list(rows), True, "rows has")
        return ids_at(self._data.source, numbers)

    def describe(self, rows: Sequence[int]) -> dict[str, list[str]]:
        """Return what to show a person of the rows with these numbers, as text by column name.

        That is each row's text, the path of its picture, or the first named columns of a table.
        """
        numbers = self._row_numbers(list(rows), True, "rows has")
        return fields_at(self._data.source, numbers)

    def hints(self) -> dict[str, np.ndarray]:
        """Return each source's hint for every row as text, with "" for none, in memory."""
        return {
            name: np.array([*map(str, own.classes.tolist()), ""], object)[own.table.read()["code"]]
            for name, own in self._knowledge.hints.items()
        }

    def principal_components(self) -> np.ndarray:
        """Return all rows in up to 64 principal components, as one array in memory.

        Rows are suggested by the distances in these components.
        """
        components = np.concatenate(compute(*self._problem.compact.rows.detached()))
        numbers = np.concatenate(compute(*self._problem.layout.row_numbers.detached()))
        return components[np.argsort(numbers)]

    @property
    def labels_(self) -> Array:
        """Each row's class."""
        return self.snapshot().labels

    @property
    def values_(self) -> Array:
        """Each row's number, in a regression."""
        return self.snapshot().values

    @property
    def intervals_(self) -> Array:
        """The 90% intervals of those."""
        return self.snapshot().intervals

    @property
    def confidence_(self) -> Array:
        """The probability of each row's class."""
        return self.snapshot().confidence

    @property
    def novelty_(self) -> Array:
        """Each row's distance from the labels, where a typical row has 1."""
        return self.snapshot().novelty

    @property
    def classes_(self) -> np.ndarray:
        """The classes that rows can get so far, sorted."""
        return self.snapshot().classes

    @property
    def accuracy_(self) -> float:
        """The share of the last audit's answered rows that were predicted rightly, or else NaN."""
        return self.snapshot().audit.accuracy

    @property
    def accuracy_interval_(self) -> tuple[float, float]:
        """A 90% interval for the accuracy, from the last audit if that has an answer."""
        return self.snapshot().accuracy_interval

    @property
    def _data(self) -> Input:
        return self._state.basis.data

    @property
    def _problem(self) -> ClassificationProblem:
        return self._state.basis.problem

    def _row_numbers(self, keys: list, by_row: bool, subject: str) -> np.ndarray:
        """Look up ids, or check row numbers. An error about one begins with `subject`."""
        source = replace(self._source, ids=None) if by_row else self._source
        return rows_of(keys, source, self._n_rows, subject)

    def _encode(self, task: Task, job: Job, given: Mapping[int, object], least: int = 0) -> Labels:
        source = replace(self._source, ids=None, raw=Raw(), choices={})
        return task.encode(job, given, source, self._n_rows, least)

    def _reweighed(self, task: Task, basis: _Basis, given: Mapping[int, object]) -> _Basis:
        """Weigh the blocks again once the labels have changed by half their number."""
        n_changed = len({row for row, _ in given.items() ^ basis.given.items()})
        can_weigh = basis.data.source.preparation and len(set(given.values())) > 1
        if not can_weigh or 2 * n_changed < len(basis.given):
            return basis
        job = self._job.part(uuid.uuid4().hex)
        seed = self._options.graph.seed
        with ExitStack() as clean_up:
            clean_up.callback(job.scratch.remove)
            data = weigh_blocks(
                job, basis.data, self._encode(task, job, given), seed, _KEPT_WEIGHTS
            )
            if data is basis.data:
                return replace(basis, given=given)
            problem = build_problem(job, data, None, self._options, _EXPECTED_CLASSES)
            clean_up.pop_all()
        return _Basis(job, data, problem, given)

    def _refit(
        self,
        task: Task,
        given: Mapping[int, object],
        audit: Audit,
        basis: _Basis,
        last: _State | None,
    ) -> _State:
        """Return the state for these labels, and leave this object as it is."""
        # The last solution is a good start only if labels have been added, and none changed.
        is_extension = last and last.snapshot.given_labels.items() <= given.items()
        start = last.round if last and is_extension and last.basis.data is basis.data else None
        job = self._job.part(uuid.uuid4().hex)
        job.progress.keeps_warnings = True  # a handful of labels is no fault here
        try:
            with job.progress.recording():
                solved = self._solve(job, basis, self._encode(task, job, given), start)
                snapshot = self._snapshot_of(task, job, basis, solved, given, audit)
        except BaseException:
            job.scratch.remove()
            raise
        return _State(job, basis, solved, snapshot)

    def _open(self, given: Given, kind: type[Task]) -> tuple[_Basis, Task]:
        """Read the input, and build its graph."""
        with prepare_input(given, self._options, 0, kind.name) as (job, data):
            self._job = job
            self._source = data.source
            self._n_rows = len(data.rows)
            encoder = self._options.request.encoder
            self._knowledge = Knowledge.read(job, data, given.classes, given.hints, encoder)
            known = self._knowledge.beside(data.labels)
            if self._knowledge.classes and not known.labels.width:
                warn(f"{USELESS_NAMES} Guesses will come with the first labels.")
            problem = build_problem(job, data, None, self._options, _EXPECTED_CLASSES)
            unit = str(known.labels.names[0]) if kind.name == "regression" else ""
            task = kind(self._knowledge.classes, unit)
            return _Basis(job, data, problem, task.by_row(known.labels)), task

    def _solve(self, job: Job, basis: _Basis, labels: Labels, start: Round | None) -> Round:
        return fit_round(job, basis.problem, self._knowledge.beside(labels), self._plan, start)

    def _snapshot_of(
        self,
        task: Task,
        job: Job,
        basis: _Basis,
        solved: Round,
        given: Mapping[int, object],
        audit: Audit,
    ) -> Snapshot:
        # As a cache, the results outlive the job's scratch space, which the next refit removes.
        per_row = restore_order(job, basis.data, basis.problem.layout, solved.rows(), cache=True)
        names, result = solved.labels.names, solved.result
        classes = names[: 0 if task.name == "regression" else None]
        interval, account, rows, suggested = (0.0, 1.0), {}, [], []
        if isinstance(result, Estimation):
            account, rows = result.attributes, result.suspects.tolist()
            suggested = task.answers(result.suggested, names)
        elif result:
            interval, found = result.assessment.accuracy.interval, result.assessment.suspects
            rows, suggested = found["rows"].tolist(), task.answers(found["codes"], names)
        suspects = dict(zip(rows, suggested, strict=True))
        return Snapshot(given, classes, suspects, interval, audit, per_row, task, account)

    def _choose_rows(self, count: int, excluded: np.ndarray) -> np.ndarray:
        now = self._state.round
        if not now.labels.counts.any():  # as when no label applies to any row so far
            excluded = np.append(excluded, list(self.snapshot().given_labels))
        return rows_to_label(self._problem, now.labels, now.certainty, now.novelty, count, excluded)

    def _fit_in_full(self, job: Job, labels: Labels) -> Fitted:
        check_enough(known := self._knowledge.beside(labels), bool(self._knowledge.classes))
        result = learn(job, self._problem, known, self._plan, ClassPrior(), self._options.stopping)
        return result.collect(replace(self._data, labels=known.labels), self._options.out_of_sample)
