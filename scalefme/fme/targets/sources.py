"""Sources of scores for columns of targets. Each left-out score also leaves out the label's pull
on the column's mean, or a rare label would seem to speak against itself.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from scipy import linalg, sparse

from scalefme import constants
from scalefme.engine.tables import dense
from scalefme.fme.predictors.protocol import LinearPredictor, SumPredictor
from scalefme.fme.rules import Rule
from scalefme.fme.sources import hold_out, manifold
from scalefme.fme.sources.forest import grow_trees, labelled_rows, split_columns, suits_trees
from scalefme.fme.sources.manifold import ManifoldScores, Tuned
from scalefme.fme.sources.protocol import SourceScores
from scalefme.fme.targets.predictors import KernelPredictor, TreePredictor, tree_features
from scalefme.fme.training.context import Training, sample_targets
from scalefme.fme.training.leave_one_out import Setting
from scalefme.fme.training.methods import Flexible
from scalefme.graph.search.metric import Scaling

_ROUGH_TOL = 3e-3
_MOST_GROWTH = 100
_SPLIT_TARGETS = 8  # principal components of Y, by which trees split


def _parts(training: Training) -> list[np.ndarray]:
    """The sample's targets, by the groups of columns that are known in the same rows."""
    assert training.labels.targets
    Y = training.once(sample_targets)
    return [Y[:, group] for group in training.labels.targets.groups]


def _squared_error(left_out: np.ndarray, Y: np.ndarray) -> float:
    return float(np.nansum((left_out - Y) ** 2))


@dataclass(frozen=True)
class FlexibleSource:
    """FME at the best of some `settings`, or with none at what the user fixed in `method`."""

    name: str
    method: Flexible
    settings: tuple[Setting, ...] = ()

    def _for_sample(self, training: Training) -> tuple[Setting, ...]:
        if self.settings:
            return self.settings
        problem, (mu, gamma) = training.problem, (self.method.mu or 0, self.method.gamma or 1)
        beta, ridge = mu * gamma / problem.laplacian.mean_degree, 1 / (gamma * problem.scatter)
        return (Setting(beta, ridge, self.method.relative_weight(problem) or 1),)

    def _for_all_rows(self, setting: Setting, share: float) -> Setting:
        """The graph of all rows is denser, and its term outgrows that of the labels."""
        if setting.beta <= constants.LINEAR_FROM:
            return setting._replace(beta=max(setting.beta * share, constants.BETAS[0]))
        growth = min(1 / share, _MOST_GROWTH)
        return Setting(setting.beta * growth, setting.ridge, setting.label_weight * growth)

    def _choose(self, training: Training) -> Tuned:
        solver, parts = training.once(manifold.leave_one_out, False, False), _parts(training)
        tried = []
        for setting in self._for_sample(training):
            trials = solver.trials_of(setting, parts)
            tried.append(
                [np.hstack([getattr(t, n) for t in trials]) for n in ("left_out", "drift", "F")]
            )
        best = int(np.argmin([_squared_error(own[0], np.hstack(parts)) for own in tried]))
        left_out, drift, F = tried[best]
        typical = F[training.sample.typical]
        deviation = np.where(typical.std(axis=0) > 1e-12, typical.std(axis=0), np.inf)
        setting = self._for_all_rows(self._for_sample(training)[best], training.sample.share)
        parameters = self.method.parameters(setting, training.problem)
        return Tuned(parameters, (left_out + drift - typical.mean(axis=0)) / deviation)

    def fit(self, training: Training) -> ManifoldScores:
        """The setting that trusts the graph only joins an average, and needs fewer digits."""
        chosen, stopping = manifold.tune(training, self.name, self._choose), training.stopping
        if self.name == "graph":
            stopping = replace(stopping, tol=max(stopping.tol, _ROUGH_TOL))
        scores = manifold.solve(training, self.name, self.method, chosen, stopping)
        return hold_out.retested(training, self.name, scores)


def _kernel(training: Training) -> tuple[KernelPredictor, np.ndarray]:
    """A predictor without its mixture, and its kernel for all rows of the sample."""
    X, problem = training.sample.X, training.problem
    scale = float(np.sqrt(constants.KERNEL_WIDTH * problem.compact.total))
    origin = np.zeros(X.shape[1]) if sparse.issparse(X) else problem.statistics.mean
    centers = Scaling(origin, scale).apply(X[training.sample.labelled], np.float32)
    empty = KernelPredictor(origin, scale, centers, np.zeros(0))
    return empty, empty.kernel(X, np.float64)


def _kernel_ridge(
    training: Training, parts: list[np.ndarray], noise: float
) -> tuple[KernelPredictor, np.ndarray, np.ndarray]:
    """With a free constant. Also gives the left-out scores, and the drift of the mean."""
    empty, kernel = training.once(_kernel)
    among, typical = kernel[training.sample.labelled], kernel[training.sample.typical].mean(axis=0)
    found = []
    for Y in parts:
        mixture, left_out, drift = np.zeros((len(Y) + 1, Y.shape[1])), 0 * Y, 0 * Y
        if len(known := np.flatnonzero(~np.isnan(Y[:, 0]))) > 1:
            inverse = linalg.inv(among[np.ix_(known, known)] + noise * np.eye(len(known)))
            level = inverse.sum(axis=0) / inverse.sum()
            inverse -= np.outer(level, inverse.sum(axis=0))
            mixture[known], mixture[-1] = inverse @ Y[known], level @ Y[known]
            errors = mixture[known] / inverse.diagonal()[:, None]
            left_out[known] = Y[known] - errors
            drift[known] = (typical[known] @ inverse + level)[:, None] * errors
        found.append((mixture, np.nan_to_num(left_out), np.nan_to_num(drift)))
    mixture, left_out, drift = map(np.hstack, zip(*found, strict=True))
    return replace(empty, mixture=mixture), left_out, drift


@dataclass(frozen=True)
class KernelSource:
    """Kernel ridge regression on the labelled rows, at the best of some `noises`."""

    noises: tuple[float, ...]
    name: ClassVar[str] = "kernel"

    def fit(self, training: Training) -> SourceScores:
        """It wins where the target is smooth, and not linear."""
        with training.job.progress.step("tune"):
            parts = _parts(training)
            tried = (_kernel_ridge(training, parts, noise) for noise in self.noises)
            Y = training.once(sample_targets)
            predictor, left_out, drift = min(tried, key=lambda own: _squared_error(own[1], Y))
        return SourceScores(training.scores_of(predictor), left_out + drift, predictor)


@dataclass(frozen=True, eq=False)
class NameSource:
    """Each row's nearness to each label's name. The labels correct it for the rows near them."""

    directions: np.ndarray
    name: ClassVar[str] = "names"

    def fit(self, training: Training) -> SourceScores:
        """What all names share says nothing of any."""
        problem, sample = training.problem, training.sample
        is_named = self.directions.any(axis=1, keepdims=True)
        shared = self.directions.sum(axis=0) / is_named.sum() * (is_named.sum() > 2)
        directions = (self.directions - shared) * is_named
        weights = (problem.columns.select(directions) if problem.columns else directions).T
        deviations = dense(sample.X @ weights).std(axis=0)
        weights = weights / np.where(deviations > 1e-30, np.sqrt(deviations), np.inf)
        nearness = LinearPredictor(problem.statistics.mean, np.pad(weights, ((0, 1), (0, 0))))
        own = nearness(sample.X[sample.labelled])
        learnt, left_out, drift = _kernel_ridge(training, [own], constants.TAG_NOISES[0])
        factors = (1, -constants.NAMES_CORRECTED)
        rules = tuple(Rule(np.full(own.shape[1], f), np.zeros(own.shape[1])) for f in factors)
        predictor = SumPredictor((nearness, learnt), rules)
        left_out = own + factors[1] * (left_out + drift)
        return SourceScores(training.scores_of(predictor), left_out, predictor)


def grow_extra_trees(training: Training) -> tuple[TreePredictor, np.ndarray]:
    """And their out-of-bag votes. Ask for them through `Training.once`."""
    from sklearn.tree import ExtraTreeRegressor

    problem, labels = training.problem, labelled_rows(training)
    n_columns = split_columns(problem) * suits_trees(training)
    projection = None
    if n_columns < problem.n_features:
        projection = LinearPredictor(problem.statistics.mean, problem.compact.basis)
    X, Y = tree_features(labels["X"], n_columns, projection), np.nan_to_num(labels["y"])
    y = Y - Y.mean(axis=0)
    if Y.shape[1] > _SPLIT_TARGETS:
        y = y @ np.linalg.eigh(y.T @ y)[1][:, -_SPLIT_TARGETS:]
    kept = np.hstack([Y, Y**2]) if Y.shape[1] == 1 else sparse.csr_array(Y)
    kind = partial(ExtraTreeRegressor, max_features=min(X.shape[1], max(20, X.shape[1] // 3)))
    forest, unseen = grow_trees(kind, X, y, kept, problem.seed, np.ones(len(X)))
    count = len(training.sample.label_codes)
    votes = forest.votes(X[:count], unseen[:, :count])
    return TreePredictor(forest, n_columns, projection, Y.shape[1]), votes


@dataclass(frozen=True)
class TreeSource:
    """Extremely randomised trees. They win on tables, whose idle columns blur every distance."""

    only_for_tables: bool
    name: ClassVar[str] = "trees"

    def fit(self, training: Training) -> SourceScores | None:
        """None where they are not worth their time."""
        if self.only_for_tables and not suits_trees(training):
            return None
        with training.job.progress.step("grow trees"):
            predictor, votes = training.once(grow_extra_trees)
        Y = np.nan_to_num(training.once(sample_targets))
        drift = (Y - Y.mean(axis=0)) / training.labels.counts.sum()
        left_out = predictor.of_votes(votes) + drift
        return SourceScores(training.scores_of(predictor), left_out, predictor)
