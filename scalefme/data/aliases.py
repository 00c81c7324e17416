"""The types of what users pass and get."""

import os
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    import dask.array as da

PathLike: TypeAlias = str | os.PathLike
Seed: TypeAlias = int | np.random.RandomState | None
# Arrays, frames, sparse matrices, Dask collections, zarr nodes and paths share no type.
Data: TypeAlias = object
# Per-row results: in memory for input that is, and otherwise lazy.
Array: TypeAlias = "np.ndarray | da.Array"
