"""Models of sentence-transformers, transformers and timm, which give the vectors themselves."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from scalefme.errors import InputError, ScalefmeError, StorageError
from scalefme.extras import require
from scalefme.prepare.encoders.models import Model


def library(name: str, model: Model) -> Any:
    return require(name, "timm" if name == "timm" else "encoders", f"The encoder {model.name}")


def device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"


@functools.cache
def _own_threads() -> int:
    import torch

    return torch.get_num_threads()


@contextmanager
def inference() -> Iterator[Any]:
    """On one thread, as every task is. The user's own count holds again afterwards."""
    import torch

    before = _own_threads()
    torch.get_num_threads()  # a thread's first call would undo a count that is set before it
    torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            yield torch
    finally:
        torch.set_num_threads(before)


@contextmanager
def _loading(model: Model) -> Iterator[dict[str, Any]]:
    """Quietly, and with one line for any of the libraries' many errors. Gives their options."""
    library("torch", model)
    log = library("transformers", model).utils.logging
    level, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    model.announce()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield {"trust_remote_code": False, "revision": None if model.is_folder else model.revision}
    except ScalefmeError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        if "trust_remote_code" in str(error):
            cause = "it needs its own code, which is never run."
        kind = StorageError if isinstance(error, OSError) and not model.is_folder else InputError
        raise kind(f"Cannot load the encoder {model.name}: {cause}") from None
    finally:
        log.set_verbosity(level)
        if had_bars:
            log.enable_progress_bar()


class SentenceTransformer:
    """For text, or for pictures if it is a model such as CLIP."""

    def __init__(self, model: Model) -> None:
        with _loading(model) as options:
            kind = library("sentence_transformers", model).SentenceTransformer
            self._model = kind(model.name, device=device(), **options).eval()
            own = getattr(self._model, "tokenizer", None)
        self.most_tokens = min(self._model.max_seq_length or 2**20, 2**20)
        self.tokenizer = getattr(own, "backend_tokenizer", None)
        if self.tokenizer:  # a copy, since the library changes its own one's truncation
            self.tokenizer = type(self.tokenizer).from_str(self.tokenizer.to_str())
            self.tokenizer.no_truncation()
            self.tokenizer.no_padding()

    def __call__(self, inputs: list[Any], side: int | None = None) -> np.ndarray:
        with inference():
            return self._model.encode(inputs, show_progress_bar=False)

    def read(self, texts: list[str]) -> np.ndarray | None:
        """Texts among the vectors of pictures, if the model has a side for them."""
        return self(texts) if "text" in self._model.modalities else None


class TransformersPictures:
    def __init__(self, model: Model) -> None:
        with _loading(model) as options:
            models = library("transformers", model)
            self._processor = models.AutoImageProcessor.from_pretrained(model.name, **options)
            network, report = models.AutoModel.from_pretrained(
                model.name, output_loading_info=True, **options
            )
        self._source = model
        self._model = network.eval().to(device())
        # A classifier's checkpoint has no pooler, and the library then makes one at random.
        self._has_pooler = not any("pooler" in name for name in report["missing_keys"])

    def __call__(self, pictures: list[Any], side: int | None) -> np.ndarray:
        """With a `side`, whole pictures at that size, in place of the model's own crop."""
        from PIL import Image

        size = {"do_resize": False, "do_center_crop": False} if side else {}
        if side:
            pictures = [own.resize((side, side), Image.Resampling.BICUBIC) for own in pictures]
        with inference():
            inputs = self._processor(pictures, return_tensors="pt", **size)
            inputs = inputs.to(self._model.device, self._model.dtype)
            states = getattr(self._model, "get_image_features", self._model)(**inputs)
            pooled = getattr(states, "pooler_output", None) if self._has_pooler else None
            if pooled is None:
                tokens = states.last_hidden_state
                pooled = tokens[:, 0] if tokens.ndim == 3 else tokens.mean((2, 3))
            return pooled.flatten(1).float().cpu().numpy()

    def read(self, texts: list[str]) -> np.ndarray | None:
        """Texts among the vectors of pictures, if the model has a side for them."""
        if not hasattr(self._model, "get_text_features"):
            return None
        with _loading(model := self._source) as options:
            kind = library("transformers", model).AutoTokenizer
            tokenizer = kind.from_pretrained(model.name, **options)
        length = self._model.config.text_config.max_position_embeddings
        with inference():
            tokens = tokenizer(
                texts, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
            )
            states = self._model.get_text_features(**tokens.to(self._model.device))
            return getattr(states, "pooler_output", states).float().cpu().numpy()


class TimmPictures:
    def __init__(self, model: Model) -> None:
        with _loading(model):
            timm = library("timm", model)
            hub = f"hf-hub:{model.name}@{model.revision}"
            source = f"local-dir:{model.name}" if model.is_folder else hub
            self._model = timm.create_model(source, pretrained=True, num_classes=0)
        self._model.eval().to(device())
        self._transform = timm.data.create_transform(
            **timm.data.resolve_model_data_config(self._model)
        )

    def __call__(self, pictures: list[Any], side: int | None) -> np.ndarray:
        with inference() as torch:
            pixels = torch.stack(list(map(self._transform, pictures)))
            return self._model(pixels.to(device())).float().cpu().numpy()
