"""Text as tf-idf, which needs no model. Words are hashed, so no vocabulary is gathered."""

import functools
import re
import unicodedata
from itertools import pairwise

import numpy as np
from scipy import sparse

from scalefme.engine.execution import map_reduce
from scalefme.engine.shards import Sharded
from scalefme.engine.tables import Matrix, Table
from scalefme.errors import InputError
from scalefme.prepare.encoders.texts import without_markup
from scalefme.prepare.recipe import Recipe

_HASHES, _MOST_WORDS = 2**20, 50_000
# Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff\U00020000-\U0003ffff"
_WORD_OF_FORMAT_2 = r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+"


@functools.cache
def _patterns() -> tuple[re.Pattern, re.Pattern]:
    """Of a word, and of one letter with its marks. To Python, a combining mark is no letter."""
    letters = map(chr, range(0x300, 0x12000))
    marks = "".join(letter for letter in letters if unicodedata.category(letter)[0] == "M")
    word = re.compile(f"((?:(?=\\w)[{_UNSPACED}][{marks}]*)+)|((?:[^\\W{_UNSPACED}][{marks}]*)+)")
    return word, re.compile(f".[{marks}]*")


def words_of(text: str) -> list[str]:
    """In a script without spaces, they are the letters and the pairs of letters."""
    text = without_markup(text)
    if text.isascii():
        return re.findall(r"\w+", text.lower())
    word, letter = _patterns()
    found = []
    for unspaced, spaced in word.findall(unicodedata.normalize("NFKC", text).lower()):
        letters = letter.findall(unspaced)
        found += [spaced] if spaced else [*letters, *map("".join, pairwise(letters))]
    return found


def _counts(texts: np.ndarray, plan: dict) -> Matrix:
    from sklearn.feature_extraction.text import HashingVectorizer

    cutting = {"analyzer": words_of} if plan else {"token_pattern": _WORD_OF_FORMAT_2}
    hasher = HashingVectorizer(n_features=_HASHES, alternate_sign=False, norm=None, **cutting)
    return sparse.csr_array(hasher.transform(texts))


def _documents(table: Table, plan: dict) -> np.ndarray:
    return np.bincount(_counts(table["text"], plan).indices, minlength=_HASHES).astype(np.int32)


def learn_words(name: str, table: Sharded) -> Recipe:
    plan = {"pairs": True}  # which format 2 lacks
    documents = map_reduce(_documents, table.blocks, plan)
    words = np.sort(
        np.argsort(-documents, kind="stable")[: min(_MOST_WORDS, np.sum(documents > 1))]
    )
    if not len(words):
        raise InputError(f"X has no word that two rows of {name!r} share.")
    arrays = {"words": words, "idf": 1 + np.log((1 + len(table)) / (1 + documents[words]))}
    summary = f"Prepared as text: {name!r} as tf-idf of {len(words):,} words."
    return Recipe("tfidf", [], 0, [name], len(words), summary, plan, arrays)


def apply_words(table: Table, recipe: Recipe) -> Table:
    X = _counts(table["text"], recipe.plan)[:, recipe.arrays["words"]]
    X.data = (1 + np.log(X.data)) * recipe.arrays["idf"][X.indices]
    X.data /= np.repeat(np.sqrt(X.power(2).sum(axis=1)), np.diff(X.indptr))
    X.sort_indices()
    return {"X": X}
