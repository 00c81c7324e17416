"""Fits from the names of classes and from hints, beside the simple ways to use those."""

import warnings
from functools import cache

import click
import dask
import numpy as np
import pandas as pd

from scalefme import FME, knn_graph
from scalefme.prepare.classes.directions import as_words
from scalefme.prepare.encoders.models import ENGLISH
from scripts.benchmarks.common import header, in_parallel, row, timed
from scripts.datasets import FOLDER, accuracy, draw_labels, embedded, features, keel, load

ROWS = 3000
SIX = ("banking77", "text_hwu64", "text_products", "text_isear_emotion", "text_finance_sentiment")
SIX += ("sst2",)
HELD_OUT = ("textcols_wine", "goemotions", "trec")
HINTED = (*SIX, "mnist5k", "fashion_r18", "satimage")
KINDS = ("70% right", "a weak model's", "random", "all shifted", "half shifted", "pairs merged")


@cache
def problem(name, n_rows=ROWS):
    """Vectors, the true classes, their names, and the texts if there are any."""
    if name == "satimage":
        table = keel(name).sample(n_rows, random_state=0)
        return (
            table.drop(columns="label").to_numpy(float),
            table["label"].factorize()[0],
            None,
            None,
        )
    if name.startswith("text"):
        table = pd.read_csv(FOLDER / f"raw/{name}.csv")[:n_rows]
        texts = table["description" if "description" in table else "text"]
        names, truth = np.unique(table["label"].to_numpy(str), return_inverse=True)
        return embedded(f"{name}-{len(texts)}", texts), truth, names, texts.tolist()
    X, truth = load(name)
    rows = np.random.default_rng(0).permutation(len(truth))[:n_rows]
    names = np.load(FOLDER / f"{name}.npz").get("names")
    return X[rows].astype(np.float32), truth[rows], names, None


@cache
def graph_of(*key):
    return knn_graph(problem(*key)[0])


def fitted(key, y, names=None, hints=None):
    """The classes as numbers, and the model."""
    model = FME(encoder=None if names is None else ENGLISH, tol=1e-3)
    y = y if names is None else np.where(y < 0, "", names[y])
    with warnings.catch_warnings(action="ignore"), dask.config.set(num_workers=1):
        model.fit(problem(*key)[0], y, graph_of(*key), classes=names, hints=hints)
    if names is None:
        return model.labels_, model
    return np.argsort(names)[np.searchsorted(model.classes_, model.labels_)], model


def nearest_name(X, names):
    return (X @ features(list(map(as_words, names)), kind="text").T).argmax(axis=1)


def with_names(task):
    """The percent right without names, with them, and with them swapped; and if it is covered."""
    name, count, draw = task
    _, truth, names, _ = problem(name)
    y = draw_labels(truth, count, draw)
    labels, model = fitted((name,), y, names)
    right = accuracy(labels, truth, y)
    swapped = (
        accuracy(fitted((name,), y, np.roll(names, 1))[0], truth, y) if count == 10 else np.nan
    )
    low, high = model.accuracy_interval_
    alone = accuracy(fitted((name,), y)[0], truth, y)
    return alone, right, swapped, 100 * (low <= right / 100 <= high)


def slashed(values):
    return " / ".join(f"{value:.1f}" for value in values)


@click.group()
def main():
    """Figures are the percent of the unlabelled rows that are right."""


@main.command()
@click.option("--draws", default=2, show_default=True)
def names(draws):
    """With no labels, and with 1, 3 and 10 a class."""
    header(
        "Set", "Nearest name", "No labels", "Seconds", "Labels alone", "With names", "Swapped, 10"
    )
    sets = (*SIX, *HELD_OUT)
    tasks = [(name, count, draw) for name in sets for count in (1, 3, 10) for draw in range(draws)]
    for name in sets:
        problem(name)  # which is encoded once, here
    runs = np.reshape(in_parallel(with_names, tasks), (len(sets), 3, draws, -1)).mean(axis=2)
    firsts = []
    for key, own in zip(
        [*((name,) for name in sets), ("banking77", None)], [*runs, None], strict=True
    ):
        X, truth, known, _ = problem(*key)
        seconds, (labels, _) = timed(fitted, key, none := np.full(len(truth), -1), known)
        firsts.append([accuracy(found, truth, none) for found in (nearest_name(X, known), labels)])
        later = ("", "", "") if own is None else (*map(slashed, own.T[:2]), own[2, 2])
        row(key[0] + ", all" * (own is None), *firsts[-1], seconds, *later)
    six = runs[: len(SIX)].mean(axis=0)
    row(
        "**Mean of the six**", *np.mean(firsts[:6], axis=0), "", *map(slashed, six.T[:2]), six[2, 2]
    )
    click.echo(f"\nThe interval covers, %: {slashed(runs.mean(axis=0)[:, 3])}")


def make_hints(kind, X, truth, seed):
    """On half of the rows."""
    rng, n_classes = np.random.default_rng(seed), truth.max() + 1
    other, half = (
        (truth + rng.integers(1, n_classes, len(truth))) % n_classes,
        max(2, n_classes // 2),
    )
    few = draw_labels(truth, 2, seed + 100)
    means = np.array([X[few == code].mean(axis=0) for code in range(n_classes)])
    hints = (
        np.where(rng.random(len(truth)) < 0.7, truth, other),
        (X @ means.T - (means**2).sum(axis=1) / 2).argmax(axis=1),
        rng.integers(n_classes, size=len(truth)),
        (truth + 1) % n_classes,
        np.where(truth < half, (truth + 1) % half, truth),
        truth - truth % 2,
    )[KINDS.index(kind)]
    return np.where(rng.random(len(truth)) < 0.5, hints, -1)


def with_hints(task):
    """The gain of each kind, then that of a vote, and the error of each estimated accuracy."""
    name, draw = task
    X, truth, _, _ = problem(name)
    y = draw_labels(truth, 3, draw)
    alone = fitted((name,), y)[0]
    gains, errors = [], []
    for kind in KINDS:
        hints = make_hints(kind, X, truth, draw)
        labels, model = fitted((name,), y, hints=hints)
        gains.append(accuracy(labels, truth, y) - accuracy(alone, truth, y))
        errors.append(
            abs(model.hints_["hints"]["accuracy"] - np.mean((hints == truth)[hints >= 0]))
        )
    hints = make_hints(KINDS[0], X, truth, draw)
    vote = accuracy(np.where(hints < 0, alone, hints), truth, y) - accuracy(alone, truth, y)
    return accuracy(alone, truth, y), *gains, vote, 100 * np.mean(errors)


@main.command()
@click.option("--draws", default=2, show_default=True)
def hints(draws):
    """The gain of hints on half of the rows, beside 3 labels a class."""
    header("Set", "Labels alone", *KINDS, "Vote, 70%", "Error of the estimate")
    tasks = [(name, draw) for name in HINTED for draw in range(draws)]
    runs = np.reshape(in_parallel(with_hints, tasks), (len(HINTED), draws, -1)).mean(axis=1)
    for name, own in zip((*HINTED, "**Mean**"), (*runs, runs.mean(axis=0)), strict=True):
        row(name, *own)


def by_setfit(texts, y):
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    known = np.flatnonzero(y >= 0)
    model = SetFitModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    examples = Dataset.from_dict({"text": [texts[at] for at in known], "label": y[known]})
    quiet = {"report_to": "none", "save_strategy": "no", "show_progress_bar": False}
    Trainer(model=model, args=TrainingArguments(**quiet), train_dataset=examples).train()
    return np.asarray(model.predict(texts))


@main.command()
def setfit():
    """From the raw texts with 3 labels a class. Needs `pip install setfit`."""
    header("Set", "FME", "Seconds", "SetFit", "Seconds")
    for name in SIX[2:5]:
        _, truth, known, texts = problem(name)
        y = draw_labels(truth, 3, 0)
        seconds, model = timed(FME().fit, texts, np.where(y < 0, "", known[y]))
        peer, labels = timed(by_setfit, texts, y)
        ours = accuracy(np.searchsorted(known, model.labels_), truth, y)
        row(name, ours, seconds, accuracy(labels, truth, y), peer)


if __name__ == "__main__":
    main()
