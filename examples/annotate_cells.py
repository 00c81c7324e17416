"""Annotate cells from four labels a type, and write the answers back into their file."""

import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from scalefme import FME, open_dataset, report

# Simulated counts stand in for a sample: each type has three marker genes among 300 others.
MARKERS = {
    "B cell": ["MS4A1", "CD79A", "CD79B"],
    "Monocyte": ["LYZ", "CD14", "S100A8"],
    "NK cell": ["GNLY", "NKG7", "KLRD1"],
    "T cell": ["CD3D", "CD3E", "IL7R"],
}
genes = [gene for own in MARKERS.values() for gene in own] + [f"GENE{at}" for at in range(300)]
rng = np.random.default_rng(0)
truth = np.array(list(MARKERS))[np.arange(800) % 4]
is_marker = np.array([np.isin(genes, MARKERS[name]) for name in truth])
rates = np.where(is_marker, 25, rng.lognormal(-0.5, 1, len(genes)))
counts = rng.poisson(rates * rng.lognormal(0, 0.4, (800, 1)))
known = pd.Categorical(np.where(np.arange(800) < 16, truth, None))
obs = pd.DataFrame({"cell_type": known}, index=[f"cell-{row}" for row in range(800)])
cells = anndata.AnnData(sparse.csr_matrix(counts), obs, pd.DataFrame(index=genes))
cells.write_h5ad("cells.h5ad")

# Raw counts are normalised by the fit. The report lists the genes that mark each type.
model = FME().fit(open_dataset("cells.h5ad", labels="cell_type"))
model.save("result.zarr", overwrite=True)
report.write_html(model, "report.html", overwrite=True)

export = ["export", "result.zarr", "--into", "cells.h5ad", "--quiet"]
subprocess.run([sys.executable, "-m", "scalefme", *export], check=True)

answers = anndata.read_h5ad("cells.h5ad").obs["scalefme_label"]
print(f"From 16 labels, {np.mean(answers == truth):.0%} of 800 cells are right.")
