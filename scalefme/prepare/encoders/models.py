"""Which model an encoder's name means: its files, its revision, and the library that runs it."""

import functools
import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from scalefme.engine.progress import logger
from scalefme.engine.storage.filesystems import files_below, filesystem, stamp_of
from scalefme.errors import InputError, StorageError
from scalefme.extras import require

ENGLISH = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
PICTURES = "facebook/dinov2-small"
FAST_PICTURES = "microsoft/resnet-18"
_DEFAULTS = {
    ENGLISH: ("751bff37182d3f1213fa05d7196b954e230abad9", "onnx"),
    MULTILINGUAL: ("e8f8c211226b894fcb81acc59f3b34ba3efd5f42", "sentence-transformers"),
    PICTURES: ("ed25f3a31f01632728cabb09d1542f84ab7b0056", "transformers"),
    FAST_PICTURES: ("65a5785d9156231087c481e0c7dd33a5ff6f7e3e", "transformers"),
}
ONNX_FILES = ("onnx/model.onnx", "model.onnx")
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
_HASHED = (
    ".json",
    ".safetensors",
    ".bin",
    ".onnx",
    ".onnx_data",
    ".model",
    "vocab.txt",
    "merges.txt",
)
_REMEDIES = {
    "text": 'Use encoder="tfidf", which needs no download, or name a local folder with encoder=...',
    "images": "Name a local folder with encoder=...",
}


def _file_hash(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()


@functools.lru_cache(8)
def _folder_hash(folder: str, stamp: str | None) -> str:
    """Of all that can change a vector. It is worked out again only when the `stamp` changes."""
    names = (path.removeprefix(folder) for path in files_below(*filesystem(folder)))
    kept = [name for name in names if name.endswith(_HASHED) and "/." not in name]
    hashes = [(name, _file_hash(folder + name)) for name in kept]
    return hashlib.sha1(json.dumps(hashes).encode()).hexdigest()


class Model(NamedTuple):
    kind: str  # "text" or "images"
    name: str  # on the Hub, or the absolute path of a folder
    revision: str | None = None  # the Hub's commit, or a hash of the folder
    # Or "onnx", "sentence-transformers", "transformers", "timm", or "object" for the user's own.
    library: str = "format 2"

    @classmethod
    def at(cls, kind: str, encoder: str) -> "Model":
        """Without a look at its files."""
        if os.path.isdir(encoder):
            return cls(kind, filesystem(encoder)[1])
        name, _, revision = encoder.partition("@")
        return cls(kind, name, revision or None)

    @classmethod
    def named(cls, kind: str, encoder: str) -> "Model":
        """With its library, and the revision that it has now."""
        model = cls.at(kind, encoder)
        if model.name in _DEFAULTS and model.revision is None:
            return cls(kind, model.name, *_DEFAULTS[model.name])
        if model.is_folder:
            revision = _folder_hash(model.name, stamp_of(model.name))
        else:
            path = Path(model.file("config.json", "modules.json", *ONNX_FILES))
            revision = next(up.name for up in path.parents if up.parent.name == "snapshots")
        model = model._replace(revision=revision)
        return model._replace(library=model._library())

    @property
    def is_folder(self) -> bool:
        return os.path.isabs(self.name)

    @property
    def is_for_pictures(self) -> bool:
        if self.name in _DEFAULTS:
            return self.name in (PICTURES, FAST_PICTURES)
        return self._is_timms() or bool(self.optional_file("preprocessor_config.json"))

    def _is_timms(self) -> bool:
        return "architecture" in self.settings("config.json", {})

    def _library(self) -> str:
        modules = self.settings("modules.json", [])
        if foreign := [
            m["type"] for m in modules if not m["type"].startswith("sentence_transformers.")
        ]:
            raise InputError(
                f"The encoder {self.name} needs its own code, {foreign[0]}, which is never run."
            )
        if self.kind == "images" and self._is_timms():
            return "timm"
        if any(map(self.optional_file, _WEIGHTS)):
            return "sentence-transformers" if modules or self.kind == "text" else "transformers"
        if self.kind == "text" and any(map(self.optional_file, ONNX_FILES)):
            return "onnx"
        if not modules:
            raise InputError(
                f"The encoder {self.name} is no model of sentence-transformers, transformers or "
                f"timm: it has no {_WEIGHTS[0]}. {_REMEDIES[self.kind]}"
            )
        return "sentence-transformers"

    def settings(self, name: str, default: Any) -> Any:
        """One of its JSON files."""
        try:
            return (
                json.loads(Path(path).read_bytes())
                if (path := self.optional_file(name))
                else default
            )
        except ValueError as error:
            raise InputError(f"{name} of the encoder {self.name} is damaged: {error}") from None

    def _fetch(self, name: str) -> str | None:
        """None if the model has no such file."""
        if self.is_folder:
            return path if os.path.isfile(path := os.path.join(self.name, name)) else None
        hub = require("huggingface_hub", "text", "Fetching an encoder")
        try:
            path = hub.try_to_load_from_cache(self.name, name, revision=self.revision)
            if path is None:
                path = hub.hf_hub_download(self.name, name, revision=self.revision)
        except Exception as error:  # its types depend on the version, and on the HTTP library
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status == 404 and "Entry" in type(error).__name__:
                return None
            raise StorageError(
                f"Cannot get the encoder {self.name}, which is no local folder either: "
                f"{str(error).strip().splitlines()[0].rstrip('.')}. {_REMEDIES[self.kind]}"
            ) from None
        return path if isinstance(path, str) else None

    def optional_file(self, name: str) -> str | None:
        """Offline, a file that is not in the Hub's cache counts as absent."""
        try:
            return self._fetch(name)
        except StorageError:
            return None

    def file(self, *names: str) -> str:
        """The local path of the first of `names` that the model has."""
        if path := next(filter(None, map(self.optional_file, names)), None):
            return path
        self._fetch(names[0])  # which says why, if the Hub is out of reach
        raise InputError(
            f"The encoder {self.name} has no {' or '.join(names)}. {_REMEDIES[self.kind]}"
        )

    def announce(self) -> None:
        """Say so before a download starts."""
        if not self.is_folder:
            hub = require("huggingface_hub", "text", "Fetching an encoder")
            cached = functools.partial(
                hub.try_to_load_from_cache, self.name, revision=self.revision
            )
            if not any(isinstance(cached(name), str) for name in _WEIGHTS + ONNX_FILES):
                logger.warning(f"Downloading {self.name} from the Hugging Face Hub")

    def as_fitted(self, encoder: str | None) -> "Model":
        """A fitted folder, where it is or where `encoder` now says, if it is still the same."""
        if not self.is_folder:
            return self
        folders = [filesystem(own)[1] for own in (encoder, self.name) if own and os.path.isdir(own)]
        if not folders:
            raise InputError(
                f"The encoder of the fit was the folder {self.name}, which is gone. Name its new "
                "place with encoder=..."
            )
        for moved in (self._replace(name=folder) for folder in folders):
            if moved._revision_now() == self.revision:
                return moved
        raise InputError(f"{folders[0]} has changed since the fit: fit again, or put it back.")

    def _revision_now(self) -> str:
        if self.library != "format 2":
            return _folder_hash(self.name, stamp_of(self.name))
        names = ONNX_FILES if self.kind == "text" else (_WEIGHTS[0], *ONNX_FILES)
        return _file_hash(self.file(*names))
