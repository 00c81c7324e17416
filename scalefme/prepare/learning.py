"""Learning a recipe from the rows of a fit."""

from dataclasses import replace

import numpy as np

from scalefme.data.messages import by_reason, listed
from scalefme.data.sources import DataSource
from scalefme.engine.job import Job
from scalefme.engine.progress import warn
from scalefme.engine.shards import Sharded
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.extras import is_installed
from scalefme.prepare.choosing import choose_kind, content_column
from scalefme.prepare.counts import learn_counts
from scalefme.prepare.encoders.models import Model
from scalefme.prepare.encoders.objects import Encoder
from scalefme.prepare.encoding import FAST, learn_encoding
from scalefme.prepare.parts import Part, narrowed, parts_of
from scalefme.prepare.profiles import profile_of
from scalefme.prepare.recipe import Recipe, Request
from scalefme.prepare.sampling import quick_sample, raw_table, sample_of
from scalefme.prepare.tables.mixed import NoUsableColumn, learn_table
from scalefme.prepare.words import learn_words

_SAMPLE_BYTES, LEAST_SAMPLE, MOST_SAMPLE = 2**25, 5000, 20_000


def _sample(source: DataSource, table: Sharded) -> Table:
    size = np.clip(_SAMPLE_BYTES / max(1, source.row_bytes), LEAST_SAMPLE, MOST_SAMPLE)
    return sample_of(table, size)


def _learn_content(job: Job, source: DataSource, name: str, kind: str, request: Request) -> Recipe:
    table = source.raw.text(name)
    encoder = request.encoder or ("tfidf" if request.non_negative and kind == "text" else None)
    if isinstance(encoder, str) and encoder == "tfidf" and kind == "text":
        recipe = learn_words(name, job.readable_by_workers(table))
    else:
        recipe = learn_encoding(job, kind, name, encoder, table, source.raw.folder)
    share = float(np.mean(quick_sample(table, 1000)["text"] != ""))
    return replace(recipe, profile={"content": share})


def _is_for_pictures(encoder: str | Encoder) -> bool:
    if not isinstance(encoder, str) or encoder == "tfidf":
        return False
    return encoder == FAST or Model.at("images", encoder).is_for_pictures


def _encoder_of(part: Part, parts: list[Part], request: Request) -> str | Encoder | None:
    """Of text and pictures in one row, the user's encoder takes those that it is made for."""
    encoder = request.encoder
    if encoder is not None and {"text", "images"} <= {own.kind for own in parts}:
        encoder = encoder if _is_for_pictures(encoder) == (part.kind == "images") else None
    if encoder is None and part.kind == "text" and not is_installed("onnxruntime"):
        warn(f"{part.name} is read as tf-idf. For a better encoder, run: pip install '.[text]'")
        return "tfidf"
    return encoder


def _learn_part(job: Job, source: DataSource, part: Part, request: Request) -> Recipe:
    if part.kind in ("text", "images"):
        return _learn_content(job, source, part.texts[0], part.kind, request)
    sample = _sample(own := narrowed(source, part), table := raw_table(job, own))
    if part.kind == "table":
        return learn_table(job, own, table, sample, request.non_negative)
    if sample["X"].dtype.kind == "f" and np.isnan(sample["X"].sum()):
        raise InputError(source.raw.flaw or f"X has a gap in the vector {part.name}.")
    summary = f"Kept as a vector: {part.name}, of {own.shape[1]:,} numbers."
    profile = profile_of(sample["X"], False, False)
    width = own.shape[1]
    return Recipe("vector", None, width, [], width, summary, {"name": part.name}, profile=profile)


def _blocks_of(part: Part, recipe: Recipe) -> list[tuple[str, int]]:
    """Their names and widths. A table's numbers and its categories are weighed apart."""
    if part.kind != "table":
        return [(part.name, recipe.width)]
    n_numbers = len(recipe.arrays["scales"])
    blocks = [("numbers", n_numbers), ("categories", recipe.width - n_numbers)]
    return [block for block in blocks if block[1]]


def _learn_row(job: Job, source: DataSource, sample: Table, request: Request) -> Recipe:
    raw = source.raw
    candidates = parts_of(source, sample)
    left_out = dict(raw.left_out)
    learnt = []
    for part in candidates:
        own = replace(request, encoder=_encoder_of(part, candidates, request))
        try:
            recipe = _learn_part(job, source, part, own)
        except NoUsableColumn as error:  # such as constants, or a column of codes that name rows
            left_out |= error.left_out
            continue
        used = [n for n in part.texts if n in recipe.texts or not raw.schema[n].is_text]
        learnt.append((part._replace(texts=used), recipe))
    blocks = [block for pair in learnt for block in _blocks_of(*pair)]
    edges = np.cumsum([0, *(width for _, width in blocks)]).tolist()
    lines = [recipe.summary for _, recipe in learnt]
    lines += [f"Left out: {by_reason(left_out)}."] * bool(left_out)
    if len(learnt) == 1 and learnt[0][0].kind in ("text", "images"):
        return replace(learnt[0][1], summary="\n".join(lines))
    texts = [name for part, _ in learnt for name in part.texts]
    numbers = None
    if source.names is not None:
        wanted = {name for part, _ in learnt for name in part.numbers or ()}
        numbers = [name for name in source.names if name in wanted]
    plan = {
        "parts": [part for part, _ in learnt],
        "recipes": [recipe.plain() for _, recipe in learnt],
        "blocks": [name for name, _ in blocks],
        "edges": edges,
    }
    arrays = {f"{at}_{n}": a for at, (_, own) in enumerate(learnt) for n, a in own.arrays.items()}
    n_numbers = source.shape[1] if numbers is None else len(numbers)
    return Recipe("row", numbers, n_numbers, texts, edges[-1], "\n".join(lines), plan, arrays)


def learn_recipe(job: Job, source: DataSource, request: Request, table: Sharded) -> Recipe | None:
    """None if the numbers are best left as they are. `table` is the `raw_table`."""
    sample = _sample(source, table)
    raw = source.raw
    kind = choose_kind(source, sample) if request.kind == "auto" else request.kind
    if kind is None:
        return None
    if kind == "row":
        return _learn_row(job, source, sample, request)
    if kind == "table":
        return learn_table(job, source, table, sample, request.non_negative)
    if kind == "counts":
        return learn_counts(source, table, sample, request.non_negative)
    recipe = _learn_content(job, source, name := content_column(source, kind), kind, request)
    columns = (*(() if source.names is None else source.names), *raw.usable)
    if others := [other for other in columns if other != name]:
        warn(f"{source.path or 'X'}: not features: {listed(others)} (beside the {kind}).")
    if left_out := raw.left_out | ({f"beside the {kind}": others} if others else {}):
        return replace(recipe, summary=f"{recipe.summary}\nLeft out: {by_reason(left_out)}.")
    return recipe
