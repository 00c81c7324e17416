"""A learnt preparation, as plain values and arrays that a model's file can hold."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from scalefme.data.parameters import check_choice
from scalefme.engine.tables import Table

UNPREPARED = "Not prepared: the numbers are used as they are."
_PLAIN, _ARRAY = "preparation", "prepare_"


@dataclass(frozen=True)
class Request:
    """What an estimator asks for."""

    kind: str = "auto"
    encoder: str | None = None
    may_change: bool = True  # not beside a graph or parameters that are in the input's units
    non_negative: bool = False  # the method needs such features

    @classmethod
    def checked(cls, kind: object, encoder: object, **more: bool) -> Self:
        kind = check_choice("prepare", kind, "auto", "none", "table", "counts", "text", "images")
        return cls(kind, None if encoder is None else str(encoder), **more)


@dataclass(frozen=True, eq=False)
class Recipe:
    kind: str  # "table", "counts", "tfidf", "text" or "images"
    numbers: list[str] | None  # the names of the columns of numbers that it takes, if they have any
    n_numbers: int
    texts: list[str]  # and of the columns of text
    width: int  # of what it makes
    summary: str
    plan: dict[str, Any] = field(default_factory=dict)
    arrays: Table = field(default_factory=dict)
    profile: dict[str, Any] = field(default_factory=dict)  # of the raw rows, to check new ones by

    def is_same(self, other: "Recipe | None") -> bool:
        if other is None or other.plan != self.plan:
            return False
        return all(np.array_equal(a, other.arrays.get(name, ())) for name, a in self.arrays.items())

    def to_state(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if name != "arrays"}
        return {_PLAIN: json.dumps(plain)} | {_ARRAY + n: a for n, a in self.arrays.items()}

    @classmethod
    def from_state(cls, state: dict[str, Any] | None) -> Self | None:
        if not state or _PLAIN not in state:
            return None
        arrays = {n.removeprefix(_ARRAY): a for n, a in state.items() if n.startswith(_ARRAY)}
        return cls(**json.loads(state[_PLAIN]), arrays=arrays)
