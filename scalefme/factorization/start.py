"""The start of the iteration. One pass draws it, and sums up each class."""

from dataclasses import dataclass

import numpy as np

from scalefme import constants
from scalefme.core.inputs import Input
from scalefme.core.layout import Layout, PlacedLabels
from scalefme.data.labels import one_hot
from scalefme.data.limits import MOST_COMPONENTS, check_task_memory
from scalefme.data.parameters import check_integer
from scalefme.data.partitions import matrices
from scalefme.data.statistics import random_keys
from scalefme.engine.execution import compute
from scalefme.engine.job import Job
from scalefme.engine.tables import Table, dense
from scalefme.engine.tasks import Blocks, Node, add_up, fuse_blocks, map_blocks
from scalefme.errors import InputError
from scalefme.factorization.model import Model
from scalefme.factorization.options import Options
from scalefme.factorization.passes import class_sums, tie
from scalefme.factorization.scaled import Scaled
from scalefme.factorization.target import Target

_LABELLED_SHARE = 0.9
_DEFAULT_COMPONENTS = 10


@dataclass(frozen=True, eq=False)
class Start:
    """How the first codes and concepts are drawn."""

    k: int
    class_sizes: np.ndarray
    n_rows: int
    from_labels: bool
    free: bool
    seed: int
    dtype: type

    def draw(self, row_numbers: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """V, and W before its columns are scaled to sum to 1. Partitions have no effect."""
        k = self.k
        if self.from_labels:
            own = _LABELLED_SHARE * one_hot(classes, range(k)) / self.class_sizes
            return np.full(own.shape, 1 / k), own + (1 - _LABELLED_SHARE) / self.n_rows
        entries = row_numbers.astype(np.int64)[:, None] * 2 * k + np.arange(2 * k)
        keys = random_keys(entries, self.seed)
        return keys[:, :k] * (2 / k), keys[:, k:]

    def concepts(self, sums: Table) -> np.ndarray:
        U = sums["WX"] / sums["W"][:, None]
        if not self.free or self.from_labels:
            return U
        return np.random.default_rng(self.seed).uniform(0, 2 * U.mean(), U.shape)


def _first_pass(
    part: list,
    row_numbers: np.ndarray,
    classes: np.ndarray,
    start: Start,
    factor: float,
) -> tuple[np.ndarray, Table]:
    """A partition's e, and its share of the sums."""
    V, W = start.draw(row_numbers, classes)
    e = np.empty(len(V))
    n_classes = len(start.class_sizes)
    WX = 0
    class_X = 0
    for at, matrix in matrices(part):
        X = Scaled(matrix, factor, start.dtype)
        e[at] = X.squares()
        WX += X.summed_by(W[at])
        class_X += factor * dense(class_sums(matrix, classes[at], n_classes))
    return e, {
        "WX": WX,
        "W": W.sum(axis=0),
        "E": e.sum(),
        "class_X": class_X,
        "class_e": class_sums(e, classes, n_classes),
        "class_V": class_sums(V, classes, n_classes),
    }


def _starting_rows(
    e: np.ndarray, row_numbers: np.ndarray, classes: np.ndarray, start: Start, shared: Table
) -> Table:
    """Drawn again, now that the sums over all rows are known."""
    V, W = start.draw(row_numbers, classes)
    tie(V, classes, shared["Z"])
    weights = {} if start.free else {"W": (W / shared["weight_sums"]).astype(start.dtype)}
    return {"V": V.astype(start.dtype), "e": e, "class": classes} | weights


def plan_start(data: Input, options: Options) -> Start:
    """Also refuses what only the data shows to be wrong with the options."""
    if data.statistics.negative and (options.free or options.multiplicative):
        row, column = data.statistics.negative
        remedy = "CF, LCF or SLCF" if options.free else 'solver="cone"'
        raise InputError(
            f"Negative values in data: X has one in row {row}, column {column} (counting from 0). "
            f"For signed data, use {remedy}."
        )
    sizes = data.labels.counts
    rows = data.rows
    k = options.n_components or (len(sizes) if len(sizes) > 1 else _DEFAULT_COMPONENTS)
    k = check_integer("n_components", k, 1, MOST_COMPONENTS)
    if options.init == "labels" and k != len(sizes):
        raise InputError(
            f'init="labels" needs one component a class: there are {k} components, and '
            f"{options.name} sees {len(sizes)} classes."
        )
    width = options.n_landmarks or rows.n_features
    check_task_memory(f"{k} components and {len(sizes)} classes", 3 * k + len(sizes), width)
    from_labels = options.init != "random" and k == len(sizes)
    dtype = np.result_type(rows.dtype, np.float32).type
    return Start(k, sizes, len(rows), from_labels, options.free, options.graph.seed, dtype)


@dataclass(frozen=True, eq=False)
class Initial:
    """The objective, and the state that the first iteration takes."""

    model: Model
    rows: Blocks  # as `passes` describes them
    shared: Node  # "U", "Z", and an empty "objective"
    classes: Node  # each class's "size", and its means "X" and "e"


def initialize(
    job: Job, target: Target, layout: Layout, labels: PlacedLabels, start: Start, options: Options
) -> Initial:
    numbers = layout.row_numbers
    y = labels.codes
    sizes = labels.counts
    with job.progress.step("start"):
        passed = map_blocks(_first_pass, target.parts, numbers, y, start, target.factor)
        e = passed[0].detached()
        (sums,) = compute(add_up(passed[1]), keep=e)
    mean_square = sums["E"] / start.n_rows
    automatic = np.sum((target.factor * target.mean) ** 2) / (mean_square or 1)
    if start.from_labels and target.signed:
        automatic = max(automatic, constants.LEAST_SIGNED_ALPHA)
    model = Model(
        alpha=float(automatic if options.alpha is None else options.alpha),
        lam=options.graph_weight * mean_square,
        free=options.free,
        multiplicative=options.multiplicative,
        factor=target.factor,
        total_squares=sums["E"],
        dtype=start.dtype,
    )
    U = start.concepts(sums)
    Z = sums["class_V"] / sizes[:, None]
    first = {"U": U, "Z": Z, "weight_sums": sums["W"], "objective": np.zeros(0)}
    if not (model.free or model.multiplicative):
        first["D"] = np.zeros_like(U)
    classes = {"size": sizes, "X": sums["class_X"] / sizes[:, None], "e": sums["class_e"] / sizes}
    shared = job.share(first)
    rows = fuse_blocks(_starting_rows, e, numbers, y, start, shared)
    return Initial(model, rows, shared, job.share(classes))
