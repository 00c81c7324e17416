"""Parameters of the Python API as flags of the same name."""

import inspect
from collections.abc import Callable
from typing import Any

import click

_NOT_FLAGS = {"X", "workdir", "verbose"}

_HELP = {
    "class_prior": "The classes' shares, comma-separated, in sorted order of the classes.",
    "decision": "auto, centered, rescaled or argmax.",
    "gamma": "1 / gamma is the ridge of the linear map.",
    "kind": "laplacian, lle, isomap, pca or lda.",
    "label_weight": "How firmly labelled rows keep their labels.",
    "laplacian": "unnormalized or normalized.",
    "linear": "Restrict the embedding to a linear function of the features.",
    "max_iter": "The solver's limit on iterations.",
    "method": "The search inside cells: auto, exact or nndescent.",
    "metric": "euclidean or cosine.",
    "mu": "mu gamma pulls the result toward the linear map.",
    "n_components": "Columns of the embedding.",
    "n_neighbors": "Neighbours of each row.",
    "out_of_sample": "How new rows are scored: linear, or graph (which stores the training rows).",
    "random_state": "The seed.",
    "ridge": "The penalty on the linear map's weights.",
    "smoothness": "The weight of the graph term.",
    "t": "The width of heat weights.",
    "tol": "The solver's relative tolerance.",
    "weights": "mutual, local, heat or binary.",
}


def number_or_auto(text: str) -> float | str:
    return "auto" if text == "auto" else float(text)


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def _parser(annotation: Any) -> Callable:
    if annotation in (float | str, float | str | None):
        return number_or_auto
    if annotation is Any:
        return numbers
    return next(kind for kind in (bool, int, float, str) if annotation in (kind, kind | None))


def flags_of(function: Callable) -> list[click.Parameter]:
    return [
        click.Option(
            ["--" + name.replace("_", "-")],
            type=_parser(parameter.annotation),
            is_flag=parameter.annotation is bool,
            default=parameter.default,
            show_default=True,
            help=_HELP[name],
        )
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in _NOT_FLAGS
    ]


class LazyGroup(click.Group):
    """Commands that are built only when they are used, since that imports the numerical code."""

    def __init__(self, *args: Any, lazy: dict[str, tuple[str, Callable]], **kwargs: Any) -> None:
        """`lazy` maps each name to its summary and to the function that builds its command."""
        super().__init__(*args, **kwargs)
        self._lazy = lazy
        for name, (summary, _) in lazy.items():
            self.add_command(click.Command(name, help=summary))  # stands in for it in --help

    def resolve_command(self, ctx: click.Context, args: list[str]) -> tuple:
        name, command, rest = super().resolve_command(ctx, args)
        if name in self._lazy:
            summary, build = self._lazy[name]
            command = build()
            command.help = summary
        return name, command, rest
