"""Which kind of file a path names."""

import re
from typing import Any

from scalefme.engine.storage import exists, filesystem

_TEXT = ("csv", "tsv", "tab", "txt")


def recovery_hint(path: Any) -> str:
    previous = f"{path}.scalefme-previous"
    return f" A write was interrupted: rename {previous} back to it." if exists(previous) else ""


def locate(path: Any) -> tuple[Any, str]:
    """The file system of an existing path or URL, and the path inside it."""
    if not exists(path):
        raise FileNotFoundError(f"{path} does not exist.{recovery_hint(path)}")
    return filesystem(path)


def format_of(path: Any) -> str:
    """One of text, parquet, npy, npz, h5ad and zarr."""
    fs, inner = locate(path)
    name = inner.rstrip("/").rpartition("/")[2].lower()
    if "://" in inner:
        name = name.partition("?")[0]
    suffix = name.rpartition(".")[2]
    if re.sub(r"\.(gz|bz2|xz)$", "", name).rpartition(".")[2] in _TEXT:
        return "text"
    if suffix in ("npy", "npz", "h5ad", "zarr"):
        return suffix
    if any(fs.exists(f"{inner}/{marker}") for marker in ("zarr.json", ".zgroup", ".zarray")):
        return "zarr"
    from scalefme.data.files import parquet

    if suffix in parquet.SUFFIXES or (fs.isdir(inner) and parquet.parts_of(fs, inner)):
        return "parquet"
    raise ValueError(
        f"{path} is not a zarr array or group, a folder of Parquet files, or a file that ends in "
        ".csv, .tsv, .parquet, .npy, .npz or .h5ad. From a spreadsheet, save it as CSV."
    )
