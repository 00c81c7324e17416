"""Accuracy and its interval under the labels that people really give. Commands of `accuracy`."""

from functools import partial

import click
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from scalefme import FME
from scripts import labellings as ways
from scripts import suite
from scripts.benchmarks.common import header, in_parallel, row
from scripts.datasets import accuracy, draw_labels, features

_TABLE_ROWS, _TABLE_LABELS = 2000, (40, 150, 500)
_BINS = np.linspace(0, 1, 11)
_FOUR_CLASSES = ["mnist5k", "trec", "segment", "pbmc", "fashion", "text_products"]
_FOUR_CLASSES += ["digits", "tdt2", "banking77", "fashion_r18", "satimage", "texture"]


def _cell(values, digits=1):
    return " / ".join(f"{value:.{digits}f}" for value in values)


def _with_weighed_columns(frame, y):
    """The design that was tried and not taken: the graph's columns by the trees' importances."""
    X = features(frame, kind="table")
    forest = RandomForestClassifier(random_state=0).fit(X[y >= 0], y[y >= 0])
    return FME().fit(X * np.sqrt(forest.feature_importances_), y).labels_


def _on_table(draws, weighed, name):
    frame, truth = suite.table(name)
    rows = np.random.default_rng(0).permutation(len(truth))[:_TABLE_ROWS]
    frame, truth = frame.iloc[rows].reset_index(drop=True), truth[rows]
    X = pd.get_dummies(frame.fillna(frame.median(numeric_only=True))).astype(float)
    X = np.where(X.columns.isin(frame.columns), scale(X), X)
    results = np.zeros((len(_TABLE_LABELS), draws, 3 + weighed))
    for line, seed in np.ndindex(results.shape[:2]):
        y = ways.at_random(truth, _TABLE_LABELS[line], 1000 + seed)
        peers = LogisticRegression(max_iter=1000), RandomForestClassifier(random_state=0)
        found = [FME().fit(frame, y).labels_]
        found += [peer.fit(X[y >= 0], y[y >= 0]).predict(X) for peer in peers]
        found += [_with_weighed_columns(frame, y)] if weighed else []
        results[line, seed] = [accuracy(labels, truth, y) for labels in found]
    return results.mean(axis=1)


@click.command()
@click.option("--draws", default=5)
@click.option("--weighed", is_flag=True, help="Also with columns weighed by the labels.")
def tables(draws, weighed):
    """Raw tables with 40 / 150 / 500 random labels, beside logistic regression and a forest."""
    header("Table", "FME", "Logistic", "Forest", *["Weighed"] * weighed, "Lead over the better")
    for group, names in {"fitted": suite.FITTED_TABLES, "held out": suite.HELD_OUT_TABLES}.items():
        found = np.array(in_parallel(partial(_on_table, draws, weighed), names))
        found = np.dstack([found, found[..., 0] - found[..., 1:3].max(axis=2)])
        for name, table in zip(
            [*names, f"**Mean, {group}**"], [*found, found.mean(0)], strict=True
        ):
            row(name, *map(_cell, table.T))


def _judged(model, truth, y):
    """The accuracy, what the fit said of it, and the sums of each bin of confidence."""
    right, confidence = (model.labels_ == truth)[y < 0], model.confidence_[y < 0]
    low, high = model.accuracy_interval_
    bins = np.digitize(confidence, _BINS[1:-1])
    by_bin = [np.bincount(bins, w, len(_BINS) - 1) / len(bins) for w in (None, confidence, right)]
    return {
        "Right": right.mean(),
        "Covers": low <= right.mean() <= high,
        "Width": high - low,
        "Mean confidence": confidence.mean(),
        "Its error": abs(confidence.mean() - right.mean()),
        "Error by bins": abs(by_bin[1] - by_bin[2]).sum(),
        "Says that a class may be missing": any("missing" in text for text in model.advice_),
        "bins": np.array(by_bin),
    }


def _on_labellings(draws, name):
    X, truth = suite.problem(name)
    found = []
    counts = {kind: 3 if kind == "copies" else 10 for kind in ("even", *ways.KINDS)}
    for kind, count in [*counts.items(), ("suggested", 30)]:
        for seed in range(draws * (kind != "missing" or truth.max() > 1)):
            rows, classes, y = ways.labelled(kind, X, truth, seed, count)
            found.append(
                {"kind": "many " * (count > 10) + kind} | _judged(FME().fit(rows, y), classes, y)
            )
    return found


@click.command()
@click.option("--draws", default=3)
def labellings(draws):
    """The interval and the confidence under each way of labelling, in percent."""
    for group, names in {"fitted": suite.FITTED, "held out": suite.HELD_OUT}.items():
        found = in_parallel(partial(_on_labellings, draws), names)
        fits = pd.DataFrame([fit for own in found for fit in own])
        sizes, confidence, right = np.mean(fits.pop("bins").tolist(), axis=0)
        means = 100 * fits.groupby("kind", sort=False).mean()
        means.loc["**Mean, without even**"] = means.drop("even").mean()
        header(f"Labels, {group}", *means.columns)
        for kind, values in means.iterrows():
            row(kind, *(f"{value:.0f}" for value in values))
        header(f"Confidence, {group}", *(f"{100 * low:.0f}+" for low in _BINS[:-1]))
        row("Share of the rows", *(f"{100 * size:.0f}" for size in sizes))
        for title, sums in {"Mean confidence": confidence, "Right": right}.items():
            row(title, *(f"{value:.0f}" for value in 100 * sums / sizes.clip(1e-12)))


def _on_four_classes(name):
    X, truth = suite.read(name)
    classes, sizes = np.unique(truth, return_counts=True)
    results = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        chosen = rng.permutation(classes[sizes >= 150])[:4]
        members = [rng.permutation(np.flatnonzero(truth == label))[:300] for label in chosen]
        size = min(map(len, members))
        rows = np.concatenate([own[:size] for own in members])
        codes = np.repeat(np.arange(4), size)
        places = np.tile(np.arange(size), 4)
        few = np.where(places < 3, codes, -1)
        more = np.where((codes == 0) & (places < min(100, size // 2)), 0, few)
        own = [accuracy(FME().fit(X[rows], y).labels_, codes, more) for y in (few, more)]

        members = [rng.permutation(np.flatnonzero(truth == chosen[0]))[:900], *members[1:]]
        members[1:] = [rows[: len(members[0]) // 15] for rows in members[1:]]
        codes = np.repeat(np.arange(4), list(map(len, members)))
        y = np.where(codes == 0, draw_labels(codes, 60, seed), draw_labels(codes, 4, seed))
        results.append([*own, accuracy(FME().fit(X[np.concatenate(members)], y).labels_, codes, y)])
    return np.mean(results, axis=0)


@click.command()
def unequal():
    """Four classes, of which one has far more labels."""
    header("Set", "Equal, 3 each", "Equal, 100/3/3/3", "As unequal as 60/4/4/4")
    found = in_parallel(_on_four_classes, _FOUR_CLASSES)
    for name, values in zip([*_FOUR_CLASSES, "**Mean**"], [*found, np.mean(found, 0)], strict=True):
        row(name, *values)
