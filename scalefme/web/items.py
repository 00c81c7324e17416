"""What the page shows of the rows. It is in memory, so that a card appears at once."""

import io
import math
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalefme.data.columns import values_at
from scalefme.data.sources import DataSource
from scalefme.engine.resources import Resources
from scalefme.engine.shards import Sharded
from scalefme.engine.tables import dense
from scalefme.errors import InputError
from scalefme.prepare.pictures import load_picture
from scalefme.schema.texts import is_prose

MOST_ROWS = 5_000_000
_SIDE = 640  # the most pixels that a picture is served with
_LONGEST_TEXT = 200_000
_LONGEST_LISTED_TEXT = 240
_LISTED_FIELDS = 6
_MOST_COLUMNS, _LARGEST = 2000, 20  # of genes, or of more columns, only the largest are shown
_HELD_BYTES = 2**29


def _pixels(source: DataSource, shape: tuple[int, ...]) -> np.ndarray:
    """Return the rows as pictures of bytes, scaled by the range of the first shard."""
    if source.shape[1] != math.prod(shape):
        raise InputError(
            f"X has {source.shape[1]} numbers a row, and the shape needs {math.prod(shape)}."
        )
    shards = source.shards(Resources.available()).shards
    first = dense(shards[0].read()["X"])
    low = float(np.nanmin(first))
    span = float(np.nanmax(first)) - low or 1
    parts = (np.nan_to_num((dense(shard.read()["X"]) - low) * (255 / span)) for shard in shards)
    pixels = np.concatenate([part.clip(0, 255).astype(np.uint8) for part in parts])
    is_coloured = shape[2:] == (3,)
    return pixels.reshape(-1, *(shape if is_coloured else shape[:2]))


def _numbers(source: DataSource) -> Sharded | None:
    """The named columns of numbers, which stay on disk if they are very many."""
    if source.names is None or not len(source.names) or hasattr(source.data, "dask"):
        return None
    table = source.shards(Resources.available())
    return Sharded.of(table.read()) if source.n_bytes < _HELD_BYTES else table


class Items:
    """The ids and the content of all rows. With a `shape`, a row's numbers are a picture."""

    def __init__(self, source: DataSource, shape: tuple[int, ...] | None) -> None:
        count, raw = source.shape[0], source.raw
        if count > MOST_ROWS:
            raise InputError(
                f"X has {count:,} rows, and the page takes {MOST_ROWS:,}: use suggest."
            )
        self.source = source
        self.ids = list(map(str, source.ids.read().tolist() if source.ids else range(count)))
        self.name = source.path or "digits"
        columns = zip(raw.names, raw.texts.read().T.tolist(), strict=True) if raw.texts else ()
        texts = {name: cells for name, cells in columns if not raw.schema[name].is_vector}
        self._pictures = [texts.pop(n) for n in list(texts) if raw.schema[n].kind == "picture"]
        self._texts = texts
        self._pixels = _pixels(source, shape) if shape else None
        self._numbers = None if shape else _numbers(source)
        is_alone = len(texts) == 1 and not self._numbers
        self._prose = [
            name
            for name, cells in texts.items()
            if is_alone or name.lower() == "text" or is_prose(cells[:500])
        ]
        self._places = {name: at for at, name in enumerate(raw.order)}

    def __len__(self) -> int:
        return len(self.ids)

    def _number_fields(self, row: int, most: int) -> dict[str, str]:
        if not self._numbers:
            return {}
        source, values = self.source, values_at(self._numbers, "X", np.array([row]))[0]
        is_wide = source.raw.kind == "cells" or len(values) > _MOST_COLUMNS
        places = np.argsort(-abs(values))[:_LARGEST] if is_wide else np.arange(len(values))
        fields = {}
        for at in places[:most].tolist():
            name = str(np.asarray(source.names)[at])
            unit = source.raw.schema[name].unit if name in source.raw.schema else ""
            number = f"{values[at]:.{7 if values.dtype == np.float32 else 15}g} {unit}".strip()
            fields[name] = number if values[at] == values[at] else ""
        return fields

    def show(self, row: int, whole: bool = False) -> dict:
        """Return a row's columns in the file's order. Unless `whole`, they are cut for a list."""
        length = _LONGEST_TEXT if whole else _LONGEST_LISTED_TEXT
        fields = {
            name: cells[row][:length] + "\u2026" * (len(cells[row]) > length)
            for name, cells in self._texts.items()
        }
        fields |= self._number_fields(row, _MOST_COLUMNS if whole else _LISTED_FIELDS)
        names = sorted(fields, key=lambda name: self._places.get(name, len(self._places)))
        if not whole:
            names = (self._prose or names)[:_LISTED_FIELDS]
        pictures = [at for at, cells in enumerate(self._pictures) if cells[row]]
        return {
            "row": row,
            "id": self.ids[row],
            "pictures": [0] if self._pixels is not None else pictures,
            "has_pixels": self._pixels is not None,
            "fields": [[name, fields[name], name in self._prose] for name in names],
        }

    @cached_property
    def _searched(self) -> pa.Array:
        lines = map(" ".join, zip(self.ids, *self._texts.values(), strict=True))
        return pa.array(map(str.casefold, lines), pa.large_string())

    def search(self, words: str) -> np.ndarray:
        """Return the rows whose id or text holds every word. A row with just that id is first."""
        is_found = np.ones(len(self), bool)
        for word in words.casefold().split():
            is_found &= pc.match_substring(self._searched, word).to_numpy(zero_copy_only=False)
        exact = [self.ids.index(words.strip())] if words.strip() in self.ids else []
        is_found[exact] = False
        return np.append(np.array(exact, int), np.flatnonzero(is_found))

    def picture(self, row: int, column: int) -> tuple[bytes, str]:
        """Return a row's picture and its media type. It is encoded anew, to serve only pixels."""
        from PIL import Image

        if self._pixels is not None:
            picture = Image.fromarray(self._pixels[row])
        elif column < len(self._pictures):
            picture = load_picture(self.source.raw.folder, self._pictures[column][row], _SIDE)
            picture.thumbnail((_SIDE, _SIDE))
        else:
            raise InputError("These rows have no such picture.")
        form = "png" if max(picture.size) <= 128 else "jpeg"
        data = io.BytesIO()
        picture.save(data, form, quality=90)
        return data.getvalue(), f"image/{form}"
