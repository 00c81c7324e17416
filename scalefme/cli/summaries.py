"""What a command prints: a warning as it comes, and a summary at its end."""

import json

import click

from scalefme.cli.failures import with_flags

_warnings: list[str] = []  # of the running command

json_option = click.option("--json", "as_json", is_flag=True, help="Print a summary as JSON.")


def forget_warnings() -> None:
    _warnings.clear()


def show_warning(message: object, *_: object, **__: object) -> None:
    _warnings.append(with_flags(message))
    click.echo(f"Warning: {_warnings[-1]}", err=True)


def show_summary(summary: dict, as_json: bool) -> None:
    whole = summary | {"warnings": list(dict.fromkeys(_warnings))}
    click.echo(json.dumps(whole, allow_nan=False) if as_json else summary["message"])
