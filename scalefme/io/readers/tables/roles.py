"""Which columns of a table are features, labels and ids."""

import csv
import fnmatch
import os
import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scalefme.data.messages import by_reason, listed
from scalefme.engine.progress import warn
from scalefme.errors import InputError
from scalefme.io.readers.options import ReadOptions, find
from scalefme.io.readers.tables.table_file import Field
from scalefme.schema.texts import INLINE_PICTURE, folded, is_prose

LABEL_NAMES = ("label", "labels", "class", "target", "y")
# What Label Studio adds to each row of its export. It tells of the labelling, and not of the row.
_STUDIO_MARKS = {"annotation_id", "annotator"}
_STUDIO_COLUMNS = _STUDIO_MARKS | {"created_at", "updated_at", "lead_time", "agreement"}
_ID_NAME = re.compile(
    r"(?i:|#|no\.?|nr\.?|idx|index|uuid|key|rownames?|barcode|unnamed: 0(\.\d)?|__index_level_\d+__"
    r"|(row|line|record|serial)[ _.-]?(n[or]\.?|num|number|index)?|(.*[ _.#-])?ids?"
    r"|(sample|case|item|subject)[ _.-]?(n[or]\.?|num|number)|level_0|\.\.\.1"
    r"|(row|sample|cell|user|item|subject|patient|customer|image|doc)id)|.*[a-z]I[dD]"
)
_LEAST_COUNTED, _LEAST_DISTINCT, _LONGEST_GUESSED_ID = 10, 20, 200


class Roles(NamedTuple):
    features: list[int]  # columns of numbers, or one of vectors
    texts: list[int]  # the other features, which are kept as text until they are prepared
    shown: list[int]  # other texts, that tell a person what a row is
    labels: int | None
    ids: int | None
    batch: int | None
    left_out: dict[str, list[str]]  # names, by reason
    tags: list[int]  # in place of `labels`, if each label has a column


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def bookkeeping(fields: list[Field]) -> list[int]:
    """The columns that a labelling tool has added for its own use."""
    is_export = {field.name for field in fields} >= _STUDIO_MARKS
    return [at for at, field in enumerate(fields) if is_export and field.name in _STUDIO_COLUMNS]


def _is_distinct(field: Field) -> bool:
    return all(field.sample) and len(set(field.sample)) == len(field.sample)


def _whole_numbers(field: Field) -> np.ndarray:
    """The sample, if it is all different whole numbers."""
    whole = all(re.fullmatch(r"[0-9]{1,18}(\.0)?", cell) for cell in field.sample)
    cells = field.sample if whole and _is_distinct(field) else []
    return np.array([int(cell.removesuffix(".0")) for cell in cells])


def _counts_rows(field: Field) -> bool:
    values = _whole_numbers(field)
    if len(values) < _LEAST_COUNTED:
        return len(values) > 2 and bool((np.diff(values) == 1).all())
    # A sorted measurement may have every value once too, but not so densely.
    return np.ptp(values) < 1.2 * len(values)


def _matching(patterns: list[str], names: list[str], path: str) -> list[int]:
    places = {name: at for at, name in enumerate(names)}
    repeats = Counter(names)
    chosen = []
    for pattern in patterns:
        if repeats[pattern] == 1:
            chosen.append(places[pattern])
        elif "*" in pattern or "?" in pattern:
            wanted = folded(pattern).replace("[", "[[]")
            matches = [at for at, name in enumerate(names) if fnmatch.fnmatch(folded(name), wanted)]
            chosen += matches or [find(pattern, names, path)]
        else:
            chosen.append(find(pattern, names, path))
    return list(dict.fromkeys(chosen))


def has_fractions(field: Field) -> bool:
    return field.kind == "number" and any(re.search(r"\d[.,]\d*[1-9]", c) for c in field.sample)


def _looks_like_ids(field: Field) -> bool:
    is_named = is_id_name(field.name) and not has_fractions(field)
    return (field.is_index or is_named) and not field.has_sentences


def _guess_labels(fields: list[Field], free: list[int]) -> list[int]:
    names = {folded(field.name) for field in fields}

    def is_coordinate(field: Field) -> bool:
        named_y = field.kind == "number" and folded(field.name) == "y"
        return named_y and ("x" in names or has_fractions(field))

    return [
        at
        for name in LABEL_NAMES
        for at in free
        if folded(fields[at].name) == name and not is_coordinate(fields[at])
    ]


def _guess_ids(fields: list[Field], free: list[int]) -> int | None:
    has_numbers = any(fields[at].kind == "number" or fields[at].type.is_vector for at in free)

    def rank(at: int) -> int | None:
        field = fields[at]
        is_inline = any(cell.startswith(INLINE_PICTURE) for cell in field.sample[:5])
        if field.type.is_vector or field.kind == "empty" or field.has_sentences or is_inline:
            return None
        if folded(field.name) == "id":
            return 0
        if not _is_distinct(field) or max(map(len, field.sample), default=0) > _LONGEST_GUESSED_ID:
            return None
        if _looks_like_ids(field):
            return 2 if _counts_rows(field) else 1
        if not field.type.is_text:
            return None
        is_name = at == 0 and (has_numbers or not is_prose(field.sample))
        return 3 if is_name or field.kind == "picture" else None

    ranked = [(order, at) for at in free if (order := rank(at)) is not None]
    return min(ranked)[1] if ranked else None


def _guess_features(
    fields: list[Field], free: list[int], others: list[int]
) -> tuple[list[int], dict[str, list[str]]]:
    """The columns of numbers and of text, and the others' names by why they are left out."""
    has_vectors = any(fields[at].kind == "vector" for at in free)
    chosen = []
    left_out = dict[str, list[str]]()
    for at in free:
        field = fields[at]
        reasons = {
            "whole numbers beside a vector": has_vectors and field.kind == "integers",
            "empty": field.kind == "empty",
            "neither numbers nor text": field.kind == "other",
            "like labels": at in others,
            "like ids or row numbers": not field.type.given
            and (_looks_like_ids(field) or _counts_rows(field)),
        }
        if not any(reasons.values()):
            chosen.append(at)
        elif field.name or field.kind != "empty":
            left_out.setdefault(max(reasons, key=reasons.__getitem__), []).append(field.name)
    return chosen, left_out


def _warn_of_id_features(fields: list[Field], path: str, by_name: bool) -> None:
    fields = [field for field in fields if not field.type.given]
    unique = [f for f in fields if len(_whole_numbers(f)) >= _LEAST_DISTINCT]
    named = [f for f in fields if by_name and _looks_like_ids(f)]
    if suspects := named or unique * (2 * len(unique) <= len(fields)):
        name = suspects[0].name
        sign = "is named like ids" if named else "has another whole number in each row"
        warn(
            f"{path}: the feature {name!r} {sign}. If it is an id, use open_dataset(ids=...) or "
            f"open_dataset(features={'!' + name!r})."
        )


def _named_features(
    names: list[str], named: bool, options: ReadOptions, path: str, unwanted: set
) -> list[int] | None:
    """Those that the user or a fitted model names. Those that the user bans join `unwanted`."""
    given = options.features or ()
    banned = [name for name in given if name.startswith("!") and name not in names]
    unwanted.update(_matching([name[1:] for name in banned], names, path))
    if wanted := [name for name in given if name not in banned]:
        return [at for at in _matching(wanted, names, path) if at not in unwanted]
    key = [names.index(options.fitted_key)] if options.fitted_key in names else []
    if key and options.fitted_names is None:
        return key
    # Without a header, the columns' numbers are their names only if they were so in the fit.
    if options.fitted_names is not None and (named or all(map(str.isdigit, options.fitted_names))):
        known = set(map(folded, names))
        missing = [name for name in options.fitted_names if folded(name) not in known]
        if missing and not (options.fitted_genes and len(missing) < len(options.fitted_names)):
            raise InputError(
                f"{path} has no column {listed(missing)}; it has {listed(names)}. The feature "
                "names should match those of fit."
            )
        present = [name for name in options.fitted_names if folded(name) in known]
        return key + _matching(present, names, path)
    return None if options.text is None else [find(options.text, names, path)]


def _are_missing(field: Field, path: str) -> bool:
    """Whether a column only names pictures, as it may beside features that were made of them."""
    first = next(filter(None, field.sample), "").replace("\\", "/")
    if field.kind != "picture" or field.type.given or "://" in path or first.startswith("data:"):
        return False
    return not any(map(os.path.exists, (os.path.join(os.path.dirname(path), first), first)))


def _guessed_features(
    fields: list[Field], free: list[int], like_labels: list[int], ids: int | None, path: str
) -> tuple[list[int], dict[str, list[str]]]:
    chosen, left_out = _guess_features(fields, free, like_labels)
    # Dates and pictures may name the rows, and still tell of them.
    kind = "" if ids is None else fields[ids].kind
    if ids is not None and (
        kind == "picture" or (kind == "date" and not _looks_like_ids(fields[ids]))
    ):
        chosen = sorted([*chosen, ids])
    missing = [at for at in chosen if _are_missing(fields[at], path)]
    if len(missing) < len(chosen):  # or else the error will name them
        chosen = [at for at in chosen if at not in missing]
        if names := [fields[at].name for at in missing if at != ids]:
            left_out["pictures that are not there"] = names
    if not chosen:
        only = by_reason(left_out) or "ids or labels"
        raise InputError(f"{path} has no columns of numbers or text, only {only}.")
    if left_out:
        warn(
            f"{path}: not features: {by_reason(left_out)}. To keep one, give its kind with "
            "open_dataset(columns=...)."
        )
    _warn_of_id_features([fields[at] for at in chosen], path, by_name=False)
    return chosen, left_out


def _named_sides(names: list[str], options: ReadOptions, path: str) -> list[int | None]:
    """The columns of labels, ids and batches that the user or a model names."""
    is_fitted = folded(options.fitted_ids or "") in {folded(name) for name in names if name}
    ids = options.fitted_ids if options.ids is None and is_fitted else options.ids
    return [n if n is None else find(n, names, path) for n in (options.labels, ids, options.batch)]


def _tag_columns(names: list[str], labels: str | None, path: str) -> list[int]:
    """Those that a list of names, or a pattern, gives in place of one column of labels."""
    if labels is None or folded(labels) in map(folded, names) or not re.search("[,*?]", labels):
        return []
    return _matching(next(csv.reader([labels])), names, path)


def assign_roles(
    fields: list[Field], named: bool, options: ReadOptions, path: str, in_memory: bool = False
) -> Roles:
    names = [field.name for field in fields]
    if tags := _tag_columns(names, options.labels, path):
        options = replace(options, labels=None)
    labels, ids, batch = _named_sides(names, options, path)
    ignored = [at for at, field in enumerate(fields) if field.kind == "ignore"]
    unwanted = {labels, ids, batch, *tags, *ignored, *bookkeeping(fields)}
    chosen = _named_features(names, named, options, path, unwanted)
    others = [at for at in range(len(fields)) if at != batch and at not in tags]
    if (
        chosen is None
        and in_memory
        and options.all_numbers
        and {fields[at].kind for at in others} == {"number"}
    ):
        chosen = others
        _warn_of_id_features([fields[at] for at in chosen], path, by_name=True)

    taken = {*unwanted, *(chosen or ())}
    free = [at for at in range(len(fields)) if at not in taken]
    guessable = [at for at in free if not fields[at].type.given]
    like_labels = _guess_labels(fields, guessable)
    labels = next(iter(like_labels), None) if labels is None and not tags else labels
    if ids is None:
        ids = _guess_ids(fields, [at for at in guessable if at != labels])
        # A frame has an index of its own, and nobody is told what was read from it.
        ids = None if in_memory and ids is not None and folded(names[ids]) != "id" else ids
    left_out = dict[str, list[str]]()
    if chosen is None:
        free = [at for at in free if at not in (labels, ids)]
        chosen, left_out = _guessed_features(fields, free, like_labels, ids, path)

    if not chosen:
        raise InputError(f"{path} has no features left.")
    for name, count in Counter(names[at] for at in chosen).items():
        if count > 1:
            remedy = "rename them" if name else "give them names"
            raise InputError(f"{path} has {count} columns named {name!r}: {remedy}.")
    vectors = [at for at in chosen if fields[at].type.is_vector]
    features = vectors[:1] or [at for at in chosen if not fields[at].type.is_text]
    texts = sorted(set(chosen) - set(features))
    shown = [
        at for at, field in enumerate(fields) if field.is_content and at not in (*texts, labels)
    ]
    is_new = options.fitted_names is not None
    return Roles(features, texts, [] if is_new else shown[:2], labels, ids, batch, left_out, tags)
