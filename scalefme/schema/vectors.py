"""A column whose cells are vectors: lists, tensors, Spark's structs, or any of those as text."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_WRAPPING = r"(np\.\w+|array|tensor|list|c)\(|(dtype|device)=[\w.:']+|[\[\](){}']"
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|nan|-?inf|\.\.\."
_SPARK_FIELDS = {"type", "size", "indices", "values"}


def is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def _is_list(kind: pa.DataType) -> bool:
    return hasattr(kind, "value_field")


def _is_sparks(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and {field.name for field in kind} == _SPARK_FIELDS


def entry_type(kind: pa.DataType) -> pa.DataType | None:
    """The type of the numbers, if `kind` is one of vectors."""
    kind = getattr(kind, "storage_type", kind)
    if _is_sparks(kind):
        return pa.float64()
    if not _is_list(kind):
        return None
    return kind.value_type if is_number(kind.value_type) else entry_type(kind.value_type)


def _from_spark(cell: dict | None) -> list[float] | None:
    if cell is None or cell["indices"] is None:
        return cell["values"] if cell else None
    return np.bincount(cell["indices"], cell["values"], cell["size"]).tolist()


def _split(cells: pa.Array) -> pa.Array:
    spaced = pc.replace_substring_regex(cells, _WRAPPING, " ")
    for mark in ",;|":
        spaced = pc.replace_substring(spaced, mark, " ")
    spaced = pc.ascii_trim_whitespace(spaced)
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(spaced, ""), None, spaced))


def entries_of(cells: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The vectors' entries in one array, and how many each has. Those of text stay text."""
    array = cells.combine_chunks()
    array = getattr(array, "storage", array)
    if _is_sparks(array.type):
        array = pa.array(map(_from_spark, array.to_pylist()), pa.list_(pa.float64()))
    elif not _is_list(array.type):
        array = _split(array.cast(pa.string()))
    ends = np.arange(len(array) + 1)
    while _is_list(array.type):
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        ends = np.append(0, lengths.cumsum())[ends]
        array = pc.list_flatten(array)
    return array, np.diff(ends)


def are_regular(lengths: np.ndarray) -> bool:
    """Tags and tokens are lists too, but of any length."""
    return bool(len(lengths)) and max(Counter(lengths.tolist()).values()) > 0.9 * len(lengths)


def kind_of_texts(sample: list[str]) -> str | None:
    """ "vector" or "integers" if the cells spell vectors."""
    cells = [cell for cell in sample[:50] if cell]
    if not cells or not all(re.search(r"\d.*[\s,;|].*\d", cell[:200], re.S) for cell in cells[:5]):
        return None
    entries, lengths = entries_of(pa.chunked_array([cells]))
    if pc.mean(pc.match_substring_regex(entries, f"(?i)^({_NUMBER})$")).as_py() < 0.99:
        return None
    has_fractions = pc.any(pc.match_substring(entries, ".")).as_py()
    # Without brackets, a few numbers may be a telephone number, or one number in groups.
    if not re.search(r"[\[({]", cells[0]) and np.median(lengths) < (4 if has_fractions else 8):
        return None
    return "vector" if has_fractions else "integers" if are_regular(lengths) else None
