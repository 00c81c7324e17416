"""Completion markers: the record, written last, of where a finished stage's results are."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import sparse

from scalefme.engine.scratch import Folder, Piece
from scalefme.engine.shards import Joined, Sharded


def _to_json(value: Any, folder: Folder) -> dict:
    if isinstance(value, Piece):
        return {"$piece": asdict(value)}
    if isinstance(value, Joined):
        return {"$joined": value.shards}
    if isinstance(value, Sharded):
        return {"$sharded": [value.bounds.tolist(), value.shards]}
    if isinstance(value, np.ndarray | np.generic) or sparse.issparse(value):
        return {"$array": folder.write({"array": value})}
    raise TypeError(f"a stage cannot keep a {type(value).__name__}")


def _from_json(entry: dict) -> Any:
    match entry:
        case {"$piece": fields}:
            return Piece(**fields)
        case {"$joined": shards}:
            return Joined(tuple(shards))
        case {"$sharded": [bounds, shards]}:
            return Sharded(np.array(bounds), shards)
        case {"$array": piece}:
            array = piece.read()["array"]
            return array if array.ndim else array[()]
    return entry


def write_marker(folder: Folder, name: str, result: Any, arrays: Folder) -> None:
    """Record `result`. Its small arrays go into the folder `arrays`."""
    fs, path = folder.location
    text = json.dumps(result, default=lambda value: _to_json(value, arrays))
    fs.pipe_file(f"{path}/{name}.partial", text.encode())
    fs.mv(f"{path}/{name}.partial", f"{path}/{name}.json")


def read_marker(folder: Folder, name: str) -> Any:
    """The recorded result, or None if the stage never finished."""
    fs, path = folder.location
    try:
        text = fs.cat_file(f"{path}/{name}.json")
    except FileNotFoundError:
        return None
    return json.loads(text, object_hook=_from_json)
