"""A user's own encoder: any object with `encode`. It is code, so a model does not store it."""

import threading
from typing import Any, Protocol

import numpy as np

from scalefme.errors import InputError

_calling = threading.Lock()  # it may not be made for threads, or may use them all itself


class Encoder(Protocol):
    def encode(self, inputs: Any, /) -> Any:
        """A vector for each of a list of texts, or of Pillow's pictures."""


class OwnEncoder:
    tokenizer = None
    most_tokens = 0

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder

    def __call__(self, inputs: list[Any], side: int | None = None) -> np.ndarray:
        with _calling:
            vectors = self._encoder.encode(inputs)
        vectors = np.asarray(vectors.detach().cpu() if hasattr(vectors, "detach") else vectors)
        if vectors.ndim != 2 or len(vectors) != len(inputs) or vectors.dtype.kind not in "biuf":
            raise InputError(
                f"The encoder must give a row of numbers for each of its {len(inputs)} inputs, and "
                f"gave {vectors.dtype} of shape {vectors.shape}."
            )
        return vectors

    def read(self, texts: list[str]) -> np.ndarray | None:
        """Texts through an encoder of pictures, if it takes those too."""
        try:
            return self(texts)
        except (AttributeError, TypeError, ValueError):
            return None
