"""What marks each class: the words, genes, categories and columns that set its rows apart."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from scalefme.data.columns import values_at
from scalefme.data.sources import DataSource
from scalefme.engine.resources import Resources
from scalefme.engine.shards import Sharded
from scalefme.engine.tables import Matrix
from scalefme.prepare.counts import are_counts, normalised
from scalefme.prepare.words import words_of

_ROWS, _SHARDS, _MOST_ENTRIES = 3000, 4, 2**22
_MOST_CLASSES, _MARKS = 100, 6
_LEAST_FAMILY = 32
_TEXT_CHARACTERS = 1000
_LEAST_Z = 3.5  # of a mark's difference, so that noise among many words seldom reaches it

Columns = tuple[list[str], Matrix, bool]  # names, values, and whether being low marks a class too


def _some_rows(table: Sharded, most: int) -> np.ndarray:
    """From a few shards, since each is read whole."""
    places = np.unique(np.linspace(0, len(table.shards) - 1, _SHARDS).round().astype(int))
    rows = np.concatenate([np.arange(*table.bounds[at : at + 2]) for at in places])
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _present(tokens: list[set[str]]) -> Columns:
    """Which rows have each token."""
    places: dict[str, int] = {}
    columns = [places.setdefault(token, len(places)) for own in tokens for token in sorted(own)]
    starts = np.cumsum([0, *map(len, tokens)])
    shape = len(tokens), len(places)
    return list(places), sparse.csr_array((np.ones(len(columns)), columns, starts), shape), False


def _ranks(X: np.ndarray) -> np.ndarray:
    """So that one wild value marks nothing. A gap gets the middle."""
    from scipy.stats import rankdata

    ranks = rankdata(X, axis=0, nan_policy="omit") / np.maximum(np.sum(X == X, axis=0), 1)
    return np.nan_to_num(ranks, nan=0.5)


def _columns(source: DataSource, rows: np.ndarray) -> Iterator[Columns]:
    raw = source.raw
    names = [] if source.names is None else source.names.tolist()
    stems = [re.sub(r"\d+", "0", name) for name in names]
    sizes = Counter(stems)
    # The entries of an embedding, and pixels, mean nothing to a reader.
    kept = [
        at for at, stem in enumerate(stems) if sizes[stem] < _LEAST_FAMILY or raw.kind == "cells"
    ]
    if kept:
        X = values_at(source.shards(Resources.available()), "X", rows).astype(float)
        if raw.kind == "cells":
            yield names, normalised(X, 0).log1p() if are_counts(X) else X, False
        else:
            yield [names[at] for at in kept], _ranks(X[:, kept]), True
    texts = values_at(raw.texts.table, "texts", rows) if raw.texts and raw.usable else np.zeros(0)
    for name in raw.usable:
        cells = texts[:, raw.names.index(name)]
        if (kind := raw.schema[name].kind) == "text" or len(raw.usable) + len(names) == 1:
            if kind != "picture":
                yield _present([set(words_of(cell[:_TEXT_CHARACTERS])) for cell in cells])
        elif kind == "category":
            yield _present([{f"{name}: {cell[:60]}"} if cell else set() for cell in cells])
        elif kind == "number":
            yield [name], _ranks(np.where(cells == "", "nan", cells).astype(float)[:, None]), True


def _differences(X: Matrix, members: np.ndarray) -> np.ndarray:
    """For each class and column, how far the class's mean is from the others', in errors."""
    count = X.shape[0]
    sizes = members.sum(axis=0)[:, None]
    mean = np.asarray(X.mean(axis=0))
    variance = np.asarray((X * X).mean(axis=0)) - mean**2
    excess = (X.T @ members).T - sizes * mean
    found = excess / np.sqrt(np.maximum(variance * sizes * (1 - sizes / count), 1e-12))
    # A word in two rows of a small class is far out by this measure, and yet means little.
    return found * ((X.T @ members).T >= 3) if sparse.issparse(X) else found


def class_marks(source: DataSource, labels: Sharded, classes: np.ndarray) -> list[list[str]]:
    """For each of the classes, the strongest first. `labels` has each fitted row's "labels"."""
    source = source.raw.original or source
    if hasattr(source.data, "dask") or not (source.raw.usable or source.names is not None):
        return []
    most = int(np.clip(_MOST_ENTRIES / max(1, source.shape[1]), 500, _ROWS))
    rows = _some_rows(source.shards(Resources.available()), most)
    members = (values_at(labels, "labels", rows)[:, None] == classes[:_MOST_CLASSES]).astype(float)
    found: list[list[tuple[float, str]]] = [[] for _ in members.T]
    for names, X, is_signed in _columns(source, rows):
        for own, differences in zip(found, _differences(X, members), strict=True):
            sizes = abs(differences) if is_signed else differences
            for at in np.argsort(-sizes, kind="stable")[:_MARKS]:
                way = ("low ", "high ")[int(differences[at] > 0)] if is_signed else ""
                own += [(-sizes[at], way + names[at])] if sizes[at] > _LEAST_Z else []
    return [list(dict.fromkeys(name for _, name in sorted(own)))[:_MARKS] for own in found]
