"""The commands that apply a stored model to new rows."""

from typing import Any

import click

from scalefme.cli.answers import Answers, answer_options
from scalefme.cli.data_options import DataArgument, data_argument
from scalefme.cli.paths import check_paths, output_option, overwrite_option
from scalefme.cli.running import Run, cluster_options
from scalefme.errors import InputError

_result = click.argument("model_path", metavar="RESULT")
_encoder = click.option(
    "--encoder",
    metavar="FOLDER",
    type=click.Path(exists=True, file_okay=False),
    help="The fitted encoder, if it has moved.",
)


def _load(path: str, action: str, run: Run, encoder: str | None) -> Any:
    from scalefme.core.model_file import load_model

    model = load_model(path).set_params(**run.parameters)
    if encoder and hasattr(model, "encoder"):
        model.set_params(encoder=encoder)
    if not hasattr(model, action):
        other = "an embedding: use transform" if action == "predict" else "which only predicts"
        raise InputError(f"{path} holds {type(model).__name__}, {other}.")
    return model


@click.command()
@_result
@data_argument
@answer_options
@_encoder
@cluster_options
def predict(
    run: Run, model_path: str, data: DataArgument, answers: Answers, encoder: str | None
) -> dict:
    """Label new rows, as a table or into AnnData."""
    from scalefme.io.export.own_columns import own_columns
    from scalefme.io.export.provenance import provenance_of

    answers.check_place()
    answers.check_model(model := _load(model_path, "predict", run, encoder))
    if output := answers.output:
        check_paths(run.workdir, output, answers.overwrite, model_path, data.path)
    dataset = data.open(run.quiet, model._fitted_input().read_options())
    source = dataset._source
    own = None
    if answers.keep_columns:
        own = own_columns(data.path, source.choices, source.origin.get("ids"))
    with run.started(output, by_workers=str(output).rstrip("/").lower().endswith(".zarr")):
        more = {"with_probabilities": True} if answers.needs_probabilities else {}
        results = model._predictions(dataset, **more)
        if answers.into and hasattr(model, "transform"):
            results |= model._embeddings(dataset)
        notes = {"origin": source.origin, "input": provenance_of(source) if answers.into else {}}
        watch = model._watch(results) if hasattr(model, "watch") else None
        if watch:
            results = dict(watch._results)
            if "certificate" not in model._notes.get("audit", {}):
                del results["accepted"]
        summary = answers.write(model, results, notes, own, source.choices.get("check", True))
    if not watch:
        return summary
    return summary | {
        "message": f"{watch}\n{summary['message']}",
        "like_the_fit": watch.like_the_fit,
        "novel_share": watch.novel_share,
        "class_shares": dict(
            zip(map(str, model.classes_), watch.class_shares.tolist(), strict=True)
        ),
    }


@click.command()
@_result
@data_argument
@output_option
@overwrite_option
@_encoder
@cluster_options
def transform(
    run: Run, model_path: str, data: DataArgument, output: str, overwrite: bool, encoder: str | None
) -> dict:
    """Embed new rows, as a table or as zarr."""
    from scalefme.io.export.result_files import check_format, write_results

    suffix = check_format(output)
    check_paths(run.workdir, output, overwrite, model_path, data.path)
    model = _load(model_path, "transform", run, encoder)
    dataset = data.open(run.quiet, model._fitted_input().read_options())
    with run.started(output, by_workers=suffix == "zarr"):
        write_results(output, model._embeddings(dataset), overwrite)
    n_rows = len(dataset)
    return {"message": f"Wrote {output}: {n_rows:,} rows.", "output": output, "n_rows": n_rows}
