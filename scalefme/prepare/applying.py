"""Raw rows become features by a recipe: those of a fit, and new ones alike."""

from dataclasses import replace

from scipy import sparse

from scalefme.data.columns import Column, is_sparse
from scalefme.data.sources import DataSource
from scalefme.engine import tables
from scalefme.engine.job import Job, materialize
from scalefme.engine.shards import Sharded
from scalefme.engine.tables import Table
from scalefme.engine.tasks import fuse_blocks
from scalefme.errors import InputError
from scalefme.prepare.blocks import plain_weights, reweighed
from scalefme.prepare.counts import apply_counts
from scalefme.prepare.encoders.objects import Encoder
from scalefme.prepare.encoding import encoded
from scalefme.prepare.learning import MOST_SAMPLE
from scalefme.prepare.parts import Part, narrowed
from scalefme.prepare.recipe import Recipe
from scalefme.prepare.sampling import raw_table, sample_of
from scalefme.prepare.tables.mixed import apply_table, with_date_forms
from scalefme.prepare.words import apply_words


def parts_with_recipes(source: DataSource, recipe: Recipe) -> list[tuple[DataSource, Recipe]]:
    """Each part of a row as a source of its own. Any other recipe is its own one part."""
    if recipe.kind != "row":
        return [(source, recipe)]
    parts = (narrowed(source, Part(*part)) for part in recipe.plan["parts"])
    return list(zip(parts, recipe.parts, strict=True))


def _features(
    job: Job,
    source: DataSource,
    recipe: Recipe,
    encoder: str | Encoder | None,
    table: Sharded | None,
) -> Sharded:
    raw = source.raw
    if recipe.kind == "vector":
        if source.shape[1] != recipe.width:
            raise InputError(
                f"X has {source.shape[1]:,} numbers in the vector {recipe.plan['name']}, and the "
                f"fit had {recipe.width:,}."
            )
        return source.rows(job).table
    with job.progress.step("encode" if "model" in recipe.plan else "prepare"):
        if recipe.kind in ("table", "counts"):
            table = table or raw_table(job, source)
            if recipe.plan.get("dates"):
                recipe = with_date_forms(recipe, source, sample_of(table, MOST_SAMPLE))
            apply = apply_table if recipe.kind == "table" else apply_counts
            blocks = fuse_blocks(apply, table.blocks, table.starts, recipe, raw.names)
        else:
            table = raw.text(recipe.texts[0] if recipe.texts[0] in raw.names else raw.usable[0])
            if recipe.kind == "tfidf":
                blocks = fuse_blocks(apply_words, job.readable_by_workers(table).blocks, recipe)
            else:
                blocks = encoded(job, table, recipe, raw.folder, encoder)
        return materialize(job.scratch, blocks)


def _joined(*parts: Table) -> Table:
    blocks = [part["X"] for part in parts]
    if any(map(sparse.issparse, blocks)):
        return {"X": sparse.hstack(list(map(sparse.csr_array, blocks)), "csr", "float32")}
    return {"X": tables.hstack(*(block.astype("float32") for block in blocks))}


def _row_features(
    job: Job, source: DataSource, recipe: Recipe, encoder: str | Encoder | None
) -> Sharded:
    pairs = parts_with_recipes(source, recipe)
    parts = [_features(job, part, own, encoder, None) for part, own in pairs]
    bounds = job.resources.shard_bounds(len(parts[0]), 4 * min(recipe.width, 2048))
    return materialize(job.scratch, fuse_blocks(_joined, *(p.recut(bounds).blocks for p in parts)))


def apply_recipe(
    job: Job,
    source: DataSource,
    recipe: Recipe,
    encoder: str | Encoder | None,
    table: Sharded | None = None,
) -> DataSource:
    """The features, made once, in the job's scratch space. `table` is the `raw_table`."""
    if recipe.kind == "row":
        features = _row_features(job, source, recipe, encoder)
        recipe = replace(
            recipe, weights=recipe.weights or plain_weights(features, recipe.plan["edges"])
        )
    else:
        features = _features(job, source, recipe, encoder, table)
    first = features.shards[0].read()["X"]
    X = Column(features, "X", first.dtype, (recipe.width,), is_sparse(first))
    prepared = replace(
        source,
        data=X,
        shape=X.shape,
        dtype=X.dtype,
        sparse=X.sparse,
        row_bytes=tables.n_bytes(first) / first.shape[0],
        names=None,
        raw=replace(source.raw, flaw="", original=source),
        preparation=replace(recipe, weights={}).to_state(),
    )
    return reweighed(prepared, recipe)
