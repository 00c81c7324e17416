"""Left-out labels on the whole graph, which large problems use in place of the sample's."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from scalefme import FME, Labeller, knn_graph
from scalefme.fme import fit
from scalefme.fme.tuning import sample, whole_graph
from scripts.datasets import accuracy, draw_labels, shifted
from tests import oracles
from tests.samples import blobs, real

pytestmark = pytest.mark.filterwarnings("ignore:.*no better than chance")


@pytest.fixture
def retested(monkeypatch, configure):
    """Fit as if the rows were many. Gives the tuning before and after."""
    configure(retested_rows=0)

    def run(X, y, **parameters):
        seen = []

        def watch(*arguments):
            seen.extend([arguments[4], whole_graph.retest_on_whole_graph(*arguments)])
            return seen[1]

        monkeypatch.setattr(fit, "retest_on_whole_graph", watch)
        FME(**parameters).fit(X, y)
        return seen

    return run


def directions(scores):
    return scores / np.linalg.norm(scores, axis=1, keepdims=True)


def left_out_by_refitting(X, y, tuning):
    S, setting, found = knn_graph(X).to_scipy(), tuning.settings[0], []
    for row in tuning.left_out.rows:
        others = np.where(np.arange(len(y)) == row, -1, y)
        F = oracles.fme(X, others, S, setting["mu_"], setting["gamma_"], setting["label_weight_"])[
            0
        ]
        found.append(F[row] - F[y < 0].mean(axis=0))
    return np.array(found)


@pytest.mark.parametrize("partitions", [1, 3])
def test_with_a_fold_for_each_label_it_is_exact(retested, configure, anywhere, partitions):
    configure(partitions=partitions, batch_columns=3)
    X, y, _ = blobs(300, classes=4, labels=2, spread=0.6)
    before, after = retested(X, y)
    # One label has so little weight on its edges that it keeps the sample's scores.
    told = (after.left_out.scores[0] != before.left_out.scores[0]).any(axis=1)
    assert told.mean() == after.left_out.on_whole_graph == 7 / 8
    expected = directions(left_out_by_refitting(X, y, after))
    oracles.assert_close(directions(after.left_out.scores[0])[told], expected[told], 0.02)


@pytest.mark.parametrize("most_tested", [1000, 30])
def test_it_is_nearer_the_truth_than_a_samples(retested, monkeypatch, most_tested):
    for name, size in {
        "WHOLE_UP_TO": 200,
        "_ROWS": 150,
        "_LEAST_UNLABELLED": 50,
        "_LABELS": most_tested,
    }.items():
        monkeypatch.setattr(sample, name, size)
    X, y, _ = blobs(600, classes=5, labels=10, spread=0.6)
    before, after = retested(X, y)
    assert len(after.left_out.rows) == min(50, most_tested)
    expected = directions(left_out_by_refitting(X, y, after))
    old, new = (abs(directions(t.left_out.scores[0]) - expected).mean() for t in (before, after))
    assert new < min(0.07, old / 2)
    np.testing.assert_array_equal(after.left_out.scores[4:], before.left_out.scores[4:])


def test_labels_on_islands_of_copies_keep_the_samples_scores(retested):
    X, y, _ = blobs(100, 30, labels=5, spread=0.3)
    X = np.tile(X, (11, 1)) + 0.01 * np.random.default_rng(0).normal(size=(1100, 30))
    before, after = retested(X, np.append(y, np.full(1000, -1)))
    assert after.left_out.on_whole_graph == 0
    np.testing.assert_array_equal(after.left_out.scores, before.left_out.scores)


def test_a_round_of_labelling_agrees_with_a_fit(configure, tmp_path):
    configure(retested_rows=0)
    X, truth = load_digits(return_X_y=True)
    y = draw_labels(truth, 4, 0)
    loop, model = Labeller(X), FME(workdir=tmp_path).fit(X, y)
    loop.teach({row: y[row] for row in np.flatnonzero(y >= 0)})
    assert np.mean(loop.labels_ == model.labels_) > 0.995
    assert accuracy(model.labels_, truth, y) > 93


@pytest.mark.slow
def test_the_default_keeps_up_with_the_graph_on_shifted_images():
    pixels, truth = (array[:6000] for array in real("fashion"))
    X, y = shifted(pixels), np.append(draw_labels(truth, 10, 1), np.full(24 * 6000, -1))
    graph, truth = knn_graph(X), np.tile(truth, 25)
    default = FME().fit(X, y, graph=graph)
    alone = FME(mu=1e-5 / default.gamma_, gamma=default.gamma_).fit(X, y, graph=graph)
    assert accuracy(default.labels_, truth, y) > max(70, accuracy(alone.labels_, truth, y) - 1.5)


def test_classes_with_a_lone_label_do_not_vouch_for_the_graph(retested):
    X, y, truth = blobs(600, classes=4, labels=1, spread=0.6)
    y[np.flatnonzero(truth == 0)[:2]] = 0
    assert retested(X, y, weights="binary")[1].left_out.on_whole_graph == 1 / 4
