import numpy as np
import pytest
from scipy import linalg, sparse
from sklearn import datasets, decomposition, discriminant_analysis, manifold
from sklearn.exceptions import ConvergenceWarning

from scalefme import FMEU, LPP, SDA, GraphEmbedding, SpectralRegression, knn_graph
from tests import oracles
from tests.oracles import assert_close, assert_same_columns, assert_same_span
from tests.samples import blobs, real, sparse_blobs

TIGHT = {"tol": 1e-10, "max_iter": 3000}


@pytest.mark.parametrize("mu", [0, 1e-3, 1, 100])
def test_fmeu_matches_dense(data, mu):
    X, _, S = data
    model = FMEU(n_components=4, mu=mu, gamma=0.5, **TIGHT).fit(X)
    A = oracles.laplacian(S) + oracles.flexible_term(X, mu, 0.5)
    values, F = oracles.lowest(A, oracles.centering(len(A)), 4)
    assert_close(model.eigenvalues_, values)
    assert_same_columns(model.embedding_, F)
    W, b = oracles.ridge_map(X, model.embedding_, 2)
    assert_close(model.coef_.T, W)
    assert_close(model.transform(X), oracles.dense(X) @ W + b)
    assert_close(model.residual_ + model.transform(X), model.embedding_)


@pytest.mark.parametrize("wide", [4096, 4])
@pytest.mark.slow
def test_fmeu_on_a_cluster(client, configure, wide):
    configure(partitions=2, shard_rows=50, wide=wide, checkpoint_iterations=4)
    X, _, _ = blobs(spread=0.7)
    model = FMEU(n_components=3, mu=1, gamma=0.5, **TIGHT).fit(X)
    A = oracles.laplacian(knn_graph(X).to_scipy()) + oracles.flexible_term(X, 1, 0.5)
    assert_same_columns(model.embedding_, oracles.lowest(A, oracles.centering(len(A)), 3)[1])


def class_graphs(truth):
    same = (truth[:, None] == truth) & ~np.eye(len(truth), dtype=bool)
    return sparse.csr_array(same * 1.0), sparse.csr_array((truth[:, None] != truth) * 1.0)


def test_class_graphs_make_it_supervised(data):
    X = data[0]
    within, between = class_graphs(blobs()[2])
    model = FMEU(mu=1, gamma=0.5, **TIGHT).fit(X, graph=within, constraint=between)
    V = oracles.laplacian(between)
    values, F = oracles.lowest(oracles.laplacian(within) + oracles.flexible_term(X, 1, 0.5), V, 2)
    assert_close(model.eigenvalues_, values)
    assert_same_columns(model.embedding_, F)


def test_constraint_of_low_rank():
    X, _, _ = blobs()
    V = sparse.csr_array(([1.0] * 4, ([0, 5, 5, 9], [5, 0, 9, 5])), shape=(len(X), len(X)))
    model = FMEU(mu=1, gamma=1, **TIGHT).fit(X, constraint=V)
    A = oracles.laplacian(knn_graph(X).to_scipy()) + oracles.flexible_term(X, 1, 1)
    assert_same_columns(model.embedding_, oracles.lowest(A, oracles.laplacian(V), 2)[1])
    with pytest.raises(ValueError, match=r"Too many components.*only 2"):
        FMEU(n_components=3).fit(X, constraint=V)


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_fmeu_defaults_are_free_of_units(factor):
    X, _, _ = blobs(spread=0.7)
    S = knn_graph(X).to_scipy()
    scaled = FMEU(**TIGHT).fit(X * factor + 1e3, graph=S * factor)
    assert_close(scaled.embedding_, FMEU(**TIGHT).fit(X, graph=S).embedding_)


def test_fmeu_tends_to_spectral_regression_and_to_linear_embedding():
    X, _, _ = blobs(spread=0.7)
    regression = SpectralRegression(n_components=3, ridge=2, **TIGHT).fit(X)
    M, H = oracles.laplacian(knn_graph(X).to_scipy()), oracles.centering(len(X))
    assert_same_columns(regression.embedding_, oracles.lowest(M, H, 3)[1])
    assert_close(regression.coef_.T, oracles.ridge_map(X, regression.embedding_, 2)[0])
    loose = FMEU(n_components=3, mu=1e-8, gamma=0.5, **TIGHT).fit(X)
    assert_close(loose.embedding_, regression.embedding_)
    assert_close(loose.coef_, regression.coef_)
    stiff = FMEU(n_components=3, mu=1e-3, gamma=1e9, tol=1e-8).fit(X)
    W = linalg.eigh(X.T @ M @ X + 1e-3 * np.eye(X.shape[1]), X.T @ H @ X)[1][:, :3]
    assert_same_columns(stiff.coef_.T, W, 1e-4)


def test_lpp_matches_dense(data):
    X, _, S = data
    model = LPP(n_components=3, ridge=0.1, **TIGHT).fit(X)
    X, degree = oracles.dense(X), S.sum(axis=1)
    X = X - degree @ X / degree.sum()
    A = X.T @ oracles.laplacian(S) @ X + 0.1 * np.eye(X.shape[1])
    values, W = linalg.eigh(A, X.T * degree @ X, subset_by_index=(0, 2))
    assert_close(model.eigenvalues_, values)
    assert_same_columns(model.embedding_, X @ W)


def test_sda_matches_dense(data):
    X, y, S = data
    model = SDA(ridge=0.1, smoothness=0.3, **TIGHT).fit(X, y)
    between, total = oracles.scatters(X, y)
    X = oracles.dense(X)
    values, W = linalg.eigh(
        between, total + 0.3 * X.T @ oracles.laplacian(S) @ X + 0.1 * np.eye(X.shape[1])
    )
    assert_close(model.eigenvalues_, values[:-3:-1])
    assert_same_columns(model.coef_.T, W[:, :-3:-1])


def test_pca_matches_scikit_learn(data):
    X = data[0]
    model = GraphEmbedding(kind="pca", n_components=3, **TIGHT).fit(X)
    peer = decomposition.PCA(3, svd_solver="full").fit(oracles.dense(X))
    assert_close(model.eigenvalues_, peer.explained_variance_)
    assert_same_columns(model.embedding_, peer.transform(oracles.dense(X)))


def test_lda_matches_scikit_learn(data):
    X, y, _ = data
    model = GraphEmbedding(kind="lda", ridge=0, **TIGHT).fit(X, y)
    peer = discriminant_analysis.LinearDiscriminantAnalysis().fit(
        oracles.dense(X)[y >= 0], y[y >= 0]
    )
    ours, theirs = model.embedding_, peer.transform(oracles.dense(X))
    assert_same_columns(ours / ours.std(axis=0), theirs / theirs.std(axis=0))


def test_laplacian_eigenmaps_match_scikit_learn(data):
    X, _, S = data
    model = GraphEmbedding(n_components=3, **TIGHT).fit(X)
    assert_same_columns(
        model.embedding_, manifold.spectral_embedding(S.toarray(), n_components=3, random_state=0)
    )


def test_lle_matches_scikit_learn(data):
    X = data[0] if not sparse.issparse(data[0]) else sparse_blobs(spread=0.5)[0]
    peer = manifold.LocallyLinearEmbedding(n_neighbors=10, eigen_solver="dense").fit(
        oracles.dense(X)
    )
    assert_same_columns(
        GraphEmbedding(kind="lle", **TIGHT).fit(X).embedding_, peer.embedding_, 1e-5
    )


def test_lle_unrolls_a_swiss_roll_at_its_defaults():
    X, _ = datasets.make_swiss_roll(800, random_state=0)
    peer = manifold.LocallyLinearEmbedding(n_neighbors=10, eigen_solver="dense").fit(X)
    assert_same_span(GraphEmbedding(kind="lle").fit(X).embedding_, peer.embedding_, 0.01)


def test_linear_lle_matches_dense(anywhere, configure):
    configure(partitions=2, shard_rows=70)
    X, _, _ = blobs(spread=0.7)
    R = np.zeros((len(X), len(X)))
    for row, neighbors in enumerate(knn_graph(X).neighbors):
        gram = (X[neighbors] - X[row]) @ (X[neighbors] - X[row]).T
        weights = np.linalg.solve(gram + 1e-3 * np.trace(gram) * np.eye(10), np.ones(10))
        R[row, neighbors] = weights / weights.sum()
    errors, Xc = X - R @ X, X - X.mean(axis=0)
    W = linalg.eigh(errors.T @ errors, Xc.T @ Xc, subset_by_index=(0, 1))[1]
    assert_same_columns(GraphEmbedding(kind="lle", linear=True).fit(X).embedding_, Xc @ W)


@pytest.mark.parametrize("partitions", [1, 3])
def test_isomap_matches_scikit_learn(anywhere, configure, partitions):
    configure(partitions=partitions, shard_rows=70, checkpoint_iterations=2)
    X, _ = datasets.make_s_curve(300, random_state=0)
    expected = manifold.Isomap(n_neighbors=10, eigen_solver="dense").fit_transform(X)
    assert_same_columns(GraphEmbedding(kind="isomap").fit(X).embedding_, expected)
    W, b = oracles.ridge_map(X, expected, 1)
    assert_same_columns(
        GraphEmbedding(kind="isomap", linear=True, ridge=1).fit(X).embedding_, X @ W + b
    )


def test_landmarks_approximate_isomap():
    X, _ = datasets.make_s_curve(2500, random_state=0)
    expected = manifold.Isomap(n_neighbors=10).fit_transform(X)
    assert_same_span(GraphEmbedding(kind="isomap").fit(X).embedding_, expected, 0.05)


def five_islands():
    X, _, truth = blobs(n=200, classes=5, spread=100)
    return X, truth


def test_isomap_refuses_a_disconnected_graph():
    with pytest.raises(ValueError, match="160 of 200 rows have no path"):
        GraphEmbedding(kind="isomap").fit(five_islands()[0])


@pytest.mark.parametrize("count", [2, 4, 6])
def test_five_components(count):
    X, _ = five_islands()
    model = FMEU(n_components=count, mu=0).fit(X)
    M = oracles.laplacian(knn_graph(X).to_scipy())
    np.testing.assert_allclose(model.eigenvalues_, np.linalg.eigvalsh(M)[1 : count + 1], atol=1e-7)
    assert_close(model.embedding_.T @ model.embedding_, np.eye(count))
    assert abs(model.embedding_.mean(axis=0)).max() < 1e-9


@pytest.mark.parametrize("count", [1, 3, 7])
def test_eight_rows(count):
    X = np.random.default_rng(0).normal(size=(8, 3))
    model = FMEU(n_components=count, mu=1, gamma=1, **TIGHT).fit(X)
    A = oracles.laplacian(knn_graph(X).to_scipy()) + oracles.flexible_term(X, 1, 1)
    assert_same_columns(model.embedding_, oracles.lowest(A, oracles.centering(8), count)[1])


@pytest.mark.parametrize("limits", [{"tol": 1e-17}, {"max_iter": 3}])
def test_unconverged_result_warns_and_is_usable(limits):
    X, _, _ = blobs(spread=0.7)
    with pytest.warns(ConvergenceWarning, match="LOBPCG stopped"):
        model = FMEU(**limits).fit(X)
    assert model.n_iter_ < 200
    A = oracles.laplacian(knn_graph(X).to_scipy()) + oracles.flexible_term(
        X, model.mu_, model.gamma_
    )
    F, lowest = model.embedding_, oracles.lowest(A, oracles.centering(len(A)), 2)[0]
    assert_close(F.T @ F, np.eye(2), 1e-10)
    assert_close(F.T @ A @ F, np.diag(model.eigenvalues_), 1e-10)
    assert_close(model.eigenvalues_, lowest, 1e-10 if "tol" in limits else 0.2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_tolerance_at_rounding_level():
    X, _, _ = blobs(spread=0.7)
    assert_close(FMEU(tol=1e-15).fit(X).embedding_, FMEU(**TIGHT).fit(X).embedding_, 1e-8)


@pytest.mark.parametrize(
    "model",
    [
        FMEU(n_components=240),
        LPP(n_components=9),
        SDA(n_components=3),
        GraphEmbedding(kind="pca", n_components=9),
    ],
    ids=repr,
)
def test_too_many_components(model):
    X, y, _ = blobs()
    with pytest.raises(ValueError, match="Too many components"):
        model.fit(X, y)


@pytest.mark.slow
def test_iterations_on_fashion_mnist():
    X, _ = real("fashion")
    assert FMEU(n_components=10, tol=1e-4).fit(X).n_iter_ <= 25


def test_components_that_only_tell_pieces_apart_are_pointed_out():
    with pytest.warns(UserWarning, match="2 of the 3 components"):
        SpectralRegression(n_components=3).fit(blobs(spread=50)[0])


@pytest.mark.filterwarnings("ignore:LOBPCG stopped")
@pytest.mark.parametrize("seed", range(3))
def test_a_tolerance_below_rounding_keeps_the_right_vectors(seed):
    X, _, _ = blobs(spread=0.7)
    M, H = oracles.laplacian(knn_graph(X).to_scipy()), oracles.centering(len(X))
    expected = linalg.eigvalsh(X.T @ M @ X + 1e-3 * np.eye(X.shape[1]), X.T @ H @ X)[:3]
    stiff = FMEU(n_components=3, mu=1e-3, gamma=1e9, tol=1e-11, max_iter=40, random_state=seed)
    assert_close(stiff.fit(X).eigenvalues_, expected, 1e-4)
