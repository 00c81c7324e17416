import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from scalefme import FME, GFHF, knn_graph
from scalefme.engine.execution import compute
from scalefme.engine.resources import Resources, even_bounds
from scalefme.engine.shards import Sharded
from scalefme.engine.tasks import Blocks
from scalefme.solvers.sparse.coarsening import finest
from scalefme.solvers.sparse.matrix import GraphMatrix
from scalefme.solvers.sparse.multigrid import multigrid
from tests import oracles
from tests.oracles import assert_close
from tests.samples import sheet


def partitioned(S, count):
    bounds = even_bounds(S.shape[0], count)
    return GraphMatrix.partition(Sharded.of({"S": S}), bounds, laplacian=True), bounds[1:-1]


def joined(blocks):
    return np.vstack(compute(*blocks.detached()))


@given(
    n=st.integers(2, 60),
    count=st.integers(1, 9),
    width=st.integers(1, 35),
    density=st.floats(0, 0.5),
    workers=st.integers(1, 9),
)
def test_products_by_halo_exchange_match_dense(n, count, width, density, workers):
    S = sparse.random_array((n, n), density=density, rng=0, format="csr")
    S, x = S + S.T, np.random.default_rng(0).normal(size=(n, width))
    with dask.config.set({"scalefme.workers": workers}):
        matrix, cuts = partitioned(S, count)
    product = joined(matrix.multiply(Blocks(np.split(x, cuts))))
    np.testing.assert_allclose(product, oracles.laplacian(S) @ x, atol=1e-12)


@pytest.mark.parametrize("count", [1, 2, 7])
@pytest.mark.parametrize("shift", [1e-3, 0.3, 30])
@pytest.mark.parametrize("coarse_rows", [10, 1000])
def test_a_cycle_is_symmetric_and_close_to_the_inverse(configure, count, shift, coarse_rows):
    configure(coarse_rows=coarse_rows)
    X = sheet(700)
    S = knn_graph(X[np.argsort(X[:, 0])]).to_scipy()  # partitions hold rows that are near
    excess = shift * np.random.default_rng(0).exponential(size=700)
    matrix, cuts = partitioned(S, count)
    levels = multigrid(matrix, Blocks(np.split(excess, cuts)), Resources(4, 1e9))
    inverse = joined(levels.cycle(Blocks(np.split(np.eye(700, dtype=np.float32), cuts))))
    assert_close(inverse, inverse.T, 1e-4)
    values = np.linalg.eigvals(inverse @ (oracles.laplacian(S) + np.diag(excess))).real
    assert 0.05 < values.min() < values.max() < 2


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("coarse_rows", [10, 1000])
def test_solves_share_the_levels_whichever_rows_they_hold(
    configure, monkeypatch, count, coarse_rows
):
    configure(coarse_rows=coarse_rows)
    X = sheet(700)
    S = knn_graph(X[np.argsort(X[:, 0])]).to_scipy()
    matrix, cuts = partitioned(S, count)
    for seed, share in enumerate([0.01, 0.3, 0.9]):
        free = np.random.default_rng(seed).random(700) > share
        excess = Blocks(np.split(np.where(free, 0, np.inf), cuts))
        units = Blocks(np.split(np.eye(700, dtype=np.float32)[:, free], cuts))
        inverse = joined(multigrid(matrix, excess, Resources(4, 1e9)).cycle(units))
        assert not inverse[~free].any()
        assert_close(inverse[free], inverse[free].T, 1e-4)
        values = np.linalg.eigvals(inverse[free] @ oracles.laplacian(S)[np.ix_(free, free)]).real
        assert 0.05 < values.min() < values.max() < 2
        monkeypatch.setattr("scalefme.solvers.sparse.levels.find_groups", None)


def test_a_graph_whose_edges_all_join_two_workers(configure):
    configure(coarse_rows=10, workers=2)
    B = sparse.random_array((200, 200), density=0.03, rng=0)
    S = sparse.block_array([[None, B], [B.T, None]], format="csr")
    matrix, cuts = partitioned(S, 2)
    levels = multigrid(matrix, Blocks(np.split(np.full(400, 0.01), cuts)), Resources(2, 1e9))
    inverse = joined(levels.cycle(Blocks(np.split(np.eye(400, dtype=np.float32), cuts))))
    values = np.linalg.eigvals(inverse @ (oracles.laplacian(S) + 0.01 * np.eye(400))).real
    assert 0 < values.min() < values.max() < 2


def test_the_levels_are_not_kept_where_memory_is_short():
    matrix, _ = partitioned(knn_graph(sheet(700)).to_scipy(), 2)
    assert finest(matrix, Resources(2, 1e6)) is not finest(matrix, Resources(2, 1e6))


def test_coarse_levels_hold_fewer_edges_than_the_graph_and_none_twice(configure):
    """Dask adds up what each kept result holds, and spills by that sum."""
    configure(coarse_rows=500)
    X = np.random.default_rng(0).normal(size=(20_000, 8))
    S = knn_graph(X[np.argsort(X[:, 0])]).to_scipy()
    top = finest(partitioned(S, 2)[0], Resources(2, 1e9))
    assert sum("inner" in table for table in compute(*top.parts.items[0].args)) == 1
    assert S.nnz / 4 < top.coarse_edges() < S.nnz


@pytest.mark.parametrize("model", [FME(mu=1e-5, gamma=1), GFHF()], ids=repr)
def test_iterations_hardly_grow_with_the_rows(configure, model):
    configure(partitions=6, coarse_rows=2000)
    labels = {row: row % 2 for row in range(10)}
    few, many = (model.fit(sheet(n), labels).n_iter_ for n in (5000, 100_000))
    assert many <= min(few + 6, 25)


def test_a_star_and_isolated_rows():
    S = sparse.csr_array((np.ones(599), (np.zeros(599, int), np.arange(1, 600))), shape=(900, 900))
    X, y = sheet(900), np.append([-1, 0, 1], np.full(897, -1))
    model = FME(mu=0.01, gamma=1, tol=1e-10).fit(X, y, graph=S + S.T)
    assert_close(model.embedding_, oracles.fme(X, y, S + S.T, 0.01, 1)[0])
