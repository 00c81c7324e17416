"""Sources of scores that are defined outside the package, and passed in."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone

from scalefme import FME, fitted, load
from scalefme.core.storable import Storable
from scalefme.engine.tasks import map_blocks
from scalefme.errors import InputError
from scalefme.fme.combine.ensemble import combine_sources
from scalefme.fme.plans import Ensemble
from scalefme.fme.predictors.protocol import Predictor
from scalefme.fme.sources.protocol import SourceScores, fit_sources
from scalefme.fme.training.methods import Flexible
from scripts.datasets import accuracy, draw_labels
from scripts.fitting import combination, problems
from tests.oracles import assert_close
from tests.samples import blobs


def phases(X):
    return np.column_stack([np.cos(X[:, 0]), np.sin(X[:, 0])])


@dataclass(frozen=True, eq=False)
class NearestMeanPredictor(Predictor):
    means: np.ndarray

    def __call__(self, X):
        squares = cdist(phases(X), self.means, "sqeuclidean")
        return squares.mean(axis=1, keepdims=True) - squares


class NearestMean:
    """Of the first column as an angle, which no built-in source knows that it is."""

    name = "nearest mean"

    def fit(self, training):
        X = training.sample.X[training.sample.labelled]
        Y = np.eye(len(training.labels.classes))[training.sample.label_codes]

        def from_labels(Y):
            return NearestMeanPredictor(Y.T @ phases(X) / Y.sum(axis=0).clip(1)[:, None])

        others = ~np.eye(len(X), dtype=bool)
        left_out = [from_labels(Y * kept[:, None])(X[~kept])[0] for kept in others]
        predictor = from_labels(Y)
        return SourceScores(training.scores_of(predictor), np.array(left_out), predictor)


@dataclass(frozen=True, eq=False)
class NoisePredictor(Predictor):
    frequencies: np.ndarray

    def __call__(self, X):
        values = np.sin(X @ self.frequencies)
        return values - values.mean(axis=1, keepdims=True)


class Noise:
    name = "noise"

    def fit(self, training):
        shape = training.problem.n_features, len(training.labels.classes)
        predictor = NoisePredictor(1000 * np.random.default_rng(0).normal(size=shape))
        left_out = predictor(training.sample.X[training.sample.labelled])
        return SourceScores(training.scores_of(predictor), left_out, predictor)


def angles(n=900):
    """The class is the phase of a column that spans so many turns that neighbours tell nothing."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=n)
    X = 3000 * rng.normal(size=(n, 4))
    X[:, 0] = 2 * np.pi * (rng.integers(2000, size=n) + (truth + rng.uniform(0, 0.6, n)) / 3)
    return X, truth


@pytest.mark.parametrize("out_of_sample", ["auto", "graph"])
@pytest.mark.slow
def test_a_new_source_is_weighed_predicts_and_is_saved(
    configure, anywhere, tmp_path, out_of_sample
):
    configure(partitions=3, shard_rows=200)
    X, truth = angles()
    y = draw_labels(truth[:600], 20, 0)
    model = clone(FME(extra_sources=[NearestMean()], out_of_sample=out_of_sample)).fit(X[:600], y)
    assert model.source_weights_["nearest mean"] > 0.9
    assert sum(model.source_weights_.values()) == pytest.approx(1)
    assert accuracy(model.labels_, truth[:600], y) > 95
    assert model.score(X[600:], truth[600:]) > 0.95
    model.save(tmp_path / "model.zarr")
    loaded = load(tmp_path / "model.zarr")
    assert loaded.extra_sources is None and loaded.source_weights_ == model.source_weights_
    np.testing.assert_array_equal(loaded.predict_proba(X[600:]), model.predict_proba(X[600:]))


@pytest.mark.filterwarnings("ignore:.*no better than chance")
def test_without_that_source_the_angles_cannot_be_learnt():
    X, truth = angles()
    y = draw_labels(truth, 20, 0)
    assert accuracy(FME().fit(X, y).labels_, truth, y) < 45


@pytest.mark.parametrize("labels", [1, 3, 20])
@pytest.mark.parametrize("classes", [2, 6])
def test_a_source_of_noise_is_ignored(labels, classes):
    X, y, _ = blobs(600, 12, classes, labels, spread=0.9)
    plain, noisy = FME().fit(X, y), FME(extra_sources=[Noise()]).fit(X, y)
    assert noisy.source_weights_["noise"] < 0.01
    assert np.mean(noisy.labels_ == plain.labels_) > 0.99


def test_the_combination_knows_no_source_by_name_or_position(monkeypatch):
    X, y, _ = blobs(400, labels=5, spread=0.7)
    expected = FME().fit(X, y)

    def reversed_and_renamed(training, scores):
        combined = combine_sources(training, {n[::-1]: scores[n] for n in reversed(scores)})
        combined.weights.update({name: combined.weights.pop(name[::-1]) for name in scores})
        return combined

    monkeypatch.setattr("scalefme.fme.plans.combine_sources", reversed_and_renamed)
    model = FME().fit(X, y)
    assert model.source_weights_ == pytest.approx(expected.source_weights_)
    assert_close(model.confidence_, expected.confidence_, 1e-4)


def test_a_model_with_a_predictor_that_is_not_defined_says_so(tmp_path, monkeypatch):
    FME(extra_sources=[Noise()]).fit(*blobs()[:2]).save(tmp_path / "model.zarr")
    monkeypatch.delitem(Storable._types, f"{__name__}.NoisePredictor")
    with pytest.raises(InputError, match=r"NoisePredictor.*import the module"):
        load(tmp_path / "model.zarr")


class Holes(Noise):
    def fit(self, training):
        scores = super().fit(training)
        rows = map_blocks(np.where, map_blocks(np.less, scores.rows, 1), scores.rows, np.nan)
        return SourceScores(rows, scores.left_out, scores.predictor)


class Careless(Noise):
    def __init__(self, spoil):
        self.spoil = spoil

    def fit(self, training):
        scores = super().fit(training)
        return SourceScores(scores.rows, self.spoil(scores.left_out), scores.predictor)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"extra_sources": Noise()}, "must be a list"),
        ({"extra_sources": ["forest"]}, "needs a name and a method fit"),
        ({"extra_sources": [Noise(), Noise()]}, "a name of its own"),
        ({"extra_sources": [Noise()], "mu": 1}, 'all to be "auto"'),
        ({"extra_sources": [Careless(lambda s: s[1:])]}, r"'noise' gave left_out of shape \(11, 3"),
        ({"extra_sources": [Careless(lambda s: s * np.nan)]}, "'noise' gave NaN"),
        ({"extra_sources": [Careless(list)]}, "must give left_out as a ndarray"),
        ({"extra_sources": [Holes()]}, "gave NaN or infinity for some rows"),
    ],
)
def test_a_source_that_cannot_be_used_is_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        FME(**parameters).fit(*blobs()[:2])


def test_the_script_that_fits_the_constants_computes_what_a_fit_does():
    X, _, truth = blobs(300, classes=4, spread=0.6)
    y = np.where(np.arange(300) < 30, truth, -1)
    with problems.opened(X) as (problem, encode):
        job, labels = encode(y)
        training = problems.training_of(job, problem, labels)
        scores = fit_sources(training, Ensemble(Flexible(None, None, None)).sources())
        seen = combination.observe_fit(training, list(scores.values()), truth)
        expected = problems.whole(combine_sources(training, scores).rows)
    coefficients = fitted.GAINS | {"members": fitted.MEMBER_WEIGHTS}
    assert_close(combination.final_scores(coefficients, seen), expected, 1e-4)
    assert {part: set(own) for part, own in coefficients.items()} == {
        part: set(own) for part, own in combination.START.items()
    }
