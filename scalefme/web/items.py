"""What the page shows of the rows. It is all in memory, so that an item appears at once."""

import io
import itertools
import math

import numpy as np

from scalefme.data.items import MOST_NUMBERS, number_text, shown_numbers
from scalefme.data.sources import DataSource
from scalefme.engine.resources import Resources
from scalefme.engine.tables import dense
from scalefme.errors import InputError
from scalefme.prepare.pictures import load_picture
from scalefme.schema.texts import are_pictures, is_prose

MOST_ROWS = 5_000_000
_SIDE = 640  # the most pixels that a picture is served with
_LONGEST_TEXT = 20_000
_LONGEST_LISTED_TEXT = 240
_LONGEST_FIELD = 300
_LISTED_FIELDS = 6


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


def _texts(source: DataSource) -> dict[str, list[str]]:
    raw = source.raw
    if not raw.texts:
        return {}
    return dict(zip(raw.names, raw.texts.read().T.tolist(), strict=True))


def _numbers(source: DataSource) -> list[tuple[str, np.ndarray]]:
    """Return the columns of numbers that are worth showing, each with its name."""
    names, table = shown_numbers(source)
    if not table:
        return []
    parts = [dense(shard.read()["X"][:, :MOST_NUMBERS]) for shard in table.shards]
    return list(zip(names, np.concatenate(parts).T, strict=True))


def _picture_column(texts: dict[str, list[str]]) -> str | None:
    return next((name for name, cells in texts.items() if are_pictures(cells[:100])), None)


def _prose_column(texts: dict[str, list[str]], has_numbers: bool, taken: str | None) -> str | None:
    """Return the name of the column to show as running text, which cannot be `taken`."""
    is_alone = len(texts) == 1 and not has_numbers
    for name, cells in texts.items():
        if name != taken and (is_alone or name.lower() == "text" or is_prose(cells[:500])):
            return name
    return None


class Items:
    """The ids and the content of all rows. With a `shape`, a row's numbers are a picture."""

    def __init__(self, source: DataSource, shape: tuple[int, ...] | None) -> None:
        count = source.shape[0]
        if count > MOST_ROWS:
            raise InputError(
                f"X has {count:,} rows, and the page takes {MOST_ROWS:,}: use suggest."
            )
        self.ids = list(map(str, source.ids.read().tolist() if source.ids else range(count)))
        self.name = source.path or "digits"
        self._texts = _texts(source)
        self._pixels = _pixels(source, shape) if shape else None
        self._numbers = [] if shape else _numbers(source)
        self._folder = source.raw.folder
        self._picture_column = _picture_column(self._texts)
        self._prose_column = _prose_column(self._texts, source.shape[1] > 0, self._picture_column)

    def __len__(self) -> int:
        return len(self.ids)

    def show(self, row: int, whole: bool = False) -> dict:
        """Return a row's content as JSON. Unless it is wanted `whole`, it is cut for a list."""
        fields = [
            [name, cells[row][:_LONGEST_FIELD]]
            for name, cells in self._texts.items()
            if name not in (self._prose_column, self._picture_column)
        ]
        fields += [[name, number_text(cells[row].item())] for name, cells in self._numbers]
        text = None
        if self._prose_column:
            length = _LONGEST_TEXT if whole else _LONGEST_LISTED_TEXT
            text = self._texts[self._prose_column][row][:length]
        return {
            "row": row,
            "id": self.ids[row],
            "text": text,
            "picture": "pixels" if self._pixels is not None else self._picture_column and "file",
            "fields": fields if whole else fields[:_LISTED_FIELDS],
        }

    def search(self, words: str, most: int) -> list[int]:
        """Return the rows whose id or text holds every word. A row with just that id is first."""
        wanted = words.casefold().split()
        lines = (
            " ".join(cells).casefold()
            for cells in zip(self.ids, *self._texts.values(), strict=True)
        )
        found = (row for row, line in enumerate(lines) if all(word in line for word in wanted))
        exact = [self.ids.index(words.strip())] if words.strip() in self.ids else []
        return list(dict.fromkeys([*exact, *itertools.islice(found, most)]))

    def picture(self, row: int) -> tuple[bytes, str]:
        """Return a row's picture and its media type. It is encoded anew, to serve only pixels."""
        from PIL import Image

        if self._pixels is not None:
            picture = Image.fromarray(self._pixels[row])
        elif self._picture_column:
            picture = load_picture(self._folder, self._texts[self._picture_column][row], _SIDE)
            picture.thumbnail((_SIDE, _SIDE))
        else:
            raise InputError("These rows have no pictures.")
        form = "png" if max(picture.size) <= 128 else "jpeg"
        data = io.BytesIO()
        picture.save(data, form, quality=90)
        return data.getvalue(), f"image/{form}"
