"""A sheet of rows for a person to fill in."""

import numpy as np

from scalefme.io.export.result_files import write_results
from scalefme.io.readers.tables.roles import LABEL_NAMES
from scalefme.labelling.labeller import Labeller
from scalefme.schema.texts import folded

_LONGEST_CELL = 2000
# A column of the data that had one of these names would be misread when the sheet comes back.
_RESERVED_NAMES = {
    "id",
    "ids",
    "guess",
    "given",
    "given_label",
    "confidence",
    "suspect",
    "novelty",
    *LABEL_NAMES,
}


def _one_line(text: str) -> str:
    return " ".join(text.split())[:_LONGEST_CELL]


def write_sheet(loop: Labeller, count: int, path: str, overwrite: bool) -> int:
    """Write up to `count` suggested rows to `path`, and return how many there are.

    Each line has the row's id, its content, the best guess and a blank label. If no row is left to
    suggest, nothing is written.
    """
    rows = loop.suggest(count, by_row=True)
    if not rows:
        return 0
    columns = {"ids": loop.ids(rows)}
    for name, cells in loop.describe(rows).items():
        title = f"data {name}" if folded(name) in _RESERVED_NAMES else name
        columns[title] = [_one_line(cell) for cell in cells]
    snapshot = loop.snapshot()
    blanks = [""] * len(rows)
    guesses = snapshot.labels_at(rows) if len(snapshot.classes) else blanks
    columns["guess"] = [str(guess) for guess in guesses]
    columns["labels"] = blanks
    write_results(path, {name: np.array(cells) for name, cells in columns.items()}, overwrite)
    return len(rows)
