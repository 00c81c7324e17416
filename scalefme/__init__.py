"""Labels and embeddings from few labels and more data than fits one machine."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use: the numerical libraries take seconds to load.
_HOMES = {
    "FME": "scalefme.fme.classifiers",
    "GFHF": "scalefme.fme.classifiers",
    "LGC": "scalefme.fme.classifiers",
    "LapRLS": "scalefme.fme.classifiers",
    "FMEU": "scalefme.fme.embedders",
    "GraphEmbedding": "scalefme.fme.embedders",
    "LPP": "scalefme.fme.embedders",
    "SDA": "scalefme.fme.embedders",
    "SpectralRegression": "scalefme.fme.embedders",
    "CCF": "scalefme.factorization.estimators",
    "CF": "scalefme.factorization.estimators",
    "LCCF": "scalefme.factorization.estimators",
    "LCF": "scalefme.factorization.estimators",
    "NLCF": "scalefme.factorization.estimators",
    "NMF": "scalefme.factorization.estimators",
    "SLCF": "scalefme.factorization.estimators",
    "SPDReduction": "scalefme.spd.reduction",
    "Dataset": "scalefme.data.dataset",
    "open_dataset": "scalefme.data.dataset",
    "Graph": "scalefme.graph.graph",
    "knn_graph": "scalefme.graph.build",
    "load": "scalefme.loading",
}

_MODULES = ["evaluation", "report", "spd"]

__all__ = sorted([*_HOMES, *_MODULES])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"scalefme.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'scalefme' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
