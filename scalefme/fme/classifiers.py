"""FME, and the classifiers that are its special cases."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from scalefme.auditing.judges import OneClass
from scalefme.auditing.population import Judge
from scalefme.core.audited import Audited
from scalefme.core.estimator import PerRow
from scalefme.data.aliases import Array, Data
from scalefme.data.columns import Results, as_array
from scalefme.data.parameters import auto_or_number, check_choice, check_number
from scalefme.data.sources import DataSource, Rows
from scalefme.engine.job import Job
from scalefme.engine.progress import warn
from scalefme.engine.tasks import Blocks
from scalefme.errors import InputError
from scalefme.fme.assess.watching import Watch, watch
from scalefme.fme.base import ManifoldEstimator
from scalefme.fme.fit import Given, fit_rows
from scalefme.fme.options import ClassPrior
from scalefme.fme.plans import Ensemble, OneSetting, Plan
from scalefme.fme.predictors.models import ClassifierModel
from scalefme.fme.predictors.novelty import Remoteness
from scalefme.fme.sources.protocol import ScoreSource
from scalefme.fme.training.methods import Consistency, Flexible, Harmonic, LeastSquares, Method
from scalefme.io.opening import open_batches


@dataclass(kw_only=True, eq=False, repr=False)
class _Classifier(ClassifierMixin, Audited, ManifoldEstimator):
    decision: str = "auto"
    class_prior: Sequence[float] | Mapping | None = None

    labels_ = PerRow("labels")
    transduction_ = PerRow("labels")
    confidence_ = PerRow("confidence")
    novelty_ = PerRow("novelty")

    if TYPE_CHECKING:
        classes_: np.ndarray = field(init=False)
        _model: ClassifierModel = field(init=False)

    @abstractmethod
    def _method(self) -> Method: ...

    def _plan(self) -> Plan:
        decision = check_choice("decision", self.decision, "auto", "centered", "rescaled", "argmax")
        return OneSetting(self._method(), decision)

    def fit(self, X: Data, y: Data = None, graph: Data = None) -> Self:
        """Fit to the rows X, of which y labels some. The arguments are those of `FME.fit`."""
        return self._fit(Given(X, y, graph))

    def _fit(self, given: Given) -> Self:
        plan = self._plan()
        prior = ClassPrior.checked(self.class_prior, self.decision)
        return self._adopt(fit_rows(given, plan, prior, self._options()))

    def _judge(self) -> Judge:
        return OneClass(self.classes_)

    def _features(self, job: Job, source: DataSource, check: bool) -> Rows:
        rows = super()._features(job, source, check)
        return self._model.columns.narrow(rows) if self._model.columns else rows

    def _score_new(
        self, X: Data, batch: Data, give: Callable[..., Blocks], *args: object
    ) -> Results:
        """The columns that `give`, a method of the model, makes of new rows."""
        is_array = isinstance(X, np.ndarray) or sparse.issparse(X)
        source = self._open_new(X, batch=batch if isinstance(batch, str) and not is_array else None)
        model = self._model
        if batch is not None and model.batches is None:
            raise InputError("This model was stored without what batch needs: fit it again.")
        if model.agreement < (1 + 1 / len(self.classes_)) / 2:
            warn(
                f"The linear map agrees with only {model.agreement:.0%} of the fitted labels, so "
                'it predicts poorly. Fit with out_of_sample="auto", and check X for outliers.'
            )

        def compute(job: Job, rows: Rows) -> Blocks:
            if model.batches and (batches := open_batches(job, batch, source, len(rows))):
                rows = model.batches.apply(job, rows, batches)
            return give(model, job, rows, *args)

        return self._apply(source, compute)

    def _predictions(self, X: Data, with_probabilities: bool = False) -> Results:
        return self._score_new(X, None, ClassifierModel.answer, self.classes_, with_probabilities)

    def _labels(self, X: Data, batch: Data = None) -> Results:
        check_is_fitted(self)
        return self._score_new(X, batch, ClassifierModel.label, self.classes_)

    def predict(self, X: Data, batch: Data = None) -> Array:
        """The classes of new rows, by the model that `out_of_sample` names. Lazy for out-of-core X.

        For the fitted rows use `labels_`, which the graph decided, and which may differ.

        `batch` names each row's batch, as in `FME.fit`. The rows of a batch that the fit did not
        see are first moved to the mean of the labelled rows' batch. That needs at least 20 of its
        rows, with a mix of classes like the fitted one.
        """
        return as_array(self._labels(X, batch)["labels"])

    def predict_proba(self, X: Data, batch: Data = None) -> Array:
        """Probabilities of shape (n, classes), on average as high as the estimated accuracy."""
        return as_array(self._score_new(X, batch, ClassifierModel.probabilities)["values"])

    def decision_function(self, X: Data, batch: Data = None) -> Array:
        """Scores of shape (n, classes). With two classes, the second one's lead, of shape (n,)."""
        return as_array(self._score_new(X, batch, ClassifierModel.decision_values)["values"])

    def novelty(self, X: Data) -> Array:
        """How far new rows lie from every label, on the scale of `novelty_`."""
        results = self._apply(self._open_new(X), self._model.measure_novelty, check=False)
        return as_array(results["novelty"])

    def _watch(self, results: Results) -> Watch | None:
        if "predicted" not in self._notes or not isinstance(
            novelty := self._model.novelty, Remoteness
        ):
            return None
        certificate = self._notes.get("audit", {}).get("certificate")
        counts = np.array(self._notes["predicted"])
        return watch(results, self.classes_, counts, novelty.alarm, certificate)

    def watch(self, X: Data) -> Watch:
        """Predict new rows, mark the novel and the accepted ones, and compare all with the fit."""
        if (found := self._watch(self._predictions(X))) is None:
            raise InputError("This model was stored without what watch needs: fit it again.")
        return found

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """The accuracy of `predict` on the rows that y labels."""
        return self._accuracy(self._open_new(X), y, self._labels, sample_weight)


@dataclass(kw_only=True, eq=False, repr=False)
class FME(_Classifier):
    """Flexible manifold embedding: labels for every row from a few, and a linear map for new rows.

    It minimises, over F, W and b,

        tr (F - Y)'U(F - Y) + tr F'MF + mu (|W|^2 + gamma |XW + 1b' - F|^2)

    where Y is one-hot, U is `label_weight` on the labelled rows, and M is the graph's Laplacian.

    Parameters
    ----------
    n_neighbors, metric, weights, t, method
        The graph's, as in `knn_graph`.
    prepare : {"auto", "none", "table", "counts", "text", "images"}
        How raw rows become features. "auto" decides by evidence, for files and frames with named
        columns. It never changes an array, a lone column of vectors, or rows that come with a
        graph or with numbers for mu and gamma.
    encoder : str, path or object, optional
        For text and pictures: a model of sentence-transformers, transformers or timm, by its name
        on the Hugging Face Hub or its folder; "tfidf" for text or "fast" for pictures; or an
        object whose `encode` takes a list.
    mu, gamma : float or "auto"
        1 / gamma is the ridge of the linear map, and mu gamma pulls F toward that map. "auto"
        chooses from the labels and the graph, whatever the units of X.
    label_weight : float, "auto" or None
        None is 1 if mu and gamma are both numbers, and otherwise "auto".
    laplacian : {"unnormalized", "normalized"}
    decision : {"auto", "centered", "rescaled", "argmax"}
        How F becomes a class. "centered" subtracts each column's mean. "rescaled" gives each column
        the mean and deviation of an indicator of its class. "auto" chooses among such rules. If mu
        and gamma are "auto" too, it averages two settings of FME, a logistic regression and, for
        a table, a random forest.
    class_prior : sequence or mapping, optional
        The classes' shares of all rows, if known. A sequence is in the order of `classes_`.
    out_of_sample : {"auto", "linear", "graph"}
        How `predict` scores new rows. "auto" corrects a linear map by the nearest of about 4,000
        fitted rows. "linear" is the paper's map alone. "graph" keeps all the training rows in the
        model, and then `transform` too asks a new row's neighbours.
    extra_sources : sequence, optional
        Further sources of class scores for that average, as docs/development.md describes. A saved
        model keeps their predictors, and not the sources themselves.
    tol : float
        The relative residual at which the solver stops.
    max_iter : int
    random_state : int, RandomState or None
    workdir : path or URL, optional
        Scratch space that every worker can reach. It also makes a stopped fit resumable.
    verbose : bool
        Show progress on stderr.

    Attributes
    ----------
    labels_, transduction_, confidence_ : arrays of shape (n,)
        Each fitted row's class, and its probability. Per-row results are lazy for out-of-core X.
    novelty_ : array of shape (n,)
        How far each row lies from the labels, where a typical row has 1. It is high for rows of
        a class that has no label.
    embedding_, residual_ : arrays of shape (n, classes)
        F, and F - XW - b.
    coef_ : array of shape (classes, d)
    intercept_, classes_ : arrays of shape (classes,)
    mu_, gamma_, label_weight_ : float
        Passing these gives the same F.
    source_weights_ : dict
        The weight of each source of scores in the decision, by name. They add up to 1.
    hints_ : dict
        For each source of hints: its "coverage" of the rows, its estimated "accuracy", which is NaN
        without trusted labels, and its "agreement" with `labels_`.
    accuracy_interval_ : (float, float)
        A 90% interval for the share of unlabelled rows that are right, or for that of new rows if
        none is unlabelled. It widens as far as the labelled rows are unlike the others.
        With no trusted label it is (0, 1).
    advice_ : list of str
        Why that interval is not narrower, and what to label next.
    loo_accuracy_ : float
        The share of left-out labels that are predicted rightly. NaN with one label a class.
    baselines_ : dict
        The same for simple methods, by name: what the graph has to beat.
    label_issues_ : array of int
        The rows whose given label is probably wrong, worst first.
    preparation_ : str
        What was done with each column.
    n_iter_ : int
    recall_ : float
        The graph's, or NaN for a SciPy graph.

    References
    ----------
    Nie, Xu, Tsang and Zhang, "Flexible Manifold Embedding", 2010.

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> from sklearn.datasets import load_digits
    >>> X, truth = load_digits(n_class=3, return_X_y=True)
    >>> y = np.where(np.arange(len(X)) < 15, truth, -1)
    >>> model = scalefme.FME().fit(X, y)
    >>> print((model.labels_ == truth).mean() > 0.9, model.predict(X[:3]))
    True [0 1 2]
    """

    mu: float | str = "auto"
    gamma: float | str = "auto"
    label_weight: float | str | None = None
    laplacian: str = "unnormalized"
    out_of_sample: str = "auto"
    extra_sources: Sequence[ScoreSource] | None = None

    def fit(
        self,
        X: Data,
        y: Data = None,
        graph: Data = None,
        batch: Data = None,
        *,
        classes: Data = None,
        hints: Data = None,
    ) -> Self:
        """Fit to the rows X, of which y labels some. With classes or hints, it may label none.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame, Dask array, zarr array or path, of shape (n, d)
        y : array of shape (n,), path, or mapping from row number or id to class
            -1, NaN, None and "" mean unlabelled. By default, the labels that came with X.
        graph : Graph, the path of a saved one, or a symmetric SciPy matrix of weights, optional
        batch : array of shape (n,), or the name of a column of the file X, optional
            Each row's source, such as a lab or a protocol. The decision then evens out offsets
            between batches, which should each hold a like mix of classes. Without it, a batch that
            has no labels is looked for.
        classes : sequence, mapping or path, optional
            The names of all classes. A mapping gives each a description, a list of examples or of
            marker genes, or a mapping with any of "description", "examples", "keywords" and
            "markers". By default, the labels' own names are used where they are words.
        hints : array of shape (n,) or (n, sources), frame, mapping, or paths, optional
            Labels that are not trusted, such as a rule's or another model's. Each source is given
            as y is, and a mapping of such columns names them.
        """
        return self._fit(Given(X, y, graph, batch, classes, hints))

    def _method(self) -> Flexible:
        mu = auto_or_number("mu", self.mu, zero=True)
        gamma = auto_or_number("gamma", self.gamma)
        weight = None if mu is None or gamma is None else 1.0
        if self.label_weight is not None:
            weight = auto_or_number("label_weight", self.label_weight)
        laplacian = check_choice("laplacian", self.laplacian, "unnormalized", "normalized")
        return Flexible(mu, gamma, weight, normalized=laplacian == "normalized")

    def _plan(self) -> Plan:
        method = self._method()
        if not isinstance(self.extra_sources, list | tuple | None):
            raise InputError(f"extra_sources must be a list; got {self.extra_sources!r}.")
        if method.mu is None and method.gamma is None and self.decision == "auto":
            return Ensemble(method, tuple(self.extra_sources or ()))
        if self.extra_sources:
            raise InputError('extra_sources needs mu, gamma and decision all to be "auto".')
        return super()._plan()

    def _stored_parameters(self) -> dict[str, Any]:
        return super()._stored_parameters() | {"extra_sources": None}  # which are code


@dataclass(kw_only=True, eq=False, repr=False)
class LGC(_Classifier):
    """Local and global consistency: FME at mu=0, with the normalised Laplacian and U = lambda I.

    Rows that no label reaches stay unlabelled. The linear map is a ridge regression of F on the
    features.

    Parameters
    ----------
    label_weight : float
        lambda. scikit-learn's LabelSpreading has alpha = 1 / (1 + lambda).
    decision, class_prior
        As in `FME`.
    n_neighbors, metric, weights, t, method
        The graph's, as in `knn_graph`.
    prepare, encoder, out_of_sample, tol, max_iter, random_state, workdir, verbose
        As in `FME`.

    Attributes
    ----------
    labels_, confidence_, embedding_, coef_, accuracy_interval_, label_issues_
        And the others, as in `FME`.

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> from sklearn.datasets import load_digits
    >>> X, truth = load_digits(n_class=3, return_X_y=True)
    >>> y = np.where(np.arange(len(X)) < 15, truth, -1)
    >>> model = scalefme.LGC().fit(X, y)
    >>> print((model.labels_ == truth).mean() > 0.9, model.predict(X[:3]))
    True [0 1 2]
    """

    decision: str = "argmax"
    label_weight: float = 0.01

    def _method(self) -> Method:
        return Consistency(check_number("label_weight", self.label_weight))


@dataclass(kw_only=True, eq=False, repr=False)
class GFHF(_Classifier):
    """Gaussian fields and harmonic functions: FME at mu=0, with the labelled rows clamped.

    Rows that no label reaches stay unlabelled. The linear map is a ridge regression of F on the
    features.

    Parameters
    ----------
    decision, class_prior
        As in `FME`.
    n_neighbors, metric, weights, t, method
        The graph's, as in `knn_graph`.
    prepare, encoder, out_of_sample, tol, max_iter, random_state, workdir, verbose
        As in `FME`.

    Attributes
    ----------
    labels_, confidence_, embedding_, coef_, accuracy_interval_, label_issues_
        And the others, as in `FME`.

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> from sklearn.datasets import load_digits
    >>> X, truth = load_digits(n_class=3, return_X_y=True)
    >>> y = np.where(np.arange(len(X)) < 15, truth, -1)
    >>> model = scalefme.GFHF().fit(X, y)
    >>> print((model.labels_ == truth).mean() > 0.9, model.predict(X[:3]))
    True [0 1 2]
    """

    decision: str = "argmax"

    def _method(self) -> Method:
        return Harmonic()


@dataclass(kw_only=True, eq=False, repr=False)
class LapRLS(_Classifier):
    """Linear Laplacian regularised least squares: FME at infinite gamma, so that F = XW + 1b'.

    It minimises ridge |W|^2 + smoothness tr W'X'MXW + the labelled rows' mean of |W'x + b - y|^2.

    Parameters
    ----------
    ridge, smoothness : float or "auto"
        lambda_A and lambda_I. "auto" chooses by leave-one-out, and sets `ridge_` and `smoothness_`.
    decision, class_prior
        As in `FME`.
    n_neighbors, metric, weights, t, method
        The graph's, as in `knn_graph`.
    prepare, encoder, out_of_sample, tol, max_iter, random_state, workdir, verbose
        As in `FME`.

    Attributes
    ----------
    labels_, confidence_, embedding_, coef_, accuracy_interval_, label_issues_
        And the others, as in `FME`.

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> from sklearn.datasets import load_digits
    >>> X, truth = load_digits(n_class=3, return_X_y=True)
    >>> y = np.where(np.arange(len(X)) < 15, truth, -1)
    >>> model = scalefme.LapRLS().fit(X, y)
    >>> print((model.labels_ == truth).mean() > 0.9, model.predict(X[:3]))
    True [0 1 2]
    """

    ridge: float | str = "auto"
    smoothness: float | str = "auto"

    def _method(self) -> Method:
        ridge = auto_or_number("ridge", self.ridge, zero=True)
        return LeastSquares(ridge, auto_or_number("smoothness", self.smoothness, zero=True))
