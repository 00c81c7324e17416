"""The lines of a text file, which may be compressed."""

import lzma
import zlib
from collections.abc import Iterator

import fsspec

from scalefme.errors import InputError

_UTF8 = "utf-8-sig"


def lines_of(path: str, encoding: str) -> Iterator[str]:
    """With their endings as they are."""
    text = {"encoding": encoding, "newline": ""}
    try:
        with fsspec.open(path, "rt", compression="infer", expand=False, **text) as file:
            yield from file
    except UnicodeError:
        raise InputError(
            f"{path} is not {'UTF-8' if encoding == _UTF8 else encoding} text. Save it as CSV "
            "UTF-8, or use open_dataset(encoding=...): Excel writes cp1252 or utf-16."
        ) from None
    except EOFError:
        raise InputError(f"{path} is cut short.") from None
    except (OSError, lzma.LZMAError, zlib.error) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"Cannot unpack {path}: {error}") from None


def encoding_of(path: str, other: str | None) -> str:
    """A user names the `other` encoding for whichever of the data and the labels is not UTF-8."""
    try:
        return other if other and any("\0" in line for line in lines_of(path, _UTF8)) else _UTF8
    except InputError:
        return other or _UTF8
