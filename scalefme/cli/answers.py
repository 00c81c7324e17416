"""What `export` and `predict` share: which answers are written, and where."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from scalefme.errors import InputError

if TYPE_CHECKING:
    from scalefme.io.export.own_columns import OwnColumns

_OPTIONS = [
    click.option(
        "-o",
        "--output",
        metavar="PATH",
        help="A .csv, .tsv, .xlsx, .jsonl, .parquet or .zarr to write.",
    ),
    click.option("--into", metavar="PATH", help="The AnnData to add labels and the embedding to."),
    click.option("--key", default="scalefme", show_default=True, help="Their name there."),
    click.option("--overwrite", is_flag=True, help="Replace an existing output."),
    click.option(
        "--min-confidence",
        type=click.FloatRange(0, 1),
        metavar="P",
        help="Leave the label blank below this confidence.",
    ),
    click.option("--second-guess", is_flag=True, help="Add the next likeliest class."),
    click.option("--probabilities", is_flag=True, help="Add each class's probability."),
    click.option("--keep-columns", is_flag=True, help="Add the input's own columns."),
]


class Answers(NamedTuple):
    output: str | None
    into: str | None
    key: str
    overwrite: bool
    min_confidence: float | None
    second_guess: bool
    probabilities: bool
    keep_columns: bool

    def check_place(self) -> None:
        """Find mistakes before the work."""
        from scalefme.io.export.result_files import check_format

        if bool(self.output) == bool(self.into):
            raise click.UsageError("Give either -o or --into.")
        if self.into and self.keep_columns:
            raise click.UsageError("AnnData keeps its columns anyway: leave out --keep-columns.")
        if self.output:
            check_format(self.output)

    def check_model(self, model: Any) -> None:
        name, has_classes = type(model).__name__, hasattr(model, "classes_")
        if self.needs_probabilities and not (has_classes and hasattr(model, "label_issues_")):
            raise InputError(f"{name} gives no probabilities, and no second guess.")

    @property
    def needs_probabilities(self) -> bool:
        return self.second_guess or self.probabilities

    def write(
        self, model: Any, results: dict, notes: dict, own: "OwnColumns | None", check: bool
    ) -> dict:
        """Gives the command's summary. `notes` say where the rows of `results` came from."""
        from scalefme.io.export.answers import Extras, answer_columns
        from scalefme.io.export.into_anndata import write_back
        from scalefme.io.export.result_files import write_results

        n_rows = next(iter(results.values())).shape[0]
        summary = {"output": self.into or self.output, "n_rows": n_rows}
        classes, least = getattr(model, "classes_", None), self.min_confidence
        if least is not None and "confidence" not in results:
            name = type(model).__name__
            raise InputError(f"{name} gives no confidence: leave out --min-confidence.")
        extras = Extras(least, self.second_guess, self.probabilities)
        results, n_blank = answer_columns(results, classes, extras, self.output)
        remark = ""
        if n_blank is not None:
            summary["n_blank"] = n_blank
            remark = f" {n_blank:,} are left blank, with confidence below {least:g}."
        if self.into:
            places = write_back(self.into, model, self.key, self.overwrite, check, (results, notes))
            return {"message": f"Wrote {', '.join(places)} into {self.into}.{remark}"} | summary
        write_results(str(self.output), results, self.overwrite, classes, own)
        return {"message": f"Wrote {self.output}: {n_rows:,} rows.{remark}"} | summary


def answer_options(command: Callable) -> Callable:
    """Add the options. The command gets them as `answers`."""

    @functools.wraps(command)
    def wrapper(*run: object, **arguments: Any) -> object:
        answers = Answers(*(arguments.pop(name) for name in Answers._fields))
        return command(*run, answers=answers, **arguments)

    for option in reversed(_OPTIONS):
        wrapper = option(wrapper)
    return wrapper
