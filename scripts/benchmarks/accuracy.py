"""How well FME() labels, with no arguments, beside its peers."""

import warnings

import click
import numpy as np

from scalefme import FME, knn_graph
from scripts.benchmarks.common import graph_learning, header, label_spreading, row
from scripts.datasets import accuracy, draw_labels, load

NINE = ["umist", "coil20", "yaleb", "pie27", "mnist5k", "basehock", "tdt2", "fashion", "digits"]
PEERS = ["LabelSpreading", "Laplace", "Poisson", "Laplace, our weights", "Poisson, our weights"]


def compare(X, truth, label_counts, draws):
    """Mean accuracies of FME and the PEERS, and FME's mean confidence, for each count of labels."""
    graph = knn_graph(X)
    matrices = knn_graph(X, weights="local").to_scipy(), graph.to_scipy()
    for count in label_counts:
        results = []
        for seed in range(draws):
            y = draw_labels(truth, count, seed)
            model = FME().fit(X, y, graph=graph)
            with warnings.catch_warnings(action="ignore"):  # the peers', on disconnected graphs
                predictions = [model.labels_, label_spreading(X, y, graph.neighbors)] + [
                    graph_learning(method, S, y)
                    for S in matrices
                    for method in ("laplace", "poisson")
                ]
            confidence = 100 * model.confidence_[y < 0].mean()
            results.append([*(accuracy(labels, truth, y) for labels in predictions), confidence])
        yield np.mean(results, axis=0)


@click.group()
def main():
    """Accuracy on the unlabelled rows, in percent."""


@main.command()
def nine():
    """Nine sets of at most 2,500 rows, at 1, 3 and 10 labels a class."""
    header("Set", "Labels a class", "FME", *PEERS, "FME's confidence")
    results = []
    for name in NINE:
        X, truth = load(name)
        rows = np.sort(np.random.default_rng(0).permutation(len(truth))[:2500])
        results.append(list(compare(X[rows], truth[rows], (1, 3, 10), 5)))
        for count, means in zip((1, 3, 10), results[-1], strict=True):
            row(name, count, *means)
    for count, means in zip((1, 3, 10), np.mean(results, axis=0), strict=True):
        row("mean", count, *means)


@main.command()
@click.argument("name", default="fashion")
def whole(name):
    """All rows of one set, where tuning works on a sample."""
    header("Labels a class", "FME", *PEERS, "FME's confidence")
    for count, means in zip((1, 3, 10, 100), compare(*load(name), (1, 3, 10, 100), 5), strict=True):
        row(count, *means)


@main.command()
def carry():
    """Whether the setting chosen on a sample suits all 70,000 rows of Fashion-MNIST."""
    X, truth = load("fashion")
    graph, factors = knn_graph(X), (0.1, 1, 10, 70_000 / 1500)
    header("Labels a class", *(f"mu x {factor:.3g}" for factor in factors))
    for count in (3, 10, 100):
        results = []
        for seed in range(5):
            y = draw_labels(truth, count, seed)
            tuned = FME().fit(X, y, graph=graph)
            fixed = {"gamma": tuned.gamma_, "label_weight": tuned.label_weight_}
            models = (FME(mu=tuned.mu_ * factor, **fixed) for factor in factors)
            results.append([accuracy(m.fit(X, y, graph=graph).labels_, truth, y) for m in models])
        row(count, *np.mean(results, axis=0))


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


if __name__ == "__main__":
    main()
