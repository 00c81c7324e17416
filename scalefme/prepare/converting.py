"""One or several data sets, as one zarr store."""

import os
from dataclasses import replace

import numpy as np

from scalefme.data.arrays import in_order
from scalefme.data.messages import naming
from scalefme.data.sources import DataSource
from scalefme.engine.job import Job, RunOptions
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.io.dataset import Dataset
from scalefme.io.joining import join_sources
from scalefme.io.readers.spool import check_ids
from scalefme.prepare.applying import apply_recipe
from scalefme.prepare.choosing import choose_kind
from scalefme.prepare.encoding import check_language
from scalefme.prepare.learning import LEAST_SAMPLE
from scalefme.prepare.recipe import Recipe, Request
from scalefme.prepare.sampling import raw_table, sample_of
from scalefme.prepare.steps import prepare, prepared_bytes


def _encoded(job: Job, source: DataSource, request: Request) -> DataSource:
    """Tables and counts stay raw unless their kind is asked for: preparing them is quick."""
    if request.kind == "auto" and source.raw.usable and not source.preparation:
        kind = choose_kind(source, sample_of(raw_table(job, source), LEAST_SAMPLE))
        kinds = {source.raw.schema[name].kind for name in source.raw.usable}
        if kind == "text" or kinds & {"text", "picture"}:
            return prepare(job, source, request)
    return source if request.kind in ("auto", "none") else prepare(job, source, request)


def _in_folder(table: Table, columns: list[int], folder: str) -> Table:
    def absolute(path: str) -> str:
        return path if path.startswith("data:image") else os.path.join(folder, path)

    texts = table["texts"].copy()
    texts[:, columns] = np.vectorize(absolute, [object])(texts[:, columns])
    return {"texts": texts}


def _prepared_alike(
    job: Job, source: DataSource, first: DataSource, recipe: Recipe, request: Request
) -> DataSource:
    if source.preparation and not recipe.is_same(Recipe.from_state(source.preparation)):
        raise InputError(
            f"{source.path} was prepared in another way than {first.path}: give it raw."
        )
    columns = {*source.raw.names, *(() if source.names is None else source.names)}
    missing = [name for name in (*(recipe.numbers or ()), *recipe.texts) if name not in columns]
    if missing and not source.preparation:
        raise InputError(f"{source.path} lacks the column {missing[0]!r} of {first.path}.")
    if not source.preparation:
        source = in_order(source, recipe.numbers) if recipe.numbers else source
        for own in recipe.parts or [recipe]:
            if own.kind == "text" and source.choices.get("check", True):
                with naming(source.path):
                    check_language(source.raw.text(own.texts[0]), own)
        source = apply_recipe(job, source, recipe, request.encoder)
    raw = replace(source.raw, usable=first.raw.usable)
    pictures = [at for at, name in enumerate(raw.names) if raw.schema[name].kind == "picture"]
    if pictures and raw.texts and raw.folder != first.raw.folder:
        raw = replace(
            raw,
            texts=replace(raw.texts, table=raw.texts.table.map(_in_folder, pictures, raw.folder)),
        )
    return replace(source, raw=raw)


def convert_datasets(
    datasets: list[Dataset], request: Request, run: RunOptions, path: str, overwrite: bool
) -> Dataset:
    """Later ones are prepared as the first is. What is returned only describes the result."""
    first, *others = sources = [dataset._source for dataset in datasets]
    with run.job(sum(map(prepared_bytes, sources))) as job:
        for url in (url for source in sources for url in source.read_in_place):
            job.watch(url)
        first = _encoded(job, first, request)
        if recipe := Recipe.from_state(first.preparation):
            others = [_prepared_alike(job, source, first, recipe, request) for source in others]
        joined = join_sources([first, *others]) if others else first
        if others and joined.ids:
            starts = np.cumsum([0, *(source.shape[0] for source in sources)])

            def place(row: int) -> str:
                at = int(np.searchsorted(starts, row, "right")) - 1
                return f"{sources[at].path}, row {row - starts[at]} (counting from 0)"

            check_ids(joined.ids, place)
        Dataset(joined).save(path, overwrite=overwrite)
    return Dataset(joined)
