"""The labelling loop: what its questions gain, and how long a round and a key press take."""

import tempfile
import time
import warnings

import click
import numpy as np
from sklearn.metrics import pairwise_distances, roc_auc_score

from scalefme import FME, Labeller, knn_graph
from scripts import suite
from scripts.benchmarks.common import header, row, timed
from scripts.datasets import draw_labels, load

BUDGETS = (1, 3, 8)


def cell(values, digits=0):
    return " / ".join(f"{value:.{digits}f}" for value in values)


def asked_by_loop(X, truth, graph, count, batch):
    loop, asked = Labeller(X, graph=graph), []
    while len(asked) < count:
        asked += (rows := loop.suggest(batch))
        loop.teach({row: truth[row] for row in rows})
    return np.array(asked)


def asked_by_peer(name, X, truth, counts):
    from skactiveml import pool
    from sklearn.decomposition import TruncatedSVD

    X, y = (
        X if isinstance(X, np.ndarray) else TruncatedSVD(256, random_state=0).fit_transform(X),
        np.full(len(truth), np.nan),
    )
    for count in counts:
        rows = getattr(pool, name)(random_state=0).query(
            X, y, batch_size=int(count - np.isfinite(y).sum())
        )
        y[rows] = truth[rows]
        yield np.flatnonzero(np.isfinite(y))


def right(X, truth, graph, rows):
    """Of the other rows. The classifier is `FME()` for every strategy."""
    others, known = np.delete(np.arange(len(truth)), rows), np.unique(truth[rows])
    labels = (
        FME().fit(X, {r: truth[r] for r in rows}, graph).labels_[others]
        if len(known) > 1
        else known
    )
    return 100 * np.mean(labels == truth[others])


def until_all_classes(truth, order):
    classes, first = np.unique(truth[order], return_index=True)
    return first.max() + 1 if len(classes) > truth.max() else f"> {len(order)}"


@click.group()
def main():
    warnings.simplefilter("ignore")


@main.command()
@click.option("--peer", "peers", multiple=True, default=["MaxHerding", "TypiClust"])
@click.argument("names", nargs=-1)
def questions(peers, names):
    """Percent right after 1 / 3 / 8 questions a class, from no labels."""
    header("Problem", "Suggested", "Random", *peers, "Questions to find all classes", "At random")
    tables = []
    for name in names or suite.FITTED + suite.HELD_OUT:
        X, truth = suite.problem(name)
        graph, n_classes = knn_graph(X), truth.max() + 1
        counts = np.minimum(n_classes * np.array(BUDGETS), len(truth) // 2)
        order = asked_by_loop(X, truth, graph, counts[-1], max(2, n_classes // 2))
        draws = [np.random.default_rng(seed).permutation(len(truth)) for seed in range(3)]
        table = [
            [right(X, truth, graph, order[:count]) for count in counts],
            [np.mean([right(X, truth, graph, draw[:count]) for draw in draws]) for count in counts],
            *(
                [right(X, truth, graph, rows) for rows in asked_by_peer(p, X, truth, counts)]
                for p in peers
            ),
        ]
        tables.append(table)
        at_random = int(np.median([until_all_classes(truth, draw) for draw in draws]))
        row(name, *map(cell, table), until_all_classes(truth, order), at_random)
    row("**Mean**", *(cell(line, 1) for line in np.mean(tables, axis=0)), "", "")


@main.command()
def novelty():
    """The area under the ROC curve for a class without labels, when the others have 5."""
    areas = []
    for name in suite.FITTED + suite.HELD_OUT:
        X, truth = suite.problem(name)
        graph = knn_graph(X)
        for missing in range(2):
            y = np.where(truth == missing, -1, draw_labels(truth, 5, missing))
            found = Labeller(X, y, graph).novelty_, pairwise_distances(X, X[y >= 0]).min(axis=1)
            areas.append(
                [roc_auc_score(truth[y < 0] == missing, values[y < 0]) for values in found]
            )
    header("novelty_", "Distance to the nearest label")
    row(*(f"{area:.3f}" for area in np.mean(areas, axis=0)))


@main.command()
@click.argument("picture")
def curve(picture):
    """Accuracy by questions on all of banking77, drawn into the file PICTURE."""
    from matplotlib.figure import Figure

    X, truth = load("banking77")
    graph, counts = knn_graph(X), np.array([50, 100, 200, 300, 450, 600])
    draws = [np.random.default_rng(seed).permutation(len(truth)) for seed in range(2)]
    orders = {"Suggested": [asked_by_loop(X, truth, graph, counts[-1], 50)], "Random": draws}
    axes = (figure := Figure((6, 3.2), layout="constrained")).subplots()
    header("Questions", *map(str, counts))
    for (name, own), style in zip(orders.items(), ("o-", "s--"), strict=True):
        scores = [np.mean([right(X, truth, graph, rows[:n]) for rows in own]) for n in counts]
        axes.plot(counts, scores, style, label=name)
        row(name, *scores)
    axes.set(xlabel="Questions", ylabel="Other rows right, %")
    axes.legend(frameon=False)
    axes.grid(alpha=0.3)
    figure.savefig(picture, dpi=110)


def play(loop, truth, count):
    """The seconds of each round, from 100 labels."""
    loop.teach({row: truth[row] for row in loop.suggest(100)})
    rows, seconds = loop.suggest(10), []
    for _ in range(count):
        start = time.perf_counter()
        loop.teach({row: truth[row] for row in rows})
        _, rows = np.asarray(loop.labels_), loop.suggest(10)
        seconds.append(time.perf_counter() - start)
    return seconds


@main.command()
def rounds():
    """Teach 10, update all rows and suggest 10; a longer graph; the report."""
    from scalefme.report import write_html

    pixels, truth = load("fashion")
    seconds = play(loop := Labeller(X := pixels / np.float32(255)), truth, 8)
    whole, model = timed(FME().fit, X, loop.snapshot().given_labels)
    header(
        "Whole fit, s",
        "Median round, % of that",
        "Mean round",
        "Labels that agree, %",
        "Report, % of the fit",
    )
    with tempfile.TemporaryDirectory() as folder:
        report = timed(write_html, model, f"{folder}/report.html")[0]
    shares = 100 * np.array([np.median(seconds), np.mean(seconds)]) / whole
    row(whole, *shares, 100 * np.mean(model.labels_ == loop.labels_), 100 * report / whole)
    (old := knn_graph(X[:67_300])).extend(X)  # which compiles
    (build, rebuilt), (extend, longer) = timed(knn_graph, X), timed(old.extend, X)
    header("4% more rows, % of a build", "Share of the rebuild's neighbours")
    row(
        100 * extend / build,
        f"{(rebuilt.neighbors[:, :, None] == longer.neighbors[:, None]).any(2).mean():.3f}",
    )


@main.command()
def growth():
    """A round on two workers."""
    from distributed import Client

    from scalefme.cli.local_workers import local_cluster
    from scripts.benchmarks.generate import manifold

    header("Rows", "Start, s", "Median round, s")
    with local_cluster(2, None) as cluster, Client(cluster):
        for count in (250_000, 1_000_000):
            X, truth = manifold(count, 32)
            start, loop = timed(Labeller, X)
            row(count, start, np.median(play(loop, truth, 3)))


if __name__ == "__main__":
    main()
