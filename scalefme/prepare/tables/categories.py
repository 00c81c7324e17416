"""A column of categories: its levels, and the level that each cell has."""

import re
from collections import Counter

import numpy as np

from scalefme.data.messages import listed
from scalefme.engine.progress import warn
from scalefme.prepare.profiles import refusal
from scalefme.schema.texts import NO_VALUE, folded

_TRUTHS = {"y": "yes", "true": "yes", "n": "no", "false": "no"}
_LEAST_JUDGED = 5  # new rows; fewer may well all be of new categories


def level_of(cell: str) -> str:
    plain = folded(cell)
    return "" if plain in NO_VALUE - {"none"} else plain


def _code(level: str) -> str:
    """A spreadsheet makes 1234 of 01234, and pandas 1234.0 beside a gap."""
    match = re.fullmatch(r"0*(\d+)(\.0)?", level)
    return match[1] if match else _TRUTHS.get(level, level)


def count_levels(cells: np.ndarray) -> Counter:
    counts: Counter = Counter()
    for cell, count in Counter(cells.tolist()).items():
        counts[level_of(cell)] += count
    return counts


def places_of(cells: np.ndarray, levels: list[str]) -> np.ndarray:
    """Each cell's place among the levels, or -1."""
    places = {_code(level): at for at, level in enumerate(levels)}
    places |= {folded(level): at for at, level in enumerate(levels)}
    values = cells.tolist()
    found = {cell: level_of(cell) for cell in set(values)}
    place_of = {cell: places.get(own, places.get(_code(own), -1)) for cell, own in found.items()}
    return np.fromiter(map(place_of.__getitem__, values), np.int64, len(values))


def is_filled(cells: np.ndarray) -> np.ndarray:
    return places_of(cells, [""]) < 0


def check_levels(name: str, cells: np.ndarray, levels: list[str], fitted_share: float) -> None:
    """Refuse new rows whose categories are spelled anew. `fitted_share` of the fit's were known.

    One new category, even in all rows, is an honest shift: they may come from a new shop.
    """
    cells = cells[is_filled(cells)]
    unseen = cells[places_of(cells, levels) < 0]
    others = [level for level, _ in count_levels(unseen).most_common()]
    most = 0.6 * len(cells) if len(cells) >= 4 * _LEAST_JUDGED else len(cells) - 1
    is_lost = len(others) > 1 and len(unseen) > max(most, _LEAST_JUDGED - 1)
    absent = set(filter(str.isalpha, levels)) - set(count_levels(cells))
    is_shortened = len(unseen) >= _LEAST_JUDGED and any(
        level.startswith(others[0]) or others[0].startswith(level) for level in absent
    )
    if fitted_share > 0.8 and (is_lost or is_shortened):
        raise refusal(
            f"has categories that the fit never saw in {len(unseen) / len(cells):.0%} of the "
            f"column {name!r}: {listed(others, 4)}, where the fit had "
            f"{listed(list(filter(None, levels)), 4)}. Spell them as the fit did."
        )
    if len(unseen) > 2 * (1 - fitted_share) * len(cells):
        warn(
            f"{len(unseen) / len(cells):.0%} of the column {name!r} are categories that the fit "
            f"never saw, and so say nothing of their rows: {listed(others, 4)}."
        )
