"""Leave-one-out, the decision rules, probabilities and suspect labels."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs

from scalefme import FME, GFHF, LGC, LapRLS, knn_graph, open_dataset
from scalefme.fme import rules
from scalefme.fme.training.leave_one_out import LeaveOneOut, Setting
from scalefme.fme.training.sample import Sample
from scripts.datasets import accuracy, draw_labels
from tests import oracles
from tests.oracles import assert_close
from tests.samples import blobs, real, sparse_blobs


@pytest.fixture(scope="module")
def digits():
    X, truth = load_digits(return_X_y=True)
    return X, truth, knn_graph(X)


@pytest.mark.parametrize("make", [blobs, sparse_blobs])
@pytest.mark.parametrize("beta", [0, 0.01, 10])
@pytest.mark.parametrize(
    ("normalized", "everywhere"), [(False, False), (True, False), (True, True)]
)
def test_leave_one_out_equals_refitting(make, beta, normalized, everywhere):
    X, y, _ = make(60, spread=0.7)
    order = np.argsort(y >= 0, kind="stable")
    X, y = X[order], y[order]
    S = knn_graph(X).to_scipy()
    solver = LeaveOneOut(
        Sample(X, S, y, np.arange(3), order, 1.0, 3, y >= 0, y[:0]), normalized, everywhere
    )
    (trial,) = solver.trials([Setting(beta, 1e-3, 2.0)])
    ridge = 1e-3 * len(y) * oracles.dense(X).var(axis=0).sum()
    A = oracles.laplacian(S, normalized) + oracles.flexible_term(X, beta * ridge, 1 / ridge)

    def refit(kept):
        U = np.diag(2.0 * (kept | everywhere))
        return np.linalg.solve(A + U, U @ (oracles.targets(y) * kept[:, None]))

    assert_close(trial.F, refit(y >= 0))
    for index, row in enumerate(np.flatnonzero(y >= 0)):
        F = refit((y >= 0) & (np.arange(len(y)) != row))
        assert_close(trial.left_out[index], F[row])
        assert_close(trial.F.mean(axis=0) - trial.drift[index], F.mean(axis=0))


@pytest.mark.parametrize("decision", ["argmax", "centered", "rescaled"])
def test_loo_accuracy_is_that_of_refitting(decision):
    X, y, _ = blobs(90, labels=8, spread=0.6)
    prior = [1, 1, 1] if decision == "rescaled" else None
    model, right = FME(mu=0.1, gamma=1, decision=decision, class_prior=prior, tol=1e-9), []
    for row in np.flatnonzero(y >= 0):
        right.append(model.fit(X, np.where(np.arange(90) == row, -1, y)).labels_[row] == y[row])
    assert 0.3 < np.mean(right) < 1
    assert model.fit(X, y).loo_accuracy_ == pytest.approx(np.mean(right))


@pytest.mark.parametrize("n", [240, 4000])
@pytest.mark.parametrize("given", [{}, {"mu": 0.3}, {"gamma": 2.0}, {"label_weight": 5.0}], ids=str)
def test_refitting_with_the_chosen_values_gives_the_same_result(n, given):
    X, y, _ = blobs(n, spread=0.8)
    tuned = FME(**given).fit(X, y)
    chosen = {"mu": tuned.mu_, "gamma": tuned.gamma_, "label_weight": tuned.label_weight_}
    assert given.items() <= chosen.items()
    again = FME(**chosen).fit(X, y)
    assert_close(again.embedding_, tuned.embedding_, 1e-9)
    if given.keys() & {"mu", "gamma"}:  # otherwise the ensemble decided
        np.testing.assert_array_equal(again.labels_, tuned.labels_)


@pytest.mark.parametrize("model", [FME, LapRLS])
def test_tuning_is_free_of_units(model):
    X, y, _ = blobs(spread=0.8)
    S = knn_graph(X).to_scipy()
    expected = model(tol=1e-9).fit(X, y, graph=S).embedding_
    assert_close(model(tol=1e-9).fit(1e3 * X, y, graph=1e-4 * S).embedding_, expected)


@pytest.mark.slow
def test_tuning_on_a_sample_does_not_depend_on_the_layout(configure, anywhere):
    X, y, _ = blobs(4000, labels=600, spread=0.8)
    expected = FME(tol=1e-9).fit(X, y)
    configure(partitions=5, shard_rows=333)
    model = FME(tol=1e-9).fit(X, y)
    assert model.loo_accuracy_ == expected.loo_accuracy_
    assert_close(model.confidence_, expected.confidence_)
    np.testing.assert_array_equal(model.label_issues_, expected.label_issues_)


@pytest.mark.slow
def test_tuning_finds_the_linear_structure_of_faces():
    X, truth = real("yaleb")
    y = draw_labels(truth, 10, 0)
    assert (
        accuracy(FME().fit(X, y).labels_, truth, y)
        > 80
        > accuracy(FME(mu=0).fit(X, y).labels_, truth, y)
    )


@pytest.mark.parametrize(
    ("n", "classes", "labels"),
    [(600, 6, 1), (6000, 6, 1), (6000, 300, 3), (120_000, 4, 25_000), (90, 3, 30)],
)
@pytest.mark.slow
def test_any_number_of_labels_and_classes(n, classes, labels):
    X, y, truth = blobs(n, 12, classes, labels, spread=3)
    model = FME().fit(X, y)
    assert (model.labels_ == truth).mean() > 0.98
    assert np.isnan(model.loo_accuracy_) if labels == 1 else model.loo_accuracy_ > 0.9


@pytest.mark.parametrize("n", [2000, 8000])
@pytest.mark.parametrize("in_proportion", [True, False])
def test_very_unequal_classes(n, in_proportion):
    rng = np.random.default_rng(0)
    truth = rng.choice(3, n, p=[0.9, 0.08, 0.02])
    X = 7 * np.eye(3, 6)[truth] + rng.normal(size=(n, 6))
    y = np.where(np.arange(n) < 300, truth, -1) if in_proportion else draw_labels(truth, 10, 0)
    labels = FME().fit(X, y).labels_
    assert min((labels[truth == label] == label).mean() for label in range(3)) > 0.95


@pytest.mark.parametrize("prior", [None, [5, 3, 2], {2: 0.2, 0: 0.5, 1: 0.3}], ids=str)
def test_named_rules_follow_their_definitions(configure, prior):
    configure(partitions=3)
    X, y, truth = blobs(spread=0.5)
    y[np.flatnonzero(truth == 0)[:8]] = 0
    p = np.array([0.5, 0.25, 0.25] if prior is None else [0.5, 0.3, 0.2])
    model = FME(mu=1, gamma=1, decision="rescaled", class_prior=prior, out_of_sample="linear").fit(
        X, y
    )
    F = model.embedding_

    def rescale(values):
        return (values - F.mean(axis=0)) / F.std(axis=0) * np.sqrt(p * (1 - p)) + p

    np.testing.assert_array_equal(model.labels_, rescale(F).argmax(axis=1))
    assert_close(model.decision_function(X), rescale(model.transform(X)))
    for decision, scores in {"argmax": F, "centered": F - F.mean(axis=0)}.items():
        labels = FME(mu=1, gamma=1, decision=decision).fit(X, y).labels_
        np.testing.assert_array_equal(labels, scores.argmax(axis=1))


@pytest.mark.parametrize("out_of_sample", ["linear", "graph"])
@pytest.mark.parametrize("n", [2000, 9000])
def test_probabilities_are_calibrated(n, out_of_sample):
    X, y, truth = blobs(n + 2000, 8, 5, labels=80, spread=0.7)
    model = FME(out_of_sample=out_of_sample).fit(X[:n], y[:n])
    right = (model.labels_ == truth[:n])[y[:n] < 0]
    confidence = model.confidence_[y[:n] < 0]
    assert confidence.mean() == pytest.approx(right.mean(), abs=0.07)
    assert right[confidence > np.median(confidence)].mean() > right.mean() + 0.1
    probabilities = model.predict_proba(X[n:])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), model.predict(X[n:]))
    assert probabilities.max(axis=1).mean() == pytest.approx(
        model.score(X[n:], truth[n:]), abs=0.07
    )


@pytest.mark.parametrize("out_of_sample", ["linear", "graph"])
@pytest.mark.parametrize("decision", ["auto", "argmax"])
def test_probabilities_are_finite_however_far_the_query_is(out_of_sample, decision):
    X, y, _ = blobs()
    model = FME(out_of_sample=out_of_sample, decision=decision).fit(X, y)
    far = X[0] * np.array([1e3, 1e20, 1e100, 1e300])[:, None]
    np.testing.assert_allclose(model.predict_proba(open_dataset(far, check=False)).sum(axis=1), 1)


def test_flipped_labels_are_found(digits):
    X, truth, graph = digits
    rng, y = np.random.default_rng(0), np.full(len(truth), -1)
    known = rng.permutation(len(y))[:600]
    y[known] = truth[known]
    y[known[:60]] = (y[known[:60]] + rng.integers(1, 10, 60)) % 10
    issues = FME().fit(X, y, graph=graph).label_issues_
    assert np.isin(known[:60], issues).mean() >= 0.9
    assert len(issues) < 90


def test_flipped_labels_outside_the_sample_are_found():
    X, y, _ = blobs(9000, labels=1500, spread=3)
    flipped = np.flatnonzero(y >= 0)[::30]
    y[flipped] = (y[flipped] + 1) % 3
    issues = FME().fit(X, y).label_issues_
    assert np.isin(flipped, issues).mean() > 0.9
    assert np.isin(issues, flipped).mean() > 0.8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("mu", [1e-9, 1, 1e9])
@pytest.mark.parametrize("gamma", [1e-9, 1, 1e9])
def test_the_corners_of_the_papers_grid(mu, gamma):
    X, y, truth = blobs(spread=3)
    model = FME(mu=mu, gamma=gamma, max_iter=100).fit(X, y)
    assert np.isfinite(model.embedding_).all() and np.isfinite(model.confidence_).all()
    assert mu * gamma > 1e9 or (model.labels_ == truth).mean() > 0.9


@pytest.mark.parametrize("model", [FME, LapRLS])
@pytest.mark.parametrize("sizes", [[450, 50], [950, 40, 10]], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_new_rows_of_separate_unequal_classes(model, sizes, seed):
    X, truth = make_blobs(sizes, 5, random_state=seed)
    fitted = model().fit(X, draw_labels(truth, 10, seed))
    assert min((fitted.labels_ == truth).mean(), fitted.score(X, truth)) > 0.97


@pytest.mark.parametrize("model", [GFHF(), LGC(), FME(mu=0, gamma=1, label_weight=1e9)], ids=repr)
def test_a_left_out_label_that_nothing_else_reaches_is_not_right(model):
    X, piece = make_blobs(
        300,
        5,
        centers=100 * np.eye(10, 5) * np.arange(1, 11)[:, None] + 900 * np.arange(10)[:, None],
        random_state=0,
    )
    y = draw_labels(piece, 1, 0)
    model.fit(X, np.where(y < 0, -1, y % 2))
    assert model.loo_accuracy_ == 0
    assert len(model.label_issues_) == 0


def test_confidence_does_not_vanish_among_many_classes_of_one_label():
    X, truth = make_blobs(1000, 10, centers=100, cluster_std=0.7, random_state=0)
    assert FME().fit(X, draw_labels(truth, 1, 0)).confidence_.mean() > 0.49


def test_classes_are_not_merged_for_a_somewhat_cleaner_cut():
    """Two splits of Fashion-MNIST from 10 labels a class, 67% and 76% right."""
    merged = 0.0146, [7654, 6585, 17332, 9410, 1168, 1085, 115, 11112, 6652, 8887]
    even = 0.0270, [6931, 6750, 7131, 7453, 6918, 7404, 6821, 6776, 6951, 6865]
    losses = [
        rules.split_loss(cut, 1, np.array(sizes), np.full(10, 0.1), np.full(10, 10))
        for cut, sizes in (merged, even)
    ]
    assert losses[1] < losses[0] - 0.1
