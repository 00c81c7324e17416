"""The commands that ask a person for labels."""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import click

import scalefme
from scalefme.cli.data_options import (
    DataArgument,
    data_argument,
    knowledge_of,
    knowledge_options,
    labels_option,
)
from scalefme.cli.failures import with_flags
from scalefme.cli.flags import flags_of
from scalefme.cli.paths import check_paths, output_option, overwrite_option
from scalefme.cli.running import Run, cluster_options
from scalefme.errors import InputError

_graph_option = click.option("--graph", metavar="PATH", help="One that `scalefme graph` wrote.")


def suggest_command() -> click.Command:
    """Build the command that writes a sheet of rows to label."""

    @click.command(params=flags_of(scalefme.Labeller))
    @data_argument
    @labels_option
    @knowledge_options
    @click.option(
        "-n",
        "count",
        type=click.IntRange(min=1),
        default=20,
        show_default=True,
        help="How many rows.",
    )
    @output_option
    @overwrite_option
    @_graph_option
    @cluster_options
    def suggest(
        run: Run,
        data: DataArgument,
        labels: tuple[str, ...],
        classes: str | None,
        hints: tuple[str, ...],
        count: int,
        output: str,
        overwrite: bool,
        graph: str | None,
        **parameters: Any,
    ) -> dict:
        from scalefme.engine.storage.filesystems import exists
        from scalefme.io.opening import LabelFiles
        from scalefme.labelling.sheets import write_suggestions

        if not output.lower().endswith((".csv", ".tsv", ".xlsx")):
            raise InputError(f"The sheet must end in .csv, .tsv or .xlsx; got {output}.")
        present = tuple(filter(exists, labels))
        check_paths(run.workdir, output, overwrite, data.path, graph, classes, *hints, *present)
        for path in (path for path in labels if path not in present):
            click.echo(f"{path} does not exist yet, and so gives no labels.", err=True)
        dataset = data.open(run.quiet)
        y = LabelFiles(present) if labels else None
        with run.started(output, by_workers=False):
            parameters |= knowledge_of(classes, hints)
            loop = scalefme.Labeller(dataset, y, graph, **parameters, **run.parameters)
            written = write_suggestions(loop, count, output, overwrite)
        message = (
            f"Wrote {output}: {written} rows. Fill in its column label, and add --labels {output}."
        )
        n_labels = len(loop.snapshot().given_labels)
        if n_labels and not labels:
            message += (
                f" That replaces DATA's own {n_labels:,} labels: to keep them, fit and "
                "export now, and give that export as --labels too."
            )
        summary = {"output": output, "n_rows": written, "n_labels": n_labels}
        return {"message": message if written else "Every row has a label already."} | summary

    return suggest


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+[x,]\d+([x,][13])?", text):
        raise click.BadParameter("write it as 28x28 or 32x32x3")
    return tuple(map(int, re.split("[x,]", text)))


def _digits() -> Any:
    from sklearn.datasets import load_digits

    return scalefme.open_dataset(load_digits().data)


def label_command() -> click.Command:
    """Build the command that serves the labelling page."""

    @click.command(params=flags_of(scalefme.Labeller))
    @partial(data_argument, required=False)
    @click.option(
        "--labels",
        metavar="PATH",
        help="The CSV file that keeps your labels.  [default: labels.csv]",
    )
    @click.option(
        "-o",
        "--output",
        metavar="PATH",
        help="Where the page saves the model: by default beside them.",
    )
    @click.option(
        "--shape", type=_shape, metavar="HxW", help="Show each row's numbers as a picture."
    )
    @click.option(
        "--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one."
    )
    @click.option("--people", metavar="NAME,NAME", help="A team: each gets an address.")
    @click.option("--host", default="127.0.0.1", help="Off loopback, TLS is needed.")
    @click.option("--certificate", metavar="FILE", help="For TLS, as PEM.")
    @click.option("--private-key", metavar="FILE", help="The certificate's, as PEM.")
    @click.option("--proxy", metavar="URL", help="The address of a proxy that provides TLS.")
    @click.option("--no-browser", is_flag=True, help="Only print the address.")
    @knowledge_options
    @_graph_option
    @cluster_options
    def label(
        run: Run,
        data: DataArgument,
        labels: str | None,
        output: str | None,
        shape: tuple | None,
        port: int,
        people: str | None,
        host: str,
        certificate: str | None,
        private_key: str | None,
        proxy: str | None,
        no_browser: bool,
        classes: str | None,
        hints: tuple[str, ...],
        graph: str | None,
        **parameters: Any,
    ) -> dict:
        from scalefme.extras import require

        for module in ("starlette", "uvicorn", "PIL"):
            require(module, "web", "The labelling page")
        from scalefme.data.parameters import check_choice
        from scalefme.io.knowledge import open_classes
        from scalefme.web.access import Access, checked_people
        from scalefme.web.items import Items
        from scalefme.web.saving.label_file import locked_label_file
        from scalefme.web.saving.spelling import SPELLINGS
        from scalefme.web.server import serve
        from scalefme.web.session import Session

        access = Access(checked_people(people), host, certificate, private_key, proxy)
        task = check_choice("task", parameters["task"], *SPELLINGS)
        labels = labels or ("labels.csv" if data.path else "digits-labels.csv")
        output = output or f"{os.path.splitext(labels)[0]}-model.zarr"
        check_paths(run.workdir, output, True, data.path, graph, classes, *hints)
        parameters |= knowledge_of(classes, hints)
        if data.path and os.path.realpath(labels) == os.path.realpath(data.path):
            raise InputError("--labels must be another file than DATA.")
        dataset = data.open(run.quiet) if data.path else _digits()
        items = Items(source := dataset._source, shape if data.path else (8, 8))
        spelling = SPELLINGS[task](source, open_classes(classes, source.choices.get("encoding")))
        start: Callable = partial(
            scalefme.Labeller, dataset, {}, graph, **parameters, **run.parameters
        )
        with (
            locked_label_file(labels, source, items.ids, spelling, bool(people)) as file,
            access.listen(port) as socket,
            run.started(),
        ):
            session = Session(items, file, start, output, with_flags, task, access.people)
            serve(session, access, socket, click.echo, not no_browser)
        return {"message": f"Your labels are in {labels}.", "labels": labels}

    return label
