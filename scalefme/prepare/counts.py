"""Raw counts, by the usual steps of single-cell analysis. They are never made dense."""

import numpy as np
from scipy import sparse

from scalefme.data.sources import DataSource
from scalefme.data.statistics import check_finite
from scalefme.engine.execution import map_reduce
from scalefme.engine.shards import Sharded
from scalefme.engine.tables import Matrix, Table
from scalefme.errors import InputError
from scalefme.prepare.profiles import profile_of
from scalefme.prepare.recipe import Recipe

_LIBRARY_SIZE, _GENES, _BINS, _COMPONENTS = 1e4, 2000, 20, 50
_LEAST_GENES = 20
_MOST_MARKERS = 50  # of cytometry, whose values are no counts
_LARGEST_LOG = 25


def are_counts(sample: Matrix) -> bool:
    """Values with no common ceiling, which pixels have. They are whole, or too large for logs."""
    values = sample.data if sparse.issparse(sample) else sample
    if sample.shape[1] < _LEAST_GENES or not values.any() or not (values >= 0).all():
        return False
    if (values % 1).any():  # as a correction for ambient RNA, or a normalisation, leaves them
        has_long_tail = values.max() > max(_LARGEST_LOG, 8 * np.median(values[values > 0]))
        if sample.shape[1] <= _MOST_MARKERS or not has_long_tail:
            return False
    tops = sparse.coo_array(sample.max(axis=0)).data
    return bool(np.mean(tops >= 0.9 * tops.max()) < 0.3)


def normalised(X: Matrix, start: int) -> Matrix:
    check_finite(X, start)
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    if (X.data < 0).any():
        row = start + X.tocoo().row[np.argmax(X.data < 0)]
        raise InputError(
            f"X has a negative value in row {row} (counting from 0), so it is no count."
        )
    X.data *= np.repeat(_LIBRARY_SIZE / np.maximum(X.sum(axis=1), 1e-300), np.diff(X.indptr))
    return X


def _moments(table: Table, start: int) -> np.ndarray:
    X = normalised(table["X"], start)
    return np.array([np.bincount(X.indices, X.data**power, X.shape[1]) for power in (1, 2)])


def _variable_genes(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Those whose dispersion stands out most among genes of a like mean, as in Seurat."""
    genes = np.flatnonzero(variance > 1e-12 * mean**2)
    if len(genes) <= _GENES:
        return genes
    level = np.log1p(mean[genes])
    dispersion = np.log(variance[genes] / mean[genes])
    bins = np.digitize(level, np.linspace(level.min(), level.max(), _BINS + 1)[1:-1])
    sizes = np.bincount(bins).clip(1)
    excess = dispersion - (np.bincount(bins, dispersion) / sizes)[bins]
    scores = excess / np.sqrt(np.bincount(bins, excess**2) / sizes + 1e-12)[bins]
    return np.sort(genes[np.argsort(-np.where(sizes[bins] > 1, scores, 1), kind="stable")[:_GENES]])


def _logs(X: Matrix, start: int, genes: np.ndarray) -> Matrix:
    # Genes are not scaled to one deviation, which would raise the noise of the rare ones.
    return normalised(X, start)[:, genes].log1p()


def learn_counts(source: DataSource, table: Sharded, sample: Table, non_negative: bool) -> Recipe:
    from sklearn.decomposition import PCA

    mean, squares = map_reduce(_moments, table.blocks, table.starts) / len(table)
    if len(genes := _variable_genes(mean, squares - mean**2)) < 2:
        raise InputError("X has fewer than two columns that vary once rows have the same total.")
    arrays = {"genes": genes}
    summary = (
        f"Prepared as counts: each row scaled to {_LIBRARY_SIZE:,.0f}, log(1 + x), {len(genes):,} "
        f"of {source.shape[1]:,} genes kept as variable"
    )
    if (width := len(genes)) and not non_negative:
        logs = _logs(sample["X"], 0, genes)
        width = max(1, min(_COMPONENTS, min(logs.shape) - 1))
        pca = PCA(width, svd_solver="arpack", random_state=0).fit(logs)
        arrays |= {"axes": pca.components_.T.copy(), "origin": pca.components_ @ pca.mean_}
        summary += f", {width} principal components"
    names = None if source.names is None else source.names.tolist()
    profile = profile_of(sample["X"], names is not None, are_genes=True)
    return Recipe("counts", names, source.shape[1], [], width, summary + ".", {}, arrays, profile)


def apply_counts(table: Table, start: int, recipe: Recipe, text_names: tuple[str, ...]) -> Table:
    X = _logs(table["X"], start, (arrays := recipe.arrays)["genes"])
    return {"X": X @ arrays["axes"] - arrays["origin"] if "axes" in arrays else X}
