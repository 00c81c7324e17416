"""What a model was fitted on. By it, new rows are read, matched, checked and prepared."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scalefme.data.aliases import Data
from scalefme.data.arrays import column_names, in_order
from scalefme.data.messages import listed, naming
from scalefme.data.sources import DataSource, Rows
from scalefme.engine.job import Job
from scalefme.engine.progress import warn
from scalefme.engine.shards import Sharded
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.io.opening import open_raw
from scalefme.io.readers.options import ReadOptions
from scalefme.prepare.applying import apply_recipe, parts_with_recipes
from scalefme.prepare.blocks import reweighed
from scalefme.prepare.encoders.objects import Encoder
from scalefme.prepare.encoding import check_language
from scalefme.prepare.new_rows.genes import with_fitted_genes
from scalefme.prepare.profiles import Profile, check_filled, check_numbers, refusal
from scalefme.prepare.recipe import Recipe
from scalefme.prepare.sampling import quick_sample, raw_table
from scalefme.prepare.tables.mixed import check_texts
from scalefme.schema.types import ColumnType, Schema, stored_schema


def _check_names(names: list[str], expected: list[str]) -> None:
    rule = "The feature names should match those of fit, in order"
    if missing := sorted(set(expected) - set(names)):
        raise InputError(f"{rule}: X lacks {listed(missing)}.")
    for at, (name, fitted) in enumerate(zip(names, expected, strict=False)):
        if name != fitted:
            raise InputError(f"{rule}: column {at} is {name!r}, and was {fitted!r}.")


def _is_prepared(source: DataSource, recipe: Recipe) -> bool:
    """Whether new rows are features already. If not, they must have the recipe's texts."""
    if source.preparation:
        if not recipe.is_same(Recipe.from_state(source.preparation)):
            raise InputError("X was prepared in another way than the fitted rows: give it raw.")
        return True
    if recipe.kind in ("table", "row"):
        missing = [name for name in recipe.texts if name not in source.raw.names]
    elif "model" in recipe.plan and not source.raw.usable and source.shape[1] == recipe.width:
        return True
    else:
        missing = [] if source.raw.usable else recipe.texts
    if missing:
        raise InputError(f"X lacks the column {listed(missing)}, which the model was fitted on.")
    return False


def _check_values(
    source: DataSource, table: Sharded, names: list[str] | None, profile: Profile
) -> Table:
    """Gives the sample that it judged."""
    sample = quick_sample(table, source.row_bytes)
    check_numbers(sample["X"], names or list(map(str, range(source.shape[1]))), profile)
    return sample


def _check_content(source: DataSource, recipe: Recipe) -> None:
    name = recipe.texts[0]
    table = source.raw.text(name if name in source.raw.names else source.raw.usable[0])
    check_filled(name, quick_sample(table, 1000)["text"] != "", recipe.profile["content"])
    check_language(table, recipe)


@dataclass(frozen=True, eq=False)
class FittedInput:
    estimator: str  # its name
    n_features: int
    names: np.ndarray | None
    recipe: Recipe | None
    notes: dict[str, Any]
    encoder: str | Encoder | None  # the estimator's now

    @property
    def _profile(self) -> Profile:
        """Models of format 1 and 2 have none, and so check no values."""
        return self.recipe.profile if self.recipe else self.notes.get("profile", {})

    @property
    def _numbers(self) -> list[str] | None:
        if self.recipe:
            return self.recipe.numbers
        return None if self.names is None else self.names.tolist()

    @property
    def schema(self) -> Schema:
        """Of the columns that the model uses. The recipe knows their kinds in any format."""
        stored = stored_schema(self.notes.get("schema", {}))
        schema = {name: stored[name] for name in self._numbers or () if name in stored}
        if recipe := self.recipe:
            usual = {"table": "category", "images": "picture"}.get(recipe.kind, "text")
            for name in recipe.texts:
                kind = "date" if name in recipe.plan.get("dates", ()) else usual
                schema[name] = stored[name] if recipe.kind == "row" else ColumnType(kind)
        return schema

    @property
    def _has_genes(self) -> bool:
        return "genes" in self._profile or bool(self.recipe and self.recipe.kind == "counts")

    def read_options(self) -> ReadOptions:
        """What lets a file of new rows give the features of the fit."""
        origin = self.notes["origin"]
        names = None if self.names is None else self.names.tolist()
        if names is None and self.recipe and self.recipe.texts:  # beside numbers that have no names
            names = self.recipe.texts if "features" in origin else None
        return ReadOptions(
            all_numbers=names is None,
            fitted_names=names,
            fitted_schema=self.schema,
            fitted_genes=self._has_genes,
            fitted_key=origin.get("features"),
            fitted_ids=origin.get("ids"),
        )

    def open(self, X: Data, ndim: int, batch: str | None) -> DataSource:
        """New rows, with their columns in the order of the fit. `batch` names a further one."""
        recipe = self.recipe
        expected = self.read_options()
        if not (recipe or self._has_genes) and self.names is not None and (own := column_names(X)):
            known = set(self.names)  # scikit-learn wants a frame's columns in order
            _check_names([name for name in own if name in known], self.names.tolist())
        source = open_raw(X, ndim, replace(expected, batch=batch))
        fitted, given = expected.fitted_key, source.origin.get("features")
        if fitted and given and fitted != given and "/" in fitted + given:
            warn(f"The model was fitted on {fitted}, and is given {given}.")
        with naming(source.path):
            if recipe and _is_prepared(source, recipe):
                return reweighed(source, recipe)
            if recipe and recipe.kind not in ("table", "counts") and not recipe.n_numbers:
                return source
            source = self._matched(source if recipe else source.unprepared())
            wanted = recipe.n_numbers if recipe else self.n_features
            if (found := source.shape[1]) != wanted:
                has = f"has {found} features" if ndim == 2 else f"holds {found} x {found} matrices"
                needs = f"{wanted} features as input" if ndim == 2 else f"{wanted} x {wanted}"
                raise InputError(f"X {has}, but {self.estimator} is expecting {needs}.")
        return source

    def _matched(self, source: DataSource) -> DataSource:
        if (names := self._numbers) is None or source.names is None:
            return source
        if self._has_genes or source.raw.kind == "cells":
            used = self.recipe.arrays.get("genes") if self.recipe else None
            source = with_fitted_genes(source, names, used, self._profile.get("genes"))
        source = in_order(source, names)
        _check_names(np.asarray(source.names).tolist(), names)
        return source

    def _check_units(self, source: DataSource) -> None:
        """A store cannot be read anew, in the fitted unit."""
        for name, fitted in self.schema.items():
            unit = source.raw.schema.get(name, fitted).unit
            if unit and fitted.unit and unit != fitted.unit:
                raise refusal(f"has the column {name!r} in {unit}, and the fit in {fitted.unit}.")

    def features(self, job: Job, source: DataSource, check: bool) -> Rows:
        """Of rows that `open` gave. With `check`, those unlike the fitted ones are refused."""
        check = check and source.choices.get("check", True)
        if source.preparation:
            return source.rows(job)
        if check:
            self._check_units(source)
        if not (recipe := self.recipe):
            rows = source.rows(job)
            if check and self._profile:
                _check_values(source, rows.table, self._numbers, self._profile)
            return rows
        table = raw_table(job, source) if recipe.kind in ("table", "counts") else None
        for part, own in parts_with_recipes(source, recipe) if check else ():
            if "content" in own.profile:
                _check_content(part, own)
            elif own.profile:
                sample = _check_values(
                    part, table or raw_table(job, part), own.numbers, own.profile
                )
                check_texts(sample, own, part.raw.names)
        return apply_recipe(job, source, recipe, self.encoder, table).rows(job)
