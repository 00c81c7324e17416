"""Pictures: checked, and opened upright and in colour."""

import base64
import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Final, Literal

import numpy as np

from scalefme.data.messages import all_at_once
from scalefme.engine.execution import gather
from scalefme.engine.progress import warn
from scalefme.engine.shards import Sharded
from scalefme.engine.storage.filesystems import filesystem, is_local
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.extras import require
from scalefme.schema.texts import PICTURE_FORMATS

# Models of format 2 saw each deep picture up to its own maximum, on white, and only its first page.
FORMAT_2: Final = "format 2"
Window = (
    list[float] | Literal["format 2"] | None
)  # the values shown as black and white; by default a picture's own

MOST_PIXELS = 150_000_000
_MOST_PAGES = 16
_PICTURES_FOR_A_WINDOW = 8  # of each task
_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND"}
_TURNS = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}  # from EXIF's orientation to Pillow's method
_SIDES = {64: 126, 168: 168, math.inf: 224}  # by the median picture's longer side


def locate_picture(folder: str, name: str) -> tuple[Any, str]:
    """A relative path is from the table's folder, or else from the current one."""
    fs, inner = filesystem(folder or ".")
    path = os.path.join(inner, name.replace("\\", "/"))
    return fs, name if is_local(fs) and not os.path.exists(path) and os.path.exists(name) else path


def _file(folder: str, name: str) -> IO[bytes]:
    if name.startswith("data:image"):
        return io.BytesIO(base64.b64decode(name.partition(",")[2]))
    fs, path = locate_picture(folder, name)
    return fs.open(path, "rb")


@contextmanager
def _opened(folder: str, name: str) -> Iterator[Any]:
    """Only the header is read so far."""
    images = require("PIL.Image", "images", "Reading pictures")
    images.init()
    shown = "A picture inside the table" if name.startswith("data:image") else name
    try:
        with _file(folder, name) as file:
            picture = images.open(file, formats=[n for n in PICTURE_FORMATS if n in images.OPEN])
            if picture.width * picture.height > MOST_PIXELS:
                raise images.DecompressionBombError
            yield picture
    except images.DecompressionBombError:
        raise InputError(f"{shown} is too large: the limit is {MOST_PIXELS:,} pixels.") from None
    except FileNotFoundError:
        raise InputError(f"{name} does not exist in {folder or 'the current folder'}.") from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise InputError(f"{shown} cannot be read as a picture.") from None


def _is_deep(picture: Any) -> bool:
    """Whether it has more than 8 bits, which a conversion would clip."""
    return picture.mode[0] in "IF"


def _window(picture: Any) -> tuple[float, float]:
    """The values to show as black and white. A few hot or dead pixels do not move them."""
    values = np.asarray(picture).ravel()
    values = values[:: 1 + len(values) // 100_000]
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return 0, 1
    low, high = values[[len(values) // 200, -1 - len(values) // 200]].tolist()
    low, high = (low, high) if low < high else values[[0, -1]].tolist()
    return low if 2 * low > high else min(0, low), high


def _in_colour(picture: Any, window: Window) -> Any:
    from PIL import Image, ImageStat

    if _is_deep(picture):
        values = np.nan_to_num(np.asarray(picture, float))
        low, high = (0, values.max()) if window == FORMAT_2 else window or _window(picture)
        scaled = (values - low) * 255 / (high - low or 1)
        picture = Image.fromarray(scaled.clip(0, 255).astype(np.uint8))
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        ink = ImageStat.Stat(picture.convert("L"), picture.getchannel("A"))
        is_light = window != FORMAT_2 and ink.count[0] and ink.mean[0] > 200
        ground = Image.new("RGBA", picture.size, "black" if is_light else "white")
        picture = Image.alpha_composite(ground, picture)
    return picture.convert("RGB")


def _upright(picture: Any) -> Any:
    """Pillow's own function writes the tags again, and fails on any that has a wrong type."""
    picture.load()  # which turns a TIFF
    with suppress(KeyError, TypeError, ValueError, SyntaxError):
        return picture.transpose(_TURNS[picture.getexif()[274]])
    return picture


def _pages(picture: Any) -> Iterator[Any]:
    """Of a stack or an animation, spread evenly. Previews and layers are no pages."""
    count = 1 if picture.format in ("MPO", "PSD") else getattr(picture, "n_frames", 1)
    size = picture.size
    for page in np.unique(np.linspace(0, count - 1, _MOST_PAGES).round()).astype(int).tolist():
        if page:
            picture.seek(page)
        if size[0] < 2 * picture.width and picture.width * picture.height <= MOST_PIXELS:
            yield picture


def load_picture(folder: str, name: str, side: int, window: Window = None) -> Any:
    """Upright and in RGB, with its pages side by side. It may be reduced, but not below `side`."""
    from PIL import Image

    if not name:  # a gap, which then says nothing of its row
        return Image.new("RGB", (side, side), "grey")
    with _opened(folder, name) as picture:
        picture.draft("RGB", (side, side))
        pages = []
        for page in [picture] if window == FORMAT_2 else _pages(picture):
            pages.append(_in_colour(_upright(page), window))
            if getattr(picture, "is_animated", False) and window != FORMAT_2:
                pages[-1].thumbnail((2 * side, 2 * side))
    if len(pages) == 1:
        return pages[0]
    across = math.ceil(math.sqrt(len(pages)))
    width, height = pages[0].size
    sheet = Image.new("RGB", (across * width, -(-len(pages) // across) * height))
    for at, page in enumerate(pages):
        sheet.paste(page.resize((width, height)), (at % across * width, at // across * height))
    return sheet


def _is_cut_short(picture: Any) -> bool:
    """Whether it may be. Decoding every picture to find out would take as long as encoding."""
    if picture.format not in _ENDINGS:
        return False
    picture.fp.seek(max(0, picture.fp.seek(0, os.SEEK_END) - 32))
    return _ENDINGS[picture.format] not in picture.fp.read()


def _inspect(table: Table, folder: str) -> tuple[list[int], list[str], list[tuple[float, float]]]:
    """The pictures' longer sides, why some cannot be read, and the windows of some deep ones."""
    sides = []
    problems = []
    windows: list[tuple[float, float]] = []
    step = 1 + len(table["text"]) // (2 * _PICTURES_FOR_A_WINDOW)
    n_deep = 0
    for name in filter(None, table["text"]):
        try:
            with _opened(folder, name) as picture:
                sides.append(max(picture.size))
                if _is_cut_short(picture):
                    picture.load()
                if _is_deep(picture):
                    windows += map(_window, _pages(picture)) if n_deep % step == 0 else []
                    n_deep += 1
        except InputError as error:
            problems.append(str(error))
    return sides, problems, windows


def _refuse(problems: list[str]) -> None:
    if problems:
        raise InputError(
            f"Remove or mend these pictures:\n{all_at_once(problems, len(problems), 100)}"
        )


def plan_pictures(paths: Sharded, folder: str) -> dict[str, Any]:
    """Refuse all that cannot be opened. Gives the "side" at which to encode, and the "window".

    Pictures of over 8 bits share one window, so that a dim one stays darker than a bright one.
    """
    sides, problems, windows = zip(*gather(_inspect, paths.blocks, folder), strict=True)
    _refuse([problem for own in problems for problem in own])
    ends = np.array([window for own in windows for window in own])
    window = None
    if len(ends):
        low = np.quantile(ends[:, 0], 0.05, method="lower")
        window = [float(low), float(np.quantile(ends[:, 1], 0.95, method="higher"))]
    if n_gaps := len(paths) - sum(map(len, sides)):
        warn(f"{n_gaps:,} of {len(paths):,} rows have no picture, and count as having a grey one.")
    usual = np.median(np.concatenate(sides)) if any(sides) else 0
    return {"side": next(_SIDES[most] for most in _SIDES if usual <= most), "window": window}


def load_pictures(folder: str, names: np.ndarray, side: int, window: Window) -> list[Any]:
    """Refuse all that cannot be read at once."""
    pictures = []
    problems = []
    for name in names:
        try:
            pictures.append(load_picture(folder, name, side, window))
        except InputError as error:
            problems.append(str(error))
    _refuse(problems)
    return pictures
