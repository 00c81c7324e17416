"""Where a class's name, description or marker genes point, among the features of the rows."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from scalefme.data.messages import listed
from scalefme.data.named_classes import NamedClasses, split_list
from scalefme.data.sources import DataSource
from scalefme.engine.progress import warn
from scalefme.engine.tables import dense
from scalefme.errors import InputError
from scalefme.prepare.encoders.objects import Encoder
from scalefme.prepare.encoders.texts import unit_rows
from scalefme.prepare.encoding import embed_words, plain_recipe
from scalefme.prepare.recipe import Recipe
from scalefme.prepare.words import apply_words

# An encoder places a sentence better than a lone word.
_FRAMES = {
    "text": ("{}", "This is about {}.", "The topic is {}.", "a question about {}"),
    "images": ("{}", "a photo of {}."),
    "tfidf": ("{}",),
}
_DESCRIBED = 1.5  # the weight of a class's texts, beside its name's


def as_words(name: object) -> str:
    """A class's name as a person would say it, or "" for a code such as C7."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[_/.-]+", " ", str(name)).strip()
    is_code = re.fullmatch(
        r"(?i)(class|cluster|label|group|type|category|topic) ?(\d+|[a-z])", words
    )
    return words if re.search(r"[^\W\d]{3}|[^\W\x00-\u2e7f]", words) and not is_code else ""


def _by_texts(
    classes: NamedClasses, frames: tuple[str, ...], embed: Callable[[list[str]], np.ndarray | None]
) -> np.ndarray | None:
    framed = [[f.format(w) for f in frames if w] for w in map(as_words, classes.names.tolist())]
    groups = [*framed, *(entry.texts for entry in classes.entries)]
    texts = [text for group in groups for text in group]
    if not texts or (vectors := embed(texts)) is None:
        return None
    sums = [own.sum(axis=0) for own in np.split(vectors, np.cumsum(list(map(len, groups)))[:-1])]
    names, described = np.split(unit_rows(np.array(sums)), 2)
    return unit_rows(names + _DESCRIBED * described)


def _by_markers(
    classes: NamedClasses, genes: list[str], axes: np.ndarray | None
) -> np.ndarray | None:
    """`axes` turn those genes into features, unless they are the features."""
    places = {gene.upper(): at for at, gene in enumerate(genes)}
    markers = [
        [gene for text in entry.texts for part in split_list(text) for gene in part.split()]
        for entry in classes.entries
    ]
    members = np.zeros((len(markers), len(genes)))
    for row, own in zip(members, markers, strict=True):
        row[[places[gene.upper()] for gene in own if gene.upper() in places]] = 1
    if not members.any():
        return None
    if missing := [gene for own in markers for gene in own if gene.upper() not in places]:
        warn(f"The markers {listed(missing)} are not among the genes that X is fitted on.")
    return unit_rows(members if axes is None else members @ unit_rows(axes))


def _in_part(
    classes: NamedClasses, recipe: Recipe, encoder: str | Encoder | None
) -> np.ndarray | None:
    if recipe.kind == "counts" and recipe.numbers:
        genes = [recipe.numbers[at] for at in recipe.arrays["genes"]]
        return _by_markers(classes, genes, recipe.arrays.get("axes"))
    if recipe.kind == "tfidf":
        return _by_texts(classes, _FRAMES["tfidf"], partial(_tfidf, recipe))
    if recipe.kind in _FRAMES:
        return _by_texts(classes, _FRAMES[recipe.kind], partial(embed_words, recipe, encoder))
    return None


def _tfidf(recipe: Recipe, texts: list[str]) -> np.ndarray:
    return dense(apply_words({"text": np.array(texts, object)}, recipe)["X"])


def class_directions(
    source: DataSource, classes: NamedClasses, encoder: str | Encoder | None
) -> np.ndarray | None:
    """A row for each class, which is 0 where nothing is known. None if nothing is of any."""
    if recipe := Recipe.from_state(source.preparation):
        parts = recipe.parts or [recipe]
    elif source.raw.kind == "cells" and source.names is not None and encoder is None:
        return _by_markers(classes, source.names.tolist(), None)
    elif encoder is None:
        return None
    else:  # the rows are vectors, which that encoder made
        parts = [plain_recipe(encoder)]
        if parts[0].width != source.shape[1]:
            raise InputError(
                f"X has {source.shape[1]:,} features, and the encoder gives {parts[0].width:,} "
                "numbers for a class's name. Give the encoder that made X."
            )
    blocks = [_in_part(classes, part, encoder) for part in parts]
    directions = np.hstack(
        [
            np.zeros((len(classes.names), part.width)) if block is None else block
            for part, block in zip(parts, blocks, strict=True)
        ]
    )
    return directions if directions.any() else None
