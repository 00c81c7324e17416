"""Labels as people type them: a class spelled two ways, a word for none, or several at once."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from scalefme.data.messages import listed
from scalefme.engine.progress import warn
from scalefme.errors import InputError
from scalefme.schema.quantities import quantity_of

# Programs write these for a gap, and people for "not yet". They are never meant as a class.
_BLANKS = {"nan", "<na>", "null", "#n/a", "\\n", "nat", "unlabelled", "unlabeled", "nolabel"}
_BLANKS |= {"?", "??", "todo", ""}
_NOT_AVAILABLE = {"na", "n/a", "n.a"}  # or North America
_MAYBE_BLANKS = {"none", "nil", "unknown", "unassigned", "missing", "tbd", "undefined"}
_SENTINELS = {99, 255, 999, 9999, 99999, 2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1}
_LEAST_MISSPELT = 5  # letters; shorter words often differ by one
_LEAST_CASELESS = 3  # letters; a and A, or Aa and AA, are classes of their own
_SHORT_WORDS = {"no", "ok", "ja", "si", "up", "on"}
_OR_EXACT = "use open_dataset(exact_labels=True)"
USE_MULTILABEL = 'use MultiLabelFME, or task="multilabel" to label'
USE_REGRESSION = 'use FMERegressor, or task="regression" to label'
# Whole numbers are measurements if they are this many, in a range so many times as large.
_SCATTERED = ((20, 10), (150, 1.5))
_LEAST_MEASURED = 6  # different values that have fractions or units


def _plain(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"\s|(?<=\w)[_-](?=[^\W\d])|^['\"-]+$|^['\"]+|[.,;:!'\"]+$", "", name)


def class_key(name: str) -> str:
    """The same for all spellings of one class."""
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    if match := re.fullmatch(r"(-?)0*(\d+)(\.0*)?", name):
        return match[1] + match[2]
    is_word = sum(map(str.isalpha, name)) >= _LEAST_CASELESS or _plain(name) in _SHORT_WORDS
    return _plain(name) if is_word else re.sub(r"(?<=\w)\.$", "", name)


def common_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each name that spells another's class, that class's commonest spelling."""
    groups = defaultdict(list)
    for name in counts:
        groups[class_key(name)].append(name)

    def rank(name: str) -> tuple:  # a spreadsheet drops leading zeros, and never adds them
        return name != name.strip(), not re.match(r"0\d", name), -counts[name], name

    best = ((names, min(names, key=rank)) for names in groups.values())
    return {name: common for names, common in best for name in names if name != common}


def _refuse_several_labels(names: Collection[str], where: str) -> None:
    keys = set(map(class_key, names))
    sets = dict[frozenset, str]()
    for name in names:
        is_list = bool(re.fullmatch(r"""\[.*(,|['"] ['"]).*\]|\{.*:.*\}""", name))
        parts = [class_key(part) for part in re.split("[#;|,/+&\n]", name) if part.strip()]
        known = [part in keys for part in parts]
        are_joined = all(known) or (any(known) and re.search("[#;|\n]", name))
        is_reordered = sets.setdefault(frozenset(parts), name) != name
        if is_list or (len(parts) > 1 and (are_joined or is_reordered)):
            raise InputError(
                f"{where} has several labels in one cell, such as {name!r}, and a row can have one "
                f"class. For several, {USE_MULTILABEL}. If that is one class's name, {_OR_EXACT}."
            )


def _are_measurements(counts: Mapping) -> bool:
    is_thin = np.median(list(counts.values())) <= 2
    if not any(isinstance(name, str) for name in counts):
        size, span = len(counts), float(max(counts)) - float(min(counts))
        return bool(is_thin) and any(size >= n and span > times * size for n, times in _SCATTERED)
    found = [quantity for name in counts if (quantity := quantity_of(name))]
    units = {quantity.unit for quantity in found} - {""}
    is_alike = len(found) >= 0.9 * len(counts) and len(units) <= 2
    is_marked = units or any(re.search(r"[.,]\d", quantity.numeral) for quantity in found)
    return bool(is_alike and is_marked and (is_thin or len(counts) >= _SCATTERED[0][0]))


def refuse_measurements(counts: Mapping, where: str) -> None:
    """Each value of a price or a weight would become a class."""
    if len(counts) >= _LEAST_MEASURED and _are_measurements(counts):
        raise InputError(
            f"{where} looks like measurements, with {len(counts):,} different values such as "
            f"{listed(list(counts)[:3])}. To predict numbers, {USE_REGRESSION}. If they are "
            f"classes, {_OR_EXACT}."
        )


def means_no_label(text: str) -> bool:
    return text.strip().casefold() in _BLANKS | {"n/a"}


def _blank_names(counts: Mapping, n_rows: int, where: str) -> list:
    """Those that surely mean no label. One that may or may not is refused."""
    is_full = sum(counts.values()) == n_rows
    found = []
    for name, count in counts.items():
        fills_gaps = is_full and 2 * count > n_rows  # nothing else marks the unlabelled rows
        if isinstance(name, str):
            word = _plain(name) if name.strip() in ("-", "--") or name.strip("-.,;:!'\"") else name
            is_sure = word in _BLANKS or (word in _NOT_AVAILABLE and fills_gaps)
            is_doubtful = word in _NOT_AVAILABLE or (word in _MAYBE_BLANKS and fills_gaps)
        else:
            is_sure = False
            is_doubtful = fills_gaps and _is_sentinel(name, counts)
        if is_sure:
            found.append(name)
        elif is_doubtful and len(counts) > 2:
            raise InputError(
                f"{where} has the label {name!r} in {count:,} rows, which may be a class or mean "
                f"that they have none. If they have none, use open_dataset(unlabelled={str(name)!r}"
                f"), and otherwise {_OR_EXACT}."
            )
    return found


def _is_sentinel(number: float, classes: Collection) -> bool:
    is_lone_negative = number < -1 and sum(other < 0 for other in classes) == 1
    return is_lone_negative or (number in _SENTINELS and number - 1 not in classes)


def tidy_names(counts: Mapping, n_rows: int, where: str) -> dict:
    """What some labels must become: another spelling, or None for no label."""
    refuse_measurements(counts, where)
    changes: dict = dict.fromkeys(_blank_names(counts, n_rows, where))
    if changes:
        warn(f"{where}: {listed(list(changes))} means unlabelled. If it is a class, {_OR_EXACT}.")
    names = {n: count for n, count in counts.items() if isinstance(n, str) and n not in changes}
    if spellings := common_spellings(names):
        pairs = [f"{name!r} as {common!r}" for name, common in spellings.items()]
        warn(f"{where}: read {', '.join(pairs[:5])}. To keep such classes apart, {_OR_EXACT}.")
    _refuse_several_labels(names.keys() - spellings.keys(), where)
    return changes | spellings


def check_minus_one(labels: Collection[object], where: str) -> None:
    """For labels among which blanks mark the unlabelled rows, and -1 comes too."""
    others = {class_key(str(label)) for label in labels} - {"", "-1"}
    if "1" in others and (others <= {"0", "1"} or "-2" in others):
        raise InputError(
            f"{where} has both blanks and -1 beside the label 1, and -1 cannot be a class. Rename "
            "it, or if it means unlabelled too, use open_dataset(unlabelled='-1')."
        )
    warn(f"{where} has both blanks and -1 as labels, and both mean unlabelled.")


def _alike(classes: list[str]) -> list[list[str]]:
    """Groups that differ by case, spaces or punctuation, or by one letter inside a word."""
    groups = defaultdict(list)
    for name in classes:
        keys = {class_key(name)}
        if _LEAST_MISSPELT <= len(name) <= 100:
            letters = (match.start() for match in re.finditer(r"(?<=[a-z])[a-z]", name))
            keys |= {_plain(name[:at] + name[at + 1 :]) for at in letters}
        for key in keys:
            groups[key].append(name)
    return sorted(map(list, {tuple(names) for names in groups.values() if len(names) > 1}))


def _like_blanks(classes: np.ndarray, counts: np.ndarray, n_rows: int) -> list:
    names = classes.tolist()
    if classes.dtype.kind == "U":
        found = [n for n in names if _plain(n) in _BLANKS | _NOT_AVAILABLE | _MAYBE_BLANKS]
    else:
        found = [n for n in names if len(names) > 2 and _is_sentinel(n, set(names))]
    if len(names) > 2 and counts.sum() == n_rows and counts.max() > 0.85 * n_rows:
        found.append(names[counts.argmax()])
    return found


def warn_of_suspicious_classes(classes: np.ndarray, counts: np.ndarray, n_rows: int) -> None:
    """Point out classes that are real as often as they are mistakes."""
    if blanks := _like_blanks(classes, counts, n_rows):
        warn(
            f"y has a class named {blanks[0]!r}. If that means unlabelled, make it -1 or blank, or "
            "use open_dataset(unlabelled=...)."
        )
    if classes.dtype.kind == "U" and (alike := _alike(classes.tolist())):
        pairs = "; ".join(" and ".join(map(repr, names)) for names in alike[:5])
        warn(f"Classes differ only by case, spaces or one character, and stay apart: {pairs}.")
    if len(classes) == n_rows > 20:
        warn("Every row has a class of its own: y may hold ids or measurements.")
