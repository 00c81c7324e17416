"""Pictures: checked, opened upright and in colour, and encoded."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from scalefme.data.messages import all_at_once
from scalefme.engine.execution import gather
from scalefme.engine.shards import Sharded
from scalefme.engine.storage.filesystems import filesystem, is_local
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.extras import require
from scalefme.prepare.models import Model, session
from scalefme.prepare.resnet import resnet_network

MOST_PIXELS = 150_000_000
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "PPM")
_SMALL_SIDE, _SIDE = 112, 224
_MEAN, _DEVIATION = np.array(
    [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32
)  # ImageNet's
_BATCH = 8


def locate_picture(folder: str, name: str) -> tuple[Any, str]:
    """A relative path is from the table's folder, or else from the current one."""
    fs, inner = filesystem(folder or ".")
    path = os.path.join(inner, name.replace("\\", "/"))
    return fs, name if is_local(fs) and not os.path.exists(path) and os.path.exists(name) else path


@contextmanager
def _opened(folder: str, name: str) -> Iterator[Any]:
    """Only the header is read so far."""
    images = require("PIL.Image", "images", "Reading pictures")
    fs, path = locate_picture(folder, name)
    try:
        with fs.open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            picture = images.open(file, formats=_FORMATS)
            if picture.width * picture.height > MOST_PIXELS:
                raise images.DecompressionBombError
            yield picture
    except images.DecompressionBombError:
        raise InputError(f"{name} is too large: the limit is {MOST_PIXELS:,} pixels.") from None
    except FileNotFoundError:
        raise InputError(f"{name} does not exist in {folder or 'the current folder'}.") from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise InputError(f"{name} cannot be read as a picture.") from None


def load_picture(folder: str, name: str, side: int) -> Any:
    """Upright, in RGB, and on white. It may be reduced, but not below `side`."""
    from PIL import Image, ImageOps

    with _opened(folder, name) as picture:
        picture.draft("RGB", (side, side))
        picture = ImageOps.exif_transpose(picture)
        if picture.mode[0] in "IF":  # of more than 8 bits, which a conversion would clip
            values = np.nan_to_num(np.asarray(picture, float)).clip(0)
            picture = Image.fromarray((values * 255 / (values.max() or 1)).astype(np.uint8))
        if picture.has_transparency_data:
            white = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(white, picture.convert("RGBA"))
        return picture.convert("RGB")


def _inspect(table: Table, folder: str) -> tuple[int, list[str]]:
    n_small = 0
    problems = []
    for name in table["text"]:
        try:
            with _opened(folder, name) as picture:
                n_small += max(picture.size) <= _SMALL_SIDE
        except InputError as error:
            problems.append(str(error))
    return n_small, problems


def _refuse(problems: list[str]) -> None:
    if problems:
        raise InputError(
            f"Remove or mend these pictures:\n{all_at_once(problems, len(problems), 100)}"
        )


def check_pictures(paths: Sharded, folder: str) -> int:
    """Refuse all that cannot be opened, and give the side at which to encode them."""
    counts, problems = zip(*gather(_inspect, paths.blocks, folder), strict=True)
    _refuse([problem for own in problems for problem in own])
    return _SMALL_SIDE if 2 * sum(counts) > len(paths) else _SIDE


class PictureEncoder:
    def __init__(self, model: Model) -> None:
        weights = model.file("model.safetensors", "onnx/model.onnx", "model.onnx")
        self.model = model.pinned(weights)
        self._session = session(
            "images", weights if weights.endswith("onnx") else resnet_network(weights)
        )
        self.width = self._embed(np.zeros((1, _SIDE, _SIDE, 3), np.uint8)).shape[1]
        self.any_side = not weights.endswith("onnx")

    def _embed(self, pixels: np.ndarray) -> np.ndarray:
        scaled = ((pixels / np.float32(255) - _MEAN) / _DEVIATION).transpose(0, 3, 1, 2)
        states = self._session.run(None, {self._session.get_inputs()[0].name: scaled})[0]
        return (
            states.mean(axis=(2, 3))
            if states.ndim == 4
            else states[:, 0]
            if states.ndim == 3
            else states
        )

    def __call__(self, names: np.ndarray, folder: str, side: int) -> np.ndarray:
        from PIL import Image

        side = side if self.any_side else _SIDE
        parts = []
        problems = []
        for first in range(0, len(names), _BATCH):
            pixels = np.zeros(
                (len(batch := names[first : first + _BATCH]), side, side, 3), np.uint8
            )
            for own, name in zip(pixels, batch, strict=True):
                try:
                    own[:] = load_picture(folder, name, side).resize(
                        (side, side), Image.Resampling.BILINEAR
                    )
                except InputError as error:
                    problems.append(str(error))
            parts.append(self._embed(pixels))
        _refuse(problems)
        vectors = np.concatenate(parts)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
