"""Each compiled kernel against its plain twin."""

from importlib import import_module
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from scalefme.kernels import (
    aggregates,
    coordinate_descent,
    csr,
    distances,
    inverses,
    matmul,
    moments,
    neighbors,
    paths,
    repulsion,
    vectors,
)
from scalefme.kernels.packing import pack
from tests.oracles import assert_close

STORED = st.sampled_from([np.uint8, np.float32, np.float64])
FLOATS = st.sampled_from([np.float32, np.float64])
SEEDS = st.integers(0, 99).map(np.random.default_rng)


def edges(rng, n_rows, n_columns, dtype=np.float64):
    return sparse.random_array((n_rows, n_columns), density=0.3, rng=rng, dtype=dtype).tocsr()


def test_every_kernel_lives_beside_a_twin_that_is_compared_here():
    root, tests = Path(matmul.__file__).parents[1], Path(__file__).read_text()
    homes = [path for path in root.rglob("*.py") if "@kernel" in path.read_text()]
    assert {path.parent.name for path in homes} == {"kernels"}
    for path in homes:
        twins = [n for n in dir(import_module(f"scalefme.kernels.{path.stem}")) if "plain_" in n]
        assert twins and all(f"{path.stem}.{name}(" in tests for name in twins), path


@given(
    st.sampled_from([1, 5, 6, 97, 2400]), st.integers(1, 140), st.integers(1, 40), STORED, FLOATS
)
def test_thin_products(n, d, c, stored, dtype):
    rng = np.random.default_rng(0)
    rows = rng.uniform(0, 255, (n, d)).astype(stored), rng.uniform(0, 255, d), 1 / 64
    W, V, tolerance = rng.normal(size=(d, c)), rng.normal(size=(n, c)), 300 * np.finfo(dtype).eps
    assert_close(matmul.standardize(*rows, dtype), matmul.plain_standardize(*rows), tolerance)
    found = matmul.expand(*rows, W.astype(dtype), V[0])
    assert_close(found, matmul.plain_expand(*rows, W, V[0]), tolerance)
    assert_close(matmul.reduce(*rows, V, dtype), matmul.plain_reduce(*rows, V, dtype), tolerance)
    assert_close(matmul.gram(*rows, dtype), matmul.plain_gram(*rows, np.float64), tolerance)
    assert_close(matmul.row_squares(*rows[::2]), matmul.plain_row_squares(*rows[::2]), 1e-12)


@given(n=st.integers(1, 150), m=st.integers(1, 150), d=st.integers(1, 40), upper=st.booleans())
def test_row_products(n, m, d, upper):
    A, B = (np.random.default_rng(k).normal(size=(k, d)).astype(np.float32) for k in (n, m))
    out, wanted = np.zeros((n, m), np.float32), np.triu if upper else np.asarray
    matmul.row_products(A, matmul.panels_of(B), out, upper)
    assert_close(wanted(out), wanted(matmul.plain_row_products(A, B)), 1e-5)


@given(st.integers(1, 200), st.integers(1, 20), FLOATS, SEEDS)
def test_columns_of_tall_blocks(n, c, dtype, rng):
    a, b, factors = (
        rng.normal(size=(n, c)).astype(dtype),
        rng.normal(size=(n, c)),
        rng.normal(size=c),
    )
    assert_close(vectors.add_scaled(a, b, factors), vectors.plain_add_scaled(a, b, factors), 1e-12)
    assert_close(vectors.column_dots(a, b), vectors.plain_column_dots(a, b), 1e-12)
    assert_close(vectors.column_sums(a), a.sum(axis=0, dtype=float), 1e-12)
    for weights in (None, rng.random(n)):
        five = rng.normal(size=(5, n, c)).astype(dtype)
        assert_close(
            vectors.search_dots(*five, weights), vectors.plain_search_dots(*five, weights), 1e-12
        )


@given(st.integers(2, 50), st.integers(1, 20), STORED, SEEDS)
def test_scan(n, d, stored, rng):
    X, keys = rng.uniform(0, 9, (n, d)).astype(stored), rng.integers(2**63, size=d, dtype=np.uint64)
    (*found, hashes), (*sums, expected) = moments.scan(X, keys), moments.plain_scan(X, keys)
    np.testing.assert_allclose(found, sums, atol=1e-9)
    np.testing.assert_array_equal(hashes, expected)


@given(
    st.integers(2, 30), st.integers(1, 35), st.sampled_from([None, "forward", "backward"]), SEEDS
)
def test_sparse_product_and_sweeps(n, c, in_place, rng):
    inner, outer, factors = edges(rng, n, n) / n, edges(rng, n, 7), rng.normal(size=(n, 2))
    x, halo, base = (rng.normal(size=(count, c)) for count in (n, 7, n))
    options = {"base": base, "factors": tuple(factors.T), "in_place": in_place, "dtype": np.float64}
    expected = x.copy()
    for i in range(n)[:: -1 if in_place == "backward" else 1]:
        sums = inner[[i]] @ (expected if in_place else x) + outer[[i]] @ halo
        expected[i] = factors[i, 0] * base[i] + factors[i, 1] * sums
    both = csr.Edges.of(inner), csr.Edges.of(outer)
    assert_close(csr.plain_combine(both[0], x, both[1], halo, **options), expected)
    assert_close(csr.combine(both[0], x, both[1], halo, **options), expected)


@given(st.integers(2, 30), st.integers(1, 35), SEEDS)
def test_narrow_rows_are_summed_in_the_wider_type(n, c, rng):
    inner, outer = edges(rng, n, n), edges(rng, n, 7)
    x, halo = (rng.normal(size=(count, c)).astype(np.float32) for count in (n, 7))
    both = csr.Edges.of(inner), x, csr.Edges.of(outer), halo
    found = csr.combine(*both, factors=(3, -1), dtype=np.float64)
    assert_close(found, 3 * x.astype(float) - inner @ x - outer @ halo, 1e-13)


@given(st.integers(2, 40), st.sampled_from([0.0, 0.5]), SEEDS)
def test_aggregation(n, least, rng):
    S = sparse.triu(edges(rng, n, n, np.float32), 1)
    arguments = (S + S.T).tocsr(), rng.random(n), rng.random(n), rng.random(n) < 0.8, least
    np.testing.assert_array_equal(
        aggregates.aggregate(*arguments), aggregates.plain_aggregate(*arguments)
    )


@given(st.integers(2, 30), SEEDS)
def test_relaxing_edges(n, rng):
    lengths, found = edges(rng, n, n), 9 * rng.random((n, 3))
    expected = found.copy()
    assert paths.relax(lengths, found, found) == paths.plain_relax(lengths, expected, expected)
    np.testing.assert_array_equal(found, expected)


@given(st.integers(1, 150), st.integers(1, 6), st.integers(1, 4), SEEDS)
def test_coordinate_descent(n, k, most, rng):
    U, (V, R), ridge = rng.normal(size=(k, 9)), rng.random((2, n, k)), rng.random(n)
    expected = coordinate_descent.plain_sweep(V, U @ U.T, R, most, ridge)
    assert_close(coordinate_descent.sweep(V, U @ U.T, R, most, ridge)[0], expected, 1e-9)


@given(st.integers(1, 6), st.integers(1, 80), SEEDS)
def test_inverses_of_sums(side, count, rng):
    own, other = (pack(A @ A.mT) for A in rng.normal(size=(2, 9, side, 20)))
    arguments = own, other, *rng.integers(9, size=(2, count)), rng.normal(size=count)
    both = inverses.invert_sums(*arguments), inverses.plain_invert_sums(*arguments)
    for found, expected in zip(*both, strict=True):
        assert_close(found, expected, 1e-9)


@given(st.sampled_from([3, 70, 1100]), st.sampled_from([1, 8, 21]), st.booleans(), SEEDS)
def test_search_by_tiles(n, k, mutual, rng):
    base = rng.integers(9, size=(n, 4)).astype(float)  # with many ties
    queries, norms = base if mutual else rng.normal(size=(530, 4)).round(), (base**2).sum(axis=1)
    query_norms = norms if mutual else (queries**2).sum(axis=1)
    arguments = queries, base, query_norms, norms, k, lambda rows: lambda A, _: A @ rows.T
    found = neighbors.search_tiles(*arguments)
    np.testing.assert_array_equal(found, neighbors.plain_search_tiles(*arguments))
    nearest = np.sort(np.square(queries[:, None] - base).sum(axis=2))[:, mutual : mutual + k]
    np.testing.assert_array_equal(found[1][:, : nearest.shape[1]], nearest)


@given(st.integers(1, 5), SEEDS)
def test_merging_and_ranking(k, rng):
    owners, true = np.arange(30) % 7, rng.random((7, 12))
    ids = np.array([rng.permutation(12)[:k] for _ in owners], np.int32)
    squares = true[owners[:, None], ids]
    expected = neighbors.plain_merge_lists(ids, squares, owners, 7)
    np.testing.assert_array_equal(neighbors.merge_lists(ids, squares, owners, 7), expected)
    products, norms = true.astype(np.float32), rng.random(12, np.float32)
    expected = neighbors.plain_nearest_columns(products, norms, 3 * k)
    np.testing.assert_array_equal(neighbors.nearest_columns(products, norms, 3 * k), expected)


@given(st.integers(1, 30), st.integers(1, 30), STORED, SEEDS)
def test_distances(n, d, stored, rng):
    X, ids = (
        rng.uniform(0, 200, (n, d)).astype(stored),
        rng.integers(n, size=(n, 3), dtype=np.int32),
    )
    np.testing.assert_allclose(
        distances.listed_squares(X, X, ids), distances.plain_listed_squares(X, X, ids)
    )
    signed, norms = distances.quantize(X, np.full(d, 100.0), 1.1, np.int8)
    np.testing.assert_array_equal(signed, distances.plain_quantize(X, np.full(d, 100.0), 1.1))
    np.testing.assert_array_equal(norms, (signed.astype(int) ** 2).sum(axis=1))
    A, rows = edges(rng, n, d), edges(rng, 9, d)
    expected = distances.plain_sparse_multiplier(rows, A)
    np.testing.assert_allclose(distances.sparse_multiplier(rows)(A, False), expected)


@given(st.integers(1, 30), st.integers(1, 13), SEEDS)
def test_cuts(n, count, rng):
    arguments = edges(rng, n, 9), rng.integers(3, size=(n, count)), rng.integers(3, size=(9, count))
    np.testing.assert_allclose(csr.cut_weights(*arguments), csr.plain_cut_weights(*arguments))


def test_repulsion():
    points = np.random.default_rng(0).normal(size=(50, 2))
    assert_close(repulsion.repulsion(points), repulsion.plain_repulsion(points), 1e-4)


@given(SEEDS, st.integers(0, 30), st.integers(1, 6))
def test_leaves(rng, n, depth):
    nodes = np.arange(2 ** (depth + 1) - 1)
    is_leaf = (nodes >= 2**depth - 1) | (rng.random(len(nodes)) < 0.2)
    children = np.where(is_leaf[:, None], nodes[:, None], 2 * nodes[:, None] + [1, 2])
    columns, thresholds = rng.integers(4, size=len(nodes)), rng.normal(size=len(nodes))
    trees = np.int32([0, 1, 2]), np.int32(columns), thresholds, np.int32(children)
    X = rng.normal(size=(n, 4)).astype(np.float32)
    leaves = paths.find_leaves(X, *trees)
    np.testing.assert_array_equal(leaves, paths.plain_find_leaves(X, *trees))
    assert is_leaf[leaves].all()
