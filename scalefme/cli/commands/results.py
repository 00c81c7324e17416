"""The commands that only turn one file into another."""

from typing import TYPE_CHECKING, Any

import click

from scalefme.cli.answers import Answers, answer_options
from scalefme.cli.paths import check_paths, output_option, overwrite_option
from scalefme.cli.summaries import json_option, show_summary
from scalefme.errors import InputError

if TYPE_CHECKING:
    from scalefme.io.export.own_columns import OwnColumns

_result = click.argument("model_path", metavar="RESULT")
_quiet = click.option("--quiet", is_flag=True, help="Print nothing but errors, or the JSON.")


def _fitted_columns(model: Any, answers: Answers, embedding: bool) -> dict:
    from scalefme.data.columns import as_table
    from scalefme.io.export.columns import suspect_columns

    columns = dict(model._per_row)
    if answers.needs_probabilities and "probabilities" not in columns:
        raise InputError("This result was stored without its rows' probabilities: fit it again.")
    if hasattr(model, "label_issues_") and answers.output:
        like = as_table(columns["embedding"], "embedding")
        columns |= suspect_columns(
            like, model.label_issues_, model._model.suggested, getattr(model, "classes_", None)
        )
    if hasattr(model, "certificate") and (certificate := model.certificate()):
        columns["accepted"] = certificate._accepted
    if {"labels", "values"} & {*columns} and not (embedding or answers.into):
        columns.pop("embedding", None)
    return columns


def _own_columns(
    model: Any, answers: Answers, data: str | None, check: bool
) -> "OwnColumns | None":
    """Also refuses an export by row number, or beside the input, once that input has changed."""
    from scalefme.io.export.provenance import check_fitted_rows, fitted_file

    provenance = model._notes.get("input", {})
    path = fitted_file(provenance, data)
    is_by_position = answers.keep_columns or "ids" not in model._per_row
    if path and is_by_position and check and "fingerprint" in provenance:
        remedy = (
            "Answers go by row number, and would stand beside other rows. Use `scalefme predict` "
            "or fit again, name the fitted file with --data, or export anyway with --no-check."
        )
        check_fitted_rows(provenance, path, remedy)
    if not answers.keep_columns:
        return None
    if path is None:
        raise InputError("The fitted file is not known, or has moved: name it with --data.")
    if check and "fingerprint" not in provenance:
        raise InputError(
            f"This result cannot tell whether {path} has its rows. If it has them, in the same "
            "order, add --no-check."
        )
    from scalefme.io.export.own_columns import own_columns

    return own_columns(path, provenance.get("choices", {}), model._notes["origin"].get("ids"))


@click.command()
@_result
@answer_options
@click.option("--embedding", is_flag=True, help="Write the embedding beside the labels.")
@click.option("--data", metavar="PATH", help="The fitted file, if it has moved since the fit.")
@click.option("--check/--no-check", default=True, help="Whether to refuse rows that have changed.")
@_quiet
@json_option
def export(
    model_path: str,
    answers: Answers,
    embedding: bool,
    data: str | None,
    check: bool,
    quiet: bool,
    as_json: bool,
) -> None:
    """Write the fitted rows' ids, labels, confidence and novelty, and mark suspect labels."""
    from scalefme.core.model_file import load_model
    from scalefme.io.export.provenance import fitted_file

    answers.check_place()
    answers.check_model(model := load_model(model_path))
    if not model._per_row:
        raise InputError(f"{model_path} holds {type(model).__name__}, which only predicts.")
    own = None
    if answers.output:
        fitted = fitted_file(model._notes.get("input", {}), data)
        check_paths(None, answers.output, answers.overwrite, model_path, fitted)
        own = _own_columns(model, answers, data, check)
    columns = _fitted_columns(model, answers, embedding)
    summary = answers.write(model, columns, model._notes, own, check)
    if as_json or not quiet:
        show_summary(summary, as_json)


@click.command()
@_result
@output_option
@overwrite_option
@_quiet
@json_option
def report(model_path: str, output: str, overwrite: bool, quiet: bool, as_json: bool) -> None:
    """Write one HTML page about a fit, with the rows to label next."""
    from scalefme.core.model_file import load_model
    from scalefme.report import write_html

    if not output.lower().endswith((".html", ".htm")):
        raise InputError(f"The output must end in .html; got {output}.")
    check_paths(None, output, overwrite, model_path)
    write_html(load_model(model_path), output, overwrite=overwrite)
    if as_json or not quiet:
        show_summary({"message": f"Wrote {output}.", "output": output}, as_json)
