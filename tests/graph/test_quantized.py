import numpy as np
import pytest
from scipy.spatial.distance import cdist

from scalefme import knn_graph
from scalefme.graph.search.quantized import quantized_candidates
from scalefme.kernels.lanes import HAS_BYTE_PRODUCTS, HAS_WORD_PRODUCTS
from tests.samples import sheet

pytestmark = pytest.mark.skipif(
    not (HAS_BYTE_PRODUCTS or HAS_WORD_PRODUCTS), reason="Needs AVX-512 VNNI, or only AVX2."
)


@pytest.mark.parametrize("width", [128, 131, 400])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-25, 0), (1, 1e8)])
def test_candidates_hold_the_true_neighbours(width, scale, offset):
    X = np.random.default_rng(0).normal(size=(700, width))
    true = np.argsort(cdist(X, X))[:, 1:11]
    candidates = quantized_candidates(X * scale + offset, 10, 13)
    assert (true[:, :, None] == candidates[:, None, :]).any(axis=2).mean() > 0.999


def test_an_outlier_that_would_blur_the_other_rows_is_noticed(configure):
    X = sheet(3000, 128)
    X[0] = 1e5
    assert quantized_candidates(X, 10, 13) is None
    configure(cell_rows=1500)
    assert knn_graph(X).recall > 0.97


@pytest.mark.parametrize("width", [128, 2048])
def test_the_largest_sums_do_not_overflow(width):
    rng = np.random.default_rng(0)
    X = np.repeat([[-1.0], [1.0]], 30, axis=0) * np.where(rng.random((60, width)) < 0.02, 0, 1)
    squares = cdist(X, X, "sqeuclidean")
    found = np.take_along_axis(squares, quantized_candidates(X, 29, 29), 1)
    np.testing.assert_array_equal(np.sort(found), np.sort(squares)[:, 1:30])


def test_extra_squares_count_as_distance():
    rng = np.random.default_rng(0)
    X, extra = rng.normal(size=(300, 128)), rng.uniform(0, 100, 300)
    true = np.argsort(cdist(X, X, "sqeuclidean") + extra + 1e9 * np.eye(300))[:, :10]
    candidates = quantized_candidates(X, 10, 13, extra)
    assert (true[:, :, None] == candidates[:, None, :]).any(axis=2).mean() > 0.999


def test_spikes_that_would_reorder_equally_far_neighbours_are_noticed():
    X = np.random.default_rng(1).normal(size=(600, 700))
    X[::50, 3] = 140
    true = np.argsort(cdist(X, X))[:, 1:11]
    found = quantized_candidates(X, 10, 13)
    assert found is None or (true[:, :, None] == found[:, None, :]).any(axis=2).mean() > 0.99
