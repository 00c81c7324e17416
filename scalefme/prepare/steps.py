"""The step from raw rows to features: in a fit, and again for new rows."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from scalefme.data.aliases import Data
from scalefme.data.arrays import in_order
from scalefme.data.messages import naming
from scalefme.data.sources import DataSource, is_path
from scalefme.engine.job import Job, RunOptions
from scalefme.engine.progress import logger, warn
from scalefme.errors import InputError
from scalefme.io.opening import open_raw
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.spool import removing_on_failure
from scalefme.prepare.applying import apply_recipe
from scalefme.prepare.blocks import reweighed
from scalefme.prepare.counts import are_counts
from scalefme.prepare.encoders.models import FAST_PICTURES
from scalefme.prepare.encoding import FAST
from scalefme.prepare.learning import learn_recipe
from scalefme.prepare.recipe import Recipe, Request
from scalefme.prepare.sampling import raw_table, sample_of

_TEXT_ROW_BYTES = 2048  # of what a row with text may become


def prepared_bytes(source: DataSource) -> float:
    raw = source.raw
    n_encoded = sum(raw.schema[name].kind in ("text", "picture") for name in raw.usable)
    return source.n_bytes + (
        source.shape[0] * _TEXT_ROW_BYTES * max(1, n_encoded) if raw.usable else 0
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


def _as_for_graph(job: Job, source: DataSource, recipe: Recipe, request: Request) -> DataSource:
    if source.preparation:
        return (
            reweighed(source, recipe)
            if recipe.is_same(Recipe.from_state(source.preparation))
            else source
        )
    if recipe.kind in ("table", "counts", "row"):
        source = in_order(source, recipe.numbers) if recipe.numbers else source
        is_alike = source.shape[1] == recipe.n_numbers or recipe.numbers == []
    else:
        is_alike = True
    if not is_alike or not set(recipe.texts) <= set(source.raw.names):
        raise InputError("graph was built from other columns than X has.")
    logger.info(recipe.summary)
    return apply_recipe(job, source, recipe, request.encoder)


def prepare(job: Job, source: DataSource, request: Request) -> DataSource:
    """`source` as features. Rows that have been prepared already stay as they are."""
    if recipe := Recipe.from_state(source.preparation):
        name = request.encoder if isinstance(request.encoder, str) else ""
        used = {"tfidf": "tf-idf", FAST: FAST_PICTURES}.get(name, name.partition("@")[0])
        if used not in recipe.summary and not os.path.isdir(name):
            warn("encoder has no effect, since X or its graph was prepared before, by another.")
        return source
    is_open = request.may_change and (source.raw.kind != "array" or bool(source.raw.usable))
    if request.kind == "auto" and not is_open:
        _warn_of_raw_counts(job, source)
    if request.kind == "none" or (request.kind == "auto" and not is_open):
        return source.unprepared()
    with job.progress.step("prepare"):
        recipe = learn_recipe(job, source, request, table := raw_table(job, source))
    kinds = {own.kind for own in recipe.parts or [recipe]} if recipe else set()
    if (
        request.encoder is not None
        and not request.has_names
        and not kinds & {"text", "tfidf", "images"}
    ):
        warn("encoder has no effect, since X is neither text nor pictures.")
    if recipe is None:
        return source.unprepared()
    logger.info(recipe.summary)
    return apply_recipe(job, source, recipe, request.encoder, table)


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
            if recipe and request.kind != "none":
                source = _as_for_graph(job, source, recipe, request)
            yield job, prepare(job, source, request)
