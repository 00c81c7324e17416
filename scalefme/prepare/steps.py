"""The step from raw rows to features: in a fit, and again for new rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from scalefme.data.arrays import in_order
from scalefme.data.columns import Column, is_sparse
from scalefme.data.hints import Data
from scalefme.data.messages import by_reason, listed, naming
from scalefme.data.sources import DataSource, is_path
from scalefme.engine.job import Job, RunOptions, materialize
from scalefme.engine.progress import logger, warn
from scalefme.engine.shards import Sharded
from scalefme.engine.tables import n_bytes
from scalefme.engine.tasks import fuse_blocks
from scalefme.errors import InputError
from scalefme.io.opening import open_raw
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.spool import removing_on_failure
from scalefme.prepare.choosing import choose_kind, content_column
from scalefme.prepare.counts import apply_counts, are_counts, learn_counts
from scalefme.prepare.encoding import encoded, in_tasks, learn_encoding
from scalefme.prepare.recipe import Recipe, Request
from scalefme.prepare.sampling import raw_table, sample_of
from scalefme.prepare.tables.mixed import apply_table, learn_table, with_date_forms
from scalefme.prepare.words import apply_words, learn_words

_SAMPLE_BYTES, LEAST_SAMPLE, _MOST_SAMPLE = 2**25, 5000, 20_000
_TEXT_ROW_BYTES = 2048  # of what a row with text may become


def prepared_bytes(source: DataSource) -> float:
    return source.n_bytes + (source.shape[0] * _TEXT_ROW_BYTES if source.raw.usable else 0)


def _texts(job: Job, source: DataSource, name: str, kind: str) -> Sharded:
    table = source.raw.text(name)
    return job.readable_by_workers(in_tasks(table, kind) if kind != "tfidf" else table)


def _learn(job: Job, source: DataSource, request: Request, table: Sharded) -> Recipe | None:
    size = np.clip(_SAMPLE_BYTES / max(1, source.row_bytes), LEAST_SAMPLE, _MOST_SAMPLE)
    sample = sample_of(table, size)
    raw = source.raw
    kind = choose_kind(source, sample) if request.kind == "auto" else request.kind
    if kind is None:
        return None
    if kind == "table":
        return learn_table(job, source, table, sample, request.non_negative)
    if kind == "counts":
        return learn_counts(source, table, sample, request.non_negative)
    if (name := content_column(source, kind)) is None:
        raise InputError(f"X has no column of {kind}: name it with open_dataset(text=...).")
    if (
        kind == "text"
        and (request.encoder or ("tfidf" if request.non_negative else None)) == "tfidf"
    ):
        recipe = learn_words(name, _texts(job, source, name, "tfidf"))
    else:
        recipe = learn_encoding(
            kind, name, request.encoder, _texts(job, source, name, kind), raw.folder
        )
    others = [
        other
        for other in (*(() if source.names is None else source.names), *raw.usable)
        if other != name
    ]
    if others:
        warn(f"{source.path or 'X'}: not features: {listed(others)} (beside the {kind}).")
    if left_out := raw.left_out | ({f"beside the {kind}": others} if others else {}):
        return replace(recipe, summary=f"{recipe.summary}\nLeft out: {by_reason(left_out)}.")
    return recipe


def apply_recipe(
    job: Job, source: DataSource, recipe: Recipe, table: Sharded | None = None
) -> DataSource:
    """The features, made once, in the job's scratch space. `table` is the `raw_table`."""
    names = source.raw.names
    kind = recipe.kind
    steps = recipe
    with job.progress.step("encode" if "model" in recipe.plan else "prepare"):
        if kind in ("table", "counts"):
            table = table or raw_table(job, source)
            if recipe.plan.get("dates"):
                steps = with_date_forms(recipe, source, sample_of(table, _MOST_SAMPLE))
        else:
            name = recipe.texts[0] if recipe.texts[0] in names else source.raw.usable[0]
            table = _texts(job, source, name, kind)
        if "model" in recipe.plan:
            blocks = encoded(job, table, recipe, source.raw.folder)
        else:
            apply = {"table": apply_table, "counts": apply_counts, "tfidf": apply_words}[kind]
            blocks = fuse_blocks(apply, table.blocks, table.starts, steps, names)
        features = materialize(job.scratch, blocks)
    first = features.shards[0].read()["X"]
    X = Column(features, "X", first.dtype, (recipe.width,), is_sparse(first))
    return replace(
        source,
        data=X,
        shape=X.shape,
        dtype=X.dtype,
        sparse=X.sparse,
        row_bytes=n_bytes(first) / first.shape[0],
        names=None,
        raw=replace(source.raw, flaw="", original=source),
        preparation=recipe.to_state(),
    )


def graph_preparation(graph: Data) -> dict | None:
    """Of the rows that a `Graph`, or a saved one, was built from."""
    if not is_path(graph):
        return getattr(graph, "_preparation", None)
    from scalefme.io.store.reading import member, open_ours, read_range

    group, description = open_ours(graph, "graph")
    names = description.get("preparation_arrays", ())
    return description.get("preparation", {}) | {n: read_range(member(group, n)) for n in names}


def _warn_of_raw_counts(job: Job, source: DataSource) -> None:
    if source.raw.kind == "cells" and are_counts(sample_of(raw_table(job, source), 500)["X"]):
        warn(
            "X holds raw counts, which stay as they are beside this graph, or mu and gamma. To "
            'normalise them, use prepare="counts", also when the graph is built.'
        )


def _as_for_graph(job: Job, source: DataSource, recipe: Recipe) -> DataSource:
    if recipe.kind in ("table", "counts"):
        source = in_order(source, recipe.numbers) if recipe.numbers else source
        is_alike = source.shape[1] == recipe.n_numbers
    else:
        is_alike = True
    if not is_alike or not set(recipe.texts) <= set(source.raw.names):
        raise InputError("graph was built from other columns than X has.")
    logger.info(recipe.summary)
    return apply_recipe(job, source, recipe)


def prepare(job: Job, source: DataSource, request: Request) -> DataSource:
    """`source` as features. Rows that have been prepared already stay as they are."""
    if source.preparation:
        return source
    is_open = request.may_change and source.raw.kind != "array"
    if request.kind == "auto" and not is_open:
        _warn_of_raw_counts(job, source)
    if request.kind == "none" or (request.kind == "auto" and not is_open):
        return source.unprepared()
    with job.progress.step("prepare"):
        recipe = _learn(job, source, request, table := raw_table(job, source))
    if request.encoder and (recipe is None or recipe.kind in ("table", "counts")):
        warn("encoder has no effect, since X is neither text nor pictures.")
    if recipe is None:
        return source.unprepared()
    logger.info(recipe.summary)
    return apply_recipe(job, source, recipe, table)


@contextmanager
def prepared_job(
    X: Data,
    graph: Data,
    request: Request,
    run: RunOptions,
    batch: Data = None,
    more_row_bytes: int = 0,
) -> Iterator[tuple[Job, DataSource]]:
    """How every fit on rows begins. `batch` may name a column."""
    options = ReadOptions(
        batch=batch if isinstance(batch, str) else None, all_numbers=request.kind == "none"
    )
    with removing_on_failure():
        source = open_raw(X, 2, options)
        size = prepared_bytes(source) + (more_row_bytes * source.shape[0] if more_row_bytes else 0)
        if graph is not None or source.graph is not None:  # which was made of the rows as they are
            request = replace(request, may_change=False)
        with naming(source.path), run.job(size, source.shape[0]) as job:
            recipe = Recipe.from_state(graph_preparation(graph))
            if recipe and not source.preparation and request.kind != "none":
                source = _as_for_graph(job, source, recipe)
            yield job, prepare(job, source, request)
