"""Labels as people give them: lopsided, from a search, with copies, or with classes missing."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import multivariate_normal
from sklearn.datasets import load_digits, make_blobs
from sklearn.linear_model import LogisticRegression

from scalefme import FME, Labeller, knn_graph, load
from scalefme.errors import InputError
from scalefme.fme.assess.selection_bias import mean_gap
from scalefme.fme.training import shares
from scalefme.fme.training.copies import repeated_labels
from scalefme.fme.training.leave_one_out import LeaveOneOut, Setting
from scalefme.fme.training.sample import Sample
from scripts import labellings
from scripts.datasets import accuracy, draw_labels
from tests import oracles
from tests.oracles import assert_close
from tests.samples import blobs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DIGITS, DIGIT = (part[:1000] for part in load_digits(return_X_y=True))


def covers(model, truth, y):
    low, high = model.accuracy_interval_
    return low <= accuracy(model.labels_, truth, y) / 100 <= high


def first_of_each(truth, counts):
    places = np.array([(truth[:row] == truth[row]).sum() for row in range(len(truth))])
    return np.where(places < np.take(counts, truth), truth, -1)


@pytest.mark.parametrize(("width", "spread"), [(300, 0.15), (10, 0.7)])
def test_more_labels_for_one_of_equal_classes_do_not_hurt(width, spread):
    gains = []
    for seed in range(3):
        X, _, truth = blobs(1200, width, 4, seed=seed, spread=spread)
        few, more = first_of_each(truth, [3] * 4), first_of_each(truth, [100, 3, 3, 3])
        before, after = (FME().fit(X, y) for y in (few, more))
        gains.append(np.diff([accuracy(fit.labels_, truth, more) for fit in (before, after)]))
        assert "'0' got far more labels" in " ".join(after.advice_)
    assert np.mean(gains) > -3
    # What is reported is still FME's own F, in which all labels weigh the same.
    again = FME(mu=after.mu_, gamma=after.gamma_, label_weight=after.label_weight_).fit(X, more)
    assert_close(after.embedding_, again.embedding_, 1e-9)


def test_classes_with_few_labels_keep_their_rows():
    X, truth = make_blobs(6000, 10, centers=6, cluster_std=4, random_state=0)
    y = first_of_each(truth, [40, 1, 10, 2, 1, 10])
    assert accuracy(FME().fit(X, y).labels_, truth, y) > 80


def test_classes_that_are_as_unequal_as_their_labels_stay_so():
    X, truth = make_blobs([900, 60, 60, 60], 10, cluster_std=6, random_state=0)
    y = first_of_each(truth, [60, 4, 4, 4])
    model = FME().fit(X, y)
    assert "far more labels" not in " ".join(model.advice_)
    informed = FME(class_prior=[15, 1, 1, 1]).fit(X, y)
    assert accuracy(model.labels_, truth, y) > accuracy(informed.labels_, truth, y) - 2 > 85


def test_the_likelihood_of_shares_is_that_of_the_normal_model(monkeypatch):
    monkeypatch.setattr(shares, "_EXPLAINED", np.array([[0.3]]))
    counts, means = np.array([50, 4, 2]), np.array([[0.4], [-0.9], [0.2]])

    def dense(p):
        about_mean = np.eye(3) - p
        between = 0.3 / (1 - p @ p) * about_mean @ about_mean.T
        return multivariate_normal(cov=between + np.diag(0.7 / counts) + 1 / 500).logpdf(means.T)

    first, second = np.full(3, 1 / 3), np.array([0.8, 0.15, 0.05])
    found = [shares.log_likelihood(means, counts, 500, p) for p in (first, second)]
    assert found[0] - found[1] == pytest.approx(dense(first) - dense(second))


def test_leave_one_out_with_class_weights_equals_refitting():
    X, y, _ = blobs(60, spread=0.7)
    order = np.argsort(y >= 0, kind="stable")
    X, y, weights = X[order], y[order], np.array([0.05, 1, 0.4])
    S = knn_graph(X).to_scipy()
    sample = Sample(X, S, y, np.arange(3), order, 1.0, 3, y >= 0, y[:0])
    (trial,) = LeaveOneOut(sample).trials([Setting(0, 1e-3, 2.0)], weights)
    for index, row in enumerate(np.flatnonzero(y >= 0)):
        U = np.diag(2 * weights[y] * (y >= 0) * (np.arange(60) != row))
        F = np.linalg.solve(oracles.laplacian(S, False) + U, U @ oracles.targets(y))
        assert_close(trial.left_out[index], F[row])
        assert_close(trial.F.mean(axis=0) - trial.drift[index], F.mean(axis=0))


@pytest.mark.parametrize(("copies", "noise"), [(5, 0), (5, 0.1), (30, 0.1)])
def test_copies_count_once(copies, noise):
    truth, y = DIGIT[:500], draw_labels(DIGIT[:500], 3, 0)
    once = FME().fit(DIGITS[:500], y)
    X = np.repeat(DIGITS[:500], copies, axis=0)
    X += noise * np.random.default_rng(0).normal(size=X.shape)
    model = FME().fit(X, np.repeat(y, copies))
    right = accuracy(model.labels_[::copies], truth, y)
    assert right > accuracy(once.labels_, truth, y) - 4
    low, high = model.accuracy_interval_
    assert low < right / 100 < high and 0.6 < (high - low) / np.ptp(once.accuracy_interval_) < 2
    nearest = once.baselines_["nearest label"]
    assert model.baselines_["nearest label"] == pytest.approx(nearest, abs=noise / 2)
    assert "count only once" in " ".join(model.advice_)


def test_labels_with_copies_all_count_if_other_rows_have_labelled_copies_too():
    X = np.random.default_rng(0).integers(3, size=(600, 3)).astype(float)
    codes = X[:100, 0].astype(int)
    assert not repeated_labels(X[:100], codes, X[100:]).any()
    kept = ~repeated_labels(X[:100], codes, X[100:] + 0.5)
    assert kept.sum() == len(np.unique(X[:100], axis=0)) == len(np.unique(X[:100][kept], axis=0))


@pytest.mark.parametrize("copies", [2, 6, 25])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_near_copies_are_joined_to_other_rows(copies, form):
    X = np.repeat(blobs(80, 20)[0], copies, axis=0)
    X += 0.02 * np.random.default_rng(0).normal(size=X.shape)
    S = knn_graph(form(X)).to_scipy()
    originals = np.arange(len(X)) // copies
    reached = [set(originals[S[[row]].indices]) for row in range(0, len(X), 7)]
    assert min(map(len, reached)) >= 7


def test_tight_classes_are_not_taken_for_copies():
    for width in (2, 10):
        X, truth = make_blobs(1500, width, centers=50, cluster_std=0.02, random_state=0)
        assert np.mean(FME().fit(X, draw_labels(truth, 1, 0)).labels_ == truth) > 0.97


@pytest.mark.parametrize("kind", labellings.KINDS)
def test_the_interval_covers_under_each_kind_of_labelling(kind):
    cases = [
        labellings.labelled(kind, DIGITS, DIGIT, seed, 5 + 5 * (kind != "copies"))
        for seed in range(3)
    ]
    models = [FME().fit(X, y) for X, _, y in cases]
    assert sum(covers(m, *case[1:]) for m, case in zip(models, cases, strict=True)) >= 2
    most = 0.2 if kind in ("random", "suggested") else 0.6
    assert max(np.ptp(model.accuracy_interval_) for model in models) < most


@pytest.mark.parametrize("seed", range(2))
def test_many_suggested_labels_do_not_hide_how_good_the_rest_is(seed):
    X, truth = make_blobs(1000, 12, centers=6, cluster_std=6.4, random_state=seed)
    y = labellings.suggested(X, truth, 25, seed)
    model = FME().fit(X, y)
    assert model.loo_accuracy_ < accuracy(model.labels_, truth, y) / 100 - 0.2
    assert covers(model, truth, y) and np.ptp(model.accuracy_interval_) < 0.2


def test_rows_of_a_missing_class_are_shown_by_their_ids(command):
    y = np.where(DIGIT < 7, draw_labels(DIGIT, 10, 0), -1)
    ids = [f"r{row}" for row in range(1000)]
    pd.DataFrame(DIGITS).add_prefix("p").assign(id=ids, label=y).to_csv("t.csv", index=False)
    (said,) = re.findall("class may be missing.*", command("fit fme t.csv -o r.zarr").out)
    shown = [int(row) for row in re.findall(r"'r(\d+)'", said)]
    assert len(shown) == 5 and (DIGIT[shown] >= 7).sum() >= 4
    assert FME().fit(DIGITS, draw_labels(DIGIT, 10, 0)).advice_ == []


def test_the_gap_of_the_means_is_a_z_score():
    scores = []
    for seed in range(100):
        X, y, truth = blobs(400, 20, 4, 8, seed)
        scores.append(mean_gap(X[y >= 0], y[y >= 0], X[y < 0], truth[y < 0])[0])
    assert abs(np.mean(scores)) < 0.35 and 0.7 < np.std(scores) < 1.3


def test_the_interval_does_not_depend_on_the_kind_of_file(tmp_path):
    loop = Labeller(DIGITS)
    rows = loop.suggest(60)
    table = pd.DataFrame({"id": rows, "label": DIGIT[rows]})
    table.to_csv(tmp_path / "plain.csv", index=False)
    table.assign(guess=0).to_csv(tmp_path / "sheet.csv", index=False)
    loop.teach(dict(zip(rows, DIGIT[rows], strict=True)))
    for name in ("plain.csv", "sheet.csv"):
        found = FME().fit(DIGITS, tmp_path / name).accuracy_interval_
        assert found == pytest.approx(loop.fit().accuracy_interval_, abs=1e-6)


def test_labels_beyond_the_sample_are_used_and_judged(anywhere):
    X, y, truth = blobs(4500, 120, 20, labels=150, spread=0.2)
    peer = LogisticRegression(C=0.01).fit(X[y >= 0], y[y >= 0]).predict(X)
    model = FME().fit(X, y)
    assert accuracy(model.labels_, truth, y) > accuracy(peer, truth, y) - 3
    assert covers(model, truth, y) and np.ptp(model.accuracy_interval_) < 0.15


def test_with_no_unlabelled_row_the_interval_is_that_of_new_rows():
    X, _, truth = blobs(3000, spread=0.6)
    model = FME().fit(X[:400], truth[:400])
    low, high = model.accuracy_interval_
    assert low < model.score(X[400:], truth[400:]) < high < low + 0.15


@pytest.mark.parametrize("n", [5, 10, 20])
def test_a_few_labelled_rows_of_noise_do_not_seem_learnt(n):
    fits = [
        FME().fit(np.random.default_rng(s).normal(size=(n, 10)), np.arange(n) % 2) for s in range(4)
    ]
    assert np.median([model.accuracy_interval_[0] for model in fits]) < 0.5


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_copies_count_once_where_every_row_is_labelled(noise):
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(200, 10)), (3, 1)) + noise * rng.normal(size=(600, 10))
    low, high = FME().fit(X, np.tile(rng.integers(2, size=200), 3)).accuracy_interval_
    assert low < 0.5 < high < 0.75


def test_like_rows_with_other_labels_are_votes_and_no_copies():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(600, 4)).astype(float)
    truth = X[:, 0].astype(int) ^ X[:, 1].astype(int)
    model = FME().fit(X, truth ^ (rng.random(600) < 0.2))
    np.testing.assert_array_equal(model.predict(X), truth)


def test_a_crowded_class_is_not_taken_for_a_search():
    model = FME().fit(DIGITS, y := first_of_each(DIGIT, [90] + [3] * 9))
    assert covers(model, DIGIT, y) and model.accuracy_interval_[0] > 0.5


def test_a_named_batch_is_no_missing_class(two_labs):
    X, truth, lab = two_labs
    model = FME().fit(X, y := draw_labels(truth, 20, 0, among=lab == "old"), batch=lab)
    assert covers(model, truth, y) and model.accuracy_interval_[0] > 0.85
    assert model.advice_ == []


@pytest.mark.slow
def test_the_interval_covers_with_one_label_for_each_of_many_classes():
    X, y, truth = blobs(3600, 32, 1200, labels=1, spread=2)
    model = FME().fit(X, y)
    assert model.accuracy_interval_[1] > accuracy(model.labels_, truth, y) / 100 - 0.02 > 0.97


@pytest.fixture
def two_labs():
    X, _, truth = blobs(900, 30, 5, spread=0.8)
    X[450:] += 3 * np.random.default_rng(1).normal(size=30)
    return X, truth, np.repeat(["old", "new"], 450)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("out_of_sample", ["auto", "linear", "graph"])
def test_predict_moves_a_new_batch(configure, two_labs, form, out_of_sample):
    configure(shard_rows=200)
    X, truth, lab = two_labs
    model = FME(out_of_sample=out_of_sample).fit(form(X[:450]), draw_labels(truth[:450], 10, 0))
    assert np.mean(model.predict(form(X))[450:] == truth[450:]) < 0.7
    moved = np.vstack([X[:450], X[450:] - X[450:].mean(axis=0) + X[:450].mean(axis=0)])
    assert_close(model.predict_proba(form(X), batch=lab), model.predict_proba(form(moved)), 1e-6)
    assert np.mean(model.predict(form(X), batch=lab)[450:] == truth[450:]) > 0.93


def test_predict_knows_the_fitted_batches_and_refuses_a_tiny_new_one(anywhere, command, two_labs):
    X, truth, lab = two_labs
    table = pd.DataFrame(X).add_prefix("x").assign(lab=lab)
    y = draw_labels(truth, 10, 0, among=lab == "old")
    table.assign(label=y)[:800].to_csv("t.csv", index=False)
    third = table[:450].assign(lab="third")
    third.iloc[:, :30] -= 5
    pd.concat([table[-10:], third]).to_csv("new.csv", index=False)
    command("fit fme t.csv --batch-column lab -o r.zarr")
    command("predict r.zarr new.csv --batch-column lab -o p.csv")
    right = pd.read_csv("p.csv")["label"] == np.append(truth[-10:], truth[:450])
    assert right[:10].mean() >= 0.9 and right[10:].mean() > 0.93
    with pytest.raises(InputError, match=r"at least 20 rows.*fewer: 'third'"):
        load("r.zarr").predict(third[:5], batch="lab")
