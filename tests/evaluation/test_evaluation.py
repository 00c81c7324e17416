from itertools import permutations

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

from scalefme.engine.tasks import Blocks
from scalefme.evaluation import clustering_accuracy, nmi
from scalefme.evaluation.kmeans import kmeans, nearest_centers
from tests.oracles import assert_close
from tests.samples import blobs, store


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=1, max_size=40))
def test_scores_match_brute_force_and_scikit_learn(pairs):
    truth, found = np.array(pairs).T
    best = max(np.mean(np.array(names)[found] == truth) for names in permutations(range(5)))
    assert clustering_accuracy(truth, found) == pytest.approx(best)
    expected = normalized_mutual_info_score(truth, found, average_method="max")
    assert nmi(truth, found) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("score", [clustering_accuracy, nmi])
def test_scores_out_of_core(anywhere, tmp_path, score):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 4, 1000)
    found = np.where(rng.random(1000) < 0.6, 3 - truth, rng.integers(0, 6, 1000))
    stored = store(tmp_path / "truth.zarr", 70, y=np.array(list("abcd"))[truth])
    assert score(stored, da.from_array(found, 300)) == pytest.approx(score(truth, found))


def test_unlabelled_rows_and_bad_input():
    assert clustering_accuracy([0, 0, 1, -1, -1], [5, 5, 2, 5, 2]) == 1
    assert clustering_accuracy([0, 0, 1, 1], [5, 5, -1, -1]) == 0.5
    with pytest.raises(ValueError, match="different lengths: 2 and 3"):
        nmi([0, 1], [0, 1, 1])


def cut(points, count):
    rows = np.array_split(np.arange(len(points)), count)
    return Blocks({"points": points[at], "row": at} for at in rows)


def test_kmeans_is_as_good_as_scikit_learns_whatever_the_partitions(anywhere):
    points = blobs(20_000, 4, classes=8, spread=2)[0]
    centers = kmeans(cut(points, 7), 8, 0)
    inertia = ((points - centers[nearest_centers(points, centers)]) ** 2).sum()
    assert inertia < 1.0005 * KMeans(8, n_init=20, random_state=0).fit(points).inertia_
    assert_close(kmeans(cut(points, 1), 8, 0), centers, 1e-10)


def test_kmeans_finds_a_distant_cluster_of_three_rows():
    points = np.random.default_rng(0).normal(size=(200_000, 2))
    points[-3:] += 1000
    assert np.sort(kmeans(cut(points, 3), 2, 0)[:, 0]) == pytest.approx([0, 1000], abs=2)


def test_kmeans_on_fewer_distinct_points_than_clusters():
    assert_close(kmeans(cut(np.tile(np.eye(2), (9, 1)), 3), 5, 0), [[0, 1], [1, 0]], 1e-12)
