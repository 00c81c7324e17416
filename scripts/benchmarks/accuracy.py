"""How well FME() labels, with no arguments, beside its peers."""

import itertools
import warnings
from functools import partial

import click
import numpy as np

from scalefme import FME, knn_graph
from scripts import labellings, suite
from scripts.benchmarks import real_labels
from scripts.benchmarks.common import (
    graph_learning,
    header,
    in_parallel,
    logistic_regression,
    row,
)
from scripts.datasets import FOLDER, accuracy, draw_labels, load

PEERS = ["Poisson", "Laplace", "Logistic"]
COUNTS = (1, 3, 10)


def draw_at_random(truth, per_class, seed):
    return labellings.at_random(truth, per_class * (truth.max() + 1), seed)


def one_draw(X, truth, graph, S, y):
    model = FME().fit(X, y, graph=graph)
    predictions = [model.labels_, *(graph_learning(name, S, y) for name in ("poisson", "laplace"))]
    right = [accuracy(labels, truth, y) for labels in [*predictions, logistic_regression(X, y)]]
    low, high = 100 * np.array(model.accuracy_interval_)
    confidence = 100 * model.confidence_[y < 0].mean()
    return [
        *right,
        100 * (low <= right[0] <= high),
        high - low,
        confidence,
        abs(confidence - right[0]),
    ]


def compare(X, truth, counts=COUNTS, draws=10, draw=draw_labels):
    """For each count of labels: the means of `one_draw`. The peers get FME's graph."""
    graph = knn_graph(X)
    arguments = X, truth, graph, graph.to_scipy()
    return np.array(
        [
            np.mean([one_draw(*arguments, draw(truth, n, s)) for s in range(draws)], 0)
            for n in counts
        ]
    )


def _compare_on(draws, draw, name):
    return compare(*suite.problem(name), draws=draws, draw=draw)


def cell(values, digits=0):
    return " / ".join(f"{value:.{digits}f}" for value in values)


def show(name, table, digits=0):
    lead = table[..., 0] - table[..., 1:4].max(axis=-1)
    table, lead = (
        part.reshape(-1, *part.shape[table.ndim - 2 :]).mean(0) for part in (table, lead)
    )
    row(name, *(cell(column, digits) for column in table.T[:4]), cell(lead, 1))


@click.group()
def main():
    """Accuracy on the unlabelled rows, in percent, at 1 / 3 / 10 labels a class."""
    warnings.simplefilter("ignore")


@main.command()
@click.option("--random", is_flag=True, help="Draw as many labels, whatever their classes.")
@click.option("--draws", default=10)
def wide(random, draws):
    """The twenty problems and the steep tails, with how honest the estimates are."""
    header("Problem", "FME", *PEERS, "Lead over the best")
    groups = {"fitted": suite.FITTED, "held out": suite.HELD_OUT, "steep": suite.STEEP}
    names = [name for own in groups.values() for name in own]
    on_problem = partial(_compare_on, draws, draw_at_random if random else draw_labels)
    tables = dict(zip(names, in_parallel(on_problem, names), strict=True))
    for name in names:
        show(name, tables[name])
    groups["twenty"] = suite.FITTED + suite.HELD_OUT
    means = {group: np.array([tables[name] for name in names]) for group, names in groups.items()}
    for group, table in means.items():
        show(f"**Mean, {group}**", table, 1)
    header("Problems", "Interval covers, %", "Its width", "Mean confidence", "Its mean error")
    for group, table in means.items():
        row(group, *map(cell, table.mean(axis=0).T[4:]))


@main.command()
@click.argument("names", nargs=-1)
def whole(names):
    """All rows of large sets, where tuning works on a sample."""
    header("Set", "FME", *PEERS, "Lead over the best")
    for name in names or ("fashion", "banking77", "tdt2"):
        show(name, compare(*load(name), draws=3), 1)


def _new_rows(name):
    """Each fifth of the rows is unseen in turn, so both figures are means over the same rows."""
    X, truth = suite.problem(name)
    table = np.zeros((3, 2))
    for (line, count), fifth in itertools.product(enumerate(COUNTS), range(5)):
        seen = np.arange(len(truth)) % 5 != fifth
        y = draw_labels(truth[seen], count, fifth)
        model = FME().fit(X[seen], y)
        predicted = 100 * np.mean(model.predict(X[~seen]) == truth[~seen])
        table[line] += np.array([predicted, accuracy(model.labels_, truth[seen], y)]) / 5
    return table


@main.command()
def new():
    """`predict` on unseen rows, beside the same fit's `labels_`."""
    header("Problem", "predict", "labels_", "Difference")
    names = suite.FITTED + suite.HELD_OUT
    tables = in_parallel(_new_rows, names)
    for name, table in zip([*names, "**Mean**"], [*tables, np.mean(tables, axis=0)], strict=True):
        row(name, *(cell(column, 1) for column in (*table.T, table[:, 0] - table[:, 1])))


@main.command()
def batches():
    """Rows from a source that has no labels: real cells, and embeddings moved by an offset."""
    import anndata

    names = anndata.read_h5ad(FOLDER / "pbmc_batches.h5ad").obs["batch"].to_numpy(str)
    cases = {"pbmc, 3pv2 to 5p": (*suite.read("pbmc"), names, names == "3pv2", names == "5p")}
    for name, length in itertools.product(("banking77", "fashion_r18", "trec"), (0, 1, 5)):
        X, truth = suite.problem(name)
        moved, offset = np.arange(len(X)) % 2 == 1, np.random.default_rng(0).normal(size=X.shape[1])
        X[moved] += length * offset * np.sqrt(X.var(axis=0).mean())
        cases[f"{name}, moved by {length}"] = X, truth, moved, ~moved, moved
    header(
        "10 labels a class", "FME", "With batch=", "predict", "With batch=", "Logistic", "Warned, %"
    )
    for name, (X, truth, batch, labelled, scored) in cases.items():
        results = []
        for seed in range(5):
            y = draw_labels(truth, 10, seed, among=labelled)
            with warnings.catch_warnings(record=True, action="always") as caught:
                found = [FME().fit(X, y).labels_]
            before = FME().fit(X[labelled], y[labelled])
            found += [FME().fit(X, y, batch=batch).labels_, before.predict(X)]
            found += [before.predict(X, batch=batch), logistic_regression(X, y)]
            warned = any("apart" in str(warning.message) for warning in caught)
            results.append([*(found == truth)[:, scored].mean(axis=1), warned])
        row(name, *100 * np.mean(results, axis=0))


@main.command()
def hard():
    """Digits with unequal classes, and with wrong labels."""
    X, truth = load("digits")
    decisions, results = ("auto", "centered", "rescaled"), []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        classes = [rng.permutation(np.flatnonzero(truth == digit)) for digit in range(10)]
        rows = np.concatenate(classes[:2] + [rows[: len(rows) // 12] for rows in classes[2:]])
        y = draw_labels(truth[rows], 10, seed)
        models = (FME(decision=decision).fit(X[rows], y) for decision in decisions)
        results.append([accuracy(model.labels_, truth[rows], y) for model in models])
    header("Digits thinned to 12:1", *decisions)
    row("10 labels a class", *np.mean(results, axis=0))

    header("A tenth of the labels flipped", "Labels", "Found, %", "False alarms, % of right labels")
    for name, share in (("digits", 1 / 3), ("fashion", 0.01), ("fashion", 0.05), ("fashion", 0.5)):
        X, truth = load(name)
        graph, results = knn_graph(X), []
        for seed in range(5):
            rng = np.random.default_rng(seed)
            known = rng.permutation(len(truth))[: int(share * len(truth))]
            flipped, y = known[: len(known) // 10], np.full(len(truth), -1)
            y[known] = truth[known]
            y[flipped] = (y[flipped] + rng.integers(1, 10, len(flipped))) % 10
            issues = FME().fit(X, y, graph=graph).label_issues_
            found = np.isin(flipped, issues).sum()
            results.append(
                [found / len(flipped), (len(issues) - found) / (len(known) - len(flipped))]
            )
        row(name, len(known), *100 * np.mean(results, axis=0))


for command in (real_labels.tables, real_labels.labellings, real_labels.unequal):
    main.add_command(command)

if __name__ == "__main__":
    main()
