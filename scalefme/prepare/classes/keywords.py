"""Hints from keywords: a row gets the class that has the most of them in its texts."""

import numpy as np

from scalefme.data.labels import UNLABELLED, Labels, encode_labels
from scalefme.data.named_classes import NamedClasses
from scalefme.data.sources import DataSource
from scalefme.engine.job import Job, materialize
from scalefme.engine.tables import Table
from scalefme.engine.tasks import fuse_blocks
from scalefme.errors import InputError
from scalefme.prepare.words import words_of

Phrases = dict[str, list[tuple[str, int]]]  # by their first word: each, and its class


def _spaced(words: list[str]) -> str:
    return f" {' '.join(words)} "


def _class_of(text: str, phrases: Phrases) -> int:
    line = _spaced(words := words_of(text))
    found = [code for w in phrases.keys() & words for own, code in phrases[w] if _is_in(own, line)]
    votes = np.bincount(found, minlength=1)
    return int(votes.argmax()) if found and (votes == votes.max()).sum() == 1 else UNLABELLED


def _is_in(phrase: str, line: str) -> bool:
    """A script without spaces is cut into letters and pairs, which are no run of the line."""
    return phrase in line or (not phrase.isascii() and set(phrase.split()) <= set(line.split()))


def _hints(table: Table, columns: list[int], phrases: Phrases, names: np.ndarray) -> Table:
    texts = map(" ".join, table["texts"][:, columns])
    codes = np.array([_class_of(text, phrases) for text in texts], int)
    return {"given": codes != UNLABELLED, "y": names[codes]}


def keyword_hints(job: Job, source: DataSource, classes: NamedClasses) -> Labels | None:
    """Whole words match, in any case. A tie gives no hint."""
    phrases: Phrases = {}
    for code, entry in enumerate(classes.entries):
        for words in filter(None, map(words_of, entry.keywords)):
            phrases.setdefault(words[0], []).append((_spaced(words), code))
    if not phrases:
        return None
    raw = source.raw
    columns = [at for at, n in enumerate(raw.names) if raw.schema[n].kind in ("text", "category")]
    if not (raw.texts and columns):
        raise InputError("X has no text in which to look for the classes' keywords.")
    blocks = job.readable_by_workers(raw.texts.table).blocks
    table = materialize(job.scratch, fuse_blocks(_hints, blocks, columns, phrases, classes.names))
    return encode_labels(job, table, 0)
