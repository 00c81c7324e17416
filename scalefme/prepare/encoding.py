"""Text and pictures through a pretrained encoder. A workdir keeps what has been encoded."""

import functools
import hashlib
import io
import json
import threading
import zipfile
from contextlib import suppress
from typing import Any

import numpy as np

from scalefme.engine.job import Job
from scalefme.engine.shards import Sharded
from scalefme.engine.storage.filesystems import file_marks
from scalefme.engine.storage.scratch import Folder
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.prepare.models import Model
from scalefme.prepare.pictures import FORMAT_2, PictureEncoder, locate_picture, plan_pictures
from scalefme.prepare.recipe import Recipe
from scalefme.prepare.sentences import MOST_TOKENS, SentenceEncoder

_TASK_ROWS = {"text": 512, "images": 128}  # seconds of work, which is all that a kill can lose
_loading = threading.Lock()


@functools.lru_cache(2)
def _load(model: Model) -> Any:
    return (SentenceEncoder if model.kind == "text" else PictureEncoder)(model)


def _encoder(model: Model) -> Any:
    """One for each process, whatever its threads."""
    with _loading:
        return _load(model)


def in_tasks(table: Sharded, kind: str) -> Sharded:
    return table.recut(np.append(np.arange(0, len(table), _TASK_ROWS[kind]), len(table)))


def learn_encoding(
    kind: str, name: str, encoder: str | None, table: Sharded, folder: str
) -> Recipe:
    plan: dict[str, Any] = plan_pictures(table, folder) if kind == "images" else {}
    loaded = _encoder(Model.named(kind, encoder))
    model = loaded.model
    how = f"at {plan['side']} pixels" if plan else f"up to {MOST_TOKENS} tokens"
    summary = (
        f"Prepared as {kind}: {name!r}, {how}, as {loaded.width} numbers by {model.name} "
        f"(revision {model.revision})."
    )
    return Recipe(kind, [], 0, [name], loaded.width, summary, plan | {"model": list(model)})


def _name_of(cells: np.ndarray, plan: dict, folder: str) -> str:
    marks = []
    if "side" in plan:  # a picture may change under its name
        marks = [
            file_marks(fs.info(path))
            for fs, path in (locate_picture(folder, n) for n in cells if n[:5] != "data:")
        ]
    return hashlib.blake2b(
        json.dumps([cells.tolist(), plan, marks], default=str).encode(), digest_size=16
    ).hexdigest()


def _encode(table: Table, plan: dict, folder: str, kept: Folder | None) -> Table:
    cells = table["text"]
    if kept:
        fs, path = kept.location
        path = f"{path}/{_name_of(cells, plan, folder)}.npz"
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile):  # it has a checksum
            return {"X": np.load(io.BytesIO(fs.cat_file(path)))["X"]}
    encoder = _encoder(Model(*plan["model"]))
    if "side" in plan:
        vectors = encoder(cells, folder, plan["side"], plan.get("window", FORMAT_2))
    else:
        vectors = encoder(cells)
    if kept:
        np.savez(data := io.BytesIO(), X=vectors)
        fs.pipe_file(path, data.getvalue())
    return {"X": vectors}


def encoded(job: Job, table: Sharded, recipe: Recipe, folder: str) -> Blocks:
    return fuse_blocks(_encode, table.blocks, recipe.plan, folder, job.lasting_folder("encoded"))
