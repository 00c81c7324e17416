"""Libraries that only some users need."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{purpose} needs {error.name}. In scalefme's folder, run: pip install '.[{extra}]'"
        ) from None
