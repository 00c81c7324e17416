"""One cell that holds a number: bare, as money, with a unit, or as a duration."""

import re
from typing import NamedTuple

from scalefme.schema.numerals import DIGITS, MINUS, is_numeral

# A clock of two parts, such as 5:30, is hours and minutes. In a column of this unit, it is not.
MINUTES_AND_SECONDS = "m:ss"
CLOCK = "h:mm"

_SECONDS = {
    "ms millisecond": 1e-3,
    f"s sec second {CLOCK} {MINUTES_AND_SECONDS}": 1,
    "min minute m": 60,
    "h hr hour": 3600,
    "d day": 86_400,
    "w wk week": 604_800,
    "mo month": 2_629_800,
    "y yr year": 31_557_600,
}
_SIZES: list[dict[str, float]] = [
    _SECONDS,
    {"mg": 1e-3, "g gram": 1, "kg kilo kilogram": 1e3, "t": 1e6, "oz": 28.349523, "lb": 453.59237},
    {"mm": 1e-3, "cm": 0.01, "m meter metre": 1, "km": 1e3}
    | {'in inch "': 0.0254, "ft feet": 0.3048, "mi mile": 1609.344},
    {"ml": 1e-3, "cl": 0.01, "dl": 0.1, "l liter litre": 1},
    {"byte": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2**10, "mib": 2**20},
    {"m² m2 sqm": 1, "sqft ft² ft2": 0.09290304, "ha": 1e4, "acre": 4046.8564},
    {"km/h kph": 1, "mph": 1.609344, "m/s": 3.6},
    {"w": 1, "kw": 1e3},
    {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
]
_DIMENSIONS = [
    {unit: size for units, size in sizes.items() for unit in units.split()} for sizes in _SIZES
]
_KNOWN = {unit for dimension in _DIMENSIONS for unit in dimension} | {"%", "\u2030", "\u00b0"}

_CURRENCIES = {"usd us$ dollar": "$", "eur euro": "€", "gbp": "£", "jpy 円": "¥", "inr rs": "₹"}
_SYMBOLS = {name: symbol for names, symbol in _CURRENCIES.items() for name in names.split()}
_CURRENCY = (
    r"[a-z]{0,2}[$€£¥₹₩₽₺₪฿₫₱]|usd|eur|gbp|jpy|inr|chf|cad|aud|nzd|cny|sek|nok|dkk|pln|czk|huf|brl"
    r"|mxn|zar|rs|kr|zł|kč"
)
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6}
_MONEY_MULTIPLES = {"k": 1e3, "m": 1e6, "mn": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9}
_SIGN = rf"[-+{MINUS}]"
_QUANTITY = re.compile(
    rf"(?P<bound>[<>≤≥~]=?)?\s*(?P<open>\()?(?P<sign>{_SIGN})?\s*"
    rf"(?:(?P<before>(?i:{_CURRENCY}))\.?\s*(?P<inner>{_SIGN}|\()?)?"
    rf"(?P<numeral>{DIGITS}(?:[eE][-+]?[0-9]+)?)(?P<plus>\+)?\s*"
    r"(?P<after>[^\d\s()+,:_-][^\d(),+]{0,14}[23]?)?\)?"
)
_CLOCK = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(-?\d{1,4}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap])?\.?(?:m\.?)?"
)
_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+?)s?(?![a-z]),? ?")
_TRUTHS = {"false": "0", "true": "1"}


class Quantity(NamedTuple):
    """`numeral`, in its column's notation, times `factor`, of `unit`."""

    numeral: str
    unit: str = ""
    factor: float = 1.0
    is_bound: bool = False  # as <5 and 3+ are


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


def conversion(unit: str, target: str) -> float | None:
    """How many of `target` one of `unit` is, or None if they measure different things."""
    if (unit, target) == (CLOCK, MINUTES_AND_SECONDS):
        return 1 / 60
    if unit == target:
        return 1.0
    both = (sizes for sizes in _DIMENSIONS if unit in sizes and target in sizes)
    return next((sizes[unit] / sizes[target] for sizes in both), None)


def _unit(written: str) -> str | None:
    unit = written.lower().replace(" ", "").replace(".", "")
    if unit not in _KNOWN and len(unit) > 2:
        unit = unit.removesuffix("s")
    unit = _SYMBOLS.get(unit, unit)
    # Seats such as 12A are no quantities, and neither are ranks.
    is_code = re.fullmatch("[a-z]|st|nd|rd|th", unit) and unit not in _KNOWN
    return None if is_code else unit


def _clock(match: re.Match) -> Quantity:
    days, hours, minutes, seconds, half = match.groups()
    whole = int(hours) % 12 + 12 * (half == "p") if half else abs(int(hours))
    total = (whole * 60 + int(minutes)) * 60 + float(seconds or 0)
    total = 86_400 * int(days or 0) + (-total if hours[0] == "-" else total)
    return Quantity("1", "s" if seconds or half or days else CLOCK, total)


def _duration(cell: str) -> Quantity | None:
    """Such as 1:30:00, 2:15 pm, 1h 30m or PT1H30M."""
    if match := _CLOCK.fullmatch(cell):
        return _clock(match)
    is_iso = bool(re.fullmatch(r"p(\d+d)?t[\d.hms]+", cell))
    cell = re.sub("[pt]", "", cell) if is_iso else cell
    spans = _SPAN.findall(cell)
    sizes = [_DIMENSIONS[0].get(unit) for _, unit in spans]
    if len(spans) < 2 - is_iso or None in sizes or _SPAN.sub("", cell):
        return None
    parts = (float(count) * (size or 0) for (count, _), size in zip(spans, sizes, strict=True))
    return Quantity("1", "s", sum(parts))


def quantity_of(cell: str) -> Quantity | None:
    """What a cell with no spaces around it says, or None if that is no number."""
    if is_numeral(cell):
        return Quantity(cell)
    if len(cell) > 50:
        return None
    if truth := _TRUTHS.get(cell.lower()):
        return Quantity(truth)
    if duration := _duration(cell.lower()):
        return duration
    match = _QUANTITY.fullmatch(cell)
    if not match or not is_numeral(match["numeral"]):
        return None
    signs = {match["sign"], match["inner"], match["open"]}
    factor = -1.0 if signs & {"-", MINUS, "("} else 1.0  # as accountants write a loss
    after = (match["after"] or "").strip()
    if match["before"] and after.lower() in _MONEY_MULTIPLES:
        factor *= _MONEY_MULTIPLES[after.lower()]
    elif after in _MULTIPLES:
        factor *= _MULTIPLES[after]
        after = ""
    unit = _unit(match["before"] or after)
    if unit is None:
        return None
    return Quantity(match["numeral"], unit, factor, bool(match["bound"] or match["plus"]))
