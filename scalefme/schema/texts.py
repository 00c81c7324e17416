"""What a sample of a text column shows it to be."""

import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

NO_VALUE = {"", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", "nat", "-", "?"}
# Among numbers and dates, these too are gaps. Among categories, they are values.
GAPS = NO_VALUE | {".", "--", "\u2013", "\u2014", "\\n", "n.a.", "nil", "missing", "unknown", "tbd"}
GAPS |= {"#div/0!", "#value!", "#num!", "#ref!", "#null!", "not available"}

# Pillow's formats that need no other program, by their suffixes.
PICTURE_FORMATS = {
    "JPEG": "jpg jpeg jpe jfif jif jfi pjpeg pjp mpo",
    "PNG": "png apng",
    "GIF": "gif",
    "BMP": "bmp",
    "DIB": "dib",
    "WEBP": "webp",
    "TIFF": "tif tiff",
    "PPM": "ppm pgm pbm pnm pfm",
    "AVIF": "avif avifs",
    "JPEG2000": "jp2 j2k j2c jpc jpf jpx",
    "ICO": "ico",
    "CUR": "cur",
    "ICNS": "icns",
    "PSD": "psd",
    "PCX": "pcx",
    "DCX": "dcx",
    "DDS": "dds",
    "QOI": "qoi",
    "SGI": "sgi rgb rgba bw",
    "SUN": "ras",
    "FITS": "fits fit",
    "XBM": "xbm",
    "XPM": "xpm",
    "MSP": "msp",
    "BLP": "blp",
    "FLI": "fli flc",
    "FTEX": "ftc ftu",
    "GBR": "gbr",
    "PIXAR": "pxr",
    "PCD": "pcd",
    "IM": "im",
    "TGA": "tga icb vda vst",
}
PICTURE_SUFFIXES = tuple(f".{end}" for ends in PICTURE_FORMATS.values() for end in ends.split())
INLINE_PICTURE = "data:image;base64,"  # before the bytes of a picture that a table holds itself

_UNSPACED = r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\U0003ffff]{6}"


def folded(name: str) -> str:
    """A name without what a reader does not see as a difference: case, spaces, Unicode's forms."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


def filled(cells: Iterable[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip().casefold() not in GAPS]


def are_pictures(sample: Sequence[str]) -> bool:
    cells = [cell for cell in sample if cell]
    count = sum(
        cell.startswith("data:image")
        or (cell.lower().endswith(PICTURE_SUFFIXES) and "@" not in cell)
        for cell in cells
    )
    return 10 * count > 9 * len(cells)


def is_prose(sample: Sequence[str]) -> bool:
    """Mostly different, and of several words, or long in a script that has no spaces."""
    cells = [cell for cell in sample if cell.casefold() not in NO_VALUE]
    wordy = sum(bool(re.search(rf"[^\W\d]\S* +\S+ +\S|{_UNSPACED}", cell)) for cell in cells)
    return 2 * wordy > len(cells) and 2 * len(set(cells)) > len(cells)


def are_titles(cells: Sequence[str]) -> bool:
    """Of two words, and too different to be categories."""
    wordy = sum(bool(re.search(r"[^\W\d]{3}.* \S*[^\W\d]{2}", cell[:200])) for cell in cells)
    return len(cells) > 40 and 2 * wordy > len(cells) and 2 * len(set(cells)) > 1.5 * len(cells)


def are_sentences(sample: Sequence[str]) -> bool:
    """Prose that is no list of proper names, such as "Owen Harris Braund" or "Mazda RX4 Wag"."""
    cells = [cell[:300] for cell in sample if cell.casefold() not in NO_VALUE]
    if not is_prose(cells):
        return False

    def is_name(cell: str) -> bool:
        initials = [word[0] for word in cell.split() if word[0].isalpha()]
        return bool(initials) and all(map(str.isupper, initials))

    is_long = statistics.median(len(cell.split()) for cell in cells) > 5
    return is_long or 2 * sum(map(is_name, cells)) < len(cells)


def is_family(names: Sequence[str]) -> bool:
    """Whether the columns are numbered, as those of an embedding or a picture are."""
    stems = Counter(re.sub(r"\d+", "0", name) for name in names)
    stem, count = max(stems.items(), key=lambda pair: pair[1], default=("", 0))
    return "0" in stem and count > max(2, 0.9 * len(names))
