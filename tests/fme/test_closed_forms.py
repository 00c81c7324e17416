"""The classifiers against dense oracles and scikit-learn, and the limits that join them."""

from functools import partial

import numpy as np
import pytest
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.semi_supervised import LabelPropagation, LabelSpreading

from scalefme import FME, GFHF, LGC, LapRLS, knn_graph
from scalefme.core.inputs import read_input
from scalefme.core.layout import place_labels, restore_order
from scalefme.engine.job import Job
from scalefme.engine.tables import named
from scalefme.engine.tasks import fuse_blocks
from scalefme.fme.problem import prepare_problem
from scalefme.fme.solve.propagation import propagate
from scalefme.io.opening import open_labels, open_source
from scripts.datasets import draw_labels
from tests import oracles
from tests.oracles import assert_close
from tests.samples import blobs, real, sheet, sparse_blobs, store

TIGHT = {"tol": 1e-11, "max_iter": 3000}
BETAS = [1e-4, 1e-2, 1, 100]


def assert_matches(model, F, W, b):
    assert_close(model.embedding_, F)
    assert_close(model.coef_.T, W)
    assert_close(model.intercept_, b)


@pytest.mark.parametrize("beta", BETAS)
def test_fme_matches_dense(data, beta):
    X, y, S = data
    model = FME(mu=beta / 0.5, gamma=0.5, **TIGHT).fit(X, y)
    F, W, b = oracles.fme(X, y, S, beta / 0.5, 0.5)
    assert_matches(model, F, W, b)
    assert_close(model.transform(X), oracles.dense(X) @ W + b)
    assert_close(model.residual_, F - oracles.dense(X) @ W - b)


@pytest.mark.parametrize("beta", [1e-7, 1e-5])
def test_iterations_without_a_weak_linear_term_reach_the_closed_form(anywhere, beta):
    X, y, _ = blobs()
    X = np.hstack([X, np.random.default_rng(0).normal(size=(len(X), 130)) / 10])
    model = FME(mu=beta, gamma=1, **TIGHT).fit(X, y)
    assert_matches(model, *oracles.fme(X, y, knn_graph(X).to_scipy(), beta, 1))


@pytest.mark.parametrize(
    "beta", [pytest.param(b, marks=[pytest.mark.slow] * (b in (1e-4, 1))) for b in BETAS]
)
@pytest.mark.parametrize(
    ("make", "chunk", "sizes"),
    [
        (blobs, 79, {"partitions": 2}),
        (blobs, 17, {"partitions": 3, "memory_share": 0, "batch_columns": 2}),
        (sparse_blobs, 50, {"partitions": 2}),
        (sparse_blobs, 120, {"partitions": 2, "wide": 4}),
    ],
    ids=["dense", "out of core", "sparse", "wide"],
)
@pytest.mark.slow
def test_fme_from_zarr_on_a_cluster(client, configure, tmp_path, make, chunk, sizes, beta):
    X, y, _ = make()
    S = knn_graph(X).to_scipy()
    configure(shard_rows=chunk, **sizes)
    model = FME(mu=beta, gamma=1, tol=1e-9).fit(store(tmp_path / "data.zarr", chunk, X=X, y=y))
    assert_matches(model, *oracles.fme(X, y, S, beta, 1))


def test_fme_over_several_cells(configure, anywhere):
    configure(cell_rows=400, shard_rows=170, partitions=4)
    X = sheet(1200)
    y = draw_labels((X[:, 0] > np.median(X[:, 0])).astype(int), 5, 0)
    graph = knn_graph(X)
    model = FME(mu=0.1, gamma=1, tol=1e-9).fit(X, y, graph=graph)
    assert len(graph._ordered.cells["centers"]) >= 4
    assert_matches(model, *oracles.fme(X, y, graph.to_scipy(), 0.1, 1))


@given(
    n=st.integers(6, 60),
    d=st.integers(1, 70),
    log_beta=st.floats(-4, 2),
    log_weight=st.floats(-2, 3),
    normalized=st.booleans(),
    seed=st.integers(0, 99),
)
def test_fme_matches_dense_for_any_shape(n, d, log_beta, log_weight, normalized, seed):
    X, y, _ = blobs(n, d, labels=1, seed=seed)
    mu, weight, laplacian = 10**log_beta, 10**log_weight, ["unnormalized", "normalized"][normalized]
    model = FME(mu=mu, gamma=1, label_weight=weight, laplacian=laplacian, **TIGHT).fit(X, y)
    assert_matches(model, *oracles.fme(X, y, knn_graph(X).to_scipy(), mu, 1, weight, normalized))


def test_a_scipy_graph_is_used_unchanged(data):
    X, y, _ = data
    S = 37 * knn_graph(blobs(seed=5)[0], weights="binary").to_scipy()
    assert_matches(FME(mu=2, gamma=1, **TIGHT).fit(X, y, graph=S), *oracles.fme(X, y, S, 2, 1))


def test_lgc_matches_dense_and_scikit_learn(data):
    X, y, S = data
    model = LGC(label_weight=0.25, **TIGHT).fit(X, y)
    A = oracles.laplacian(S, normalized=True) + 0.25 * np.eye(len(y))
    assert_close(model.embedding_, np.linalg.solve(A, 0.25 * oracles.targets(y)))
    peer = LabelSpreading(lambda *_: S.toarray(), alpha=0.8, tol=1e-12, max_iter=999).fit(X, y)
    F = model.embedding_
    assert_close(F / F.sum(axis=1, keepdims=True), peer.label_distributions_)
    np.testing.assert_array_equal(model.transduction_, peer.transduction_)


def harmonic(y, M):
    F, free = oracles.targets(y), y < 0
    F[free] = -np.linalg.solve(M[free][:, free], M[free] @ F)
    return F


def test_gfhf_matches_dense_and_scikit_learn(data):
    X, y, S = data
    model = GFHF(**TIGHT).fit(X, y)
    assert_close(model.embedding_, harmonic(y, oracles.laplacian(S)))
    walk = S.toarray() / S.sum(axis=1)[:, None]
    peer = LabelPropagation(lambda *_: walk.copy(), tol=1e-10, max_iter=10**5).fit(X, y)
    np.testing.assert_array_equal(model.labels_, peer.transduction_)


def laprls(X, y, S, ridge, smoothness):
    Z = np.column_stack([oracles.dense(X), np.ones(len(y))])
    known, penalty = Z[y >= 0], ridge * np.diag([1] * X.shape[1] + [0])
    A = penalty + smoothness * Z.T @ oracles.laplacian(S) @ Z + known.T @ known / len(known)
    solution = np.linalg.solve(A, known.T @ oracles.targets(y)[y >= 0] / len(known))
    return Z @ solution, solution[:-1], solution[-1]


def test_laprls_matches_dense(data):
    X, y, S = data
    assert_matches(
        LapRLS(ridge=0.2, smoothness=0.01, **TIGHT).fit(X, y), *laprls(X, y, S, 0.2, 0.01)
    )
    tuned = LapRLS(**TIGHT).fit(X, y)
    assert_matches(tuned, *laprls(X, y, S, tuned.ridge_, tuned.smoothness_))


@pytest.mark.parametrize("model", [LGC, GFHF, LapRLS])
@pytest.mark.slow
def test_special_cases_out_of_core(two_workers, configure, tmp_path, model):
    X, y, _ = blobs(spread=0.7)
    expected = model(tol=1e-9).fit(X, y)
    configure(partitions=2, shard_rows=50, memory_share=0)
    with Client(two_workers):
        fitted = model(tol=1e-9).fit(store(tmp_path / "data.zarr", X=X, y=y))
        assert_close(fitted.embedding_, expected.embedding_)
        np.testing.assert_array_equal(fitted.labels_, expected.labels_)


def assert_tends_to(models, limit):
    errors = [abs(model.embedding_ - limit).max() for model in models]
    assert errors[0] > 30 * errors[1] > 900 * errors[2]
    assert errors[2] < 1e-4


@pytest.mark.parametrize("laplacian", ["unnormalized", "normalized"])
def test_fme_tends_to_the_lgc_and_gfhf_form_as_mu_vanishes(laplacian):
    X, y, _ = blobs(spread=0.7)
    M = oracles.laplacian(knn_graph(X).to_scipy(), laplacian == "normalized")
    limit = np.linalg.solve(M + np.diag(2.0 * (y >= 0)), 2 * oracles.targets(y))
    options = {"gamma": 1, "laplacian": laplacian, **TIGHT}
    assert_tends_to(
        [FME(mu=mu, label_weight=2, **options).fit(X, y) for mu in (1e-3, 1e-5, 1e-7)], limit
    )
    assert_close(FME(mu=0, label_weight=1e8, **options).fit(X, y).embedding_, harmonic(y, M))


def test_fme_tends_to_laprls_as_gamma_grows():
    X, y, _ = blobs(spread=0.7)
    count = (y >= 0).sum()
    limit = LapRLS(ridge=3 / count, smoothness=1 / count).fit(X, y).embedding_
    assert_tends_to([FME(mu=3, gamma=gamma, tol=1e-7).fit(X, y) for gamma in (1, 1e2, 1e4)], limit)


def test_stopping_early_warns():
    X, y, _ = blobs()
    with pytest.warns(ConvergenceWarning, match="after 1 iterations"):
        FME(mu=1, gamma=1, max_iter=1).fit(X, y)


@pytest.mark.slow
def test_pcg_needs_few_iterations_on_fashion_mnist():
    X, truth = real("fashion")
    y, graph = draw_labels(truth, 10, 0), knn_graph(X)
    ridge = 1e-5 * len(X) * X.var(axis=0, dtype=np.float32).sum()
    for beta in BETAS:
        assert FME(mu=beta * ridge, gamma=1 / ridge).fit(X, y, graph=graph).n_iter_ <= 30


def test_one_problem_serves_fits_on_other_labels():
    X, y, truth = blobs()
    model, source = FME(mu=1, gamma=1, tol=1e-9), open_source(X)
    options = model._options()
    with Job(0) as job:
        data = read_input(job, source, y, knn_graph(X), 0, 2)
        problem = prepare_problem(job, data, data.graph, options.graph, 3)
        for known in (y, np.where(np.arange(len(y)) < 50, truth, y)):
            labels = place_labels(job, problem.layout, open_labels(job, known, source, len(y)))
            solve = partial(
                propagate, job, problem, labels, options.stopping, label_weight=1, beta=1, ridge=1
            )
            solution = solve()
            F = restore_order(job, data, problem.layout, fuse_blocks(named, "F", solution.F))["F"]
            assert_close(F, model.fit(X, known).embedding_)
    assert solve(start=solution.F).attributes["n_iter_"] == 0
