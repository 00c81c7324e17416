"""Operations on each column of tall float64 blocks. NumPy's are slow on rows this short."""

import numpy as np

from scalefme.engine.kernels import frozen, kernel

_RUN_ROWS = 64


@kernel
def _add_scaled(a: np.ndarray, b: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(out), len(factors)):
        first, second, run = a[start:], b[start:], out[start : start + len(factors)]
        for i in range(len(run)):
            run[i] = first[i] + factors[i] * second[i]


def add_scaled(a: np.ndarray, b: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """a + b * factors, with one factor a column."""
    out = np.empty(a.shape)
    _add_scaled(frozen(a.ravel()), frozen(b.ravel()), np.tile(factors, _RUN_ROWS), out.ravel())
    return out


def column_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    # Many rows side by side make the inner loop long enough to vectorise.
    whole, width = len(a) // _RUN_ROWS * _RUN_ROWS, a.shape[1]
    runs = (part[:whole].reshape(whole // _RUN_ROWS, _RUN_ROWS * width) for part in (a, b))
    dots = np.einsum("ij,ij->j", *runs).reshape(_RUN_ROWS, width).sum(axis=0)
    return dots + np.einsum("ij,ij->j", a[whole:], b[whole:])
