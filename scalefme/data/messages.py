"""Helpers that put names and problems into the messages of errors and warnings."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from scalefme.errors import InputError

_MOST_LISTED, _MOST_PROBLEMS = 8, 10


def listed(names: Sequence[str], most: int = _MOST_LISTED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return (", ".join(repr(str(name)) for name in names[:most]) or "none") + more


def by_reason(names: dict[str, list[str]]) -> str:
    return "; ".join(f"{listed(own)} ({reason})" for reason, own in names.items())


def all_at_once(problems: Iterable[str], count: int, most: int = _MOST_PROBLEMS) -> str:
    """The first of `count` problems, so that one run shows them all."""
    said = list(islice(problems, most))
    more = f" {count - len(said):,} more are like these." if count > len(said) else ""
    return "\n".join(said) + more


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Put the path before an error that knows its input only as X or y."""
    try:
        yield
    except InputError as error:
        if path and str(error).startswith(
            ("X ", "y ", "Column ", "Unknown label", "The feature names")
        ):
            raise InputError(f"{path}: {error}") from None
        raise
