"""Reading whatever a `save` method wrote."""

from typing import Any

from scalefme.data.aliases import PathLike
from scalefme.io.store.reading import open_store
from scalefme.io.store.replacing import ATTRIBUTE


def load(path: PathLike) -> Any:
    """Read a saved estimator or graph. No code from the store is run.

    Parameters
    ----------
    path : path or URL
        What a `save` method wrote.

    Returns
    -------
    estimator or Graph
        Per-row results of a fit on out-of-core data stay in the store, and are read lazily.

    Examples
    --------
    >>> import scalefme
    >>> from sklearn.datasets import load_iris
    >>> model = scalefme.FME().fit(load_iris().data, {0: "setosa", 50: "other", 100: "other"})
    >>> model.save("model.zarr")
    >>> scalefme.load("model.zarr").classes_.tolist()
    ['other', 'setosa']
    """
    description = open_store(path).attrs.get(ATTRIBUTE)
    if isinstance(description, dict) and description.get("kind") == "graph":
        from scalefme.graph.graph import load_graph

        return load_graph(path)
    from scalefme.core.model_file import load_model

    return load_model(path)
