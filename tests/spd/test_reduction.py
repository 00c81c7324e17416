"""Whole fits: anchors on real data, invariances, awkward input and stored models."""

import dask.array as da
import numpy as np
import pytest
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from scipy.linalg import subspace_angles
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline

from scalefme import SPDReduction, load, spd
from scalefme.spd import minimization
from scripts import datasets
from tests.oracles import assert_close
from tests.samples import real, store
from tests.spd import oracles

X, y = oracles.covariances()
UNITS = np.array([1e-5, 1e-5, 1e-5, 1e-13, 1e-13, 1e-13])
MIXED = X * np.outer(UNITS, UNITS)


def angle(first, second):
    return subspace_angles(first.T, second.T).max()


def eeg():
    (matrices, classes), train = real("spd_eeg_mi"), datasets.spd_splits("spd_eeg_mi")[0][0]
    return matrices[train], classes[train], np.delete(matrices, train, 0), np.delete(classes, train)


def test_the_anchor_on_motor_imagery(anywhere, configure, monkeypatch):
    configure(shard_rows=50, partitions=3)
    find, sizes = minimization.find_affinities, []

    def counted(*args):
        sizes.append((edges := find(*args)).read()["S"].nnz // 2)
        return edges

    monkeypatch.setattr("scalefme.spd.fit.find_affinities", counted)
    model = SPDReduction(n_components=8).fit(*eeg()[:2])
    assert sizes == [4369]
    assert model.objective_[0] == pytest.approx(-623.406, abs=1e-3)
    assert model.objective_[-1] <= -684.8
    assert model.n_evaluations_ <= 70


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_average_referenced_eeg_just_works(dtype):
    train, classes, test, truth = eeg()
    H = np.eye(22) - 1 / 22
    train, test = ((H @ matrices @ H).astype(dtype) for matrices in (train, test))
    assert make_pipeline(SPDReduction(), spd.MDM()).fit(train, classes).score(test, truth) > 0.72
    assert spd.MDM().fit(train, classes).score(test, truth) > 0.72
    with pytest.raises(ValueError, match="rank 21"):
        SPDReduction(n_components=22).fit(train, classes)


@pytest.mark.parametrize("labels", [y, None], ids=["supervised", "unsupervised"])
@pytest.mark.parametrize("metric", oracles.METRICS)
def test_mixing_the_channels_changes_nothing(metric, labels):
    rng = np.random.default_rng(0)
    left, right = np.linalg.qr(rng.normal(size=(2, 6, 6)))[0]
    B = left * np.geomspace(1, 100, 6) @ right
    model = SPDReduction(n_components=2, metric=metric)
    P = model.fit(X, labels).components_
    assert (np.diff(model.objective_) <= 0).all()
    assert_close(model.embedding_, P @ X @ P.T, 1e-12)
    assert_close(model.transform(X), model.embedding_, 1e-12)
    assert angle(model.fit(B @ X @ B.T, labels).components_ @ B, P) < 1e-6


@pytest.mark.parametrize("whiten", [True, False])
@pytest.mark.parametrize("metric", oracles.METRICS)
def test_physical_units_and_float32(metric, whiten):
    model = SPDReduction(n_components=2, metric=metric, whiten=whiten, tol=1e-9)
    P = model.fit(X, y).components_
    assert angle(model.fit(1e-26 * X, y).components_, P) < 1e-5
    assert angle(model.fit((1e-26 * X).astype(np.float32), y).components_, P) < 1e-3


def test_channels_in_different_units_are_no_null_space():
    expected = SPDReduction(n_components=2).fit(X, y).objective_[-1]
    mixed = SPDReduction(n_components=2).fit(MIXED, y)
    assert mixed.objective_[-1] == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["stein", "frobenius"])
def test_the_solvers_agree_and_find_the_hidden_sources(metric):
    many, classes = oracles.covariances(300)
    solvers = ["lbfgs", "cg", "auto"]
    first, *others = (
        SPDReduction(n_components=2, metric=metric, solver=solver, tol=1e-9).fit(many, classes)
        for solver in solvers
    )
    assert all(angle(first.components_, other.components_) < 1e-3 for other in others)
    unmixing = np.linalg.inv(np.eye(6) + 0.3 * np.random.default_rng(99).normal(size=(6, 6)))
    assert angle(first.components_, unmixing[:2]) < 0.2


def test_the_eigen_solver_hands_over_when_the_cost_rises(monkeypatch):
    noise, labels = oracles.covariances(60, 10, 1)[0], np.arange(60) % 2
    descend, handed = minimization.descend, []
    monkeypatch.setattr(
        minimization, "descend", lambda f, now, **kw: handed.append(now) or descend(f, now, **kw)
    )
    options = {"n_components": 3, "metric": "frobenius", "n_within": 10, "tol": 1e-9}
    with pytest.warns(UserWarning, match="n_between is below n_within"):
        model = SPDReduction(solver="eigen", n_between=2, **options).fit(noise, labels)
    (rejected,) = handed
    assert not rejected.stationary
    assert rejected.evaluations == len(rejected.costs) + 1
    assert (np.diff(model.objective_) <= 0).all()
    assert model.objective_[-1] < rejected.costs[-1] - 1e-3 * abs(rejected.costs[-1])


@pytest.mark.slow
def test_the_large_data_path_finds_the_same_subspace(anywhere, configure, tmp_path):
    many, classes = oracles.covariances(1500, 18)
    expected = SPDReduction(n_components=2).fit(many, classes).components_
    configure(shard_rows=400, partitions=3, memory_share=0, cell_rows=50, flat_entries=1000)
    data = store(tmp_path / "data.zarr", 100, X=many, y=classes)
    assert angle(SPDReduction(n_components=2).fit(data).components_, expected) < 0.1


def test_dask_input_a_class_of_one_and_unlabelled_matrices(tmp_path):
    labels = np.array(["a", "b", "c", "lone", ""])[np.append(y[:-6], [3, 4, 4, 4, 4, 4])]
    expected = SPDReduction(n_components=3, whiten=False).fit(X[:-5], labels[:-5])
    model = SPDReduction(n_components=3, whiten=False).fit(da.from_array(X, (7, 4, 3)), labels)
    assert model.objective_[-1] == pytest.approx(expected.objective_[-1])
    model.save(tmp_path / "model.zarr")
    loaded = load(tmp_path / "model.zarr")
    np.testing.assert_array_equal(loaded.embedding_, model.embedding_)
    np.testing.assert_array_equal(loaded.transform(X), model.transform(X))


def spoiled(kind):
    bad = X.copy()
    if kind == "singular":
        bad[44] = X[44, :, :5] @ X[44, :5]
    else:
        value = {"nan": np.nan, "asymmetric": X[44, 0, 1] + 0.1, "indefinite": 1e3}[kind]
        bad[44, 0, 1] = value
        bad[44, 1, 0] = X[44, 1, 0] if kind == "asymmetric" else value
    return bad


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("nan", "NaN"),
        ("asymmetric", "not symmetric"),
        ("indefinite", "not positive definite"),
        ("singular", "not positive definite.*shrinkage"),
    ],
)
def test_a_bad_matrix_is_refused_with_its_index(configure, kind, message, dtype):
    configure(shard_rows=10, partitions=2)
    fitted, bad = SPDReduction().fit(X.astype(dtype), y), (1e-26 * spoiled(kind)).astype(dtype)
    for use in (SPDReduction().fit, fitted.transform, spd.mean, lambda A: spd.distance(A, A[0])):
        with pytest.raises(ValueError, match=f"Matrix 44 of . .*{message}"):
            use(bad)


def test_shrinkage_admits_singular_matrices_and_applies_to_new_ones():
    singular = X[:, :, :4] @ X[:, :4]
    model = SPDReduction(n_components=3, shrinkage=0.01).fit(singular, y)
    shrunk = 0.99 * singular + 0.01 * np.trace(singular, 0, 1, 2)[:, None, None] / 6 * np.eye(6)
    assert_close(model.transform(singular), model.components_ @ shrunk @ model.components_.T, 1e-12)
    assert angle(model.components_, SPDReduction(n_components=3).fit(shrunk, y).components_) < 1e-6


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (SPDReduction(), (X[:, 0], y), "stack of square matrices"),
        (SPDReduction(), (X[:, :, :5], y), "stack of square matrices"),
        (SPDReduction(), (X, y[1:]), "different lengths"),
        (SPDReduction(), (X, 0 * y), "only one class"),
        (SPDReduction(supervised=True), (X,), "requires y"),
        (SPDReduction(n_components=7), (X, y), "from 1 to 6"),
        (SPDReduction(solver="eigen"), (X, y), "needs the metric"),
        (SPDReduction(metric="riemann"), (X, y), "airm, stein"),
        (SPDReduction(shrinkage=1), (X, y), "below 1"),
    ],
)
def test_mistakes(model, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data)


def test_stopping_early_warns_and_new_matrices_must_have_the_size():
    with pytest.warns(ConvergenceWarning, match="after 2 iterations"):
        model = SPDReduction(n_components=2, max_iter=2).fit(X, y)
    with pytest.raises(ValueError, match="5 x 5 matrices"):
        model.transform(X[:, :5, :5])


def test_a_pipeline_with_pyriemann():
    rng, classes = np.random.default_rng(0), np.arange(90) % 2
    trials = rng.normal(size=(90, 12, 100))
    trials[:, 0] *= 1 + classes[:, None]
    pipeline = make_pipeline(Covariances(), SPDReduction(n_components=8), MDM())
    trials, groups = rng.normal(size=(12, 12)) @ trials, np.arange(90) // 30
    assert (
        cross_val_score(pipeline, trials, classes, groups=groups, cv=LeaveOneGroupOut()).min() > 0.9
    )


@pytest.mark.parametrize("m", [2, 4, 6])
def test_matrices_reduced_from_mixed_units_keep_their_distances(m):
    expected, small = (SPDReduction(n_components=m).fit_transform(A, y) for A in (X, MIXED))
    assert np.linalg.cond(small).max() < 1e3
    assert_close(spd.distance(small, small[0]), spd.distance(expected, expected[0]), 1e-5)


def test_what_loses_the_channels_in_small_units_says_so():
    with pytest.warns(UserWarning, match="drowns 3 of 6 channels.* first is 3"):
        SPDReduction(n_components=2, shrinkage=0.01).fit(MIXED, y)
    with pytest.warns(UserWarning, match="variances differ"):
        spd.distance(MIXED, MIXED[0], "logeuclid")


def test_a_matrix_under_another_reference_is_refused():
    H = np.eye(6) - 1 / 6
    new = np.concatenate([H @ X[:3] @ H, X[3:]])
    for model in (SPDReduction(), spd.MDM()):
        with pytest.raises(ValueError, match=r"Matrix 3 of X .* another EEG reference"):
            model.fit(H @ X @ H, y).transform(new)
