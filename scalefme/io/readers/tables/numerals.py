"""Numbers as people write them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scalefme.errors import InputError

_GAPS = "[ \u00a0\u202f'\u2019]"
_MINUS = "\u2212"
_DIGITS = rf"(\d+(([.,]|{_GAPS})\d{{3}})*([.,]\d*)?|[.,]\d+)"
_NUMERAL = re.compile(rf"[-+{_MINUS}]?{_DIGITS}([eE][-+]?\d+)?", re.ASCII)
# With a unit or a sign of currency. Such a column is refused, not left out as text.
_DECORATED = re.compile(rf"[^\w#]{{0,3}}{_DIGITS}\W{{0,3}}")
_EITHER = re.compile(rf"[-+{_MINUS}]?[1-9]\d{{0,2}}[.,]\d{{3}}")


def is_numeral(text: str) -> bool:
    return bool(_NUMERAL.fullmatch(text))


def is_meant_as_number(text: str) -> bool:
    return is_numeral(text) or bool(_DECORATED.fullmatch(text))


class Notation(NamedTuple):
    decimal: str
    certain: bool  # whether the other mark is known to group thousands

    @classmethod
    def of(cls, cells: Iterable[str], sep: str, path: str) -> "Notation":
        """The notation that `cells` show. 1,234 alone shows none."""
        votes = {".": 0, ",": 0}
        ambiguous = None
        for cell in filter(is_numeral, cells):
            mark = max(".,", key=cell.rfind)
            if _EITHER.fullmatch(cell):
                # Only files with semicolons come from where a dot groups thousands.
                ambiguous = cell if mark == "," or sep == ";" else ambiguous
            elif mark in cell:
                votes[mark if cell.count(mark) == 1 else ".,".replace(mark, "")] += 1
        if any(votes.values()):
            return cls(max(votes, key=votes.__getitem__), True)
        if ambiguous:
            raise InputError(
                f"{path} has numbers like {ambiguous}, where the mark could be a decimal one or "
                'group thousands. Use open_dataset(decimal=".") or open_dataset(decimal=",")'
            )
        return cls(".", False)

    def parse(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """As float64. Raises ArrowInvalid if any cell is no number in this notation."""
        if self.decimal == ".":
            try:
                return cells.cast(pa.float64())
            except pa.ArrowInvalid:
                pass
        other = ".,".replace(self.decimal, "")
        gap = f"(?:{_GAPS}|[{other}])" if self.certain else _GAPS
        grouped = rf"^[-+]?[1-9]\d{{0,2}}({gap}\d{{3}})+([{self.decimal}]\d*)?$"
        cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), _MINUS, "-")
        is_grouped = pc.match_substring_regex(cells, grouped)
        if pc.any(is_grouped).as_py():
            cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, gap, ""), cells)
        if self.decimal == ",":
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        return cells.cast(pa.float64())
