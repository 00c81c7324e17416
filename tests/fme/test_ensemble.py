"""The default decision: beside baselines, on batches, and how honest its account is."""

import warnings

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from scalefme import FME, knn_graph
from scalefme.core.storable import flatten
from scalefme.fme.sources.logistic import fit_logistic
from scripts import suite
from scripts.datasets import FOLDER, accuracy, draw_labels
from tests.oracles import assert_close
from tests.samples import blobs, real


def test_the_logistic_member_is_scikit_learns():
    X, _, truth = blobs(60, spread=0.7)
    X /= 3
    found = fit_logistic(X @ X.T, truth, slice(None)).scores
    Z = np.column_stack([X, np.ones(60)])
    peer = LogisticRegression(C=10, fit_intercept=False, tol=1e-8).fit(Z, truth)
    assert_close(found, peer.decision_function(Z), 0.03)


def test_baselines_are_left_out_accuracies():
    X, y, _ = blobs(labels=12, spread=0.6)
    found = FME().fit(X, y).baselines_
    nearest = cross_val_score(KNeighborsClassifier(1), X[y >= 0], y[y >= 0], cv=LeaveOneOut())
    assert found["nearest label"] == pytest.approx(nearest.mean())
    assert found["largest class"] == pytest.approx(1 / 3)
    assert 0.5 < found["logistic regression"] < 1


def test_it_is_not_behind_logistic_regression_on_sentences():
    real("trec")
    X, truth = suite.problem("trec")
    y = draw_labels(truth, 10, 0)
    peer = LogisticRegression(C=10).fit(X[y >= 0], y[y >= 0]).predict(X)
    assert accuracy(FME().fit(X, y).labels_, truth, y) > accuracy(peer, truth, y) - 3


def test_a_rare_class_keeps_its_rows_and_takes_no_others():
    X, truth = make_blobs([20_000, 20], 10, random_state=0)
    model = FME().fit(X, draw_labels(truth, 5, 0))
    np.testing.assert_array_equal(model.labels_, truth)
    np.testing.assert_array_equal(model.predict(X), truth)


def test_a_class_prior_sets_the_shares():
    X, y, _ = blobs(900, classes=2, labels=10, spread=0.3)
    assert FME(class_prior=[4, 1]).fit(X, y).labels_.mean() == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("length", [1, 6])
def test_a_batch_without_labels(configure, named, length):
    configure(partitions=2)
    X, _, truth = blobs(900, 30, 5, spread=0.8)
    moved = np.arange(900) % 2 == 1
    X[moved] += length * np.random.default_rng(1).normal(size=30)
    y = draw_labels(truth, 10, 0, among=~moved)
    if named:
        model = FME().fit(X, y, batch=np.where(moved, "new", "old"))
    else:
        with pytest.warns(UserWarning, match="apart from all labels"):
            model = FME().fit(X, y)
    assert (model.labels_ == truth)[moved].mean() > 0.93


@pytest.mark.filterwarnings("ignore:About")
def test_cells_of_another_protocol():
    if not (path := FOLDER / "pbmc_batches.h5ad").exists():
        pytest.skip(f"Needs {path.name} in the folder that SCALEFME_DATA names.")
    batch = pytest.importorskip("anndata").read_h5ad(path).obs["batch"].to_numpy(str)
    X, truth = suite.read("pbmc")
    labels = FME().fit(X, draw_labels(truth, 10, 0, among=batch == "3pv2")).labels_
    assert (labels == truth)[batch == "5p"].mean() >= 0.86


def test_batches_of_the_wrong_length_are_blamed():
    X, y, _ = blobs()
    with pytest.raises(ValueError, match="batch has 3 values"):
        FME().fit(X, y, batch=[0, 1, 0])


def test_the_interval_covers_the_truth_and_narrows_with_labels():
    X, truth = (part[:800] for part in load_digits(return_X_y=True))
    graph, covered, widths = knn_graph(X), [], []
    for count, seed in np.ndindex(3, 3):
        y = draw_labels(truth, (1, 3, 20)[count], seed)
        model = FME().fit(X, y, graph=graph)
        low, high = model.accuracy_interval_
        covered.append(low <= accuracy(model.labels_, truth, y) / 100 <= high)
        widths.append(high - low)
    assert sum(covered) >= 7
    assert widths[0] > widths[3] > widths[6]


def test_one_label_tells_an_easy_problem_from_a_hopeless_one():
    easy, hopeless = (FME().fit(*blobs(600, 20, 5, 1, spread=s)[:2]) for s in (3, 0))
    assert easy.confidence_.mean() > 0.8 > 0.5 > hopeless.confidence_.mean()


def test_labels_unrelated_to_the_rows_warn():
    X, y, _ = blobs(600, 20, labels=20, spread=0)
    with pytest.warns(UserWarning, match="chance"):
        FME().fit(X, y)


@pytest.mark.parametrize("out_of_sample", ["auto", "graph"])
def test_new_rows_on_curved_data(anywhere, out_of_sample):
    X, truth = make_moons(1000, noise=0.06, random_state=0)
    model = FME(out_of_sample=out_of_sample).fit(X[:800], draw_labels(truth[:800], 10, 0))
    assert model.score(X[800:], truth[800:]) > 0.98


def test_the_model_does_not_grow_with_the_rows():
    _, arrays = flatten(FME().fit(*blobs(30_000)[:2])._model)
    assert 3500 < max(array.shape[0] for array in arrays.values()) < 4500


def test_classes_that_collapse_under_one_rule_are_pointed_out():
    X, truth = make_blobs(6000, 10, centers=6, cluster_std=4, random_state=0)
    y = np.full(len(X), -1)
    for label, count in enumerate([40, 1, 10, 2, 1, 10]):
        y[np.flatnonzero(truth == label)[:count]] = label
    with pytest.warns(UserWarning, match="Hardly any rows were given to .*4.*class_prior"):
        FME(decision="argmax").fit(X, y)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = FME(class_prior=[1] * 6).fit(X, y)
    assert not any("Hardly" in str(each.message) for each in caught)
    assert accuracy(model.labels_, truth, y) > 80
