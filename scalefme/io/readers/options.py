"""What users say about a file, and how their words are matched to its names."""

from collections.abc import Sequence
from dataclasses import dataclass

from scalefme.data.hints import PathLike
from scalefme.data.messages import listed
from scalefme.errors import InputError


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
    all_numbers: bool = False  # a frame's, even those that look like ids or labels
    fitted_names: Sequence[str] | None = None
    fitted_texts: Sequence[str] = ()  # those of the names that were read as text
    fitted_key: str | None = None  # the array or list column that held the features
    fitted_ids: str | None = None

    def refuse(self, path: PathLike, *allowed: str) -> None:
        """Refuse the options that this kind of file has no use for."""
        allowed += ("all_numbers", "encoding")  # which a file of labels may need
        for name, value in vars(self).items():
            if value is not None and name not in allowed and not name.startswith("fitted_"):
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


def folded(name: str) -> str:
    return " ".join(name.split()).casefold()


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
