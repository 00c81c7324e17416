"""Several labels a row, and numbers, beside the simple ways to learn those."""

import tracemalloc
import warnings
from functools import cache

import click
import dask
import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import f1_score, r2_score

from scalefme import FMERegressor, Labeller, MultiLabelFME, knn_graph
from scalefme.engine.tables import dense
from scalefme.prepare.encoders.models import ENGLISH
from scripts.benchmarks.common import header, in_parallel, row, timed
from scripts.datasets import FOLDER, embedded, features

TAGGED, TAGGED_HELD_OUT = ("nlupp_intents", "scene", "goemotions"), ("wine tags", "digit pairs")
MEASURED = ("ames", "california", "wine points", "wine price", "diabetes", "friedman", "chile")
MEASURED += ("spambase capitals",)
MEASURED_HELD_OUT = ("penguins", "titanic age", "swiss roll")
# The file, its target, and the columns that are left out.
TABLES = {
    "ames": ("raw/reg_ames.csv", "target", []),
    "california": ("raw/reg_california.csv", "target", []),
    "wine price": ("raw/textcols_wine.csv", "price", ["description"]),
    "chile": ("raw/table_chile_vote.csv", "statusquo", []),
    "penguins": ("penguins.csv", "Body Mass (g)", ["Comments", "Individual ID", "Sample Number"]),
    "titanic age": ("titanic.csv", "age", ["rownames"]),
}
DRAWS = 4


def _wines():
    table = pd.read_csv(FOLDER / "raw/textcols_wine.csv")[:3000]
    return embedded("textcols_wine-3000", table["description"]), table


@cache
def tagged(name):
    """Features, a matrix of labels, and their names if the rows are text."""
    if name == "goemotions":
        arrays = np.load(FOLDER / "goemotions.npz")
        return arrays["X"].astype(np.float32), arrays["Y"].astype(int), arrays["names"].tolist()
    if name == "digit pairs":
        X, digits = datasets.load_digits(return_X_y=True)
        others = np.random.default_rng(0).permutation(len(X))
        return (
            np.hstack([X, X[others]]),
            np.eye(10, dtype=int)[[digits, digits[others]]].max(0),
            None,
        )
    if name == "wine tags":
        X, table = _wines()
        cells = table["label"] + ";" + table["country"].fillna("")
    else:
        table = pd.read_csv(FOLDER / f"raw/multi_{name}.csv")
        cells = table.pop("labels")
        X = embedded(name, table["text"]) if "text" in table else features(table)
    Y = cells.str.get_dummies(";")
    return X, Y.to_numpy(), None if name == "scene" else list(Y)


@cache
def measured(name):
    if name == "wine points":
        X, table = _wines()
        return X, table["points"].to_numpy(float)
    if name in TABLES or name == "spambase capitals":
        path, target, unused = TABLES.get(name, ("spambase.csv", None, []))
        table = pd.read_csv(FOLDER / path).drop(columns=unused).rename(columns={"label": "kind"})
        target = target or table.columns[-2]
        table = table.dropna(subset=target).sample(frac=1, random_state=0)[:4000]
        return dense(features(table.drop(columns=target))), table[target].to_numpy(float)
    X, y = {
        "diabetes": datasets.load_diabetes(return_X_y=True),
        "friedman": datasets.make_friedman1(2000, noise=1, random_state=0),
        "swiss roll": datasets.make_swiss_roll(3000, noise=0.3, random_state=0),
    }[name]
    return X / X.std(axis=0), y


@cache
def graph_of(problem, name):
    return knn_graph(problem(name)[0])


def draw(n_rows, count, seed):
    return np.random.default_rng(seed).permutation(n_rows) < count


def at_the_rate(X, Y, known):
    """A logistic regression for each label, which marks as many cells as the known rows have."""
    X = X - X.mean(axis=0)
    X /= np.sqrt(np.square(X).sum(axis=1).mean())
    scores = np.column_stack(
        [
            LogisticRegression(C=10).fit(X[known], y).predict_proba(X)[:, 1]
            if np.ptp(y)
            else np.full(len(X), y[0])
            for y in Y[known].T
        ]
    )
    return scores > np.quantile(scores, 1 - Y[known].mean())


def try_tags(task):
    name, count, seed = task
    X, Y, names = tagged(name)
    known = draw(len(X), count, seed)
    y, graph = np.where(known[:, None], Y, -1), graph_of(tagged, name)
    with dask.config.set(num_workers=1):
        models = [MultiLabelFME(tol=1e-3).fit(X, y, graph)]
        if names:
            models.append(MultiLabelFME(tol=1e-3, encoder=ENGLISH).fit(X, y, graph, classes=names))
    found = [at_the_rate(X, Y, known), models[0].labels_, models[-1].labels_]
    scores = [
        f1_score(Y[~known], own[~known], average=kind, zero_division=0)
        for own in found
        for kind in ("micro", "macro")
    ]
    low, high = models[0].f1_interval_
    return 100 * np.array([*scores, low <= scores[2] <= high])


def try_values(task):
    name, count, seed = task
    X, y = measured(name)
    known = draw(len(X), count, seed)
    with dask.config.set(num_workers=1):
        model = FMERegressor(tol=1e-4, prepare="none")
        model.fit(X, np.where(known, y, np.nan), graph_of(measured, name))
    peers = RidgeCV(np.logspace(-3, 4, 15)), RandomForestRegressor(random_state=0)
    found = [*(peer.fit(X[known], y[known]).predict(X[~known]) for peer in peers)]
    found.append(model.values_[~known])
    low, high = model.intervals_[~known].T
    errors = abs(found[-1] - y[~known])
    is_wide = high - low > np.median(high - low)
    return 100 * np.array(
        [
            *(r2_score(y[~known], own) for own in found),
            np.mean((low <= y[~known]) & (y[~known] <= high)),
            errors[is_wide].mean() / errors[~is_wide].mean() / 100,
            model.error_interval_[0] <= errors.mean() <= model.error_interval_[1],
        ]
    )


def table_of(function, names, counts, draws):
    tasks = [(name, count, seed) for name in names for count in counts for seed in range(draws)]
    runs = np.reshape(in_parallel(function, tasks), (len(names), len(counts), draws, -1)).mean(2)
    for name, own in zip((*names, "**Mean**"), (*runs, runs.mean(axis=0)), strict=True):
        row(name, *(" / ".join(f"{value:.1f}" for value in column) for column in own.T))


@click.group()
def main():
    """Figures are percentages, on the unlabelled rows."""


@main.command()
@click.option("--draws", default=DRAWS)
def multilabel(draws):
    """F1 with 50 and 200 random labelled rows."""
    methods = ("Logistic at the rate", "FME", "FME with the names")
    titles = [title for method in methods for title in (f"{method}, micro", "macro")]
    header("Set", *titles, "Interval covers")
    table_of(try_tags, TAGGED + TAGGED_HELD_OUT, (50, 200), draws)


@main.command()
@click.option("--draws", default=DRAWS)
def regression(draws):
    """R squared with 30, 100 and 300 random known values."""
    more = "Intervals cover", "Error of the wider half, over the other's", "Error's interval covers"
    header("Set", "Ridge", "Random forest", "FME", *more)
    table_of(try_values, MEASURED + MEASURED_HELD_OUT, (30, 100, 300), draws)


def try_loop(task):
    """The score with 100 suggested rows and with 100 random ones, and each one's coverage."""
    name, seed = task
    problem = tagged if name in TAGGED + TAGGED_HELD_OUT else measured
    X, truth = problem(name)[:2]
    answers = (
        [np.flatnonzero(own).astype(str).tolist() for own in truth] if truth.ndim > 1 else truth
    )
    found = []
    for is_random in False, True:
        kind = "multilabel" if problem is tagged else "regression"
        loop = Labeller(X, {}, graph_of(problem, name), seed, task=kind)
        for _ in range(1 if is_random else 5):
            rows = np.flatnonzero(draw(len(X), 100, seed)) if is_random else loop.suggest(20)
            loop.teach({int(at): answers[at] for at in rows})
        is_open = ~np.isin(np.arange(len(X)), list(loop.snapshot().given_labels))
        if problem is tagged:
            predicted = np.zeros_like(truth)
            predicted[:, loop.classes_] = loop.labels_
            score = f1_score(truth[is_open], predicted[is_open], average="micro")
            found += [score, loop.snapshot().account["f1_interval_"][0] <= score]
        else:
            low, high = loop.intervals_.T
            covered = np.mean(((low <= truth) & (truth <= high))[is_open])
            found += [r2_score(truth[is_open], loop.values_[is_open]), covered]
    return 100 * np.array(found)[[0, 2, 1, 3]]


@main.command()
def loop():
    """Micro-F1 or R squared from 100 rows. For F1, "covered" says that its low end holds."""
    header("Set", "Suggested", "Random", "Covered, suggested", "Covered, random")
    names = *TAGGED, "ames", "california", "wine points", "friedman", "chile", "penguins"
    runs = np.reshape(in_parallel(try_loop, [(n, s) for n in names for s in range(3)]), (-1, 3, 4))
    for name, own in zip((*names, "**Mean**"), (*runs.mean(1), runs.mean((0, 1))), strict=True):
        row(name, *own)


@main.command()
def growth():
    """Time and memory by the number of labels, on 20,000 rows with 500 labelled."""
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 16)) @ random.normal(size=(16, 64))
    graph, runs = knn_graph(X), []
    header("Labels", "Time, over that of 5", "Peak memory, over that of 5")
    for count in (5, 5, 50, 500):
        scores = X @ random.normal(size=(64, count))
        Y = np.where(draw(len(X), 500, 0)[:, None], scores > 1.3 * scores.std(axis=0), -1)
        with warnings.catch_warnings(action="ignore"):
            seconds, _ = timed(MultiLabelFME().fit, X, Y, graph)
            tracemalloc.start()
            MultiLabelFME().fit(X, Y, graph)
        runs.append((count, seconds, tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    for count, seconds, peak in runs[1:]:
        row(count, seconds / runs[1][1], peak / runs[1][2])


if __name__ == "__main__":
    main()
