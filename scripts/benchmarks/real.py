"""Large real data, where tuning sees a small sample. The peers get the same graph and labels."""

import click
import numpy as np
from scipy import sparse

from scalefme import FME, knn_graph
from scripts.benchmarks.common import graph_learning, header, logistic_regression, row, timed
from scripts.datasets import accuracy, draw_labels, glosses, load, shifted


def shifted_fashion():
    """Only the unmoved images get labels, which flatters a linear model in the tuning."""
    pixels, truth = load("fashion")
    return shifted(pixels), np.tile(truth, 25), len(truth)


def wordnet_glosses():
    """As tf-idf."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts, truth = glosses()
    X = sparse.csr_array(TfidfVectorizer(min_df=2, dtype=np.float32).fit_transform(texts))
    return X, truth, len(truth)


FIXED = (
    (1e-7, 1),
    (1e-6, 1),
    (1e-5, 1),
    (1e-4, 1),
    (1e-3, 1),
    (1e-5, 10),
    (10, 30),
)  # mu gamma, weight
SETS = {"shifted": shifted_fashion, "wordnet": wordnet_glosses}


@click.command()
@click.argument("name", type=click.Choice(list(SETS)))
@click.option("--labels", default=10, show_default=True, help="Of each class.")
@click.option("--settings", is_flag=True, help="Also fixed settings, around the tuned ones.")
@click.option("--poisson/--no-poisson", default=True, help="It takes long on the images.")
def main(name, labels, settings, poisson):
    X, truth, n_eligible = SETS[name]()
    y = np.append(draw_labels(truth[:n_eligible], labels, 0), np.full(len(truth) - n_eligible, -1))
    seconds, graph = timed(knn_graph, X, verbose=True)
    header(f"{X.shape[0]:,} x {X.shape[1]:,}", "Seconds", "Accuracy", "")
    row("The graph", seconds, "", f"recall {graph.recall:.3f}")
    seconds, model = timed(FME(verbose=True).fit, X, y, graph=graph)
    low, high = model.accuracy_interval_
    remark = f"{model.n_iter_} iterations; its interval is {low:.0%} to {high:.0%}"
    row("FME", seconds, accuracy(model.labels_, truth, y), remark)
    row(
        "Its heaviest setting",
        "",
        "",
        f"mu gamma {model.mu_ * model.gamma_:.0e}, label weight {model.label_weight_:.1f}",
    )
    for beta, weight in FIXED if settings else ():
        fixed = FME(mu=beta / model.gamma_, gamma=model.gamma_, label_weight=weight, tol=1e-3)
        seconds, fixed = timed(fixed.fit, X, y, graph=graph)
        row(
            f"mu gamma {beta:g}, label weight {weight}",
            seconds,
            accuracy(fixed.labels_, truth, y),
            "",
        )
    peers = {"Logistic regression": (logistic_regression, X)}
    if poisson:
        peers["Poisson learning"] = graph_learning, "poisson", graph.to_scipy()
    del graph, model
    for peer, call in peers.items():
        seconds, found = timed(*call, y)
        row(peer, seconds, accuracy(found, truth, y), "")


if __name__ == "__main__":
    main()
