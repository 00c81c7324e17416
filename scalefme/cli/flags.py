"""Parameters of the Python API as flags of the same name."""

import gc
import inspect
from collections.abc import Callable
from typing import Any, get_args

import click

from scalefme.cli.stopping import freeze_gc

_NOT_FLAGS = {"X", "y", "graph", "classes", "hints", "extra_sources", "workdir", "verbose"}

_HELP = {
    "class_prior": "The classes' shares, comma-separated, in sorted order of the classes.",
    "decision": "auto, centered, rescaled or argmax.",
    "encoder": "For text or pictures: a model's name or folder, tfidf, or fast.",
    "prepare": "How raw rows become features: auto, none, table, counts, text or images.",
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
    "out_of_sample": "How new rows are scored: auto, linear, or graph (which stores all rows).",
    "random_state": "The seed.",
    "ridge": "The penalty on the linear map's weights.",
    "smoothness": "The weight of the graph term.",
    "t": "The width of heat weights.",
    "task": "What a row gets: classes for one class, multilabel, or regression for a number.",
    "tol": "The solver's relative tolerance.",
    "weights": "mutual, local, heat or binary.",
}
# What a name means in one family, by its package.
_FAMILY_HELP = {
    "factorization": {
        "alpha": "How strongly a row prefers concepts near it: a number, or auto.",
        "gamma": "The rbf kernel is exp(-gamma d^2).",
        "graph_weight": "How strongly neighbours prefer like codes.",
        "init": "auto, random or labels.",
        "kernel": "linear or rbf.",
        "max_iter": "The limit on iterations: by default 1000 for cone, and 200 for mu.",
        "n_components": "Concepts and clusters: by default one a class, or 10.",
        "n_landmarks": "The most rows that the rbf kernel's features are made from.",
        "solver": "cone, or mu for multiplicative updates.",
        "tol": "Stop when the objective falls by less than this share an iteration.",
    },
    "spd": {
        "method": "The neighbour search: auto, exact or nndescent.",
        "metric": "stein, airm, jeffrey, logeuclid, logeuclid_approx or frobenius.",
        "n_between": "Each matrix's neighbours outside its class.",
        "n_components": "The side of the small matrices: by default 8.",
        "n_within": "Each matrix's neighbours inside its class.",
        "shrinkage": "Toward the identity. Singular matrices need about 0.01.",
        "solver": "auto, lbfgs, cg or eigen.",
        "supervised": "true, false, or auto: if there are labels.",
        "tol": "Stop when the cost falls by less than this share a step.",
        "whiten": "First make the matrices' mean the identity.",
    },
}


PARAMETER_NAMES = {*_HELP, *(name for texts in _FAMILY_HELP.values() for name in texts)}


def number_or_auto(text: str) -> float | str:
    return "auto" if text == "auto" else float(text)


def truth_or_auto(text: str) -> bool | str:
    return "auto" if text == "auto" else click.BOOL(text)


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def _parser(annotation: object) -> Callable:
    if annotation in (float | str, float | str | None):
        return number_or_auto
    if annotation == bool | str:
        return truth_or_auto
    kinds = get_args(annotation) or [annotation]
    return next((kind for kind in (bool, int, float, str) if kind in kinds), numbers)


def _flag(name: str, default: object) -> str:
    word = name.replace("_", "-")
    return f"--{word}/--no-{word}" if default is True else f"--{word}"


def flags_of(function: Callable) -> list[click.Parameter]:
    texts = _HELP | _FAMILY_HELP.get(function.__module__.split(".")[1], {})
    return [
        click.Option(
            [_flag(name, parameter.default)],
            type=_parser(parameter.annotation),
            is_flag=parameter.annotation is bool,
            default=parameter.default,
            show_default=True,
            help=texts[name],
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
            gc.disable()  # which would search the new modules for garbage again and again
            try:
                command = build()
                freeze_gc()
            finally:
                gc.enable()
            command.help = summary
        return name, command, rest
