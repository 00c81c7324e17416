"""FME, and the classifiers that are its special cases."""

from functools import partial
from operator import mul
from typing import Any, Self

from scalefme.data.estimator import estimator
from scalefme.data.parameters import auto_or_number, check_choice, check_number
from scalefme.engine.tasks import fuse_blocks
from scalefme.fme import projections
from scalefme.fme.base import RIDGE_SHARE
from scalefme.fme.classifier import Classifier
from scalefme.fme.leave_one_out import Setting
from scalefme.fme.propagation import Propagated, propagate, propagate_clamped, weighted_targets
from scalefme.fme.tuning import Tuner

_CLAMPED = 1e6  # a label weight, in mean degrees, that is as good as infinite


@estimator
class FME(Classifier):
    """Flexible manifold embedding: labels for every row from a few, and a linear map for new rows.

    It minimises, over F, W and b,

        tr (F - Y)'U(F - Y) + tr F'MF + mu (|W|^2 + gamma |XW + 1b' - F|^2)

    where Y is one-hot, U is `label_weight` on the labelled rows, and M is the graph's Laplacian.

    Parameters
    ----------
    n_neighbors, metric, weights, t, method
        The graph's, as in `knn_graph`.
    mu, gamma : float or "auto"
        1 / gamma is the ridge of the linear map, and mu gamma pulls F toward that map. "auto"
        chooses by leave-one-out on the labelled rows, whatever the units of X.
    label_weight : float, "auto" or None
        None is 1 if mu and gamma are both numbers, and otherwise "auto".
    laplacian : {"unnormalized", "normalized"}
    decision : {"auto", "centered", "rescaled", "argmax"}
        How F becomes a class. "centered" subtracts each column's mean. "rescaled" gives each column
        the mean and deviation of an indicator of its class. "auto" also estimates the classes'
        shares, by how cleanly they cut the graph.
    class_prior : sequence or mapping, optional
        The classes' shares of all rows, if known. A sequence is in the order of `classes_`.
    out_of_sample : {"linear", "graph"}
        "graph" scores new rows by their neighbours too. That is more accurate on curved data, and
        keeps the training rows in the model.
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
    embedding_, residual_ : arrays of shape (n, classes)
        F, and F - XW - b.
    coef_ : array of shape (classes, d)
    intercept_, classes_ : arrays of shape (classes,)
    mu_, gamma_, label_weight_ : float
        Passing these gives the same F.
    loo_accuracy_ : float
        The share of left-out labels that are predicted rightly. NaN with one label a class.
    label_issues_ : array of int
        The rows whose given label is probably wrong, worst first.
    n_iter_ : int
    recall_ : float
        The graph's, or NaN for a SciPy graph.

    References
    ----------
    Nie, Xu, Tsang and Zhang, "Flexible Manifold Embedding", 2010.
    """

    mu: float | str = "auto"
    gamma: float | str = "auto"
    label_weight: float | str | None = None
    laplacian: str = "unnormalized"

    def fit(self, X: Any, y: Any = None, graph: Any = None) -> Self:
        """Fit to the rows X, of which y labels some.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame, Dask array, zarr array or path, of shape (n, d)
        y : array of shape (n,), path, or mapping from row number or id to class
            -1, NaN, None and "" mean unlabelled. By default, the array y stored beside X.
        graph : Graph, the path of a saved one, or a symmetric SciPy matrix of weights, optional
        """
        mu, gamma = auto_or_number("mu", self.mu, zero=True), auto_or_number("gamma", self.gamma)
        weight = None if mu is None or gamma is None else 1.0
        if self.label_weight is not None:
            weight = auto_or_number("label_weight", self.label_weight)
        normalized = (
            check_choice("laplacian", self.laplacian, "unnormalized", "normalized") == "normalized"
        )
        self._check_decision()
        with self._fitting(X, y, graph, supervised=True) as problem:
            M = problem.laplacian.normalized() if normalized else problem.laplacian
            unit, spread = M.unit, problem.spread

            def ridge(beta: float) -> float:
                return 1 / (gamma * spread) if gamma else (mu or 0) / (beta * unit * spread)

            def choose(tuner: Tuner) -> Setting:
                return tuner.flexible(
                    0.0 if mu == 0 else mu * gamma / unit if mu and gamma else None,
                    ridge if gamma or mu else None,
                    weight and weight / unit,
                )

            values, evidence = self._tune(problem, choose, normalized=normalized)
            setting = Setting(*values)
            gamma = gamma or 1 / (setting.ridge * spread)
            mu = setting.beta * unit / gamma if mu is None else mu
            weight = weight or setting.label_weight * unit
            solved = propagate(
                problem,
                M,
                label_weight=weight,
                beta=mu * gamma,
                ridge=1 / gamma,
                tol=self.tol,
                max_iter=self.max_iter,
            )
            self._store_classes(
                problem, solved, evidence, mu * gamma, mu_=mu, gamma_=gamma, label_weight_=weight
            )
        return self


@estimator
class LGC(Classifier):
    """Local and global consistency: FME at mu=0, with the normalised Laplacian and U = lambda I.

    Parameters
    ----------
    label_weight : float
        lambda. scikit-learn's LabelSpreading has alpha = 1 / (1 + lambda).

    The other parameters and the attributes are those of `FME`. Rows that no label reaches stay
    unlabelled. New rows are scored by a ridge regression of F on the features.
    """

    decision: str = "argmax"
    label_weight: float = 0.01

    def fit(self, X: Any, y: Any = None, graph: Any = None) -> Self:
        weight = check_number("label_weight", self.label_weight)
        self._check_decision()
        with self._fitting(X, y, graph, supervised=True) as problem:
            setting = Setting(0, RIDGE_SHARE, weight)
            _, evidence = self._tune(
                problem, lambda tuner: tuner.given(setting), normalized=True, everywhere=True
            )
            solved = propagate(
                problem,
                problem.laplacian.normalized(),
                label_weight=weight,
                beta=0,
                ridge=RIDGE_SHARE * problem.spread,
                tol=self.tol,
                max_iter=self.max_iter,
                everywhere=True,
            )
            self._store_classes(problem, solved, evidence, label_weight_=weight)
        return self


@estimator
class GFHF(Classifier):
    """Gaussian fields and harmonic functions: FME at mu=0, with the labelled rows clamped.

    The parameters and the attributes are those of `FME`, where they apply. Rows that no label
    reaches stay unlabelled. New rows are scored by a ridge regression of F on the features.
    """

    decision: str = "argmax"

    def fit(self, X: Any, y: Any = None, graph: Any = None) -> Self:
        self._check_decision()
        with self._fitting(X, y, graph, supervised=True) as problem:
            setting = Setting(0, RIDGE_SHARE, _CLAMPED)
            _, evidence = self._tune(problem, lambda tuner: tuner.given(setting))
            ridge = RIDGE_SHARE * problem.spread
            solved = propagate_clamped(
                problem, problem.laplacian, ridge=ridge, tol=self.tol, max_iter=self.max_iter
            )
            self._store_classes(problem, solved, evidence)
        return self


@estimator
class LapRLS(Classifier):
    """Linear Laplacian regularised least squares: FME at infinite gamma, so that F = XW + 1b'.

    It minimises ridge |W|^2 + smoothness tr W'X'MXW + the labelled rows' mean of |W'x + b - y|^2.

    Parameters
    ----------
    ridge, smoothness : float or "auto"
        lambda_A and lambda_I. "auto" chooses by leave-one-out, and sets `ridge_` and `smoothness_`.

    The other parameters and the attributes are those of `FME`.
    """

    ridge: float | str = "auto"
    smoothness: float | str = "auto"

    def fit(self, X: Any, y: Any = None, graph: Any = None) -> Self:
        ridge = auto_or_number("ridge", self.ridge, zero=True)
        smoothness = auto_or_number("smoothness", self.smoothness, zero=True)
        self._check_decision()
        with self._fitting(X, y, graph, supervised=True) as problem:
            problem.n_columns = max(problem.n_columns, projections.BATCH_COLUMNS)
            M, n_labels = problem.laplacian, int(problem.labels.counts.sum())
            # In FME's terms, smoothness is 1 / (label_weight n_labels) and ridge is mu times that.
            scale = M.unit * n_labels

            penalty = None if ridge is None else partial(mul, ridge * n_labels / problem.spread)

            def choose(tuner: Tuner) -> tuple[float, float]:
                return tuner.linear(
                    penalty,
                    None if smoothness is None else 1 / max(smoothness * scale, 1 / _CLAMPED),
                )

            (mu, weight), evidence = self._tune(problem, choose)
            ridge = mu * problem.spread / (weight * n_labels) if ridge is None else ridge
            smoothness = 1 / (weight * scale) if smoothness is None else smoothness
            classes = range(len(problem.labels.classes))
            coefficients, n_iter = projections.regularized_regression(
                problem,
                projections.plus(
                    projections.on_labelled(problem, 1 / n_labels), smoothness, M.multiply
                ),
                fuse_blocks(weighted_targets, problem.codes, classes, 1 / n_labels),
                ridge=ridge,
                unit=1 / problem.n_rows + smoothness * M.unit,
                tol=self.tol,
            )
            F = problem.fitted_values(coefficients).detached().cached()
            self._store_classes(
                problem,
                Propagated(F, coefficients, n_iter),
                evidence,
                ridge_=ridge,
                smoothness_=smoothness,
            )
        return self
