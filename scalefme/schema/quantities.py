"""One cell that holds a number: bare, as money, with a unit, or as a duration."""

import re
from typing import NamedTuple

from scalefme.schema.numerals import DIGITS, MINUS, is_numeral

CLOCK = "h:mm"  # two parts, as in 5:30, which may also be minutes and seconds
COUNT = "count"  # a number with a multiple, as in 15k. Beside it, m is a million.

YEARS = {"y", "yr", "year"}  # beside which m is a month

_SECONDS = {
    "ms millisecond": 1e-3,
    f"s sec second {CLOCK}": 1,
    "min minute m": 60,
    "h hr hour": 3600,
    "d day": 86_400,
    "w wk week": 604_800,
    "mo month": 2_629_800,
    "y yr year": 31_557_600,
}
_SIZES: list[dict[str, float]] = [
    _SECONDS,
    {"mcg µg μg": 1e-6, "mg": 1e-3, "g gram": 1, "kg kilo kilogram": 1e3, "t": 1e6}
    | {"oz ounce": 28.349523, "lb pound": 453.59237},
    {"mm": 1e-3, "cm": 0.01, "m meter metre": 1, "km": 1e3}
    | {'in inch inche "': 0.0254, "ft feet '": 0.3048, "mi mile": 1609.344},
    {"ml": 1e-3, "cl": 0.01, "dl": 0.1, "l liter litre": 1, "gal gallon": 3.7854118},
    {"b byte": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12}
    | {"kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40},
    {"m² m2 sqm": 1, "sqft ft² ft2": 0.09290304, "ha": 1e4, "acre": 4046.8564},
    {"km/h kph": 1, "mph": 1.609344, "m/s": 3.6},
    {"w": 1, "kw": 1e3, "hp": 745.69987},
    {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    {COUNT: 1, "m": 1e6, "b": 1e9},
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
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "thousand": 1e3, "million": 1e6, "billion": 1e9}
_MULTIPLES |= {"trillion": 1e12, "lakh": 1e5, "crore": 1e7, "Mio": 1e6, "Mrd": 1e9, "bn": 1e9}
_MONEY_MULTIPLES = _MULTIPLES | {"m": 1e6, "MM": 1e6, "mn": 1e6, "B": 1e9, "b": 1e9, "T": 1e12}
_MONEY_MULTIPLES |= {"L": 1e5, "Cr": 1e7}
_SIGN = rf"[-+{MINUS}\u2013]"
_QUANTITY = re.compile(
    rf"(?P<bound>[<>≤≥~]=?)?\s*(?P<open>\()?(?P<sign>{_SIGN})?\s*"
    rf"(?:(?P<before>(?i:{_CURRENCY}))\.?\s*(?P<inner>{_SIGN}|\()?)?"
    rf"(?P<numeral>{DIGITS}(?:[eE][-+]?[0-9]+)?)(?:(?P<plus>\+)|(?P<last>-$))?\s*"
    r"(?P<after>[^\d\s()+,:_-][^\d(),+]{0,14}[23]?)?\)?"
)
_NO_MONEY = re.compile(rf"({_CURRENCY})\s*-")  # as Excel's accounting format writes 0
_CLOCK = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(-?\d{1,4}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap])?\.?(?:m\.?)?"
)
_LAP = re.compile(r"(\d\d?):([0-5]\d\.\d+)")
_SPAN = re.compile(r"""(\d+(?:\.\d+)?) ?([a-z]+|['"]),? ?""")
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
    if unit == "m" and target in YEARS:
        return 1 / 12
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


def _compound(cell: str) -> Quantity | None:
    """Such as 1:30:00, 2:15 pm, 1h 30m, PT1H30M, or 5 lb 4 oz."""
    if match := _CLOCK.fullmatch(cell):
        return _clock(match)
    if match := _LAP.fullmatch(cell):
        return Quantity("1", "s", 60 * int(match[1]) + float(match[2]))
    is_iso = bool(re.fullmatch(r"p(\d+d)?t[\d.hms]+", cell))
    cell = re.sub("[pt]", "", cell) if is_iso else cell
    spans = [(float(count), _unit(unit) or "") for count, unit in _SPAN.findall(cell)]
    if len(spans) < (1 if is_iso else 2) or _SPAN.sub("", cell):
        return None
    unit = spans[0][1]
    unit = (
        "s"
        if conversion(unit, "s") and unit not in YEARS and conversion(spans[-1][1], "s")
        else unit
    )
    sizes = [conversion(own, unit) or 0 for _, own in spans]
    total = sum(count * size for (count, _), size in zip(spans, sizes, strict=True))
    return Quantity("1", unit, total) if unit in _KNOWN and all(sizes) else None


def _multiple_and_unit(before: str, after: str) -> tuple[float, str | None]:
    """No word is dropped: $5/hr has another unit than $5/yr."""
    word, rest = re.fullmatch(r"([A-Za-z]*)\.?\s*(.*)", after).groups()  # type: ignore[union-attr]
    is_money = bool(before) or is_currency(_unit(rest) or "")
    multiples = _MONEY_MULTIPLES if is_money else _MULTIPLES
    factor = multiples.get(word) or (multiples.get(word.lower()) if len(word) > 3 else None)
    if factor and (is_money or not rest):
        after = rest
    else:
        factor = None
    unit = _unit(after)
    if not before:
        return factor or 1, COUNT if factor and not after else unit
    is_named_again = is_currency(unit or "")  # as in $23 CAD
    return factor or 1, unit if is_named_again else f"{_unit(before)}{after.lower()}"


def quantity_of(cell: str) -> Quantity | None:
    """What a cell with no spaces around it says, or None if that is no number."""
    if is_numeral(cell):
        return Quantity(cell)
    if len(cell) > 50:
        return None
    if truth := _TRUTHS.get(cell.lower()):
        return Quantity(truth)
    if match := _NO_MONEY.fullmatch(cell.lower()):
        return Quantity("0", _unit(match[1]) or "")
    if compound := _compound(cell.lower()):
        return compound
    match = _QUANTITY.fullmatch(re.sub(r"(?<=\d)[.,]-", "", cell))  # as in 67,- €
    if not match or not is_numeral(match["numeral"]):
        return None
    factor, unit = _multiple_and_unit(match["before"] or "", (match["after"] or "").strip())
    if unit is None:
        return None
    signs = {match[part] for part in ("sign", "inner", "open", "last")} - {None, "+"}
    is_bound = bool(match["bound"] or match["plus"])
    return Quantity(match["numeral"], unit, -factor if signs else factor, is_bound)
