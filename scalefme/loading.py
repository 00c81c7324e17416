"""Reading whatever a `save` method wrote."""

from typing import Any

from scalefme.data.zarr_reading import ATTRIBUTE, open_store


def load(path: Any) -> Any:
    """Read a saved estimator or graph. No code from the store is run.

    Per-row results of a fit on out-of-core data stay in the store, and are read lazily.
    """
    description = open_store(path).attrs.get(ATTRIBUTE)
    if isinstance(description, dict) and description.get("kind") == "graph":
        from scalefme.graph.graph import load_graph

        return load_graph(path)
    from scalefme.data.model_file import load_model

    return load_model(path)
