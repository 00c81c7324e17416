"""Typed values that a model's file can hold: frozen dataclasses of arrays and plain values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from scalefme.data.columns import Column
from scalefme.engine.job import Job
from scalefme.engine.tasks import Inline
from scalefme.errors import InputError


class Storable:
    """The base of such a dataclass. Defining a subclass is what lets a file name it.

    A field holds an array, a number, text, None, another `Storable`, or a tuple or dictionary of
    those. Files name the class and its fields, so renaming either needs a migration.
    """

    _types: ClassVar[dict[str, type["Storable"]]] = {}

    def __init_subclass__(cls) -> None:
        Storable._types[_stored_name(cls)] = cls


def _stored_name(kind: type) -> str:
    is_ours = kind.__module__.startswith("scalefme.")
    return kind.__name__ if is_ours else f"{kind.__module__}.{kind.__qualname__}"


def is_array(value: object) -> bool:
    """Whether a file holds `value` as an array of its own."""
    return isinstance(value, Column | np.ndarray) or sparse.issparse(value)


@dataclass(frozen=True, eq=False)
class Outline:
    """A `Storable` without its arrays."""

    tree: dict  # in JSON's types; it names each array and each class
    types: Mapping[str, type[Storable]] = field(default_factory=lambda: Storable._types)

    def filled(self, arrays: Mapping[str, Any]) -> Any:
        """The value that `flatten` took apart."""
        return self._build(self.tree, arrays)

    def _build(self, node: Any, arrays: Mapping[str, Any]) -> Any:
        match node:
            case {"array": name}:
                return arrays[name]
            case {"type": name} if name not in self.types:
                raise InputError(
                    f"The model holds a {name}, which is not defined here. Loading runs no "
                    "code, so import the module that defines it first."
                )
            case {"fields": parts}:
                values = {name: self._build(part, arrays) for name, part in parts.items()}
                return self.types[node["type"]](**values) if "type" in node else values
            case list():
                return tuple(self._build(part, arrays) for part in node)
        return node


def flatten(value: Storable) -> tuple[Outline, dict[str, Any]]:
    """The outline of `value`, and its arrays by the names that the outline uses."""
    arrays: dict[str, Any] = {}
    names: dict[int, str] = {}  # by identity, so that a shared array is stored once
    types: dict[str, type[Storable]] = {}

    def describe(item: Any, path: str) -> Any:
        if is_array(item):
            arrays.setdefault(names.setdefault(id(item), path), item)
            return {"array": names[id(item)]}
        if isinstance(item, Storable):
            name = _stored_name(type(item))
            types[name] = type(item)
            return {"type": name} | describe(vars(item), path)
        if isinstance(item, dict):
            prefix = f"{path}." if path else ""
            return {"fields": {name: describe(part, prefix + name) for name, part in item.items()}}
        if isinstance(item, tuple):
            return [describe(part, f"{path}.{index}") for index, part in enumerate(item)]
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, str | int | float | None):
            return item
        raise InputError(
            f"The model's {path} is a {type(item).__name__}, but a predictor may hold only "
            "arrays, numbers, text and other predictors."
        )

    return Outline(describe(value, ""), types), arrays


def share(job: Job, value: Storable) -> Inline:
    """`value` as an argument of many tasks. Its arrays are sent to each worker once."""
    outline, arrays = flatten(value)
    return Inline(outline.filled, job.share(arrays))
