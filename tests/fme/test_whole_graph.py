"""Left-out labels on the whole graph, which large problems use in place of the sample's."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import load_digits

from scalefme import FME, Labeller, knn_graph
from scalefme.fme.sources import whole_graph
from scalefme.fme.sources.manifold import standard_scores
from scalefme.fme.training import sample
from scripts.datasets import accuracy, draw_labels, shifted
from tests import oracles
from tests.samples import blobs, real

pytestmark = pytest.mark.filterwarnings("ignore:.*no better than chance")


@pytest.fixture
def retested(monkeypatch, configure):
    """Fit as if the rows were many. Gives the tested labels' scores about the mean row's."""
    configure(retested_rows=0)

    def run(X, y, **parameters):
        found, left_out_scores = SimpleNamespace(), whole_graph.left_out_scores

        def watch(training, scores):
            after = left_out_scores(training, scores)
            mean, deviation = training.typical.moments(scores.rows)
            found.before = ((scores.left_out - mean) / deviation)[training.sample.tested]
            found.after = ((after - mean) / deviation)[training.sample.tested]
            found.rows, found.setting = training.sample.tested_rows, scores.parameters
            return after

        monkeypatch.setattr(whole_graph, "left_out_scores", watch)
        FME(**parameters).fit(X, y)
        return found

    return run


def directions(scores):
    return scores / np.linalg.norm(scores, axis=1, keepdims=True)


def left_out_by_refitting(X, y, found):
    S, scores = knn_graph(X).to_scipy(), []
    setting = [found.setting[name] for name in ("mu_", "gamma_", "label_weight_")]
    for row in found.rows:
        F = oracles.fme(X, np.where(np.arange(len(y)) == row, -1, y), S, *setting)[0]
        scores.append((F[row] - F[y < 0].mean(axis=0), F[y < 0].std(axis=0)))
    return np.array(scores).swapaxes(0, 1)


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.slow
def test_with_a_fold_for_each_label_it_is_exact(
    retested, configure, anywhere, monkeypatch, partitions
):
    configure(partitions=partitions, batch_columns=3)
    centered = []

    def watch(left_out, without):  # the deviations without a label are only estimated
        centered.append(left_out - without.mean)
        return standard_scores(left_out, without)

    monkeypatch.setattr(whole_graph, "standard_scores", watch)
    X, y, _ = blobs(300, classes=4, labels=2, spread=0.6)
    found = retested(X, y)
    # One label has so little weight on its edges that it keeps the sample's scores.
    changed = (found.after != found.before).any(axis=1)
    assert changed.mean() == 7 / 8
    expected = directions(left_out_by_refitting(X, y, found)[0])
    oracles.assert_close(directions(centered[0]), expected[changed], 0.02)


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
    found = retested(X, y)
    assert len(found.rows) == min(50, most_tested)
    expected = directions(np.divide(*left_out_by_refitting(X, y, found)))
    old, new = (abs(directions(s) - expected).mean() for s in (found.before, found.after))
    assert new < min(0.07, old / 2)


def test_labels_on_islands_of_copies_keep_the_samples_scores(retested):
    X, y, _ = blobs(100, 30, labels=5, spread=0.3)
    X = np.tile(X, (11, 1)) + 0.01 * np.random.default_rng(0).normal(size=(1100, 30))
    found = retested(X, np.append(y, np.full(1000, -1)))
    np.testing.assert_array_equal(found.after, found.before)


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
