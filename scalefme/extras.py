"""Libraries that only some users need."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from scalefme.errors import InstallationError


def is_installed(module: str) -> bool:
    return find_spec(module) is not None


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InstallationError(
            f"{purpose} needs {error.name}. In scalefme's folder, run: pip install '.[{extra}]'"
        ) from None
