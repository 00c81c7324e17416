"""Per-row results as files for people and other programs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from scalefme.data.columns import Results, as_table
from scalefme.engine.shards import side_by_side
from scalefme.errors import InputError
from scalefme.io.export.writers import WRITERS, Block, Kept, check_size
from scalefme.io.store.replacing import replacing
from scalefme.io.store.writing import new_store, write_array
from scalefme.schema.texts import folded

if TYPE_CHECKING:
    from scalefme.io.export.own_columns import OwnColumns

_HEADERS = {"ids": "id", "labels": "label", "given": "given_label"}
_ROWS_AT_ONCE = 8192


def check_format(path: str) -> str:
    suffix = path.rstrip("/").rpartition(".")[2].lower()
    if suffix not in (*WRITERS, "zarr"):
        raise InputError(f"The output must end in .{', .'.join(WRITERS)} or .zarr; got {path}.")
    return suffix


def _blocks(results: Results, classes: np.ndarray | None) -> Iterator[Block]:
    """Some rows at a time, under their headers. Without ids, rows are numbered from 0."""
    widest_first = sorted(results, key=lambda name: -np.prod(results[name].shape[1:]))
    table = side_by_side(*(as_table(results[name], name) for name in widest_first))
    for shard, start, stop in zip(table.shards, table.bounds, table.bounds[1:], strict=False):
        rows = {"ids": np.arange(start, stop)} | shard.read()
        for first in range(0, stop - start, _ROWS_AT_ONCE):
            block: Block = {}
            for name in dict.fromkeys(["ids", *results]):
                values = rows[name][first : first + _ROWS_AT_ONCE]
                if name == "probabilities" and classes is not None:
                    headers = (f"probability_{label}" for label in classes.tolist())
                    block.update(zip(headers, values.T, strict=True))
                else:
                    block[_HEADERS.get(name, name)] = values
            yield block


def _beside(blocks: Iterator[Block], own: "OwnColumns", path: str) -> Iterator[Block]:
    import pyarrow as pa

    waiting: list[Any] = []
    problem = InputError(f"The input has other rows than the answers, so {path} is not written.")
    for block in blocks:
        count = len(block["id"])
        while not waiting or len(waiting[0]) < count:
            if (batch := next(own.batches, None)) is None:
                raise problem
            pairs = zip(waiting or [cells[:0] for cells in batch], batch, strict=True)
            waiting = [pa.chunked_array([*a.cast(b.type).chunks, *b.chunks]) for a, b in pairs]
        taken = set(map(folded, block))
        for name, is_number, cells in zip(own.names, own.are_numbers, waiting, strict=True):
            while folded(name) in taken:
                name = f"data {name}"
            taken.add(folded(name))
            block[name] = Kept(cells[:count], is_number)
        waiting = [cells[count:] for cells in waiting]
        yield block
    if len(waiting[0]) or next(own.batches, None):
        raise problem


def write_results(
    path: str,
    results: Results,
    overwrite: bool,
    classes: np.ndarray | None = None,
    own: "OwnColumns | None" = None,
) -> None:
    """`classes` name the columns of the "probabilities". `own` columns follow the results."""
    if (suffix := check_format(path)) == "zarr":
        if own:
            raise InputError("A zarr store cannot keep the input's columns: write a table.")
        description = {} if classes is None else {"classes": classes.tolist()}
        with new_store(path, overwrite, "rows", description) as group:
            for name, column in results.items():
                write_array(group, name, column)
        return
    width = sum(int(np.prod(column.shape[1:])) for column in results.values())
    n_rows = next(iter(results.values())).shape[0]
    check_size(suffix, n_rows, 1 + width + (len(own.names) if own else 0))
    blocks = _blocks(results, classes)
    with replacing(path, overwrite) as url:
        WRITERS[suffix](url, _beside(blocks, own, path) if own and own.names else blocks)
