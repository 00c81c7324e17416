"""Tables: named arrays, and their form as bytes. Each is dense, CSR, or objects of text."""

import json
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Matrix: TypeAlias = Any  # a NumPy array or a scipy.sparse.csr_array
Table: TypeAlias = dict[str, Matrix]

_ALIGNMENT = 64


def named(name: str, column: Matrix) -> Table:
    return {name: column}


def _rows_of(column: Matrix, rows: np.ndarray | slice) -> Matrix:
    is_plain = isinstance(column, np.ndarray) and column.flags.c_contiguous
    if is_plain and isinstance(rows, np.ndarray) and rows.dtype.kind == "i":
        return column.take(rows, axis=0)  # several times as fast on short rows
    return column[rows]


def take(table: Table, rows: np.ndarray | slice) -> Table:
    return {name: _rows_of(column, rows) for name, column in table.items()}


def stack(matrices: Sequence[Matrix]) -> Matrix:
    if len(matrices) == 1:
        return matrices[0]
    if sparse.issparse(matrices[0]):
        return sparse.vstack(matrices, format="csr")
    return np.concatenate(matrices)


def hstack(*columns: np.ndarray) -> np.ndarray:
    return np.hstack(columns)


def add_multiple(first: np.ndarray, second: np.ndarray, factor: float) -> np.ndarray:
    total = np.multiply(second, factor, dtype=np.float64)
    total += first
    return total


def concatenate(tables: Sequence[Table]) -> Table:
    return {name: stack([table[name] for table in tables]) for name in tables[0]}


def length(table: Table) -> int:
    return next(iter(table.values())).shape[0]


def dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _parts(column: Matrix) -> list[np.ndarray]:
    if sparse.issparse(column):
        return [column.data, column.indices, column.indptr]
    if column.dtype == object:
        return [np.frombuffer(json.dumps(column.ravel().tolist()).encode(), np.uint8)]
    return [np.asarray(column)]


def n_bytes(column: Matrix) -> int:
    if column.dtype == object:
        return 64 * column.size + sum(map(len, column.flat))
    return sum(part.nbytes for part in _parts(column))


def encode(table: Table) -> np.ndarray:
    """A JSON header after its length, then raw arrays. Unlike a pickle, reading it runs no code."""
    parts = {name: _parts(column) for name, column in table.items()}
    header = {
        name: [np.shape(column), [(part.dtype.str, part.size) for part in parts[name]]]
        + ["text"] * (column.dtype == object)
        for name, column in table.items()
    }
    text = json.dumps(header).encode()
    buffers: list[Any] = [len(text).to_bytes(8, "little") + text]
    size = len(buffers[0])
    for name in table:
        for part in parts[name]:
            padding = -size % _ALIGNMENT
            buffers += [bytes(padding), part.ravel().view(np.uint8)]
            size += padding + part.nbytes
    data = np.concatenate([np.frombuffer(buffer, np.uint8) for buffer in buffers])
    data.flags.writeable = False
    return data


def decode(data: np.ndarray) -> Table:
    """The inverse of `encode`. The arrays are read-only views of `data`."""
    offset = 8 + int.from_bytes(bytes(data[:8]), "little")
    table = {}
    for name, (shape, layout, *is_text) in json.loads(bytes(data[8:offset])).items():
        parts = []
        for dtype, size in layout:
            offset += -offset % _ALIGNMENT
            parts.append(np.frombuffer(data, dtype, size, offset))
            offset += parts[-1].nbytes
        if is_text:
            parts = [np.array(json.loads(parts[0].tobytes()), object)]
        if len(parts) == 1:
            table[name] = parts[0].reshape(shape)
        else:
            table[name] = sparse.csr_array(tuple(parts), shape=tuple(shape))
    return table
