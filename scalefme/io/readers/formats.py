"""Which kind of file a path names."""

import re

from scalefme.data.aliases import PathLike
from scalefme.errors import InputError
from scalefme.io.store.replacing import locate

_STREAMS = dict.fromkeys(("csv", "tsv", "tab", "txt"), "text")  # these may be compressed
_STREAMS |= {"jsonl": "jsonl", "ndjson": "jsonl", "json": "json"}
_WORKBOOKS = ("xlsx", "xlsm", "xlsb", "xls", "ods")
TABLE_FORMATS = ("text", "workbook", "jsonl", "json", "parquet")


def format_of(path: PathLike) -> str:
    """One of `TABLE_FORMATS`, npy, npz, h5ad, zarr and pictures."""
    fs, inner = locate(path)
    name = inner.rstrip("/").rpartition("/")[2].lower()
    if "://" in inner:
        name = name.partition("?")[0]
    suffix = name.rpartition(".")[2]
    if kind := _STREAMS.get(re.sub(r"\.(gz|bz2|xz)$", "", name).rpartition(".")[2]):
        return kind
    if suffix in _WORKBOOKS:
        return "workbook"
    if suffix in ("npy", "npz", "h5ad", "zarr"):
        return suffix
    if any(fs.exists(f"{inner}/{marker}") for marker in ("zarr.json", ".zgroup", ".zarray")):
        return "zarr"
    from scalefme.io.readers.pictures import holds_pictures
    from scalefme.io.readers.tables import parquet

    if not fs.isdir(inner):
        if suffix in parquet.SUFFIXES or parquet.is_parquet(fs, inner):
            return "parquet"
    elif any(n.lower().endswith(parquet.SUFFIXES) for n in fs.find(inner, maxdepth=2)):
        return "parquet"
    elif holds_pictures(fs, inner):
        return "pictures"
    elif parquet.parts_of(fs, inner):
        return "parquet"
    raise InputError(
        f"{path} is not a zarr array or group, a folder of Parquet files or of pictures, or a file "
        "that ends in .csv, .tsv, .txt, .xlsx, .jsonl, .json, .parquet, .npy, .npz or .h5ad."
        + " Unpack it first."
        * (suffix in ("zip", "tar", "tgz", "7z"))
    )
