import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

import scalefme
from scalefme import knn_graph
from scalefme.graph.search.cells import MOST_COPIES
from scalefme.graph.search.grid import GRID_SIDES, line_sizes, lines_through
from tests.oracles import assert_close, dense
from tests.samples import blobs, real, sheet, sparse_blobs, store


def distances_between(X, metric="euclidean"):
    distances = cdist(dense(X), dense(X), metric)
    np.fill_diagonal(distances, np.inf)
    return distances


def assert_exact(graph, X, metric="euclidean"):
    """Compared by distance, since ties may fall either way."""
    distances, neighbors = distances_between(X, metric), np.asarray(graph.neighbors)
    expected = np.sort(distances, axis=1)[:, : neighbors.shape[1]]
    np.testing.assert_allclose(
        np.take_along_axis(distances, neighbors, 1), expected, rtol=1e-4, atol=1e-12
    )
    assert (np.diff(np.sort(neighbors), axis=1) > 0).all()


def true_recall(graph, X, rows=1000):
    chosen = np.random.default_rng(1).choice(X.shape[0], rows, replace=False)
    truth = NearestNeighbors(n_neighbors=11).fit(X).kneighbors(X[chosen], return_distance=False)
    found = np.asarray(graph.neighbors)[chosen]
    return (found[:, :, None] == truth[:, None, :]).any(axis=2).mean()


def n_cells(graph):
    return len(graph._ordered.cells["centers"])


@given(st.integers(2, 700), st.integers(1, 20), st.integers(1, 12), st.booleans())
def test_small_input_is_exact(n, d, k, ties):
    X = np.random.default_rng(n).normal(size=(n, d))
    X = X.round() if ties else X
    graph = knn_graph(X, n_neighbors=k)
    assert graph.neighbors.shape == (n, min(k, n - 1))
    assert graph.recall == 1
    assert_exact(graph, X)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("make", [blobs, sparse_blobs])
def test_metrics(anywhere, configure, make, metric):
    configure(shard_rows=79)
    X = make()[0]
    assert_exact(knn_graph(X, metric=metric), X, metric)


@pytest.mark.parametrize("as_given", [np.asarray, sparse.csr_array])
def test_zero_rows_attract_nobody_under_cosine(as_given):
    X = np.random.default_rng(0).normal(size=(100, 300))
    X[:3] = 0
    assert knn_graph(as_given(X), metric="cosine", n_neighbors=5).neighbors[3:].min() >= 3


@pytest.mark.parametrize(
    ("weights", "t"),
    [("mutual", None), ("local", None), ("heat", None), ("heat", 3.0), ("binary", None)],
)
def test_weights_follow_their_definitions(configure, weights, t):
    configure(shard_rows=50)
    X = blobs()[0]
    squares = distances_between(X) ** 2
    last = np.sort(squares, axis=1)[:, 9:10]
    edges = squares <= last
    if weights == "mutual":
        directed = edges * np.exp(-8 * squares / last)
        directed /= np.sqrt(directed.sum(axis=1, keepdims=True))
        expected = (directed + directed.T) / 8 + 0.75 * np.sqrt(directed * directed.T)
        expected /= expected.sum(axis=1).mean()
    elif weights == "local":
        directed = edges * np.exp(-4 * squares / last)
        expected = (directed + directed.T) / 2
    else:
        directed = edges * (
            np.exp(-squares / (t or squares[edges].mean())) if weights == "heat" else 1
        )
        expected = np.maximum(directed, directed.T)
    if weights != "heat":
        expected = expected.astype(np.float32)
    assert_close(knn_graph(X, weights=weights, t=t).to_scipy().toarray(), expected, 1e-12)


@pytest.mark.parametrize("change", ["small", "large", "tiny", "offset", "outlier", "far apart"])
def test_awkward_units(change):
    X, _, truth = blobs()
    X = {
        "small": X * 1e-3,
        "large": X * 1e3,
        "tiny": X * 1e-25,
        "offset": X + 1e8,
        "outlier": np.vstack([X, np.full((1, 8), 1e5)]),
        "far apart": X + 1e5 * truth[:, None],
    }[change]
    assert_exact(knn_graph(X), X)


@pytest.mark.parametrize("method", ["exact", "nndescent"])
def test_cells(anywhere, configure, method):
    configure(cell_rows=2500, shard_rows=1999)
    X = sheet(10_000) * 1e-3 + 1e8
    graph = knn_graph(X, method=method)
    recall = true_recall(graph, X - 1e8)
    assert n_cells(graph) >= 4
    assert recall >= 0.98
    assert graph.recall == pytest.approx(recall, abs=0.015)
    S = graph.to_scipy()
    assert (S != S.T).nnz == 0
    assert (S[np.arange(10_000), graph.neighbors[:, 0]] > 0).all()


def test_sparse_cells(configure):
    configure(cell_rows=1500)
    X = sparse.csr_array(np.maximum(sheet(4000, d=100) - 0.6, 0))
    graph = knn_graph(X)
    assert n_cells(graph) >= 4
    assert true_recall(graph, X) >= 0.98


def test_graph_does_not_depend_on_the_chunks(configure, tmp_path):
    configure(cell_rows=1500)
    X = sheet(4003)
    expected = knn_graph(X).to_scipy()
    configure(shard_rows=1000)
    for source in (X, da.from_array(X, chunks=(500, 5)), store(tmp_path / "d.zarr", 400, X=X)):
        assert abs(knn_graph(source).to_scipy() - expected).max() < 1e-12


@pytest.mark.parametrize("q", GRID_SIDES)
def test_two_rows_share_one_line_of_the_grid_unless_on_one_point(q):
    lines = lines_through(np.arange(2 * q * q), q)
    shared = (lines[:, None, :, None] == lines[None, :, None, :]).sum(axis=(2, 3))
    np.testing.assert_array_equal(shared, 1 + q * np.tile(np.eye(q * q), (2, 2)))
    np.testing.assert_array_equal(np.bincount(lines.ravel()), line_sizes(len(lines), q))
    assert lines.shape[1] <= MOST_COPIES


@pytest.mark.parametrize(("cell_rows", "as_given"), [(300, np.asarray), (500, sparse.csr_array)])
def test_data_that_no_cut_suits_is_exact(anywhere, configure, cell_rows, as_given):
    configure(cell_rows=cell_rows, shard_rows=777)
    X = np.random.default_rng(0).normal(size=(2003, 200))
    X = as_given(X * (X > 1))
    graph = knn_graph(X)
    assert graph.recall == 1
    assert_exact(graph, X)


def test_low_recall_is_measured_and_warns(configure):
    configure(cell_rows=150)
    X = np.random.default_rng(0).normal(size=(4000, 100))
    with pytest.warns(UserWarning, match="true neighbours"):
        graph = knn_graph(X)
    assert graph.recall == pytest.approx(true_recall(graph, X), abs=0.05)


@pytest.mark.parametrize(("copies", "method"), [(50, "exact"), (50, "nndescent"), (3000, "exact")])
def test_duplicates_over_shards(configure, copies, method):
    configure(cell_rows=1000, shard_rows=700)
    X = sheet(6000)
    same = np.arange(0, 6000, 6000 // copies)
    X[same] = X[0]
    graph = knn_graph(X, method=method)
    assert np.isin(graph.neighbors[same], same).all()
    assert (graph.neighbors != np.arange(6000)[:, None]).all()
    assert np.isfinite(graph.to_scipy().data).all()
    assert graph.recall >= 0.97


def test_save_and_load(anywhere, configure, tmp_path):
    configure(cell_rows=800, shard_rows=333)
    graph = knn_graph(sheet(2000))
    graph.save(tmp_path / "graph.zarr")
    loaded = scalefme.load(tmp_path / "graph.zarr")
    assert (loaded.to_scipy() != graph.to_scipy()).nnz == 0
    np.testing.assert_array_equal(loaded.neighbors, graph.neighbors)
    assert loaded.recall == graph.recall


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_neighbors": 0},
        {"n_neighbors": 2.5},
        {"metric": "l1"},
        {"weights": "x"},
        {"t": 1.0},
        {"method": "hnsw"},
    ],
    ids=str,
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=f"^{next(iter(parameters))} "):
        knn_graph(blobs()[0], **parameters)


@pytest.mark.parametrize("method", ["auto", "nndescent"])
@pytest.mark.slow
def test_recall_on_fashion_mnist(method):
    X, _ = real("fashion")
    graph = knn_graph(X, method=method)
    assert n_cells(graph) >= 4
    assert true_recall(graph, X.astype(np.float32)) >= 0.98
