import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scalefme.engine import matmul
from tests.oracles import assert_close


@given(
    n=st.sampled_from([1, 5, 6, 97, 2400]),
    d=st.integers(1, 140),
    c=st.integers(1, 40),
    stored=st.sampled_from([np.uint8, np.float32, np.float64]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_thin_products_match_numpy(n, d, c, stored, dtype):
    rng = np.random.default_rng(0)
    X, origin = rng.uniform(0, 255, (n, d)).astype(stored), rng.uniform(0, 255, d)
    W, V, placed = rng.normal(size=(d, c)), rng.normal(size=(n, c)), (X - origin) / 64
    tolerance, Z = 300 * np.finfo(dtype).eps, np.column_stack([placed, np.ones(n)])
    assert_close(matmul.expand(X, origin, 1 / 64, W.astype(dtype)), placed @ W, tolerance)
    assert_close(matmul.reduce(X, origin, 1 / 64, V, dtype), placed.T @ V, tolerance)
    assert_close(matmul.gram(X, origin, 1 / 64, dtype), Z.T @ Z, tolerance)


@given(n=st.integers(1, 150), m=st.integers(1, 150), d=st.integers(1, 40), upper=st.booleans())
def test_row_products_match_numpy(n, m, d, upper):
    A, B = (np.random.default_rng(k).normal(size=(k, d)).astype(np.float32) for k in (n, m))
    out, wanted = np.zeros((n, m), np.float32), np.triu if upper else np.asarray
    matmul.row_products(A, matmul.panels_of(B), out, upper)
    assert_close(wanted(out), wanted(A @ B.T), 1e-5)
