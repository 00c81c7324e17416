"""The commands that only turn one file into another."""

import json

import click

from scalefme.cli.min_confidence import apply_min_confidence, min_confidence_option
from scalefme.cli.paths import check_paths, output_option, overwrite_option
from scalefme.errors import InputError

_result = click.argument("model_path", metavar="RESULT")
_quiet = click.option("--quiet", is_flag=True, help="Print nothing but errors, or the JSON.")
_json = click.option("--json", "as_json", is_flag=True, help="Print a summary as JSON.")


def _finish(as_json: bool, message: str, **summary: object) -> None:
    click.echo(json.dumps({"message": message} | summary) if as_json else message)


@click.command()
@_result
@click.option("-o", "--output", metavar="PATH", help="A .csv, .tsv, .parquet or .zarr to write.")
@click.option("--embedding", is_flag=True, help="Write the embedding beside the labels.")
@click.option("--into", metavar="PATH", help="The AnnData to add labels and the embedding to.")
@click.option("--key", default="scalefme", show_default=True, help="Their name there.")
@min_confidence_option
@_quiet
@overwrite_option
@_json
def export(
    model_path: str,
    output: str | None,
    embedding: bool,
    into: str | None,
    key: str,
    min_confidence: float | None,
    quiet: bool,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Write the fitted rows' ids, labels, confidence and novelty, and mark suspect labels."""
    from scalefme.core.model_file import load_model
    from scalefme.data.columns import as_table
    from scalefme.io.export.columns import suspect_columns
    from scalefme.io.export.into_anndata import write_back
    from scalefme.io.export.result_files import check_format, write_results

    if bool(output) == bool(into):
        raise click.UsageError("Give either -o or --into.")
    model = load_model(model_path)
    if not (per_row := model._per_row):
        raise InputError(f"{model_path} holds {type(model).__name__}, which only predicts.")
    n_rows = next(iter(per_row.values())).shape[0]
    model._per_row, summary, remark = apply_min_confidence(model, per_row, min_confidence)
    if into:
        message = f"Wrote {', '.join(write_back(into, model, key, overwrite))} into {into}."
    elif output:
        check_format(output)
        check_paths(None, output, overwrite, model_path)
        columns = dict(model._per_row)
        if hasattr(model, "label_issues_"):
            like = as_table(per_row["labels"], "labels")
            codes = model._model.suggested
            columns |= suspect_columns(like, model.label_issues_, codes, model.classes_)
        names = ["ids", "labels", "confidence", "given", "novelty", "suspect", "suggested_label"]
        names += ["embedding"] * (embedding or "labels" not in per_row)
        write_results(output, {name: columns[name] for name in names if name in columns}, overwrite)
        message = f"Wrote {output}: {n_rows:,} rows."
    if as_json or not quiet:
        _finish(as_json, message + remark, output=into or output, n_rows=n_rows, **summary)


@click.command()
@_result
@output_option
@overwrite_option
@_json
def report(model_path: str, output: str, overwrite: bool, as_json: bool) -> None:
    """Write one HTML page about a fit, with the rows to label next."""
    from scalefme.core.model_file import load_model
    from scalefme.report import write_html

    if not output.lower().endswith((".html", ".htm")):
        raise InputError(f"The output must end in .html; got {output}.")
    check_paths(None, output, overwrite, model_path)
    write_html(load_model(model_path), output, overwrite=overwrite)
    _finish(as_json, f"Wrote {output}.", output=output)
