"""The FME paper's kind of comparison, at every method's defaults, with half the rows held out."""

import warnings

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from scalefme import (
    FME,
    FMEU,
    GFHF,
    LGC,
    LPP,
    SDA,
    GraphEmbedding,
    LapRLS,
    SpectralRegression,
    knn_graph,
)
from scripts.benchmarks.common import header, row
from scripts.datasets import draw_labels, load

SETS, SPLITS = ["umist", "yaleb", "pie27", "coil20", "basehock"], 5
CLASSIFIERS = {"FME": FME(), "GFHF": GFHF(), "LGC": LGC(), "LapRLS": LapRLS()}
COMPONENTS = 40
EMBEDDERS = {
    "FME/U": FMEU(n_components=COMPONENTS),
    "PCA": GraphEmbedding(kind="pca", n_components=COMPONENTS),
    "LPP": LPP(n_components=COMPONENTS),
    "Spectral regression": SpectralRegression(n_components=COMPONENTS),
}


def nearest_labelled(model, X, y, held_out):
    """The classes of X and of the `held_out` rows, by 1-NN in the model's linear map."""
    points = model.transform(X)
    nearest = KNeighborsClassifier(1).fit(points[y >= 0], y[y >= 0])
    return nearest.predict(points), nearest.predict(model.transform(held_out))


def one_split(X, truth, seed):
    """Accuracies by label count, method, and unlabelled or held-out rows."""
    X, held_out, truth, held_truth = train_test_split(
        X, truth, test_size=0.5, stratify=truth, random_state=seed
    )
    graph, results = knn_graph(X), []
    embedders = [model.fit(X, graph=graph) for model in EMBEDDERS.values()]
    for count in (1, 2, 3):
        y = draw_labels(truth, count, seed)
        fitted = [model.fit(X, y, graph=graph) for model in CLASSIFIERS.values()]
        pairs = [(model.labels_, model.predict(held_out)) for model in fitted]
        pairs += [
            nearest_labelled(model, X, y, held_out)
            for model in [SDA().fit(X, y, graph=graph), *embedders]
        ]
        results.append(
            [((own == truth)[y < 0].mean(), (new == held_truth).mean()) for own, new in pairs]
        )
    return 100 * np.array(results)


def main():
    warnings.filterwarnings("ignore", "No label reaches")  # such rows count as wrong
    header("Set", "Labels a class", *CLASSIFIERS, "SDA", *EMBEDDERS)
    for name in SETS:
        means = np.mean([one_split(*load(name), seed) for seed in range(SPLITS)], axis=0)
        for count, methods in enumerate(means, 1):
            row(name, count, *(f"{own:.0f} / {new:.0f}" for own, new in methods))


if __name__ == "__main__":
    main()
