"""Digits as people write them: with a decimal point or comma, and with thousands grouped."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

_GAPS = "[ \u00a0\u202f'\u2019]"
MINUS = "\u2212"
DIGITS = rf"(?:[0-9]+(?:(?:[.,]|{_GAPS})[0-9]{{2,3}})*(?:[.,][0-9]*)?|[.,][0-9]+)"
_NUMERAL = re.compile(rf"[-+{MINUS}]?{DIGITS}([eE][-+]?[0-9]+)?")
_SHORT_GROUP = re.compile(rf"([.,]|{_GAPS})[0-9]{{1,2}}([.,]|{_GAPS})|{_GAPS}[0-9]{{1,2}}$")
_LAKHS = re.compile(r"[-+]?[0-9]{1,2}(,[0-9]{2})+,[0-9]{3}(\.[0-9]*)?")  # as India groups digits
_EITHER = re.compile(rf"[-+{MINUS}]?[1-9]\d{{0,2}}[.,]\d{{3}}")
_PLAIN = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)$"


def is_numeral(text: str) -> bool:
    is_shaped = _NUMERAL.fullmatch(text)
    return bool(is_shaped and (not _SHORT_GROUP.search(text) or _LAKHS.fullmatch(text)))


def is_ambiguous(numeral: str) -> bool:
    """Whether its one mark could be a decimal one, or group thousands, as in 1,234."""
    return bool(_EITHER.fullmatch(numeral))


def decimal_mark(numerals: Iterable[str]) -> str | None:
    """The one that most of `numerals` show, if any does."""
    votes = {".": 0, ",": 0}
    for numeral in numerals:
        mark = max(".,", key=numeral.rfind)
        if mark in numeral and not is_ambiguous(numeral):
            votes[mark if numeral.count(mark) == 1 else other_mark(mark)] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def other_mark(mark: str) -> str:
    return ".,".replace(mark, "")


class Notation(NamedTuple):
    decimal: str
    certain: bool  # whether the other mark is known to group thousands

    def parse(self, cells: pa.Array) -> pa.Array:
        """As float64, with null for a cell that is no number in this notation."""
        if self.decimal == ".":
            with suppress(pa.ArrowInvalid):
                return cells.cast(pa.float64())
        gap = f"(?:{_GAPS}|[{other_mark(self.decimal)}])" if self.certain else _GAPS
        groups = rf"[1-9]\d{{0,2}}({gap}\d{{2,3}})*{gap}\d{{3}}"
        cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), MINUS, "-")
        is_grouped = pc.match_substring_regex(cells, rf"^[-+]?{groups}([{self.decimal}]\d*)?$")
        if pc.any(is_grouped).as_py():
            cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, gap, ""), cells)
        if self.decimal == ",":
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        return pc.if_else(pc.match_substring_regex(cells, _PLAIN), cells, None).cast(pa.float64())
