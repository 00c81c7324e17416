"""Speed on all of Fashion-MNIST, beside peers in the same run."""

import os
import subprocess
import sys
import tempfile
import time
from multiprocessing import get_context
from unittest import mock

import click
import numpy as np
import pandas as pd
import zarr
from distributed import Client
from scipy import linalg, sparse

import scalefme
from scalefme import FME, FMEU, knn_graph
from scalefme.cli.local_workers import local_cluster
from scripts.benchmarks.common import faiss_poisson, header, label_spreading, row, timed
from scripts.benchmarks.watching import plain_client, run_command
from scripts.datasets import FOLDER, accuracy, draw_labels, load

DRAWS = 3


@click.group()
def main():
    """Times are in seconds, with compiled code cached unless a row says otherwise."""


def fit_in_process(X, y):
    return FME().fit(X, y).labels_


def _timed_fit(X, y):
    return timed(fit_in_process, X, y)


def first_fit(X, y):
    """In a new process, with nothing compiled."""
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
        pool = get_context("spawn").Pool(1)
        with pool:
            return pool.apply(_timed_fit, (X, y))


def after_pca(X, y):
    from sklearn.decomposition import PCA

    return faiss_poisson(np.ascontiguousarray(PCA(64).fit(X[::7]).transform(X)), y)


def write_data(folder, X, y):
    group = zarr.open_group(f"{folder}/data.zarr", mode="w")
    group.create_array("X", data=X, chunks=(5000, X.shape[1]))
    group.create_array("y", data=y)
    return f"{folder}/data.zarr"


def fit_by_command(X, y, flags, env=None):
    with tempfile.TemporaryDirectory() as folder:
        summary = run_command(
            f"fit fme {write_data(folder, X, y)} -o {folder}/result.zarr --quiet {flags}", env
        )
        return summary, zarr.open(f"{folder}/result.zarr", mode="r")["labels"][:]


@main.command()
@click.option("--descent", is_flag=True, help="Also by pynndescent, which compiles for minutes.")
def fit(descent):
    """FME with 10 labels a class: in this process, and as a command on two workers."""
    pixels, truth = load("fashion")
    X, draws = pixels / np.float32(255), [draw_labels(truth, 10, seed) for seed in range(DRAWS)]
    peer, labels = timed(label_spreading, X, draws[0])
    header("Method", "Seconds", "Accuracy", "Times as fast as LabelSpreading")
    row("LabelSpreading, first draw", peer, accuracy(labels, truth, draws[0]), 1.0)

    def report(name, runs):
        seconds = np.mean([seconds for seconds, _ in runs])
        scores = [accuracy(labels, truth, y) for (_, labels), y in zip(runs, draws, strict=False)]
        row(name, seconds, np.mean(scores), peer / seconds)

    methods = {
        "faiss HNSW, then Poisson": faiss_poisson,
        "The same after PCA": after_pca,
        "FME().fit": fit_in_process,
    }
    # In turns, so that a change in the machine's speed hits both. The first round only warms up.
    rounds = [[timed(method, X, y) for method in methods.values()] for y in [draws[0], *draws]]
    for name, runs in zip(methods, zip(*rounds[1:], strict=True), strict=True):
        report(name, runs)
    report("The first fit, cold", [first_fit(X, draws[0])])
    stages = {"FME().fit": FME().fit(X, draws[0])._seconds}
    for flags in ("--workers 2", "--workers 2 --method nndescent")[: 1 + descent]:
        with tempfile.TemporaryDirectory() as cache:
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            cold, *warm = (fit_by_command(pixels, y, flags, env) for y in [draws[0], *draws])
        report(f"{flags}, cold", [(cold[0]["wall"], cold[1])])
        report(flags, [(summary["wall"], labels) for summary, labels in warm])
        summary = warm[0][0]
        stages[flags] = summary["seconds"] | {
            "start, save and stop": summary["wall"] - sum(summary["seconds"].values())
        }
    header("Stage", *stages)
    for name in stages["--workers 2"]:
        row(name, *(f"{seconds.get(name, 0):.2f}" for seconds in stages.values()))


@main.command()
def workers():
    """A fit from zarr: in this process, on two warm workers, and as commands."""
    pixels, truth = load("fashion")
    with tempfile.TemporaryDirectory() as folder:
        path = write_data(folder, pixels, draw_labels(truth, 10, 0))
        line = f"fit fme {path} -o {folder}/result.zarr --overwrite --quiet"
        runs = {"FME().fit": [timed(FME().fit, path)[0] for _ in range(1 + DRAWS)]}
        with plain_client(2):
            runs["On a plain client"] = [timed(FME().fit, path)[0] for _ in range(1 + DRAWS)]
        with local_cluster(2, None) as cluster, Client(cluster):
            runs["On workers as --workers starts them"] = [
                timed(FME().fit, path)[0] for _ in range(1 + DRAWS)
            ]
        for name, flags in {"The command": "", "With --workers 2": "--workers 2"}.items():
            runs[name] = [run_command(f"{line} {flags}")["wall"] for _ in range(DRAWS)]
    header("From zarr", "Seconds", "Times as long")
    for name, seconds in runs.items():
        row(
            name,
            np.mean(seconds[1:]),
            f"{np.mean(seconds[1:]) / np.mean(runs['FME().fit'][1:]):.2f}",
        )


@main.command()
def refit():
    """New labels on a kept graph, the iterations over mu gamma, and the time to start."""
    X, truth = load("fashion")
    FME().fit(X, draw_labels(truth, 10, 9), graph=(graph := knn_graph(X)))
    header(
        "Labels a class",
        "Whole fit",
        "Tuning, % of that",
        "On a kept graph, %",
        "On a saved one, %",
    )
    with tempfile.TemporaryDirectory() as folder:
        graph.save(f"{folder}/graph.zarr")
        for count in (3, 10, 100):
            draws = [draw_labels(truth, count, seed) for seed in range(2)]
            seconds, models = zip(*(timed(FME().fit, X, y) for y in draws), strict=True)
            tuning, model = sum(model._seconds["tune"] for model in models), models[0]
            again = (
                sum(timed(FME().fit, X, y, graph=given)[0] for y in draws)
                for given in (graph, f"{folder}/graph.zarr")
            )
            row(count, np.mean(seconds), *(100 * part / sum(seconds) for part in (tuning, *again)))
    betas, y = (1e-4, 1e-3, 1e-2, 0.1, 1, 100), draw_labels(truth, 10, 0)
    header("mu gamma", *map(str, betas))
    models = (FME(mu=beta / model.gamma_, gamma=model.gamma_) for beta in betas)
    row("PCG iterations", *[model.fit(X, y, graph=graph).n_iter_ for model in models])
    header("Start", "Seconds")
    for line in (
        ["-c", "import scalefme"],
        ["-m", "scalefme", "--help"],
        ["-m", "scalefme", "demo"],
    ):
        with tempfile.TemporaryDirectory() as cache:  # as after a fresh install
            options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "capture_output": True}
            seconds, _ = timed(subprocess.run, [sys.executable, *line], check=True, **options)
        row(line[-1], f"{seconds:.2f}")


def processor_seconds(X, y):
    start = time.process_time()
    FME().fit(X, y)
    return time.process_time() - start


@main.command()
def costs():
    """What ten times the classes or labels cost, and empty columns; and predicting one row."""
    from sklearn.datasets import make_blobs

    def blobs(n_classes):
        X, truth = make_blobs(2400, 32, centers=n_classes, cluster_std=8, random_state=0)
        return X, draw_labels(truth, 3, 0)

    pixels, truth = load("fashion")
    images = [(pixels / np.float32(255), draw_labels(truth, n, 0)) for n in (10, 100, 1000)]
    words = sparse.random_array((500, 1000), density=0.01, format="csr", dtype="f4", rng=0)
    hashed = sparse.csr_array((words.data, words.indices * 128, words.indptr), (500, 2**17))
    y = draw_labels(np.arange(500) % 20, 3, 0)
    changes = {
        "30 to 300 classes, 2,400 rows": (blobs(30), blobs(300)),
        "100 to 1,000 labels, Fashion-MNIST": images[:2],
        "1,000 to 10,000 labels": images[1:],
        "1,000 columns among 131,072": ((words, y), (hashed, y)),
    }
    header("Change", "Times the processor's time")
    for name, (before, after) in changes.items():
        FME().fit(*before)
        row(name, processor_seconds(*after) / processor_seconds(*before))
    table = pd.read_csv(FOLDER / "raw/table_hpc_jobs.csv")
    known = table.pop("label").where(np.arange(len(table)) % 20 == 0)
    header("One new row", "Milliseconds")
    for name, (X, y) in {"784 numbers": images[0], "A mixed frame": (table, known)}.items():
        with tempfile.TemporaryDirectory() as folder:
            FME().fit(X, y).save(f"{folder}/model.zarr")
            model, one = scalefme.load(f"{folder}/model.zarr"), X[:1]
            row(name, 1000 * np.median([timed(model.predict, one)[0] for _ in range(200)]))


@main.command()
def embed():
    """Ten vectors on a given graph, and their largest angle to the true Laplacian eigenmaps."""
    from sklearn.manifold import SpectralEmbedding

    from scalefme import GraphEmbedding

    X, _ = load("fashion")
    graph = knn_graph(X)
    S = sparse.csr_matrix(graph.to_scipy())
    header("Method", "Seconds", "Iterations", "Angle to its own converged result")
    options = {"n_components": 10, "tol": 1e-4}
    for model in (FMEU(**options), FMEU(mu=0, **options), GraphEmbedding(**options)):
        exact = model.set_params(tol=1e-8).fit(X, graph=graph).embedding_
        seconds, _ = timed(model.set_params(tol=1e-4).fit, X, graph=knn_graph(X))
        row(
            model,
            seconds,
            model.n_iter_,
            f"{linalg.subspace_angles(model.embedding_, exact).max():.0e}",
        )
    for solver, tol in (("amg", "auto"), ("amg", 1e-4), ("lobpcg", 1e-4)):
        peer = SpectralEmbedding(
            10, affinity="precomputed", eigen_solver=solver, eigen_tol=tol, random_state=0
        )
        seconds, F = timed(peer.fit_transform, S)
        row(
            f"SpectralEmbedding, {solver}, tol {tol}",
            seconds,
            "",
            f"{linalg.subspace_angles(F, exact).max():.0e}",
        )


if __name__ == "__main__":
    main()
