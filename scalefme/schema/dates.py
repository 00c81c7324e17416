"""Dates in any usual spelling, as days since 1970. Only the order of day and month is asked."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalefme.errors import InputError
from scalefme.schema.types import YEAR_FIRST, option_for

EXCELS_DAY = r"[1-5]\d{4}([.,]\d+)?"  # from 1927 to 2064
# Excel's days, and Unix's seconds and milliseconds: how many make a day, and which day 1970 is.
_COUNTERS = {EXCELS_DAY: (1, 25_569), r"1\d{9}": (86_400, 0), r"1\d{12}": (86_400_000, 0)}
# By how their names begin in English, German, French, Spanish, Italian, Dutch and Portuguese.
_MONTHS = {
    "jan": "jän|ene|gen",
    "feb": "fév|fev",
    "mar": "mär|mrz|maa|mrt",
    "apr": "avr|abr",
    "may": "mai|mei|mag",
    "jun": "juin|giu",
    "jul": "juil|lug",
    "aug": "aoû|aou|ago",
    "sep": "set",
    "oct": "okt|ott|out",
    "nov": "nov",
    "dec": "dez|déc|dic",
}
_PARTS = (
    r"^(?P<day>.*?)(?:(?:t|,? +(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]\.?m\.?)?(?: ?(?:z|[a-z]{2,5})?(?:[-+]\d\d:?(?:\d\d)?)?))?$"
)
_YEAR_LAST = r"(\d\d:\d\d:\d\d)(?: [-+a-z0-9]{3,5})? (\d{4})$"  # as C's ctime has it
_DAY, _YEAR, _NAME = r"\d\d?", r"\d{4}", "[a-z]{3}"
NUMBERS_ONLY = re.compile(r"(\d\d?)([-./]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)")


def _shapes(form: str, short_year: str) -> dict[str, str]:
    """For strptime, each shape's format. It would take any number of digits for a year."""
    order = "%m %d" if form.startswith("%m") else "%d %m"
    return {
        f"{_YEAR} {_DAY} {_DAY}": "%Y %m %d",
        f"{_DAY} {_DAY} {_YEAR}": f"{order} %Y",
        rf"{_DAY} {_DAY} \d\d": f"{order} {short_year}",
        f"{_DAY} {_NAME} {_YEAR}": "%d %b %Y",
        rf"{_DAY} {_NAME} \d\d": f"%d %b {short_year}",
        f"{_NAME} {_DAY} {_YEAR}": "%b %d %Y",
        rf"{_NAME} {_DAY} \d\d": "%b %d %y",
        f"{_YEAR} {_NAME} {_DAY}": "%Y %b %d",
        f"{_NAME} {_YEAR}": "%b %Y",
        rf"{_YEAR} \d\d": "%Y %m",
        f"{_DAY} {_YEAR}": "%m %Y",
        r"(19|20)\d{6}": "%Y%m%d",
    }


def _in_plain_words(cells: pa.Array) -> pa.Array:
    """Such as "3 mar 2024", for "Sunday, 3rd March 2024"."""
    if pc.any(pc.match_substring_regex(cells, r"\pL")).as_py():
        steps = [
            (r"^(\pL{3})-(\d\d)$", r"1 \1 \2"),  # as Excel writes a month
            (r"^(mon|tue|wed|thu|fri|sat|sun)\pL*", ""),
            (r"(\d)(st|nd|rd|th|er)\b| (of|de) ", r"\1 "),
            (r"(\d)(\pL)", r"\1 \2"),
            (r"(\pL)(\d)", r"\1 \2"),
            ("[年月日]", " "),
            *((rf"\b({name}|{others})\pL*", name) for name, others in _MONTHS.items()),
        ]
        for pattern, plain in steps:
            cells = pc.replace_substring_regex(cells, pattern, plain)
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(cells, r"[-./,\s]+", " "))


def _floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


def days(cells: Sequence[str] | np.ndarray, form: str, short_year: str = "%y") -> np.ndarray:
    """NaN for what is no date. `form` says whether 3/4/2024 begins with its day or its month."""
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(pa.array(cells, pa.string())))
    cells = pc.replace_substring_regex(cells, _YEAR_LAST, r"\2 \1")
    parts = pc.extract_regex(cells, _PARTS)
    day, hour, minute, half = (pc.struct_field(parts, at) for at in range(4))
    coded = day.fill_null("").dictionary_encode()
    plain = _in_plain_words(coded.dictionary)
    found = np.full(len(plain), np.nan)
    for shape, pattern in _shapes(form, short_year).items():
        own = pc.if_else(pc.match_substring_regex(plain, f"^{shape}$"), plain, None)
        seconds = pc.strptime(own, pattern, "s", error_is_null=True).cast(pa.int64())
        found = np.fmax(found, _floats(seconds) / 86_400)
    for shape, (per_day, zero) in _COUNTERS.items():
        own = pc.if_else(
            pc.match_substring_regex(coded.dictionary, f"^{shape}$"), coded.dictionary, None
        )
        found = np.fmax(found, _floats(pc.replace_substring(own, ",", ".")) / per_day - zero)
    hours, minutes = (_floats(pc.utf8_lpad(part, 1, "0")) for part in (hour, minute))
    if pc.any(pc.not_equal(half, "")).as_py():
        halves = pc.utf8_slice_codeunits(half.fill_null(""), 0, 1).to_numpy(zero_copy_only=False)
        hours = np.where(halves == "", hours, hours % 12 + 12 * (halves == "p"))
    return found[coded.indices.to_numpy()] + hours / 24 + minutes / 1440


def are_dates(cells: list[str]) -> bool:
    """Whether nearly all of some filled cells are dates, in one order or the other."""
    if 2 * sum(len(cell) < 60 and bool(re.search(r"\d\d", cell)) for cell in cells) < len(cells):
        return False
    values = np.fmax(days(cells, "%d"), days(cells, "%m"))
    return bool(np.mean(np.abs(values) < 100_000) > 0.9)  # from 1696 to 2243


def date_form(name: str, cells: Sequence[str] | np.ndarray, fitted: str = "") -> str:
    """The order of day and month that `cells` show. If they show none, the `fitted` one holds."""
    found = [match for cell in set(cells) if (match := NUMBERS_ONLY.match(cell.strip()))]
    found = [match for match in found if min(int(match[1]), int(match[3])) <= 12]
    if not found:
        return fitted or YEAR_FIRST
    found.sort(key=lambda match: match[0])
    sep = found[0][2]
    day_first, month_first = f"%d{sep}%m{sep}%Y", f"%m{sep}%d{sep}%Y"
    firsts, seconds = ({int(match[at]) for match in found} for at in (1, 3))
    if (max(firsts) > 12) != (max(seconds) > 12):
        return day_first if max(firsts) > 12 else month_first
    if max(firsts) > 12:
        one, other = (next(m[0] for m in found if int(m[at]) > 12) for at in (1, 3))
        raise InputError(
            f"X has both {one!r} and {other!r} among the dates of the column {name!r}. Write "
            f"them alike, or leave them out with {option_for(name, 'ignore')}."
        )
    if fitted in (day_first, month_first):
        return fitted
    unequal = [match[0] for match in found if int(match[1]) != int(match[3])]
    if sep == "." or not unequal or (firsts == {1} and len(seconds) > 2):
        return day_first
    if seconds == {1} and len(firsts) > 2:  # the first of each month
        return month_first
    raise InputError(
        f"X has dates like {unequal[0]!r} in the column {name!r}, which may begin with the day or "
        f"the month. Use {option_for(name, 'date-dmy')} or {option_for(name, 'date-mdy')}."
    )
