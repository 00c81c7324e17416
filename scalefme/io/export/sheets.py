"""A sheet of rows for a person to fill in."""

import numpy as np

from scalefme.io.export.result_files import write_results
from scalefme.io.readers.tables.roles import LABEL_NAMES
from scalefme.schema.texts import folded

_LONGEST_CELL = 2000
# A column of the data that had one of these names would be misread when the sheet comes back.
_RESERVED_NAMES = {"id", "ids", "guess", "given", "given_label", "confidence", "suspect", "novelty"}
_RESERVED_NAMES |= {"audit", "value", "given_value", *LABEL_NAMES}


def write_sheet(
    path: str, ids: list, fields: dict[str, list[str]], more: dict[str, list[str]], overwrite: bool
) -> None:
    """Each line has a row's id, its `fields` on one line each, and `more` columns."""
    columns = {"ids": ids}
    for name, cells in fields.items():
        title = f"data {name}" if folded(name) in _RESERVED_NAMES else name
        columns[title] = [" ".join(cell.split())[:_LONGEST_CELL] for cell in cells]
    write_results(path, {n: np.array(cells) for n, cells in (columns | more).items()}, overwrite)
