"""The pages of the manual, and the parts of them that tests read."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PATHS = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
PAGES = {name: path.read_text() for name, path in PATHS.items()}
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(name, *languages):
    """The language and the code of each of the page's blocks in those languages."""
    return [block for block in _BLOCK.findall(PAGES[name]) if block[0] in languages]


def commands(code):
    """What follows `scalefme` on each line of a shell block."""
    return re.findall(r"^(?:scalefme|scripts/run) +([^#\s][^#\n]*)", code, re.MULTILINE)


def prose(name):
    """The page without its blocks of code, on one line."""
    return " ".join(_BLOCK.sub("", PAGES[name]).split())


def spans(text):
    """What stands between backticks."""
    return re.findall(r"`([^`]+)`", text)


def table(name, first_heading):
    """The cells in each row of the page's table whose first column has that heading."""
    lines = re.search(rf"^\| {re.escape(first_heading)} \|.*\n(\|.*\n)+", PAGES[name], re.MULTILINE)
    rows = [re.split(r"(?<!\\)\|", line)[1:-1] for line in lines[0].splitlines()[2:]]
    return [[cell.strip() for cell in row] for row in rows]
