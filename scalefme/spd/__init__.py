"""Distances, means, classifiers and clusters of symmetric positive definite matrices."""

from importlib import import_module
from typing import Any

# Imported on first use: workers import this package, and need none of scikit-learn.
_HOMES = {
    "KMeans": "clustering",
    "KNN": "classifiers",
    "MDM": "classifiers",
    "distance": "functions",
    "log_vectors": "functions",
    "mean": "functions",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'scalefme.spd' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
