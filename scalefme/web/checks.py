"""Checks of the values that the browser sends."""

from scalefme.errors import InputError


def checked_row(row: object, n_rows: int) -> int:
    """Return `row` if it is the number of a row."""
    if type(row) is not int or not 0 <= row < n_rows:
        raise InputError("There is no such row.")
    return row


def checked_rows(rows: object, n_rows: int) -> list[int]:
    """Return a list of the numbers of rows, each once."""
    if not isinstance(rows, list):
        raise InputError("There are no such rows.")
    return list(dict.fromkeys(checked_row(row, n_rows) for row in rows))
