"""A model's answers, as the columns that `export`, `predict` and the labelling page write."""

from typing import Any, NamedTuple

from scalefme.data.columns import Results, as_table
from scalefme.errors import InputError
from scalefme.io.export.columns import blank_below_confidence, count_below, second_guesses
from scalefme.io.export.targets import with_tags_joined, with_values_named

_COLUMNS = ["ids", "labels", "value", "low", "high", "confidence", "second_label"]
_COLUMNS += ["second_confidence", "given", "given_value", "novelty", "novel", "accepted", "suspect"]
_COLUMNS += ["suggested_label", "suggested_value", "disagrees_with_hint", "probabilities"]


class Extras(NamedTuple):
    min_confidence: float | None = None
    second_guess: bool = False
    probabilities: bool = False


def answer_columns(
    results: Results, classes: Any, extras: Extras, path: str | None
) -> tuple[Results, int | None]:
    """In their order, for a file at that `path`. Also gives how many labels are left blank."""
    has_tags = "labels" in results and len(results["labels"].shape) > 1
    suffix = (path or "").rstrip("/").rpartition(".")[2].lower()
    least, n_blank = extras.min_confidence, None
    if extras.second_guess and has_tags:
        raise InputError("Several labels a row have no second guess: ask for their probabilities.")
    if extras.second_guess:
        results = results | second_guesses(results, classes)
    if least is not None:
        n_blank = count_below(as_table(results["confidence"], "confidence"), least)
        results = results if has_tags else blank_below_confidence(results, classes, least)
    if has_tags and (suffix != "zarr" or least is not None):
        results = with_tags_joined(results, classes, least or 0, suffix in ("jsonl", "parquet"))
    if "values" in results:
        results = with_values_named(results)
    names = [name for name in _COLUMNS if name != "probabilities" or extras.probabilities]
    return {name: results[name] for name in (*names, "embedding") if name in results}, n_blank
