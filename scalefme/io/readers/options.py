"""What users say about a file, and how their words are matched to its names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from scalefme.data.aliases import PathLike
from scalefme.data.messages import listed
from scalefme.errors import InputError
from scalefme.schema.texts import folded
from scalefme.schema.types import Schema

_FOR_ANY_FILE = ("all_numbers", "encoding", "unlabelled", "exact_labels", "check")


@dataclass(frozen=True)
class ReadOptions:
    """The parameters of `open_dataset`, and what a fitted model expects."""

    features: Sequence[str] | None = None
    labels: str | None = None
    ids: str | None = None
    graph: str | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    header: bool | None = None
    batch: str | None = None
    text: str | None = None
    columns: Mapping[str, str] | None = None
    sheet: str | None = None
    quoting: bool | None = None
    empty_rows: str | None = None
    unlabelled: Sequence[str] | None = None
    exact_labels: bool = False
    check: bool = True
    all_numbers: bool = False  # a frame's, even those that look like ids or labels
    fitted_names: Sequence[str] | None = None
    fitted_schema: Schema = field(default_factory=dict)  # those that it lacks are plain numbers
    fitted_genes: bool = False  # the names are those of genes, of which some may be missing
    fitted_key: str | None = None  # the array or list column that held the features
    fitted_ids: str | None = None

    def chosen(self) -> dict[str, Any]:
        """Those that differ from their defaults, and that no model has set."""
        usual = vars(ReadOptions())
        own = {name: value for name, value in vars(self).items() if not name.startswith("fitted_")}
        return {name: value for name, value in own.items() if value != usual[name]}

    def refuse(self, path: PathLike, *allowed: str) -> None:
        """Refuse the options that this kind of file has no use for."""
        for name in self.chosen():
            if name not in allowed + _FOR_ANY_FILE:
                raise InputError(f"The option {name} does not apply to {path}: leave it out.")

    def feature_key(self, path: PathLike, keys: Sequence[str]) -> str:
        """The one array of `keys` that holds the features."""
        if self.features is None:
            if self.fitted_key and self.fitted_key in keys:
                return self.fitted_key
            if "X" not in keys and len(keys) != 1:
                raise InputError(
                    f"{path} has no array X. Use open_dataset(features=...) with one of "
                    f"{listed(keys)}."
                )
            return "X" if "X" in keys else keys[0]
        if len(self.features) != 1:
            raise InputError(f"The features of {path} are one array: name one of {listed(keys)}.")
        if self.features[0] in keys:
            return self.features[0]
        short = [key for key in keys if key.rpartition("/")[2] == self.features[0]]
        return short[0] if len(short) == 1 else keys[find(self.features[0], keys, path, "array")]


def find(name: str, names: Sequence[str], path: PathLike, what: str = "column") -> int:
    """Where `name` is. Case and spaces count only if they tell two names apart."""
    found = [at for at, other in enumerate(names) if other == name] or [
        at for at, other in enumerate(names) if folded(other) == folded(name)
    ]
    if not found:
        raise InputError(f"{path} has no {what} {name!r}; it has {listed(names)}.")
    if len(found) > 1:
        raise InputError(f"{path} has {len(found)} {what}s named {name!r}: rename them.")
    return found[0]
