"""A column's type. A table's schema is inferred once, stored with the model, and read by again."""

from collections.abc import Mapping
from typing import NamedTuple

from scalefme.errors import InputError

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "%d/%m/%Y", "%m/%d/%Y", "%Y-%m-%d"


class ColumnType(NamedTuple):
    """`kind` is one of `KINDS`, or else "integers" in lists, "empty", or "other"."""

    kind: str
    unit: str = ""  # of numbers, such as "kg" or "%"
    low: float = 0.0  # the range of their sizes, which tells a percentage from a fraction
    high: float = 0.0
    order: str = ""  # of a date's day and month, if the user gave it
    given: bool = False  # by the user, so that no guess overrules it

    @property
    def is_vector(self) -> bool:
        return self.kind in ("vector", "integers")

    @property
    def is_text(self) -> bool:
        """Whether its cells are kept as they are written, until they are prepared."""
        return self.kind in ("date", "category", "text", "picture")


Schema = dict[str, ColumnType]

_PLAIN_KINDS = ("number", "category", "date", "text", "picture", "vector", "id", "label", "ignore")
KINDS = {kind: ColumnType(kind, given=True) for kind in _PLAIN_KINDS} | {
    "date-dmy": ColumnType("date", order=DAY_FIRST, given=True),
    "date-mdy": ColumnType("date", order=MONTH_FIRST, given=True),
}


def given_schema(columns: object) -> Schema:
    """Check a user's mapping from names of columns to kinds."""
    if not isinstance(columns, Mapping):
        raise InputError(f"columns must map each column's name to its kind; got {columns!r}.")
    for name, kind in columns.items():
        if str(kind).strip().lower() not in KINDS:
            raise InputError(
                f"The kind of the column {name!r} must be one of {', '.join(KINDS)}; got {kind!r}."
            )
    return {str(name): KINDS[kind.strip().lower()] for name, kind in columns.items()}


def stored_schema(stored: Mapping[str, list]) -> Schema:
    """A schema that has been through JSON."""
    return {name: ColumnType(*parts) for name, parts in stored.items()}


def option_for(name: str, kind: str) -> str:
    """How a user gives a column its kind, for a message."""
    return f"open_dataset(columns={{{name!r}: {kind!r}}})"
