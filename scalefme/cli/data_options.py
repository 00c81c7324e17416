"""The options that say how DATA is read."""

import csv
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import click

from scalefme.data.messages import naming
from scalefme.schema.types import KINDS

if TYPE_CHECKING:
    from scalefme.io.dataset import Dataset
    from scalefme.io.readers.options import ReadOptions

# By their parameter of `open_dataset`.
_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "features": (
        "--features",
        {
            "metavar": "NAMES",
            "help": "Columns, as in age,pixel* or !age; or an array, such as obsm/X_pca.",
        },
    ),
    "labels": (
        "--label-column",
        {"metavar": "NAME", "help": "Where DATA holds its labels. One column each: a,b or tag*."},
    ),
    "ids": ("--id-column", {"metavar": "NAME", "help": "Where DATA holds its rows' ids."}),
    "batch": (
        "--batch-column",
        {"metavar": "NAME", "help": "Where it names their batches, for fme."},
    ),
    "text": ("--text-column", {"metavar": "NAME", "help": "Its text, if not in a column text."}),
    "columns": (
        "--column",
        {
            "metavar": "NAME=KIND",
            "multiple": True,
            "help": f"What a column is: {', '.join(KINDS)}. May be repeated.",
        },
    ),
    "exact_labels": (
        "--exact-labels",
        {"is_flag": True, "help": "Take each label as it is typed."},
    ),
    "unlabelled": (
        "--unlabelled",
        {"metavar": "TEXT", "multiple": True, "help": "A label that means none. May be repeated."},
    ),
    "sep": ("--sep", {"metavar": "CHAR", "help": "A text file's separator, or the word tab."}),
    "decimal": ("--decimal", {"metavar": "CHAR", "help": "Its decimal mark."}),
    "encoding": ("--encoding", {"metavar": "NAME", "help": "Its encoding, if not UTF-8."}),
    "skip_rows": ("--skip-rows", {"type": int, "help": "Its lines above the table."}),
    "header": ("--header/--no-header", {"help": "Whether its first row holds names."}),
    "quoting": ("--quoting/--no-quoting", {"help": "Whether its quotes enclose cells."}),
    "empty_rows": ("--empty-rows", {"metavar": "keep|skip", "help": "What its empty rows are."}),
    "sheet": ("--sheet", {"metavar": "NAME", "help": "A workbook's sheet, if it has several."}),
    "check": ("--check/--no-check", {"help": "Whether to refuse what is likely a mistake."}),
}


DATA_FLAGS = {name: flag for name, (flag, _) in _OPTIONS.items()}


def _name_and_kind(text: str) -> tuple[str, str]:
    name, equals, kind = text.rpartition("=")
    if not equals:
        raise click.UsageError(f"--column takes NAME=KIND, such as zip=category; got {text!r}.")
    return name, kind


@dataclass(frozen=True)
class DataArgument:
    path: str
    options: dict[str, Any]

    def open(
        self, quiet: bool, expected: "ReadOptions | None" = None, graph: str | None = None
    ) -> "Dataset":
        """`expected` is a fitted model's."""
        from scalefme.io.dataset import open_with_options
        from scalefme.io.readers.options import ReadOptions

        given = {name: value for name, value in self.options.items() if value not in (None, ())}
        if features := given.pop("features", None):
            given["features"] = next(csv.reader([features]))
        if "columns" in given:
            given["columns"] = dict(map(_name_and_kind, given["columns"]))
        options = replace(expected or ReadOptions(), graph=graph, **given)
        dataset = open_with_options(self.path, options)
        if not quiet:
            click.echo(f"{self.path}: {dataset._summary()}", err=True)
        return dataset


def data_argument(command: Callable, required: bool = True) -> Callable:
    """Add DATA and its options. The command gets them as `data`."""

    @functools.wraps(command)
    def wrapper(data: str, **arguments: object) -> object:
        options = {name: arguments.pop(f"read_{name}") for name in _OPTIONS}
        with naming(data):
            return command(data=DataArgument(data, options), **arguments)

    for name, (flag, settings) in reversed(_OPTIONS.items()):
        wrapper = click.option(flag, f"read_{name}", default=None, **settings)(wrapper)
    return click.argument("data", required=required)(wrapper)


labels_option = click.option(
    "--labels",
    metavar="PATH",
    multiple=True,
    help="A table of ids and labels, or an array. If repeated, a later file corrects an earlier.",
)


classes_option = click.option(
    "--classes", metavar="FILE", help="One name a line, or a table of class and description."
)


def knowledge_options(command: Callable) -> Callable:
    """Add --classes and --hints."""
    hints = click.option(
        "--hints",
        metavar="FILE",
        multiple=True,
        help="Labels that are not trusted. May be repeated.",
    )
    return classes_option(hints(command))


def knowledge_of(classes: str | None, hints: tuple[str, ...]) -> dict[str, Any]:
    """As arguments of a fit."""
    given = {"classes": classes, "hints": list(hints)}
    return {name: value for name, value in given.items() if value}
