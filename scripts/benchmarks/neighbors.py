"""The graph of real embeddings, beside faiss and pynndescent at the same recall."""

import os

import click
import numpy as np

from scalefme import knn_graph
from scripts.benchmarks.common import header, row, timed
from scripts.datasets import embedded, glosses

K, PROBES = 10, 2000
PIPNN_ROWS_A_CORE = 6.4e6 / 188 / 8  # a second, for 1,024 features at a recall of 0.82


def recall_of(X):
    """A function that gives the share of true neighbours in some lists, by distance."""
    rows = np.random.default_rng(0).choice(len(X), PROBES, replace=False)
    last = np.array([np.partition(X @ X[row], -K - 1)[-K - 1] for row in rows])

    def recall(lists):
        products = np.einsum("ij,ikj->ik", X[rows], X[lists[rows]])
        is_true = (products >= last[:, None] - 1e-6) & (lists[rows] != rows[:, None])
        return np.minimum(is_true.sum(axis=1), K).mean() / K

    return recall


def by_faiss(X):
    """One index, searched with ever more effort."""
    import faiss

    index = faiss.IndexHNSWFlat(X.shape[1], 16)
    build = timed(index.add, X)[0]
    for index.hnsw.efSearch in (16, 32, 64, 128, 256):
        seconds, (_, lists) = timed(index.search, X, K + 1)
        yield f"faiss HNSW, efSearch {index.hnsw.efSearch}", build + seconds, lists


def by_descent(X):
    from pynndescent import NNDescent

    NNDescent(X[:3000])  # which compiles
    for length in (15, 30, 60):
        seconds, index = timed(NNDescent, X, n_neighbors=length, random_state=0, n_jobs=-1)
        yield f"pynndescent, {length} neighbours", seconds, index.neighbor_graph[0][:, : K + 1]


@click.command()
def main():
    """On WordNet's glosses. Each peer tries harder until it has our recall."""
    X = embedded("glosses", glosses()[0])
    recall = recall_of(X)
    knn_graph(X[:30_000])  # which compiles
    seconds, graph = timed(knn_graph, X)
    header(f"{len(X):,} x {X.shape[1]}", "Seconds", "Recall", "Rows a second and core")

    def report(name, seconds, lists):
        row(name, seconds, f"{recall(lists):.3f}", f"{len(X) / seconds / os.cpu_count():,.0f}")

    report("knn_graph", seconds, graph.neighbors)
    for peer in (by_faiss, by_descent):
        for name, seconds, lists in peer(X):
            report(name, seconds, lists)
            if recall(lists) >= recall(graph.neighbors) - 0.002:
                break
    row("PiPNN, as published", "", "0.82", f"{PIPNN_ROWS_A_CORE:,.0f}")


if __name__ == "__main__":
    main()
