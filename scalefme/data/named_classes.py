"""The classes that a user names beforehand, with what else they say of each."""

import difflib
import numbers
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from scalefme.data.class_names import class_key
from scalefme.data.labels import plain_labels
from scalefme.data.limits import check_classes
from scalefme.errors import InputError

# The keys of a class's entry, and the columns of a file of classes.
TEXT_KEYS = ("description", "example", "examples", "markers", "genes")
KEYWORD_KEYS = ("keywords", "keyword")


class Entry(NamedTuple):
    texts: tuple[str, ...] = ()  # descriptions and examples or, for cells, marker genes
    keywords: tuple[str, ...] = ()


def split_list(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"[,;|\n\uff0c\u3001]", text) if part.strip()]


def _texts(value: object, name: object) -> tuple[str, ...]:
    if value is None or (isinstance(value, float) and value != value):
        return ()
    texts: list = (
        list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    )
    if not all(isinstance(text, str) for text in texts):
        raise InputError(f"classes must give text for {name!r}, or a list of texts; got {value!r}.")
    return tuple(text.strip() for text in texts if text.strip())


def _entry(value: object, name: object) -> Entry:
    if not isinstance(value, Mapping):
        return Entry(_texts(value, name))
    if others := set(value) - {*TEXT_KEYS, *KEYWORD_KEYS}:
        raise InputError(
            f"classes has {others.pop()!r} for {name!r}. An entry may have description, examples, "
            "keywords and markers."
        )
    texts, lists = (
        [text for key in keys for text in _texts(value.get(key), name)]
        for keys in (TEXT_KEYS, KEYWORD_KEYS)
    )
    return Entry(tuple(texts), tuple(word for text in lists for word in split_list(text)))


@dataclass(frozen=True, eq=False)
class NamedClasses:
    names: np.ndarray  # sorted
    entries: tuple[Entry, ...]
    given_order: tuple = ()  # the names, as they came

    @classmethod
    def of(cls, classes: Any) -> Self:
        """From names, or from a mapping of each to its entry."""
        if not isinstance(classes, Iterable):
            raise InputError(f"classes must be a list of names, or a mapping; got {classes!r}.")
        given = [name.strip() if isinstance(name, str) else name for name in classes]
        values = list(classes.values()) if isinstance(classes, Mapping) else [None] * len(given)
        if not any(all(isinstance(n, kind) for n in given) for kind in (str, numbers.Integral)):
            raise InputError("classes must be named by text alone, or by whole numbers alone.")
        if len(given) < 2:
            raise InputError(f"classes must name at least two classes; got {given!r}.")
        check_classes(len(given))
        plain = plain_labels(np.array(given, object))
        if not plain["given"].all():
            raise InputError("classes must not hold -1 or a blank, which mean unlabelled.")
        keys: dict[str, int] = {}
        for at, name in enumerate(given):
            if (first := keys.setdefault(class_key(str(name)), at)) != at:
                raise InputError(f"classes must not name one twice: {given[first]!r}, {name!r}.")
        order = np.argsort(plain["y"])
        entries = tuple(_entry(values[at], given[at]) for at in order)
        return cls(plain["y"][order], entries, tuple(given))

    def codes_of(self, labels: Iterable[object], where: str) -> np.ndarray:
        """The class of each label. One that is not among them is refused."""
        codes = find_classes(labels := list(labels), self.names)
        if (codes < 0).any():
            label, names = str(labels[codes.argmin()]), list(map(str, self.names))
            nearest = difflib.get_close_matches(label, names, 1, 0)[0]
            raise InputError(
                f"{where} has the label {label!r}, which is not among the given classes. The "
                f"nearest is {nearest!r}: correct the label, or add its class."
            )
        return codes


def find_classes(labels: Iterable[object], classes: np.ndarray) -> np.ndarray:
    """Each label's place in `classes`, however it is spelled, or -1."""
    exact = {str(name): at for at, name in enumerate(classes.tolist())}
    alike = {class_key(name): at for name, at in exact.items()}
    return np.array([exact.get(s, alike.get(class_key(s), -1)) for s in map(str, labels)], int)
