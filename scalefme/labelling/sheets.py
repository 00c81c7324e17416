"""A sheet of suggested rows."""

from scalefme.io.export.sheets import write_sheet
from scalefme.labelling.labeller import Labeller


def write_suggestions(loop: Labeller, count: int, path: str, overwrite: bool) -> int:
    """Write up to `count` suggested rows to `path`, and return how many there are.

    Each line has the row's id, its content, the best guess and a blank label. If no row is left to
    suggest, nothing is written.
    """
    if rows := loop.suggest(count, by_row=True):
        snapshot = loop.snapshot()
        blanks = [""] * len(rows)
        guesses = (
            map(snapshot.task.text, snapshot.labels_at(rows)) if snapshot.has_guesses else blanks
        )
        more = {"guess": list(guesses), "labels": blanks}
        write_sheet(path, loop.ids(rows), loop.describe(rows), more, overwrite)
    return len(rows)
