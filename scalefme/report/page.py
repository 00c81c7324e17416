"""The report: one page that needs no other file, network or script."""

import base64
import io
import math
import warnings
from collections.abc import Callable
from typing import Any

import fsspec
import jinja2
import numpy as np
from sklearn.utils.validation import check_is_fitted

from scalefme import __version__
from scalefme.core.estimator import Estimator
from scalefme.data.aliases import PathLike
from scalefme.data.labels import UNLABELLED
from scalefme.extras import require
from scalefme.io.store.replacing import check_output, replacing
from scalefme.report import plots, rows

_LISTED_ROWS, _LISTED_CLASSES = 25, 100
_CHOSEN = ("mu", "gamma", "label_weight", "ridge", "smoothness", "alpha")


def _picture(plot: Callable, model: Estimator, width: float, height: float) -> str:
    ax = plots.new_axes(width, height)
    image = io.BytesIO()
    # Text stays text, so that the browser draws the scripts that matplotlib has no font for.
    style = require("matplotlib", "report", "Plotting").rc_context({"svg.fonttype": "none"})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        plot(model, ax=ax).figure.savefig(image, format="svg")
    return base64.b64encode(image.getvalue()).decode()


def _listing(model: Any, chosen: np.ndarray) -> list[dict[str, object]]:
    table = rows.rows_at(
        model, chosen, "ids", "given", "labels", "confidence", "values", "intervals"
    )
    if rows.has_targets(model) and len(chosen):
        answers = {"given": table["given"], "labels": table.get("labels", table.get("values"))}
        table |= {name: np.array(model._as_texts(Y)) for name, Y in answers.items()}
    cells = zip(*(column.tolist() for column in table.values()), strict=True)
    captions = ({"caption": model._notes.get("captions", {}).get(str(row), "")} for row in chosen)
    return [dict(zip(table, row, strict=True)) | next(captions) for row in cells]


def _suspects(model: Any) -> list[dict[str, Any]]:
    listing = _listing(model, model.label_issues_[:_LISTED_ROWS])
    if rows.has_targets(model):
        texts = model._as_texts(model._model.suggested[:_LISTED_ROWS])
        return [row | {"suggested": text} for row, text in zip(listing, texts, strict=True)]
    for row, code in zip(listing, model._model.suggested, strict=False):
        row["suggested"] = "" if code == UNLABELLED else model.classes_[code].item()
    return listing


def _classes(model: Estimator, name: str) -> dict[str, object]:
    counts = rows.class_counts(model, name)
    given = rows.class_counts(model, "given")
    given.pop(None, 0)
    counts.update(dict.fromkeys(given, 0) if "confidence" in model._per_row else {})
    listed = counts.most_common(_LISTED_CLASSES)
    return {
        "count": len(counts.keys() - {None}),
        "n_given": model._notes.get("n_given", given.total()),
        "rows": [(label, count, given[label]) for label, count in listed],
        "picture": _picture(plots.plot_class_counts, model, 5, 1 + 0.22 * min(30, len(listed))),
    }


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _contents(model: Any) -> dict[str, object]:
    fitted = vars(model)
    name = plots.coloured_by(model)
    steps = plots.history(model)[1]
    decides = "confidence" in model._per_row or rows.has_targets(model)
    graph = model._notes.get("graph") or {}
    islands = np.array(graph.get("islands", []), np.int64).reshape(-1, 2)
    certificate = model._notes.get("audit", {}).get("certificate")
    warned = model._notes.get("warnings", [])
    is_regression = "values" in model._per_row
    has_map = "embedding" in model._per_row and not is_regression
    return {
        "model": model,
        "method": type(model).__name__,
        "version": __version__,
        "n_rows": rows.count_rows(model),
        "embedding": has_map and _picture(plots.plot_embedding, model, 9, 6),
        "left_out": is_regression and _picture(plots.plot_left_out, model, 5, 4),
        "account": rows.has_targets(model) and model._account(),
        "convergence": len(steps) and _picture(plots.plot_convergence, model, 5, 3.2),
        "warnings": warned,
        "classes": name and _classes(model, name),
        "graph": graph,
        "islands": list(zip(_listing(model, islands[:, 0]), islands[:, 1], strict=True)),
        "chosen": {key: fitted[f"{key}_"] for key in _CHOSEN if f"{key}_" in fitted},
        "accuracy": _finite(fitted.get("loo_accuracy_")),
        "interval": fitted.get("accuracy_interval_"),
        "certificate": certificate,
        "certified": certificate and _picture(plots.plot_precision, model, 5, 3.2),
        "hints": fitted.get("hints_", {}),
        "weights": fitted.get("source_weights_", {}),
        "baselines": fitted.get("baselines_", {}),
        "parameters": model._stored_parameters() | {"verbose": None},
        "decides": decides,
        "suspects": decides and _suspects(model),
        "next_rows": decides and _listing(model, np.array(model._notes["next_rows"], np.int64)),
        "captioned": any(model._notes.get("captions", {}).values()),
        "advice": [text for text in fitted.get("advice_", ()) if text not in warned],
        "marks": [
            (label, own)
            for label, own in zip(
                fitted.get("classes_", ()), model._notes.get("marks", ()), strict=False
            )
            if own
        ],
        "confusions": [
            (*fitted["classes_"][pair].tolist(), count)
            for *pair, count in model._notes.get("confusions", ())
        ],
    }


def write_html(model: Estimator, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a self-contained page about a fitted estimator. Its size is bounded.

    Parameters
    ----------
    model : fitted estimator
    path : path or URL
    overwrite : bool
        Replace an existing file.

    Examples
    --------
    >>> import scalefme
    >>> from sklearn.datasets import load_iris
    >>> model = scalefme.FME().fit(load_iris().data, {0: "setosa", 50: "other", 100: "other"})
    >>> scalefme.report.write_html(model, "report.html")
    """
    check_is_fitted(model)
    check_output(path, overwrite)
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    page = templates.get_template("page.html").render(_contents(model))
    with replacing(path, overwrite) as url, fsspec.open(url, "wb", expand=False) as file:
        file.write(page.encode())
