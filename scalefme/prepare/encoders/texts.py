"""What an encoder is given of a text: its words without markup, in pieces that it can take."""

import functools
import html
import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

MOST_PIECES = 32
_SPARE_TOKENS = 8  # for the marks around a piece, a prompt, and a word that is cut in two
_MOST_UNKNOWN = 0.3  # of a text's letters
_INLINE = [
    "a",
    "b",
    "i",
    "u",
    "s",
    "em",
    "strong",
    "span",
    "font",
    "code",
    "sub",
    "sup",
    "small",
    "mark",
]
_BLOCKS = "html|head|body|style|script|title|meta|link|p|div|br|hr|img|[uo]l|li|table|t[rdh]|tbody"
_BLOCKS += r"|thead|h\d|pre|blockquote|section|article|header|footer|nav|center|o:p"
# An attribute has a value, so that "a<b and c>d" is no tag.
_TAG = re.compile(
    rf"(?is)</?({_BLOCKS}|{'|'.join(_INLINE)})(\s+[^<>=]+=[^<>]*|\s*/?)>|<!--.*?-->|<!doctype[^>]*>"
)
_ANY_TAG = re.compile(_TAG.pattern + r"|</[\w:-]+>|<[\w:-]+(\s+[^<>=]+=[^<>]*)?>|<")
_JUDGED_ROWS, _JUDGED_CHARACTERS = 300, 300


def without_markup(text: str) -> str:
    """HTML as the text that a browser shows. Any other text stays as it is."""
    if "<" not in text or not _TAG.search(text):
        return (
            html.unescape(text) if "&" in text and re.search(r"&(#x?\w+|[a-z]+);", text) else text
        )
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(_ANY_TAG.sub(lambda tag: "&lt;" if tag[0] == "<" else tag[0], text))
    page.strip_tags(["style", "script", "template", "noscript"])
    page.unwrap_tags(_INLINE)
    page.merge_text_nodes()
    return " ".join(page.text(separator=" ").split())


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def other_language(texts: list[str]) -> str | None:
    """The commonest language but English, if a good part of the texts is in such languages.

    Names and the titles of products fit no language well, and so count as English.
    """
    texts = [text[:_JUDGED_CHARACTERS] for text in texts if text.strip()]
    texts = texts[:: 1 + len(texts) // _JUDGED_ROWS]
    found = [name for name, chance in map(_identifier().classify, texts) if chance > 0.5]
    others = [name for name in found if name not in ("en", "zxx")]  # the second is no language
    if len(others) > 0.15 * len(texts):
        return max(sorted(set(others)), key=others.count)
    name, chance = _identifier().classify(" ".join(text[:100] for text in texts))
    return name if name not in ("en", "zxx") and chance > 0.9 else None


@functools.lru_cache(4)
def _unknown_token(tokenizer: Any) -> int | None:
    if token := getattr(tokenizer.model, "unk_token", None):
        return tokenizer.token_to_id(token)
    return json.loads(tokenizer.to_str())["model"].get("unk_id")


def is_unreadable(tokenizer: Any, text: str) -> bool:
    """Whether much of it is letters that the tokenizer does not know. Emoji are no letters."""
    if tokenizer is None:
        return False
    tokens = tokenizer.encode(text := text[:2000])
    unknown = _unknown_token(tokenizer)
    spans = (span for own, span in zip(tokens.ids, tokens.offsets, strict=True) if own == unknown)
    n_lost = sum(sum(map(str.isalpha, text[start:stop])) for start, stop in spans)
    return n_lost > _MOST_UNKNOWN * sum(map(str.isalpha, text))


def _pieces(text: str, tokenizer: Any, most_tokens: int) -> list[str]:
    """Of about equal length. Of a very long text, they are spread over all of it."""
    if tokenizer is None or len(text.encode()) + 2 <= most_tokens:
        return [text]
    starts = [start for start, _ in tokenizer.encode(text, add_special_tokens=False).offsets]
    if len(starts) + 2 <= most_tokens:
        return [text]
    count = -(-len(starts) // max(most_tokens // 2, most_tokens - _SPARE_TOKENS))
    edges = [starts[at * len(starts) // count] for at in range(count)] + [len(text)]
    kept = np.unique(np.linspace(0, count - 1, min(count, MOST_PIECES)).round().astype(int))
    return [text[edges[at] : edges[at + 1]] for at in kept]


def embed_texts(encoder: Any, cells: Iterable[str]) -> np.ndarray:
    """The mean of each text's pieces. One that the tokenizer cannot read counts as empty."""
    tokenizer = encoder.tokenizer
    texts = (
        t if t.isascii() or not is_unreadable(tokenizer, t) else ""
        for t in map(without_markup, cells)
    )
    pieces = [_pieces(text, tokenizer, encoder.most_tokens) for text in texts]
    distinct = {piece: None for own in pieces for piece in own}
    vectors = dict(zip(distinct, unit_rows(encoder(list(distinct))), strict=True))
    return np.array([sum(map(vectors.__getitem__, own)) for own in pieces])


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
