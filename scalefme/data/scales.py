"""Whether distances can be trusted: columns in one unit, and no wild value."""

import numpy as np
from scipy import sparse

from scalefme import constants
from scalefme.data.messages import listed
from scalefme.data.sources import Rows
from scalefme.data.statistics import Statistics
from scalefme.engine.execution import gather
from scalefme.engine.progress import warn
from scalefme.engine.tables import Matrix, Table, dense

_LEAST_ROWS, _SAMPLED_ENTRIES = 20, 400_000
_WILD_EXCESS, _WILD_SHARE = 10, 0.2


def range_ratio(sample: np.ndarray) -> float:
    """The widest column's range over that of a narrow one. Pixels have about 1."""
    ranges = np.fmax.reduce(sample, axis=0).astype(float) - np.fmin.reduce(sample, axis=0)
    ranges = ranges[ranges > 0]
    return float(ranges.max() / np.quantile(ranges, 0.2, method="lower")) if len(ranges) else 1.0


def are_principal_components(sample: np.ndarray) -> bool:
    """Uncorrelated, centred, and ever narrower: their scales then carry meaning."""
    first = sample[:, :64].astype(float)
    deviations = first.std(axis=0)
    noise = 5 / np.sqrt(len(sample))
    if first.shape[1] < 3 or not (deviations > 0).all():
        return False
    return bool(
        np.mean(deviations[1:] < (1 + noise / 2) * deviations[:-1]) > 0.9
        and deviations[0] < 100 * deviations[-1]
        and np.median(abs(first.mean(axis=0)) / deviations) < noise
        and np.median(abs(np.corrcoef(first.T)[np.triu_indices(first.shape[1], 1)])) < noise
    )


def have_one_unit(sample: np.ndarray) -> bool:
    return range_ratio(sample) <= constants.ONE_UNIT_RANGES or are_principal_components(sample)


def _squares_about(X: Matrix, center: np.ndarray) -> np.ndarray:
    if sparse.issparse(X):
        return X.astype(float).power(2).sum(axis=1)
    gaps = X - center
    return np.einsum("ij,ij->i", gaps, gaps)


def _farthest(table: Table, start: int, center: np.ndarray) -> tuple[float, int, int, float]:
    squares = _squares_about(table["X"], center)
    row = dense(table["X"][[at := int(squares.argmax())]])[0]
    return squares[at], start + at, (column := int(abs(row - center).argmax())), row[column]


def warn_of_dominant_values(rows: Rows, statistics: Statistics, names: np.ndarray | None) -> None:
    """Warn of one row, or of a few columns, beside which the others hardly count."""
    if len(rows) < _LEAST_ROWS:
        return

    def name(column: int) -> str:
        return str(column if names is None else names[column])

    count = int(np.clip(_SAMPLED_ENTRIES / (rows.row_bytes / 4), 100, 2000))
    sample = statistics.sample[:: -(-statistics.sample.shape[0] // count)]
    center = np.zeros(1) if rows.sparse else np.median(sample[:: 1 + len(sample) // 32], axis=0)
    center = center.astype(float)
    usual = np.sort(_squares_about(sample, center))[: int(0.95 * sample.shape[0])].mean()
    squares = statistics.squares
    total = statistics.squares.sum()
    if is_inflated := total > _WILD_EXCESS * usual * len(rows) > 0:
        far, row, column, value = max(
            gather(_farthest, rows.table.blocks, rows.table.starts, center)
        )
        if far > _WILD_SHARE * total:
            return warn(
                f"X has the wild value {value:g} in row {row}, column {name(column)} (counting "
                "from 0), beside which the other rows look alike. Correct it, or remove the row."
            )
    order = np.argsort(-squares)[: np.count_nonzero(squares)]
    shares = np.cumsum(squares[order]) / (total or 1)
    if rows.sparse or len(order) < 2 or shares[len(order) // 2 - 1] < constants.DOMINANT_SHARE:
        return
    if is_inflated or not have_one_unit(statistics.sample):
        large = [name(column) for column in order[: 1 + np.searchsorted(shares, 0.9)]]
        warn(
            f"The scale of the column{'s' * (len(large) > 1)} {listed(large)} is so large that the "
            'others hardly count, and it dominates distances. Standardise, or use prepare="table".'
        )
