"""A column of text or pictures through an encoder, in tasks. A workdir keeps what is done."""

import functools
import hashlib
import io
import json
import threading
import zipfile
from contextlib import suppress
from typing import Any

import numpy as np

from scalefme.engine.job import Job
from scalefme.engine.progress import warn
from scalefme.engine.shards import Sharded
from scalefme.engine.storage.filesystems import file_marks
from scalefme.engine.storage.scratch import Folder
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.errors import InputError, InstallationError
from scalefme.prepare import pictures
from scalefme.prepare.encoders import format_2, texts, torch_models
from scalefme.prepare.encoders.models import ENGLISH, FAST_PICTURES, MULTILINGUAL, PICTURES, Model
from scalefme.prepare.encoders.objects import Encoder, OwnEncoder
from scalefme.prepare.encoders.onnx_texts import OnnxTexts
from scalefme.prepare.profiles import refusal
from scalefme.prepare.recipe import Recipe
from scalefme.prepare.sampling import quick_sample

FAST = "fast"  # the name of the quick encoder for pictures
_FAST_SIDE = 112
_TASK_ROWS = {"text": 512, "images": 64}  # seconds of work, which is all that a kill can lose
_TASK_CHARACTERS = 200_000
_PICTURES_AT_ONCE = 16
_DECODED_SIDE = 512  # a larger JPEG is decoded at a fraction of its size, but not below this
_MOST_UNREADABLE = 0.01  # of the rows, which then count as empty
_LEAST_FOR_A_LANGUAGE = 5  # rows
_PROBE = "A few plain words."
_CLASSES: dict[Any, Any] = {
    "onnx": OnnxTexts,
    "sentence-transformers": torch_models.SentenceTransformer,
    "transformers": torch_models.TransformersPictures,
    "timm": torch_models.TimmPictures,
    ("format 2", "text"): format_2.Format2Texts,
    ("format 2", "images"): format_2.Format2Pictures,
}
_loading = threading.Lock()


@functools.lru_cache(3)
def _load(model: Model) -> Any:
    encoder = (_CLASSES.get(model.library) or _CLASSES[model.library, model.kind])(model)
    if model.kind == "text":
        encoder([_PROBE])  # a tokenizer settles its truncation at first use, which threads must not
    return encoder


def _encoder(model: Model | OwnEncoder) -> Any:
    """One for each process, whatever its threads."""
    with _loading:
        return _load(model) if isinstance(model, Model) else model


def _probe(kind: str, model: Model | OwnEncoder, side: int | None) -> np.ndarray:
    """The vector of a fixed input."""
    if kind == "text":
        return texts.unit_rows(_encoder(model)([_PROBE]))[0]
    from PIL import Image

    return texts.unit_rows(_encoder(model)([Image.linear_gradient("L").convert("RGB")], side))[0]


def _sampled_texts(table: Sharded) -> list[str]:
    return list(map(texts.without_markup, quick_sample(table, 1000)["text"].tolist()))


def _unreadable(model: Model | OwnEncoder, sample: list[str]) -> list[str]:
    tokenizer = _encoder(model).tokenizer
    return [text for text in sample if not text.isascii() and texts.is_unreadable(tokenizer, text)]


def _check_readable(name: str, model: Model, sample: list[str]) -> None:
    if not (lost := _unreadable(model, sample)):
        return
    problem = (
        f"{len(lost) / len(sample):.1%} of the texts of {name!r}, such as {lost[0][:40]!r}, are "
        f"in letters that the tokenizer of {model.name} does not know."
    )
    if len(lost) > _MOST_UNREADABLE * len(sample):
        other = f'encoder="{MULTILINGUAL}", or with ' * (model.name != MULTILINGUAL)
        raise InputError(f'{problem} Fit with {other}encoder="tfidf".')
    warn(f"{problem} They count as empty.")


def _default_for(name: str, sample: list[str]) -> Model:
    english = Model.named("text", ENGLISH)
    language = texts.other_language(sample)
    if not language and len(_unreadable(english, sample)) <= _MOST_UNREADABLE * len(sample):
        return english
    try:
        _encoder(model := Model.named("text", MULTILINGUAL))
    except InstallationError as error:
        seems = f" (it seems to be in {language!r})" * bool(language)
        raise InstallationError(
            f'The column {name!r} is not in English{seems}. Use encoder="tfidf", or a multilingual '
            f"encoder. {error}"
        ) from None
    return model


def learn_encoding(
    job: Job | None,
    kind: str,
    name: str,
    encoder: str | Encoder | None,
    table: Sharded,
    folder: str,
) -> Recipe:
    """For the column `name`, which `table` has as its "text"."""
    plan: dict[str, Any] = {}
    sample = _sampled_texts(table) if kind == "text" else []
    if job and kind == "images":
        plan = pictures.plan_pictures(
            job.readable_by_workers(_in_tasks(table, _TASK_ROWS[kind])), folder
        )
        if isinstance(encoder, str) and encoder == FAST:
            encoder, plan["side"] = FAST_PICTURES, _FAST_SIDE
        elif encoder is not None:  # which then sees them as its own library would show them
            plan["side"] = None
    if isinstance(encoder, str) and encoder in (FAST, "tfidf"):
        raise InputError(f'encoder="{encoder}" does not suit the {kind} of the column {name!r}.')
    if encoder is None:
        model = _default_for(name, sample) if kind == "text" else Model.named(kind, PICTURES)
    elif isinstance(encoder, str):
        model = Model.named(kind, encoder)
    else:
        model = Model(kind, type(encoder).__name__, None, "object")
    own = model if encoder is None or isinstance(encoder, str) else OwnEncoder(encoder)
    probe = _probe(kind, own, plan.get("side"))
    how = f", at {plan['side']} pixels" if plan.get("side") else ""
    version = f" (revision {model.revision})" * bool(model.revision)
    summary = (
        f"Prepared as {kind}: {name!r}{how}, as {len(probe)} numbers by {model.name}{version}."
    )
    plan["model"] = list(model)
    if encoder is None and model.name == ENGLISH:
        plan["only_english"] = True
    if model.library == "object":
        plan["probe"] = probe[:64].astype(float).round(5).tolist()
    return Recipe(kind, [], 0, [name], len(probe), summary, plan)


def check_language(table: Sharded, recipe: Recipe) -> None:
    """Refuse other rows than the fitted ones if the default encoder would not have suited them."""
    sample = _sampled_texts(table) if recipe.plan.get("only_english") else []
    if len(sample) >= _LEAST_FOR_A_LANGUAGE and (language := texts.other_language(sample)):
        raise refusal(
            f"has texts that seem to be in {language!r} in the column {recipe.texts[0]!r}, and the "
            f'encoder reads only English. Choose encoder="{MULTILINGUAL}" from the start.'
        )


def _as_fitted(recipe: Recipe, encoder: str | Encoder | None) -> Model | OwnEncoder:
    """A fit's encoder. `encoder` is the estimator's now: an object, or a folder's new place."""
    model = Model(*recipe.plan["model"])
    if model.library != "object":
        return model.as_fitted(encoder if isinstance(encoder, str) else None)
    if encoder is None or isinstance(encoder, str):
        raise InputError(
            f"The encoder of the fit was a {model.name}, which is code and was not stored. In "
            "Python, give it again with set_params."
        )
    probe = _probe(recipe.kind, own := OwnEncoder(encoder), None)
    if len(probe) != recipe.width or not np.allclose(probe[:64], recipe.plan["probe"], atol=5e-3):
        raise InputError("The encoder has changed since the fit: it gives other vectors.")
    return own


def plain_recipe(encoder: str | Encoder) -> Recipe:
    """Of texts that the user has put through `encoder` already."""
    if isinstance(encoder, str) and encoder in (FAST, "tfidf"):
        raise InputError(f'encoder="{encoder}" cannot place the names of classes among vectors.')
    return learn_encoding(
        None, "text", "", encoder, Sharded.of({"text": np.array([""], object)}), ""
    )


def embed_words(
    recipe: Recipe, encoder: str | Encoder | None, words: list[str]
) -> np.ndarray | None:
    """Texts among the features of `recipe`. None for an encoder of pictures that reads no text."""
    model = _as_fitted(recipe, encoder)
    if recipe.kind == "text":
        return _encode({"text": np.array(words, object)}, recipe.plan, model, "", None)["X"]
    is_default = isinstance(model, Model) and model.name in (PICTURES, FAST_PICTURES)
    read = None if is_default else getattr(_encoder(model), "read", None)
    vectors = read and read(words)
    return None if vectors is None else texts.unit_rows(vectors)


def _name_of(cells: np.ndarray, plan: dict, folder: str) -> str:
    marks = []
    if "side" in plan:  # a picture may change under its name
        places = (pictures.locate_picture(folder, n) for n in cells if n and n[:5] != "data:")
        marks = [file_marks(fs.info(path)) for fs, path in places]
    return hashlib.blake2b(
        json.dumps([cells.tolist(), plan, marks], default=str).encode(), digest_size=16
    ).hexdigest()


def _embed_pictures(encoder: Any, names: np.ndarray, plan: dict, folder: str) -> np.ndarray:
    side = plan["side"]
    window = plan.get("window", pictures.FORMAT_2)
    batches = (names[at : at + _PICTURES_AT_ONCE] for at in range(0, len(names), _PICTURES_AT_ONCE))
    loaded = (pictures.load_pictures(folder, own, side or _DECODED_SIDE, window) for own in batches)
    return np.concatenate([encoder(own, side) for own in loaded])


def _encode(table: Table, plan: dict, model: Any, folder: str, kept: Folder | None) -> Table:
    cells = table["text"]
    if kept:
        fs, path = kept.location
        path = f"{path}/{_name_of(cells, plan, folder)}.npz"
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile):  # it has a checksum
            return {"X": np.load(io.BytesIO(fs.cat_file(path)))["X"]}
    encoder = _encoder(model)
    if "side" in plan:
        vectors = _embed_pictures(encoder, cells, plan, folder)
    elif isinstance(encoder, format_2.Format2Texts):
        vectors = encoder(cells.tolist())
    else:
        vectors = texts.embed_texts(encoder, cells)
    if not (is_finite := np.isfinite(vectors).all(axis=1)).all():
        raise InputError(
            f"The encoder gives NaN or infinity for {cells[is_finite.argmin()][:60]!r}."
        )
    vectors = texts.unit_rows(vectors)
    if kept:
        np.savez(data := io.BytesIO(), X=vectors)
        fs.pipe_file(path, data.getvalue())
    return {"X": vectors}


def _in_tasks(table: Sharded, rows: int) -> Sharded:
    return table.recut(np.append(np.arange(0, len(table), rows), len(table)))


def encoded(
    job: Job, table: Sharded, recipe: Recipe, folder: str, encoder: str | Encoder | None
) -> Blocks:
    """The vectors of the "text" of `table`."""
    model = _as_fitted(recipe, encoder)
    rows = _TASK_ROWS[recipe.kind]
    if recipe.kind == "text":
        sample = _sampled_texts(table)
        rows = min(rows, max(8, _TASK_CHARACTERS * len(sample) // (1 + sum(map(len, sample)))))
        if isinstance(model, Model) and model.library != "format 2":
            _check_readable(recipe.texts[0], model, sample)
    tasks = job.readable_by_workers(_in_tasks(table, rows))
    kept = job.lasting_folder("encoded")
    return fuse_blocks(_encode, tasks.blocks, recipe.plan, model, folder, kept)
