"""One small table, and ways to save it."""

import anndata
import numpy as np
import pandas as pd
import zarr
from scipy import sparse

from tests.samples import blobs

X, codes, truth = blobs(90, 4, spread=3)
X = (400 * X).round(2)
NAMES = np.array(["007", "=1+1", "crème", ""])
y, ids = NAMES[codes], np.array([f"{7 * row % 90:03}" for row in range(90)])
FEATURES = ["höhe", "b", "c", "d"]


def frame():
    return pd.DataFrame(X, columns=FEATURES).assign(id=ids, label=y)[["id", *FEATURES, "label"]]


def annotated(matrix=X):
    obs = pd.DataFrame({"kind": pd.Categorical(np.where(y == "", None, y)), "code": codes}, ids)
    return anndata.AnnData(
        matrix,
        obs=obs,
        var=pd.DataFrame(index=FEATURES),
        layers={"counts": sparse.csr_matrix(abs(X))},
        obsm={"X_pca": X[:, :3]},
    )


def assert_read(dataset, features=X, labels=y, names=ids):
    found = dataset.X.compute()
    np.testing.assert_array_equal(found.toarray() if sparse.issparse(found) else found, features)
    for column, expected in ((dataset.y, labels), (dataset.ids, names)):
        assert (column if column is None else column.compute().tolist()) == (
            expected if expected is None else list(expected)
        )


def write_anndata_zarr(data, path, version):
    """As `write_zarr` does, which in newer releases of anndata writes only format 3."""
    data.strings_to_categoricals()
    anndata.io.write_elem(zarr.open_group(path, mode="w", zarr_format=version), "/", data)
    zarr.consolidate_metadata(path)
