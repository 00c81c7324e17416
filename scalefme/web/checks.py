"""Checks of the values that the browser sends."""

import numpy as np

from scalefme.data.labels import plain_labels
from scalefme.errors import InputError

_LONGEST_NAME = 200


def checked_row(row: object, n_rows: int) -> int:
    """Return `row` if it is the number of a row."""
    if type(row) is not int or not 0 <= row < n_rows:
        raise InputError("There is no such row.")
    return row


def checked_class_name(text: object) -> str:
    """Return `text` with its spaces tidied, if a file of labels can hold it as a class."""
    name = " ".join(text.split()) if isinstance(text, str) else ""
    is_blank = not plain_labels(np.array([name], object))["given"][0]
    # These are control characters and lone surrogates.
    is_unwritable = any(letter < " " or "\ud800" <= letter <= "\udfff" for letter in name)
    if is_blank or is_unwritable or len(name) > _LONGEST_NAME:
        raise InputError(
            f"A class needs a name of up to {_LONGEST_NAME} characters, other than -1."
        )
    return name
