"""The commands that draw an audit of a result, and certify its answers."""

from typing import Any

import click

from scalefme.cli.paths import check_paths, output_option, overwrite_option
from scalefme.cli.running import Run, cluster_options
from scalefme.data.messages import naming
from scalefme.errors import InputError

_result = click.argument("model_path", metavar="RESULT")
_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)
_LISTED_CLASSES = 30


def _load(path: str) -> tuple[Any, dict]:
    from scalefme.core.model_file import load_model, stored_notes

    notes, model = stored_notes(path), load_model(path)
    if not hasattr(model, "audit"):
        raise InputError(f"{path} holds {type(model).__name__}, which gives no labels to audit.")
    return model, notes


def _fields(model: Any, rows: list[int], data: str | None) -> dict[str, list[str]]:
    """What a person needs to see of the rows, from the fitted file."""
    import warnings

    import numpy as np

    from scalefme.data.items import fields_at
    from scalefme.io.export.provenance import check_fitted_rows, fitted_file
    from scalefme.io.readers.dispatch import open_file
    from scalefme.io.readers.options import ReadOptions

    provenance = model._notes.get("input", {})
    if (path := fitted_file(provenance, data)) is None:
        click.echo(
            "The sheet has only ids. To show the rows, name their file with --data.", err=True
        )
        return {}
    if "fingerprint" in provenance:
        check_fitted_rows(provenance, path, "Name the fitted file with --data, or fit again.")
    with warnings.catch_warnings(action="ignore"):  # which the fit has given
        source = open_file(path, ReadOptions(**provenance.get("choices", {})))
    if source.shape[0] != (count := len(model._population())):
        raise InputError(f"{path} has {source.shape[0]:,} rows, and the fit had {count:,}.")
    return fields_at(source, np.array(rows, np.int64))


@click.command()
@_result
@click.option(
    "-n", "count", type=click.IntRange(min=1), default=300, show_default=True, help="Rows."
)
@output_option
@overwrite_option
@click.option("--data", metavar="PATH", help="The fitted file, if it has moved since the fit.")
@click.option("--anew", is_flag=True, help="Drop the earlier audit, and draw another.")
@click.option("--random-state", type=click.IntRange(min=0), default=0, help="The seed.")
@cluster_options
def audit(
    run: Run,
    model_path: str,
    count: int,
    output: str,
    overwrite: bool,
    data: str | None,
    anew: bool,
    random_state: int,
) -> dict:
    """Write a sheet of random rows to check. After certify, it continues the same audit."""
    from scalefme.auditing.sheets import write_audit_sheet
    from scalefme.core.model_file import keep_note

    if not output.lower().endswith((".csv", ".tsv", ".xlsx")):
        raise InputError(f"The sheet must end in .csv, .tsv or .xlsx; got {output}.")
    check_paths(run.workdir, output, overwrite, model_path, data)
    model, notes = _load(model_path)
    with run.started(output, by_workers=False):
        drawn, remark = None if anew else model._kept_audit(), ""
        if drawn is None:
            drawn = model.audit(count, random_state)
        elif drawn.answers.keys() & drawn.rows[(0, *drawn.sittings)[-2] :]:
            drawn, remark = drawn.extend(count), ", which continue the audit"
        else:  # or the sheet that someone is filling in would be lost
            remark = ", those of the last sheet, which has no answers yet (--anew draws others)"
        if not (rows := drawn.unanswered):
            raise InputError(f"Every unlabelled row of {model_path} has been audited.")
        write_audit_sheet(output, drawn, _fields(model, rows, data), overwrite)
        keep_note(
            model_path, notes, "audit", ({} if anew else notes.get("audit", {})) | drawn.record()
        )
    message = (
        f"Wrote {output}: {len(rows):,} rows{remark}. Fill in "
        f"its column label, and run `scalefme certify {model_path} {output}`."
    )
    return {"message": message, "output": output, "n_rows": len(rows)}


def _span(interval: list) -> str:
    return "" if interval[0] is None else f"{interval[0]:.1%} to {interval[1]:.1%}"


def _class_lines(classes: list, summary: dict) -> list[str]:
    kinds = [summary[f"{kind}_intervals"] for kind in ("share", "precision", "recall")]
    if not classes:
        return ["The mean of all rows is {:.6g} to {:.6g}.".format(*kinds[0][0])]
    rows = sorted(zip(classes, *kinds, strict=True), key=lambda row: -row[1][1])[:_LISTED_CLASSES]
    table = [["Class", "Share", "Precision", "Recall"]]
    table += [[str(name)[:40], *map(_span, intervals)] for name, *intervals in rows]
    width = max(len(row[0]) for row in table)
    return [f"{name:{width}}  {a:16} {b:16} {c}".rstrip() for name, a, b, c in table]


@click.command()
@_result
@click.argument("sheets", nargs=-1, required=True, metavar="SHEET...")
@click.option("--precision", type=_SHARE, default=0.9, show_default=True, help="Of accepted rows.")
@click.option("--confidence", type=_SHARE, default=0.9, show_default=True, help="In that promise.")
@click.option("--encoding", metavar="NAME", help="The sheets', if not UTF-8.")
@cluster_options
def certify(
    run: Run,
    model_path: str,
    sheets: tuple[str, ...],
    precision: float,
    confidence: float,
    encoding: str | None,
) -> dict:
    """Accept the rows that an audit's answers vouch for, and keep that with the result."""
    from scalefme.auditing.sheets import read_audit_sheet
    from scalefme.core.model_file import keep_note
    from scalefme.io.store.replacing import locate

    for path in sheets:
        locate(path)
    model, notes = _load(model_path)
    with run.started():
        if (drawn := model._kept_audit()) is None:
            raise InputError(
                f"{model_path} has drawn no audit, so {sheets[0]} is from another fit. Run "
                "`scalefme audit` on this one."
            )
        for path in sheets:
            with naming(path):
                drawn = drawn.answered(read_audit_sheet(path, drawn, encoding))
        if not drawn.answers:
            raise InputError(f"{sheets[0]} has no answers: fill in its column label.")
        summary = drawn.certify(None, precision, confidence).summary()
        keep_note(model_path, notes, "audit", model._notes["audit"])
    classes = model.classes_.tolist() if hasattr(model, "classes_") else []
    message = "\n".join([summary["message"], *_class_lines(classes, summary)])
    return summary | {"message": message, "classes": classes}
