"""Per-row results as files for people and other programs."""

import csv
from typing import Any

import fsspec
import numpy as np

from scalefme.data.columns import Column, as_table
from scalefme.data.zarr_writing import new_store, replacing, write_array
from scalefme.engine.shards import side_by_side

_HEADERS = {"ids": "id", "labels": "label"}


def check_format(path: str) -> str:
    suffix = path.rstrip("/").rpartition(".")[2].lower()
    if suffix not in ("zarr", "csv"):
        raise ValueError(f"The output must end in .zarr or .csv; got {path}.")
    return suffix


def _as_text(value: Any) -> Any:
    """Keep a spreadsheet from running users' text as a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


def _write_csv(url: str, results: dict[str, Column]) -> None:
    names = sorted(results, key=lambda name: name != "ids")
    header = [] if "ids" in results else ["id"]
    for name in names:
        shape = results[name].row_shape
        header += ["_".join(map(str, [_HEADERS.get(name, name), *at])) for at in np.ndindex(shape)]
    table = side_by_side(*(as_table(results[name], name) for name in reversed(names)))
    with fsspec.open(url, "wt", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for shard, start, stop in zip(table.shards, table.bounds, table.bounds[1:], strict=False):
            block = {"ids": np.arange(start, stop)} | shard.read()
            columns = [
                block[name].reshape(stop - start, -1).T for name in dict.fromkeys(["ids", *names])
            ]
            cells = [map(_as_text, column.tolist()) for group in columns for column in group]
            writer.writerows(zip(*cells, strict=True))


def write_results(path: str, results: dict[str, Column], overwrite: bool) -> None:
    if check_format(path) == "csv":
        with replacing(path, overwrite) as url:
            _write_csv(url, results)
        return
    with new_store(path, overwrite, "rows", {}) as group:
        for name, column in results.items():
            write_array(group, name, column)
