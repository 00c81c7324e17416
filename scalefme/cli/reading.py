"""The options that say how DATA is read."""

import csv
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

# By their parameter of `open_dataset`.
_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "features": (
        "--features",
        {
            "metavar": "NAMES",
            "help": "Columns, as in age,pixel* or !age; or an array, such as obsm/X_pca.",
        },
    ),
    "labels": ("--label-column", {"metavar": "NAME", "help": "Where DATA holds its labels."}),
    "ids": ("--id-column", {"metavar": "NAME", "help": "Where DATA holds its rows' ids."}),
    "unlabelled": (
        "--unlabelled",
        {"metavar": "TEXT", "multiple": True, "help": "A label that means none. May be repeated."},
    ),
    "sep": ("--sep", {"metavar": "CHAR", "help": "A text file's separator, or the word tab."}),
    "decimal": ("--decimal", {"metavar": "CHAR", "help": "Its decimal mark."}),
    "encoding": ("--encoding", {"metavar": "NAME", "help": "Its encoding, if not UTF-8."}),
    "skip_rows": ("--skip-rows", {"type": int, "help": "Its lines above the table."}),
    "header": ("--header/--no-header", {"help": "Whether its first row holds names."}),
}


@dataclass(frozen=True)
class Data:
    path: str
    choices: dict[str, Any]

    def open(self, quiet: bool, **more: Any) -> Any:
        from scalefme.data.dataset import open_chosen

        features = self.choices["features"]
        choices = self.choices | {"features": next(csv.reader([features])) if features else None}
        dataset = open_chosen(self.path, **choices, **more)
        if not quiet:
            click.echo(f"{self.path}: {dataset._account()}", err=True)
        return dataset


def data_argument(command: Callable) -> Callable:
    """Add DATA and its options. The command gets them as `data`."""

    @functools.wraps(command)
    def wrapper(data: str, **arguments: Any) -> Any:
        choices = {name: arguments.pop(f"read_{name}") for name in _OPTIONS}
        try:
            return command(data=Data(data, choices), **arguments)
        except ValueError as error:
            # The library knows its input only as X.
            if str(error).startswith(("X ", "y ", "The feature names")):
                raise ValueError(f"{data}: {error}") from error
            raise

    for name, (flag, settings) in reversed(_OPTIONS.items()):
        wrapper = click.option(flag, f"read_{name}", default=None, **settings)(wrapper)
    return click.argument("data")(wrapper)
