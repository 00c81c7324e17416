"""New rows, and models that are saved, loaded and copied."""

import gc
import pickle
import shutil

import dask.array as da
import numpy as np
import pytest
import zarr
from scipy.spatial.distance import cdist
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import scalefme
from scalefme import FME, load
from scripts.datasets import draw_labels
from tests import oracles
from tests.oracles import assert_close
from tests.samples import blobs, sheet, sparse_blobs, store

ESTIMATORS = [
    kind for name in scalefme.__all__ if hasattr(kind := getattr(scalefme, name), "out_of_sample")
]


def blended(model, X, queries, beta):
    squares = cdist(oracles.dense(queries), oracles.dense(X), "sqeuclidean")
    last = np.sort(squares)[:, 9:10]
    w = np.exp(-4 * squares / last) * (squares <= last)
    linear = queries @ model.coef_.T + model.intercept_
    return (w @ np.asarray(model.embedding_) + beta * linear) / (
        w.sum(axis=1, keepdims=True) + beta
    )


@pytest.mark.parametrize("make", [blobs, sparse_blobs])
def test_graph_prediction_follows_its_definition(configure, anywhere, make):
    configure(shard_rows=35)
    X, y, _ = make(300)
    model = FME(mu=0.3, gamma=1, weights="local", out_of_sample="graph").fit(X[:200], y[:200])
    assert_close(model.transform(X[200:]), blended(model, X[:200], X[200:], 0.3))


def test_graph_prediction_over_cells_from_a_saved_model(configure, client, tmp_path):
    configure(cell_rows=500, shard_rows=300)
    X = sheet(2500)
    y = draw_labels((X[:2000, 0] > np.median(X[:, 0])).astype(int), 5, 0)
    model = FME(mu=0.3, gamma=1, weights="local", out_of_sample="graph")
    model.fit(store(tmp_path / "train.zarr", X=X[:2000], y=y)).save(tmp_path / "model.zarr")
    values = load(tmp_path / "model.zarr").transform(store(tmp_path / "new.zarr", X=X[2000:]))
    errors = abs(values.compute() - blended(model, X[:2000], X[2000:], 0.3)).max(axis=1)
    assert (errors < 1e-9).mean() > 0.9
    assert errors.max() < 0.05


def test_graph_prediction_beats_linear_on_curved_data():
    rng = np.random.default_rng(0)
    truth, angles = rng.integers(0, 2, 1000), rng.uniform(0, 2 * np.pi, 1000)
    X = (1 + truth[:, None]) * np.column_stack([np.cos(angles), np.sin(angles)])
    y = draw_labels(truth[:800], 10, 0)
    linear, graph = (FME(out_of_sample=way).fit(X[:800], y) for way in ("linear", "graph"))
    assert linear.score(X[800:], truth[800:]) < 0.75 < 0.97 < graph.score(X[800:], truth[800:])


def test_score_ignores_unlabelled_rows_and_counts_unknown_classes(configure, anywhere):
    configure(shard_rows=50)
    X, y, truth = blobs(spread=0.6)
    model = FME().fit(X, y)
    truth[:100], truth[100:110] = -1, 7
    assert model.score(X, truth) == (model.predict(X) == truth)[100:].mean()


def test_a_binary_decision_function_is_flat():
    X, y, _ = blobs(classes=2)
    model = FME().fit(X, y)
    np.testing.assert_array_equal(model.decision_function(X) > 0, model.predict(X) == 1)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("out_of_sample", ["linear", "graph"])
def test_saved_and_pickled_models_are_whole(tmp_path, kind, out_of_sample):
    X, y, _ = blobs(labels=5, spread=0.7)
    names = ["1.5", "-1", "7"] if is_regressor(kind()) else ["a", "007", "é"]
    model = kind(out_of_sample=out_of_sample).fit(X, np.array([*names, ""])[y])
    model.save(tmp_path / "model.zarr")
    for copy in (load(tmp_path / "model.zarr"), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        for name in dir(model):
            if name.endswith("_") and not name.startswith("_"):
                np.testing.assert_equal(getattr(copy, name), getattr(model, name))
        for method in ("transform", "predict", "predict_proba"):
            if hasattr(model, method):
                np.testing.assert_equal(getattr(copy, method)(X), getattr(model, method)(X))
    np.testing.assert_equal(
        zarr.open(tmp_path / "model.zarr", mode="r")["embedding"][:], model.embedding_
    )


def test_a_model_without_leave_one_out_is_saved(tmp_path):
    X, y, _ = blobs(labels=1)
    FME(class_prior={0: 1, 1: 1, 2: 2}).fit(X, y).save(tmp_path / "model.zarr")
    model = load(tmp_path / "model.zarr")
    assert np.isnan(model.loo_accuracy_)
    assert model.class_prior == {0: 1, 1: 1, 2: 2}
    assert "NaN" not in (tmp_path / "model.zarr/zarr.json").read_text()


def test_results_are_lazy_for_out_of_core_input_and_outlive_the_model(tmp_path):
    X, y, _ = blobs()
    path = store(tmp_path / "data.zarr", X=X, y=y)
    labels, predictions = FME().fit(path).labels_, FME().fit(X, y).predict(path)
    gc.collect()
    assert isinstance(labels, da.Array) and isinstance(predictions, da.Array)
    np.testing.assert_array_equal(labels, FME().fit(X, y).labels_)
    np.testing.assert_array_equal(predictions, FME().fit(X, y).predict(X))


def test_a_lazy_result_that_is_gone_says_so(tmp_path):
    X, y, _ = blobs()
    model = FME(workdir=tmp_path / "work").fit(store(tmp_path / "data.zarr", X=X, y=y))
    shutil.rmtree(tmp_path / "work")
    with pytest.raises(FileNotFoundError, match="save"):
        model.labels_.compute()


def test_it_works_inside_scikit_learn():
    X, _, truth = blobs(spread=3)
    assert cross_val_score(make_pipeline(StandardScaler(), FME()), X, truth, cv=3).min() > 0.95
    assert_close(FME().fit_transform(X, truth), FME().fit(X, truth).transform(X), 1e-12)
    with pytest.raises(NotFittedError):
        clone(FME().fit(X, truth)).predict(X)


def test_a_linear_map_that_an_outlier_ruined_warns():
    X, y, _ = blobs(spread=3)
    X[-1, 0] = 1e12
    model = FME(mu=1e-30, gamma=1e-30, out_of_sample="linear").fit(X, y)
    with pytest.warns(UserWarning, match="agrees with only"):
        model.predict(X)


def test_graph_prediction_does_not_depend_on_the_units_of_a_scipy_graph():
    X, y, _ = blobs(spread=0.7)
    S = scalefme.knn_graph(X).to_scipy()
    small, large = (
        FME(out_of_sample="graph", tol=1e-9).fit(X, y, graph=S * unit) for unit in (1, 1e4)
    )
    assert_close(large.transform(X + 0.1), small.transform(X + 0.1))
