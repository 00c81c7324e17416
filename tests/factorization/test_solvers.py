"""Both solvers against the definitions."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse
from scipy.optimize import nnls
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from scalefme import CCF, CF, LCCF, LCF, NLCF, NMF, SLCF, knn_graph
from scalefme.engine import execution
from scalefme.io.store import reading
from tests.factorization import oracles
from tests.oracles import assert_close
from tests.samples import store

X, y, truth = oracles.positive_blobs()
FAMILY = [SLCF, CCF, LCF, CF, LCCF, NMF, NLCF]
MEAN_SQUARE = (X**2).sum(axis=1).mean()


@pytest.fixture
def seven_shards(configure):
    configure(shard_rows=20, partitions=3)


@pytest.mark.filterwarnings("ignore:alpha=10 gives")
@pytest.mark.parametrize(("alpha", "weight"), [(0, 0), (0.3, 0), (10, 0), (0.3, 2)])
@pytest.mark.slow
def test_mu_equals_the_literal_form(anywhere, seven_shards, alpha, weight):
    S = knn_graph(X, n_neighbors=5).to_scipy() if weight else None
    options = {"solver": "mu", "init": "random", "max_iter": 50, "tol": 0}
    model = SLCF(alpha=alpha, graph_weight=weight, **options).fit(X, y, graph=S)
    V, W = oracles.literal_updates(X, y, 3, alpha, 50, weight * MEAN_SQUARE, S)
    V, U = (V, W.T @ X) if alpha else oracles.at_unit_length(V, W.T @ X)
    assert_close(model.embedding_, V, 1e-11)
    assert_close(model.components_, U, 1e-11)


def test_multiplicative_nmf_equals_scikit_learn(anywhere, seven_shards):
    V, U = oracles.random_start(X, 4, free=True)
    peer = decomposition.NMF(4, init="custom", solver="mu", max_iter=50, tol=0)
    V, U = oracles.at_unit_length(peer.fit_transform(X, W=V, H=U), peer.components_)
    model = NMF(n_components=4, solver="mu", max_iter=50, tol=0).fit(X)
    assert_close(model.embedding_, V, 1e-11)
    assert_close(model.components_, U, 1e-11)


@pytest.mark.parametrize("kind", FAMILY)
@pytest.mark.parametrize(("solver", "weight"), [("cone", 0), ("cone", 3), ("mu", 0), ("mu", 3)])
def test_the_objective_is_the_definition_and_never_rises(seven_shards, kind, solver, weight):
    graph = knn_graph(X) if weight else None
    model = kind(n_components=4, solver=solver, graph_weight=weight, max_iter=30, tol=0)
    model.fit(X, y, graph=graph)
    V, U, S = model.embedding_, model.components_, graph and graph.to_scipy()
    expected = oracles.objective(X, V, U, model.alpha_, weight * MEAN_SQUARE, S)
    assert model.objective_[-1] == pytest.approx(expected, rel=1e-12)
    assert np.diff(model.objective_).max() <= 1e-12 * (X**2).sum()
    assert model.objective_[-1] < model.objective_[0]
    assert V.min() >= 0
    if kind in (NMF, NLCF):
        assert U.min() >= 0
        assert not hasattr(model, "concept_weights_")
    else:
        assert model.concept_weights_.min() >= 0
        assert_close(model.concept_weights_.T @ X, U, 1e-12)


@pytest.mark.filterwarnings("ignore:alpha=")
@pytest.mark.parametrize("solver", ["cone", "mu"])
@pytest.mark.parametrize("kind", FAMILY)
@given(
    n=st.integers(2, 12),
    d=st.integers(1, 4),
    k=st.integers(1, 7),
    weight=st.sampled_from([0, 0, 1]),
    signed=st.booleans(),
    seed=st.integers(0, 1000),
)
@pytest.mark.slow
def test_degenerate_problems_stay_finite_and_monotone(kind, solver, n, d, k, weight, signed, seed):
    rng = np.random.default_rng(seed)
    signed = signed and solver == "cone" and kind not in (NMF, NLCF)
    rows = (rng.random((n, d)) - signed / 2) * (rng.random((n, 1)) < 0.8) * (rng.random(d) < 0.8)
    rows, labels = rows[rng.integers(0, n, n)], rng.integers(-2, 2, n).clip(-1)
    S = sparse.csr_array(np.eye(n, k=1) + np.eye(n, k=-1)) if weight else None
    model = kind(n_components=k, solver=solver, graph_weight=weight, max_iter=15, tol=0)
    model.fit(rows, labels, graph=S)
    V, U, total = model.embedding_, model.components_, (rows**2).sum()
    assert all(np.isfinite(result).all() for result in (V, U, model.transform(rows)))
    assert np.diff(model.objective_).max() <= 1e-12 * total
    expected = oracles.objective(rows, V, U, model.alpha_, weight * total / n, S)
    assert abs(model.objective_[-1] - expected) <= 1e-9 * total


FORMS = {
    "shards": lambda path: X,
    "csr": lambda path: sparse.csr_array(X),
    "times 255": lambda path: 255 * X,
    "times 1e-200": lambda path: 1e-200 * X,
    "dask": lambda path: da.from_array(X, chunks=(33, 4)),
    "zarr": lambda path: store(path / "data.zarr", 17, X=X),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", [SLCF, NLCF])
@pytest.mark.slow
def test_the_form_of_x_has_no_effect(anywhere, configure, tmp_path, kind, form):
    model = kind(n_components=3, init="random", max_iter=12, tol=0)
    expected, clusters = model.fit(X, y).embedding_, model.labels_
    configure(shard_rows=20, partitions=3, memory_share=0)
    assert_close(model.fit(FORMS[form](tmp_path), y).embedding_, expected, 1e-9)
    np.testing.assert_array_equal(model.labels_, clusters)


@pytest.mark.parametrize("k", [3, 60])
@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.float32, 1), (np.float32, 1e-25)])
def test_narrow_types_give_the_float64_result(k, dtype, scale):
    pixels = np.round(100 * np.random.default_rng(0).random((300, 70)) ** 4)
    model = LCF(n_components=k, solver="mu", max_iter=20, tol=0)
    expected = model.fit(pixels).embedding_
    assert model.fit((scale * pixels).astype(dtype)).embedding_.dtype == np.float32
    assert_close(model.embedding_, expected, 1e-4)


def test_float32_keeps_the_digits_of_a_tiny_objective():
    rng = np.random.default_rng(0)
    rows = (rng.random((300, 3)) ** 3 @ rng.random((3, 20)) ** 3).astype(np.float32)
    model = NMF(n_components=3, max_iter=300, tol=0).fit(rows)
    residual = oracles.objective(rows, model.embedding_, model.components_, 0)
    assert residual < 1e-6 * (rows**2).sum()
    assert model.objective_[-1] == pytest.approx(residual, rel=1e-3)


def test_cone_beats_200_multiplicative_iterations_within_15():
    options = {"init": "random", "tol": 0}
    slow = SLCF(solver="mu", **options).fit(X, y)
    assert slow.n_iter_ == 200
    assert SLCF(max_iter=15, **options).fit(X, y).objective_[-1] < slow.objective_[-1]


def test_over_relaxation_halves_the_iterations_to_a_stationary_nmf(monkeypatch):
    X = load_digits().data
    fast = NMF(n_components=6, tol=1e-10).fit(X)
    V, U = fast.embedding_, fast.components_
    # At a minimum, each entry is 0 or its gradient is.
    gradient = V.T @ (V @ U - X) / (V**2).sum(axis=0)[:, None]
    assert np.abs(np.minimum(U, gradient)).max() < 1e-4
    monkeypatch.setattr("scalefme.constants.NMF_OVERRELAXATION", 1)
    assert 2 * fast.n_iter_ < NMF(n_components=6, tol=1e-10).fit(X).n_iter_


def test_many_concepts_lose_nothing_by_screening_their_candidates(monkeypatch):
    rows = np.random.default_rng(0).random((200, 60)) ** 4
    model = CF(n_components=50, max_iter=8, tol=0)
    screened = model.fit(rows).objective_
    assert (np.diff(screened) < 0).all()
    monkeypatch.setattr("scalefme.factorization.concepts._MOST_CANDIDATES", 150)
    assert screened[-1] < 1.01 * model.fit(rows).objective_[-1]


@pytest.mark.parametrize("offset", [0, 30])
@pytest.mark.parametrize("kind", [SLCF, NMF])
def test_transform_is_each_rows_nnls(anywhere, seven_shards, kind, offset):
    model = kind(n_components=5, max_iter=20, tol=0).fit(X + offset, y)
    new, U, alpha = oracles.positive_blobs(seed=1)[0] + offset, model.components_, model.alpha_
    R = (1 + alpha) * new @ U.T - alpha / 2 * ((new**2).sum(axis=1)[:, None] + (U**2).sum(axis=1))
    root = linalg.cholesky(U @ U.T)
    expected = [nnls(root, linalg.solve_triangular(root, r, trans="T"))[0] for r in R]
    assert_close(model.transform(new), expected, 1e-6)
    assert_close(model.transform(X + offset)[y < 0], model.embedding_[y < 0], 1e-6)


def test_concepts_of_unit_rows_have_unit_length():
    model = SLCF(alpha=0.3, tol=1e-7).fit(X / np.linalg.norm(X, axis=1, keepdims=True), y)
    assert_close(np.linalg.norm(model.components_, axis=1), np.ones(3), 1e-2)


@pytest.mark.parametrize("solver", ["cone", "mu"])
def test_stopping_early_warns(solver):
    with pytest.warns(ConvergenceWarning, match="after 7 iterations"):
        LCF(n_components=5, solver=solver, max_iter=7).fit(X)


@pytest.mark.parametrize(
    ("model", "passes"),
    [(SLCF(), 1), (SLCF(solver="mu"), 2), (NMF(), 1), (NMF(solver="mu"), 1)],
    ids=str,
)
def test_reads_of_x_and_waits(tmp_path, monkeypatch, configure, model, passes):
    configure(shard_rows=20, partitions=7, memory_share=0)
    data, rows, waits = store(tmp_path / "data.zarr", 20, X=X), [], []
    read, run = reading.StoredMatrix.read, execution._Submission.run_locally
    monkeypatch.setattr(
        reading.StoredMatrix, "read", lambda self, a, b: rows.append(b - a) or read(self, a, b)
    )
    monkeypatch.setattr(
        execution._Submission, "run_locally", lambda *args: waits.append(1) or run(*args)
    )
    monkeypatch.setattr(
        "scalefme.engine.progress.Meter.iterated", lambda *_: seen.append(len(waits))
    )
    seen = []
    model.set_params(max_iter=10, tol=0).fit(data, y)
    # The check, the start and the last pass. After mu, one more finds the centres for `predict`.
    assert sum(rows) == (3 + (model.solver == "mu") + 10 * passes) * len(X)
    assert np.diff(seen).tolist() == [1] * 9
