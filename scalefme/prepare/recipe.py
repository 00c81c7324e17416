"""A learnt preparation, as plain values and arrays that a model's file can hold."""

import json
import os
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from scalefme.data.parameters import check_choice
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.prepare.encoders.objects import Encoder

UNPREPARED = "Not prepared: the numbers are used as they are."
_PLAIN, _ARRAY = "preparation", "prepare_"


def checked_encoder(encoder: Any) -> str | Encoder | None:
    if isinstance(encoder, str | os.PathLike):
        return str(encoder)
    if encoder is not None and not callable(getattr(encoder, "encode", None)):
        raise InputError(
            f"encoder must be a model's name, a folder, or an object with encode; got {encoder!r}."
        )
    return encoder


@dataclass(frozen=True)
class Request:
    """What an estimator asks for."""

    kind: str = "auto"
    encoder: str | Encoder | None = None
    may_change: bool = True  # not beside a graph or parameters that are in the input's units
    non_negative: bool = False  # the method needs such features
    has_names: bool = False  # of classes, for which the encoder may be meant

    @classmethod
    def checked(cls, kind: object, encoder: object, **more: bool) -> Self:
        kind = check_choice("prepare", kind, "auto", "none", "table", "counts", "text", "images")
        return cls(kind, checked_encoder(encoder), **more)


@dataclass(frozen=True, eq=False)
class Recipe:
    kind: str  # "table", "counts", "tfidf", "text", "images", "vector", or a "row" of several
    numbers: list[str] | None  # the names of the columns of numbers that it takes, if they have any
    n_numbers: int
    texts: list[str]  # and of the other columns
    width: int  # of what it makes
    summary: str
    plan: dict[str, Any] = field(default_factory=dict)
    arrays: Table = field(default_factory=dict)
    profile: dict[str, Any] = field(default_factory=dict)  # of the raw rows, to check new ones by
    weights: dict[str, Any] = field(default_factory=dict)  # of a row's blocks

    @property
    def description(self) -> str:
        """The summary, and what each block contributes."""
        if len(shares := self.weights.get("shares", ())) < 2:
            return self.summary
        how = "as the labels weigh them" if self.weights.get("by_labels") else "without labels"
        blocks = sorted(zip(shares, self.plan["blocks"], strict=True), reverse=True)
        listed = ", ".join(f"{name} {share:.0%}" for share, name in blocks)
        return f"{self.summary}\nShares of the distance between rows, {how}: {listed}."

    @property
    def parts(self) -> list["Recipe"]:
        """Of a row, the recipe of each part."""
        found = []
        for at, plain in enumerate(self.plan.get("recipes", ())):
            prefix = f"{at}_"
            arrays = {
                n.removeprefix(prefix): a for n, a in self.arrays.items() if n.startswith(prefix)
            }
            found.append(Recipe(**plain, arrays=arrays))
        return found

    def is_same(self, other: "Recipe | None") -> bool:
        """Whether both make the same features, but for the weights of blocks."""
        if other is None or json.dumps(other.plan) != json.dumps(self.plan):
            return False
        return all(np.array_equal(a, other.arrays.get(name, ())) for name, a in self.arrays.items())

    def plain(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "arrays"}

    def to_state(self) -> dict[str, Any]:
        return {_PLAIN: json.dumps(self.plain())} | {_ARRAY + n: a for n, a in self.arrays.items()}

    @classmethod
    def from_state(cls, state: dict[str, Any] | None) -> Self | None:
        if not state or _PLAIN not in state:
            return None
        arrays = {n.removeprefix(_ARRAY): a for n, a in state.items() if n.startswith(_ARRAY)}
        return cls(**json.loads(state[_PLAIN]), arrays=arrays)
