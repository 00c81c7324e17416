"""Several labels a row, and numbers: the mathematics, and the account of it."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import f1_score, r2_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from scalefme import FMERegressor, Labeller, MultiLabelFME, knn_graph, load
from scalefme.errors import InputError
from scalefme.fme.targets.tags import best_threshold
from tests import oracles
from tests.oracles import assert_close
from tests.samples import store
from tests.targets.samples import NAMES, as_lists, measured, tagged


def closed_form(X, Y, S, **parameters):
    columns = [
        oracles.fme(X, np.isfinite(y) - 1, S, Y=np.nan_to_num(y)[:, None], **parameters)[0]
        for y in Y.T
    ]
    return np.hstack(columns)


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize("shard_rows", [None, 70])
def test_both_match_the_closed_form(shard_rows, configure, tmp_path):
    configure(shard_rows=shard_rows, partition_rows=shard_rows)
    X, Y, truth = tagged()
    Y[100:130, 1], Y[:10, 2] = truth[100:130, 1], -1
    graph, fixed = knn_graph(X), {"mu": 0.5, "gamma": 0.2, "label_weight": 3}
    rows = store(tmp_path / "rows.zarr", X=X) if shard_rows else X
    tags = MultiLabelFME(tol=1e-9, **fixed).fit(rows, Y, graph)
    assert_close(
        tags.embedding_, closed_form(X, np.where(Y < 0, np.nan, Y), graph.to_scipy(), **fixed)
    )

    y = np.where(Y[:, 0] < 0, np.nan, np.exp(X[:, 0]) - 1)
    numbers = FMERegressor(tol=1e-9, out_of_sample="linear", **fixed).fit(rows, y, graph)
    F = closed_form(X, y[:, None], graph.to_scipy(), **fixed)
    assert_close(numbers.values_, F[:, 0])
    W, b = oracles.ridge_map(X, F, 1 / 0.2)
    assert_close(numbers.coef_, W.T)
    assert_close(numbers.predict(X[:20]), (X[:20] @ W + b)[:, 0])


def test_left_out_values_are_those_of_fits_without_them():
    X, y, _ = measured(120, 12)
    graph, fixed = knn_graph(X), {"mu": 0.5, "gamma": 0.2}
    model = FMERegressor(tol=1e-9, **fixed).fit(X, y, graph)
    without = [np.where(np.arange(120) == row, np.nan, y)[:, None] for row in range(12)]
    F = [closed_form(X, own, graph.to_scipy(), **fixed)[row, 0] for row, own in enumerate(without)]
    assert model.error_ == pytest.approx(abs(F - y[:12]).mean(), rel=0.03)


@pytest.mark.usefixtures("anywhere")
@pytest.mark.slow
def test_defaults_do_not_depend_on_the_chunks(configure, tmp_path):
    (X, Y, _), (Z, y, _) = tagged(), measured()
    whole = MultiLabelFME().fit(X, Y), FMERegressor().fit(Z, y)
    configure(shard_rows=70, partition_rows=110)
    tags = MultiLabelFME().fit(store(tmp_path / "a.zarr", X=X, y=Y))
    numbers = FMERegressor().fit(store(tmp_path / "b.zarr", X=Z, y=y))
    assert_close(tags.probabilities_, whole[0].probabilities_, 0.01)
    assert_close(numbers.intervals_, whole[1].intervals_, 0.01)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("out_of_sample", ["auto", "linear", "graph"])
def test_several_labels_are_learnt_and_stored(form, out_of_sample, tmp_path):
    X, Y, truth = tagged(500)
    model = MultiLabelFME(out_of_sample=out_of_sample).fit(form(X[:300]), as_lists(Y[:300]))
    assert model.classes_.tolist() == NAMES and model.labels_.dtype == bool
    np.testing.assert_array_equal(model.labels_[:60], truth[:60])
    found = f1_score(truth[60:300], model.labels_[60:], average="micro")
    assert found > 0.93 and model.f1_interval_[0] < found < model.f1_interval_[1] + 0.01
    right = (model.labels_ == truth[:300]).all(axis=1)[60:]
    assert model.confidence_[60:].mean() == pytest.approx(right.mean(), abs=0.12)
    model.save(tmp_path / "m")
    expected = f1_score(truth[300:], model.predict(X[300:]), average="micro")
    for copy in load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        assert copy.score(X[300:], as_lists(truth[300:])) == pytest.approx(expected)
        assert copy.f1_interval_ == model.f1_interval_
    assert expected > 0.93


def test_intervals_cover_and_widen_where_rows_are_harder(tmp_path):
    X, y, truth = measured(2000, 400)
    FMERegressor().fit(X[:1500], y[:1500]).save(tmp_path / "m")
    model = load(tmp_path / "m")
    np.testing.assert_array_equal(model.values_[:400], y[:400])
    values = np.append(model.values_[400:], model.predict(X[1500:]))
    low, high = np.vstack([model.intervals_[400:], model.predict_interval(X[1500:])]).T
    X, truth = X[400:], truth[400:]
    assert r2_score(truth, values) > 0.85
    assert 0.87 < np.mean((low <= truth) & (truth <= high)) < 0.95
    assert (high - low)[X[:, 2] > 0].mean() > 1.15 * (high - low)[X[:, 2] < 0].mean()
    assert model.error_interval_[0] < abs(values - truth).mean() < model.error_interval_[1]


def test_more_labels_than_the_sample_holds():
    X, y, truth = measured(6000, 3000)
    model = FMERegressor().fit(X, y)
    low, high = model.intervals_[3000:].T
    assert r2_score(truth[3000:], model.values_[3000:]) > 0.88
    assert 0.87 < np.mean((low <= truth[3000:]) & (truth[3000:] <= high)) < 0.95


@settings(max_examples=4)
@given(st.floats(-1e9, 1e9), st.sampled_from([1e-3, -7.0, 1e6]))
def test_values_follow_the_units_of_y(shift, unit):
    X, y, _ = measured(100, 30)
    plain, moved = (FMERegressor(mu=1, gamma=1).fit(X, own) for own in (y, shift * unit + unit * y))
    assert_close(moved.values_ / unit - shift, plain.values_, 1e-4)


def test_slips_are_suspects_and_a_wild_value_spoils_nothing():
    X, y, truth = measured()
    y[7] = 1000 * abs(y[7]) + 1000
    model = FMERegressor().fit(X, y)
    assert model.label_issues_[0] == 7 and len(model.label_issues_) < 8
    assert r2_score(truth[80:], model.values_[80:]) > 0.55
    X, Y, _ = tagged(known=150)
    clearest = abs(X[:150, :3] - 2).min(axis=1).argmax()
    Y[clearest] = 1 - Y[clearest]
    assert MultiLabelFME().fit(X, Y).label_issues_[0] == clearest


def test_degenerate_targets():
    X, Y, _ = tagged(100, 20)
    np.testing.assert_allclose(FMERegressor().fit(X, {0: 5, 1: 5, 2: 5}).intervals_, 5)
    assert np.isfinite(FMERegressor().fit(X, {0: -1, 1: 4}).intervals_).all()
    Y[:20, 0], Y[:20, 1] = 0, -1
    assert not MultiLabelFME().fit(X, Y).labels_[:, 0].any()
    with pytest.raises(InputError, match="at least one label"):
        MultiLabelFME().fit(X, {0: [], 1: []})
    with pytest.raises(InputError, match="1 sample"):
        FMERegressor().fit(X, {0: 3.5})
    with pytest.raises(InputError, match="both mu and gamma"):
        FMERegressor(mu=1).fit(X, {0: 3.5, 1: 2})


@given(st.integers(0, 1000))
def test_the_threshold_has_the_best_expected_f1(seed):
    logits = np.random.default_rng(seed).normal(-1, 2, 40)

    def f1(threshold):
        marked = logits >= threshold
        return expit(logits[marked]).sum() / (marked.sum() + expit(logits).sum())

    assert f1(best_threshold(logits)) == pytest.approx(max(map(f1, logits)))


def test_in_scikit_learns_tools():
    (X, _, Y), (Z, _, y) = tagged(120), measured(120)
    for model, data in (MultiLabelFME(), (X, Y)), (FMERegressor(), (Z, y)):
        pipeline = make_pipeline(StandardScaler(), clone(model))
        assert cross_val_score(pipeline, *data, cv=2, error_score="raise").mean() > 0.65


def test_a_loop_of_several_labels():
    X, _, truth = tagged()
    answers, loop = as_lists(truth), Labeller(X, task="multilabel")
    assert loop.labels_.shape == (300, 0)
    for count in 1, 9, 30:
        loop.teach({row: answers[row] for row in loop.suggest(count)})
    assert f1_score(truth, loop.labels_, average="micro") > 0.9
    rows = loop.audit(50)
    expected = (loop.labels_ == truth).all(axis=1)[rows].mean()
    loop.teach({row: truth[row] for row in rows})
    assert loop.accuracy_ == pytest.approx(expected)
    assert loop.snapshot().given_labels[rows[0]] == tuple(answers[rows[0]])
    assert loop.fit().score(X, truth) > 0.93


def test_a_loop_of_numbers_keeps_one_unit():
    X, _, truth = measured()
    loop = Labeller(X, task="regression")
    assert np.isnan(loop.values_).all()
    for count in 1, 19, 30:
        loop.teach({row: f"{20 + truth[row]:.2f} kg" for row in loop.suggest(count)})
    assert r2_score(20 + truth, loop.values_) > 0.7
    loop.teach({0: "1500 g", 1: -1})
    assert loop.values_[:2].tolist() == [1.5, -1] and loop.fit().unit_ == "kg"
    with pytest.raises(InputError, match="'heavy'"):
        loop.teach({2: "heavy"})


def test_audits():
    (X, Y, tags), (Z, y, values) = tagged(1000), measured(1000)
    audit = (model := MultiLabelFME().fit(X, Y)).audit(300)
    result = audit.certify({row: tags[row] for row in audit.rows}, 0.8)
    assert result.n_accepted > 500
    assert (model.labels_ == tags).all(axis=1)[result.accepted].mean() > 0.8
    assert (abs(result.share_intervals.mean(axis=1) - tags.mean(axis=0)) < 0.02).all()

    audit = (model := FMERegressor().fit(Z, y)).audit(300)
    result = audit.certify({row: values[row] for row in audit.rows}, 0.8)
    low, high = model.intervals_.T
    assert result.audit.n_right == np.sum(((low <= values) & (values <= high))[audit.rows])
    assert result.share_intervals[0, 0] < values.mean() < result.share_intervals[0, 1]
