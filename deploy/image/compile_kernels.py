"""Fill numba's cache by fitting each family to each usual kind of input."""

import tempfile
import warnings

import dask.config
import numpy as np
from scipy import sparse

from scalefme import FME, FMEU, SLCF, SPDReduction, knn_graph

warnings.simplefilter("ignore")  # noise need not converge
rng = np.random.default_rng(0)
values = rng.integers(0, 100, (3000, 64))
y = np.where(np.arange(3000) < 30, np.arange(3000) % 3, -1)
dense: list[np.ndarray] = [values.astype(dtype) for dtype in (np.uint8, np.float32, np.float64)]
inputs = dense + [sparse.csr_array(X * (X > 70)) for X in dense[1:]]

# These sizes and a workdir take the paths that large data takes on a cluster.
sizes = {"scalefme.cell-rows": 1500, "scalefme.partitions": 2, "scalefme.memory-share": 0}
for settings in ({}, sizes):
    with dask.config.set(settings), tempfile.TemporaryDirectory() as folder:
        workdir = folder if settings else None
        for X in inputs:
            knn_graph(X, method="nndescent", workdir=workdir)
            FME(workdir=workdir).fit(X, y).predict(X)
            FMEU(max_iter=3, workdir=workdir).fit(X)
            SLCF(max_iter=3, workdir=workdir).fit(X, y).predict(X)
        for X in dense[1:]:
            signals = X[:60].reshape(60, 4, 16)
            SPDReduction(n_components=2, max_iter=3).fit(signals @ signals.mT, np.arange(60) % 2)
