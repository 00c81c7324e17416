"""FME for several labels a row, and for numbers."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import f1_score, r2_score
from sklearn.utils import Tags

from scalefme.auditing.judges import AllLabels, WithinInterval
from scalefme.auditing.population import Judge
from scalefme.core.audited import Audited
from scalefme.core.estimator import PerRow
from scalefme.data.aliases import Array, Data
from scalefme.data.columns import Results, as_array, as_table
from scalefme.data.items import number_text
from scalefme.data.labels import targets_of
from scalefme.data.named_classes import find_classes
from scalefme.data.parameters import auto_or_number
from scalefme.data.sources import DataSource, Rows
from scalefme.data.targets.tags import tag_answers, tag_text
from scalefme.data.targets.values import typical_size
from scalefme.engine.job import Job, cleaning_up_later
from scalefme.errors import InputError
from scalefme.fme.assess.watching import warn_of_novel_rows
from scalefme.fme.base import ManifoldEstimator
from scalefme.fme.fit import Given, fit_rows
from scalefme.fme.options import ClassPrior
from scalefme.fme.plans import Plan
from scalefme.fme.targets.predictors import TargetModel
from scalefme.fme.targets.tags import SeveralLabels
from scalefme.fme.targets.values import OneNumber
from scalefme.fme.training.methods import Flexible
from scalefme.io.targets import open_tags, open_values


@dataclass(kw_only=True, eq=False, repr=False)
class _TargetEstimator(Audited, ManifoldEstimator):
    mu: float | str = "auto"
    gamma: float | str = "auto"
    label_weight: float | None = None
    out_of_sample: str = "auto"

    novelty_ = PerRow("novelty")

    if TYPE_CHECKING:
        _model: TargetModel = field(init=False)

    @abstractmethod
    def _plan(self) -> Plan: ...

    def _method(self) -> Flexible:
        mu, gamma = auto_or_number("mu", self.mu, zero=True), auto_or_number("gamma", self.gamma)
        if (mu is None) != (gamma is None) or (mu is None and self.label_weight is not None):
            raise InputError("Give both mu and gamma, or neither. label_weight needs them too.")
        weight = 1.0 if self.label_weight is None else self.label_weight
        return Flexible(mu, gamma, gamma and auto_or_number("label_weight", weight))

    def _fit(self, given: Given) -> Self:
        return self._adopt(fit_rows(given, self._plan(), ClassPrior(), self._options()))

    def _features(self, job: Job, source: DataSource, check: bool) -> Rows:
        rows = super()._features(job, source, check)
        return self._model.columns.narrow(rows) if self._model.columns else rows

    def _read_out(self, X: Data, name: str) -> Array:
        return as_array(self._apply(self._open_new(X), self._model.read_out)[name])

    def _predictions(self, X: Data, with_probabilities: bool = False) -> Results:
        results = self._apply(self._open_new(X), self._model.answer)
        warn_of_novel_rows(results, self._model.novelty)
        return results

    def _scored(self, X: Data, y: Data, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The given answers, and the predicted ones."""
        source = self._open_new(X)
        predicted = as_table(self._apply(source, self._model.read_out)[name], name).read()[name]
        with cleaning_up_later(), Job(source.n_bytes, self.workdir) as job:
            return self._truth(job, y, source, len(predicted)), predicted

    @abstractmethod
    def _truth(self, job: Job, y: Data, source: DataSource, n_rows: int) -> np.ndarray: ...


@dataclass(kw_only=True, eq=False, repr=False)
class MultiLabelFME(ClassifierMixin, _TargetEstimator):
    """Any number of labels for every row, from a few labelled rows.

    Parameters
    ----------
    mu, gamma : float or "auto"
        As in `FME`, but give both or neither. With both, `embedding_` is the F of the paper's model
        alone, and given labels are not kept as they are.
    label_weight : float, optional
        Beside mu and gamma. By default 1.
    n_neighbors, metric, weights, t, method
        The graph's, as in `knn_graph`.
    prepare, encoder, out_of_sample, tol, max_iter, random_state, workdir, verbose
        As in `FME`. With out_of_sample="linear", no fitted row corrects the scores of a new one.

    Attributes
    ----------
    classes_ : array of shape (labels,)
        Sorted, or in the order of the columns of y if it has one for each.
    labels_, probabilities_ : arrays of shape (n, labels)
        Whether each label applies to each row, and how likely that is. Given cells stay as given.
    confidence_ : array of shape (n,)
        The probability that all of a row's labels are right.
    f1_interval_ : (float, float)
        A 90% interval for the micro-F1 of the unlabelled rows, if the labelled ones are like them.
    loo_micro_f1_, loo_macro_f1_ : float
        Of the labelled rows, each left out in turn.
    label_issues_, novelty_, embedding_, coef_, source_weights_, preparation_
        As in `FME`.

    Examples
    --------
    >>> import scalefme
    >>> from sklearn.datasets import load_digits
    >>> X, digits = load_digits(return_X_y=True)
    >>> tags = [["odd"] * (d % 2) + ["high"] * (d // 5) for d in digits]
    >>> model = scalefme.MultiLabelFME().fit(X, tags[:100] + [None] * 1697)
    >>> model.classes_.tolist(), model.predict(X[[0, 1, 7]]).tolist()
    (['high', 'odd'], [[False, False], [False, True], [True, True]])
    """

    labels_ = PerRow("labels")
    probabilities_ = PerRow("probabilities")
    confidence_ = PerRow("confidence")

    if TYPE_CHECKING:
        classes_: np.ndarray = field(init=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags

    def _plan(self) -> Plan:
        return SeveralLabels(self._method())

    def _judge(self) -> Judge:
        return AllLabels(self.classes_)

    def _account(self) -> str:
        fitted = vars(self)
        return (
            "The micro-F1 of the unlabelled rows is likely {:.0%} to {:.0%} (a 90% interval), if "
            "the labelled rows are like them. Left out in turn, those get a micro-F1 of {:.1%} and "
            "a macro-F1 of {:.1%}."
        ).format(*fitted["f1_interval_"], fitted["loo_micro_f1_"], fitted["loo_macro_f1_"])

    def _as_texts(self, Y: np.ndarray) -> list[str]:
        return list(map(tag_text, tag_answers(Y, self.classes_)))

    def _truth(self, job: Job, y: Data, source: DataSource, n_rows: int) -> np.ndarray:
        """A label that the model lacks gets a further column."""
        targets = targets_of(open_tags(job, y, source, n_rows, 1))
        Y, width = targets.table.read()["Y"], len(self.classes_)
        codes = find_classes(targets.names.tolist(), self.classes_)
        if (codes < 0).all() and np.array_equal(targets.names, np.arange(width)):
            return Y
        truth = np.tile(Y.min(axis=1, keepdims=True, initial=0), width + np.sum(codes < 0))
        truth[:, np.where(codes < 0, width - 1 + np.cumsum(codes < 0), codes)] = Y
        return truth

    def fit(self, X: Data, y: Data = None, graph: Data = None, *, classes: Data = None) -> Self:
        """Fit to the rows X, of which y labels some.

        Parameters
        ----------
        X, graph
            As in `FME.fit`.
        y : sequence, matrix, frame, path, or mapping from row number or id, optional
            For each row a list of names, which is empty if no label applies, or None for an
            unlabelled row. Or a column for each label, with 1, 0, and -1 for unknown.
        classes : sequence, mapping or path, optional
            The names of all labels, and perhaps their descriptions, as in `FME.fit`.
        """
        return self._fit(Given(X, y, graph, classes=classes))

    def predict(self, X: Data) -> Array:
        """Booleans of shape (n, labels), for new rows. Lazy for out-of-core X."""
        return self._read_out(X, "labels")

    def predict_proba(self, X: Data) -> Array:
        """Each label's probability, of shape (n, labels)."""
        return self._read_out(X, "probabilities")

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """The micro-F1 of `predict`, on the cells that y knows."""
        Y, predicted = self._scored(X, y, "labels")
        predicted = np.pad(predicted, ((0, 0), (0, Y.shape[1] - predicted.shape[1])))
        rows, columns = np.nonzero(Y >= 0)
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        pair = Y[rows, columns], predicted[rows, columns]
        return float(f1_score(*pair, sample_weight=weights, zero_division=1))


@dataclass(kw_only=True, eq=False, repr=False)
class FMERegressor(RegressorMixin, _TargetEstimator):
    """A number and a 90% interval for every row, from a few known values.

    Parameters
    ----------
    mu, gamma : float or "auto"
        As in `FME`, but give both or neither. With both, `values_` is the F of the paper's model.
    label_weight : float, optional
        Beside mu and gamma. By default 1.
    n_neighbors, metric, weights, t, method
        The graph's, as in `knn_graph`.
    prepare, encoder, out_of_sample, tol, max_iter, random_state, workdir, verbose
        As in `MultiLabelFME`.

    Attributes
    ----------
    values_ : array of shape (n,)
        Known values stay as they were given.
    intervals_ : array of shape (n, 2)
        Low and high. They hold 90% of the true values, if the known rows are like the others.
    error_, error_interval_ : float, (float, float)
        The mean absolute error to expect, and a 90% interval for it.
    loo_r2_ : float
        R squared of the known values, each left out in turn.
    unit_ : str
        Of the values, if they were written with one.
    embedding_, coef_, intercept_
        F and its linear map. If y was skewed, they are on the scale to which it was bent.
    label_issues_, novelty_, source_weights_, preparation_
        As in `FME`.

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> from sklearn.datasets import load_diabetes
    >>> X, truth = load_diabetes(return_X_y=True)
    >>> model = scalefme.FMERegressor().fit(X, np.where(np.arange(442) < 100, truth, np.nan))
    >>> low, high = model.intervals_.T
    >>> print(np.mean((low <= truth) & (truth <= high)) > 0.87)
    True
    """

    values_ = PerRow("values")
    intervals_ = PerRow("intervals")

    if TYPE_CHECKING:
        unit_: str = field(init=False)

    def _plan(self) -> Plan:
        return OneNumber(self._method())

    def _judge(self) -> Judge:
        return WithinInterval(self.unit_, typical_size(own for own, _ in self._notes["left_out"]))

    def _account(self) -> str:
        fitted = vars(self)
        low, high = (number_text(float(f"{end:.3g}")) for end in fitted["error_interval_"])
        line = (
            f"The values are likely off by {low} to {f'{high} {self.unit_}'.strip()} on average (a "
            "90% interval), if the known rows are like the others."
        )
        if not np.isfinite(r2 := fitted["loo_r2_"]):
            return line
        useless = " That is no better than their mean: the rows say little of this number."
        return f"{line} Left out in turn, those get an R squared of {r2:.2f}.{useless * (r2 <= 0)}"

    def _as_texts(self, Y: np.ndarray) -> list[str]:
        return list(map(number_text, Y.ravel().tolist()))

    def _truth(self, job: Job, y: Data, source: DataSource, n_rows: int) -> np.ndarray:
        return targets_of(open_values(job, y, source, n_rows, 1)).table.read()["Y"][:, 0]

    def fit(self, X: Data, y: Data = None, graph: Data = None) -> Self:
        """Fit to the rows X, for some of which y has a number.

        Parameters
        ----------
        X, graph
            As in `FME.fit`.
        y : array of shape (n,), path, or mapping from row number or id, optional
            NaN, None and "" mean unknown, and -1 is a value. Text is read as a column's is.
        """
        return self._fit(Given(X, y, graph))

    def predict(self, X: Data) -> Array:
        """The values of new rows. Lazy for out-of-core X."""
        return self._read_out(X, "values")

    def predict_interval(self, X: Data) -> Array:
        """Their 90% intervals, of shape (n, 2)."""
        return self._read_out(X, "intervals")

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """R squared of `predict`, on the rows for which y has a number."""
        truth, predicted = self._scored(X, y, "values")
        known = truth == truth
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(truth[known], predicted[known], sample_weight=weights))
