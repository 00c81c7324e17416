"""Classes that are probably mistakes: a word for no label, or one name spelled two ways."""

import re
import unicodedata
from collections import defaultdict

import numpy as np

from scalefme.engine.progress import warn

_LIKE_BLANKS = {"nan", "none", "<na>", "na", "n/a", "n.a", "#n/a", "null", "nil", "nat", "?", "??"}
_LIKE_BLANKS |= {
    "unknown",
    "unlabeled",
    "unlabelled",
    "unassigned",
    "nolabel",
    "missing",
    "tbd",
    "",
}
_LIKE_BLANKS |= {"undefined", "\\n", "todo", "-1"}
_SENTINELS = {99, 255, 999, 9999, 99999, 2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1}
_LEAST_MISSPELT = 5  # letters; shorter words often differ by one


def _plain(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    if re.fullmatch(r"-?\d+(\.0*)?", name):
        return name.partition(".")[0]
    return re.sub(r"\s|(?<=\w)[_-](?=[^\W\d])|^['\"-]+$|^['\"]+|[.,;:!'\"]+$", "", name)


def _alike(classes: list[str]) -> list[list[str]]:
    """Groups that differ by case, spaces or punctuation, or by one letter inside a word."""
    groups = defaultdict(list)
    for name in classes:
        keys = {_plain(name)}
        if _LEAST_MISSPELT <= len(name) <= 100:
            letters = (match.start() for match in re.finditer(r"(?<=[a-z])[a-z]", name))
            keys |= {_plain(name[:at] + name[at + 1 :]) for at in letters}
        for key in keys:
            groups[key].append(name)
    return sorted(map(list, {tuple(names) for names in groups.values() if len(names) > 1}))


def _like_blanks(classes: np.ndarray, counts: np.ndarray, n_rows: int) -> list:
    names = classes.tolist()
    if classes.dtype.kind == "U":
        found = [name for name in names if _plain(name) in _LIKE_BLANKS]
    else:
        found = [n for n in names if n in _SENTINELS and n - 1 not in names and len(names) > 2]
        found += names[:1] * (len(names) > 2 and names[0] < -1 and names[1] >= 0)
    if len(names) > 2 and counts.sum() == n_rows and counts.max() > 0.85 * n_rows:
        found.append(names[counts.argmax()])
    return found


def warn_of_suspicious_classes(classes: np.ndarray, counts: np.ndarray, n_rows: int) -> None:
    """Warn of classes that look like blanks, like misspellings of each other, or like ids."""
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
