"""FME on raw files as they are, beside the same data prepared by hand."""

import tempfile
import warnings

import click
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import quantile_transform, scale

from scalefme import FME, open_dataset
from scalefme.engine.resources import local_threads
from scalefme.prepare import encoding
from scalefme.prepare.encoders.models import ENGLISH, Model
from scripts.benchmarks.common import header, logistic_regression, row, timed
from scripts.datasets import FOLDER, accuracy, draw_labels, features, load

TABLES = {"penguins": "Species", "titanic": "survived", "segment": "class", "spambase": "class"}


def by_fme(X, y):
    return FME().fit(X, y).labels_


def by_forest(X, y):
    return RandomForestClassifier(random_state=0).fit(X[y >= 0], y[y >= 0]).predict(X)


def scores(X, truth, method=by_fme, draws=10):
    labels = ([draw_labels(truth, count, seed) for seed in range(draws)] for count in (3, 10))
    return np.array([np.mean([accuracy(method(X, y), truth, y) for y in own]) for own in labels])


def cell(values):
    return " / ".join(f"{value:.1f}" for value in values)


def by_hand(table):
    """Medians for gaps, indicators for categories, and numbers in each of the usual ways."""
    table = table.drop(
        columns=["rownames", "Sample Number", "Individual ID", "Comments", "Date Egg", "studyName"],
        errors="ignore",
    )
    numbers = table.select_dtypes("number")
    levels = (
        pd.get_dummies(table.drop(columns=numbers.columns))
        if numbers.shape != table.shape
        else table[[]]
    )
    X = numbers.fillna(numbers.median()).to_numpy(float)
    ranks = quantile_transform(X, n_quantiles=300)
    return [np.hstack([scale(v), levels.to_numpy(float)]) for v in (X, np.arcsinh(10 * X), ranks)]


@click.group()
def main():
    """Accuracy on the unlabelled rows, in percent, at 3 / 10 labels a class."""
    warnings.simplefilter("ignore")


@main.command()
def tables():
    header("Table", "FME on the file", "Best by hand", "Logistic regression", "Random forest")
    for name, label in TABLES.items():
        table = pd.read_csv(path := FOLDER / f"{name}.csv")
        truth, versions = pd.factorize(table.pop(label))[0], by_hand(table)
        best = np.max([scores(X, truth) for X in versions], axis=0)
        peers = (scores(versions[0], truth, method) for method in (logistic_regression, by_forest))
        row(
            name,
            *map(cell, (scores(features(open_dataset(path, labels=label)), truth), best, *peers)),
        )


@main.command()
def counts():
    import anndata

    cells = anndata.read_h5ad(path := FOLDER / "pbmc_batches.h5ad")
    truth = cells.obs["cell_type"].cat.codes.to_numpy()
    header("FME on the file", "On scanpy's principal components", "On the counts")
    row(*(cell(scores(X, truth, draws=5)) for X in (features(path), cells.obsm["X_pca"], cells.X)))


@main.command()
def text():
    table = pd.read_csv(path := FOLDER / "banking77.csv")
    truth, encoder = (
        pd.factorize(table["label"])[0],
        encoding._encoder(Model.named("text", ENGLISH)),
    )
    seconds, X = timed(features, path)
    own = timed(encoder, table["text"].tolist()[::8])[0] * 8 / local_threads()
    header("FME on the file", "With tf-idf", "On banking77.npz", "Time, over the encoder's own")
    found = (X, truth), (features(path, encoder="tfidf"), truth), load("banking77")
    row(*(cell(scores(*pair, draws=2)) for pair in found), f"{seconds / own:.2f}")


@main.command()
def growth():
    """Seconds to read and prepare a mixed Parquet table, beside its whole fit."""
    header("Rows", "Read and prepare", "Whole fit", "Share, %")
    for count in (20_000, 100_000, 1_000_000):
        rng = np.random.default_rng(0)
        truth = rng.integers(0, 5, count)
        table = pd.DataFrame(
            rng.normal(size=(count, 8)) + rng.normal(size=(5, 8))[truth]
        ).add_prefix("m")
        table = (table * np.geomspace(1, 1e4, 8)).assign(
            income=rng.lognormal(truth / 4),
            age=np.where(rng.random(count) < 0.1, np.nan, rng.normal(40, 9, count)),
            member=rng.random(count) < 0.3,
            town=np.array(list("abcdefgh"))[(truth + rng.integers(0, 4, count))],
            joined=np.datetime64("2020-01-01") + rng.integers(0, 999, count).astype("m8[D]"),
        )
        with tempfile.TemporaryDirectory() as folder:
            table.to_parquet(path := f"{folder}/table.parquet")
            seconds, whole = (
                timed(features, path)[0],
                timed(FME().fit, path, draw_labels(truth, 10, 0))[0],
            )
        row(count, f"{seconds:.2f}", whole, 100 * seconds / whole)


if __name__ == "__main__":
    main()
