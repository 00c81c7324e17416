"""Each plot draws on the given matplotlib Axes, or on a new figure's, and returns them."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils.validation import check_is_fitted

from scalefme.core.estimator import Estimator
from scalefme.data.labels import with_blank
from scalefme.data.parameters import check_integer
from scalefme.errors import InputError
from scalefme.extras import require
from scalefme.kernels.packing import pack
from scalefme.report import rows
from scalefme.report.layout import lay_out
from scalefme.spd.geometry.algebra import logm

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COLOURS, _MOST_BARS, _MOST_POINTS = 20, 30, 20_000
_GREY = "#b0b0b0"


def new_axes(width: float, height: float) -> "Axes":
    figure = require("matplotlib.figure", "report", "Plotting").Figure
    return figure(figsize=(width, height), layout="constrained").subplots()


def _axes(ax: "Axes | None", width: float, height: float) -> "Axes":
    if ax is not None:
        return ax
    pyplot = require("matplotlib.pyplot", "report", "Plotting")
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def _plain(name: object) -> str:
    """Users' text, short, and safe from being read as mathematics."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text[:30].replace("$", r"\$") if name is not None else "unlabelled"


def coloured_by(model: Estimator) -> str | None:
    if "values" in model._per_row:
        return None
    return next((name for name in ("labels", "given") if name in model._per_row), None)


def _flat(embedding: np.ndarray) -> tuple[np.ndarray, str]:
    """Points in the plane, and how they were made."""
    if embedding.ndim == 3:
        embedding = pack(logm(embedding))
    if embedding.shape[1] == 1:
        return np.column_stack([embedding, np.arange(len(embedding))]), "the embedding, by row"
    if embedding.shape[1] == 2 or len(embedding) < 10 or not np.ptp(embedding, axis=0).any():
        return embedding[:, :2], "the embedding's first two columns"
    return lay_out(embedding), "t-SNE of the embedding"


def plot_embedding(model: Estimator, *, ax: "Axes | None" = None, max_points: int = 2000) -> "Axes":
    """A sample of the fitted rows, coloured by class. Rows that were given a label are ringed.

    Parameters
    ----------
    model : fitted estimator
    ax : matplotlib Axes, optional
        By default, those of a new figure.
    max_points : int
        The size of the sample.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import scalefme
    >>> from sklearn.datasets import load_iris
    >>> model = scalefme.FME().fit(load_iris().data, {0: "setosa", 50: "other", 100: "other"})
    >>> scalefme.report.plot_embedding(model).get_title()
    "150 of 150 rows: the embedding's first two columns"
    """
    check_is_fitted(model)
    if "embedding" not in model._per_row:
        raise InputError(f"{type(model).__name__} has no embedding to plot.")
    chosen = rows.sample(model, check_integer("max_points", max_points, 1, _MOST_POINTS))
    ax = _axes(ax, 8, 5.5)
    table = rows.rows_at(model, chosen, "embedding", "labels", "given")
    points, method = _flat(table["embedding"])
    name = coloured_by(model)
    labels = table[name] if name else np.full(len(points), -1)
    if labels.ndim > 1:  # by the rarest of a row's labels
        rarities = labels / (1 + labels.sum(axis=0))
        classes = with_blank(vars(model)["classes_"])
        labels = classes[np.where(labels.any(axis=1), rarities.argmax(axis=1), -1)]
    sizes = Counter(labels[~rows.is_blank(labels)].tolist())
    shown = sorted(label for label, _ in sizes.most_common(_MOST_COLOURS))
    palette = require("matplotlib", "report", "Plotting").colormaps["tab20"].colors
    style: dict = {"s": 12 if len(points) > 300 else 30, "linewidths": 0}
    handles = []
    names = [_plain(label) for label in shown]
    if (rest := ~np.isin(labels, shown)).any():
        handles.append(ax.scatter(*points[rest].T, color=_GREY if name else palette[0], **style))
        names.insert(0, "others" if len(sizes) > len(shown) else "unlabelled")
    for label, colour in zip(shown, palette[::2] + palette[1::2], strict=False):
        handles.append(ax.scatter(*points[labels == label].T, color=colour, **style))
    if "given" in table and 0 < (given := ~rows.is_blank(table["given"])).mean() < 0.25:
        ring: dict = {
            "s": 3 * style["s"],
            "facecolors": "none",
            "edgecolors": "black",
            "linewidths": 0.7,
        }
        handles.append(ax.scatter(*points[given].T, **ring))
        names.append("label given")
    if name:
        ax.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    title = f"{len(points):,} of {rows.count_rows(model):,} rows: {method}"
    ax.set(title=title, xticks=[], yticks=[])
    return ax


def history(model: Estimator) -> tuple[str, np.ndarray]:
    """What the solver drove down, and pairs of an iteration and its value."""
    if hasattr(model, "objective_"):
        return "Objective", np.column_stack([np.arange(len(model.objective_)), model.objective_])
    return "Relative residual", np.reshape(model._notes["history"], (-1, 2))


def plot_convergence(model: Estimator, *, ax: "Axes | None" = None) -> "Axes":
    """The objective, or else the solver's residual, by iteration. A line is one solve.

    Parameters
    ----------
    model : fitted estimator
    ax : matplotlib Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import scalefme
    >>> from sklearn.datasets import load_iris
    >>> model = scalefme.FME().fit(load_iris().data, {0: "setosa", 50: "other", 100: "other"})
    >>> scalefme.report.plot_convergence(model).get_ylabel()
    'Relative residual'
    """
    check_is_fitted(model)
    name, steps = history(model)
    if not len(steps):
        raise InputError(f"This {type(model).__name__} was solved without iterations.")
    ax = _axes(ax, 5, 3.2)
    for line in np.split(steps, 1 + np.flatnonzero(np.diff(steps[:, 0]) <= 0)):
        ax.plot(*line.T, ".-", color="C0")
    if name != "Objective":
        ax.axhline(model.get_params()["tol"], color=_GREY, linestyle="--")
        ax.set_yscale("log")
    ax.set(xlabel="Iteration", ylabel=name)
    ax.locator_params(axis="x", integer=True)
    return ax


def plot_class_counts(model: Estimator, *, ax: "Axes | None" = None) -> "Axes":
    """The fitted rows in each of the 30 largest classes or clusters.

    Parameters
    ----------
    model : fitted estimator
    ax : matplotlib Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import scalefme
    >>> from sklearn.datasets import load_iris
    >>> model = scalefme.FME().fit(load_iris().data, {0: "setosa", 50: "other", 100: "other"})
    >>> scalefme.report.plot_class_counts(model).get_xlabel()
    'Rows'
    """
    check_is_fitted(model)
    if (name := coloured_by(model)) is None:
        raise InputError(f"{type(model).__name__} has no classes to count.")
    classes, counts = zip(*rows.class_counts(model, name).most_common(_MOST_BARS), strict=True)
    ax = _axes(ax, 5, 1 + 0.22 * len(classes))
    ax.barh(range(len(counts)), counts, tick_label=[_plain(label) for label in classes])
    ax.set(xlabel="Rows", ylim=(len(counts) - 0.5, -0.5))
    return ax


def plot_precision(model: Estimator, ax: "Axes") -> "Axes":
    """The audited precision of the surest rows, against their share of the unlabelled rows."""
    certificate = model._notes["audit"]["certificate"]
    shares, precisions, lows = 100 * np.array(certificate["curve"]).T
    ax.plot(shares, precisions, label="In the audit")
    ax.fill_between(shares, lows, precisions, alpha=0.2, label="Down to its lower bound")
    ax.axhline(100 * certificate["precision"], color="gray", linestyle="--", label="Promised")
    if count := certificate["n_accepted"]:
        ax.axvline(100 * count / certificate["n_unlabelled"], color="green", label="Accepted")
    ax.set(xlabel="Share accepted, %", ylabel="Precision, %", xlim=(0, 100))
    ax.legend(frameon=False)
    return ax


def plot_left_out(model: Estimator, ax: "Axes") -> "Axes":
    """Known values, against what the fit makes of each without it."""
    given, predicted = np.array(model._notes["left_out"]).T
    ax.scatter(given, predicted, s=12)
    ax.axline((given[0], given[0]), slope=1, color="gray", linestyle="--")
    ax.set(xlabel="Given", ylabel="Predicted when left out")
    return ax
