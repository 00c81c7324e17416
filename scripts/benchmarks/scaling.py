"""How time, memory, tasks and traffic grow, on a generated manifold of 32 features."""

import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import click
import dask
import numpy as np
import psutil
import zarr
from dask.sizeof import sizeof
from dask.task_spec import DataNode

from scalefme import FME, knn_graph
from scalefme.data.partitions import matrices
from scalefme.engine import execution
from scalefme.engine.bundles import Parcel
from scalefme.engine.resources import Resources
from scalefme.graph.search.costs import SearchCosts
from scalefme.graph.search.distributed import search_cell
from scalefme.graph.settings import GraphSettings
from scalefme.io.opening import open_source
from scalefme.kernels import matmul
from scalefme.kernels.csr import Edges, combine
from scalefme.solvers.sparse.coarsening import finest
from scalefme.solvers.sparse.matrix import GraphMatrix
from scripts.benchmarks.common import header, row, timed
from scripts.benchmarks.generate import manifold, write_clusters, write_manifold
from scripts.benchmarks.watching import fit_on_workers, peaks, plain_client


@click.group()
def main():
    """Times are in seconds."""


@main.command()
def growth():
    """One worker against two, and 100,000 rows against 1,000,000."""
    with tempfile.TemporaryDirectory() as folder:
        data = {
            n: write_manifold(f"{folder}/{n}.zarr", n, 32) for n in (40_000, 100_000, 1_000_000)
        }
        header("Rows", "Workers", "Seconds", "In PCG", "Peak beyond idle, MB", "Iterations")
        runs = []
        for n_rows, n_workers in ((100_000, 2), (1_000_000, 2), (1_000_000, 1)):
            seconds, memory, model = fit_on_workers(FME(), n_workers, data[n_rows], data[40_000])
            solving = model._seconds["solve"]
            row(f"{n_rows:,}", n_workers, seconds, solving, round(memory / 1e6), model.n_iter_)
            click.echo({step: round(s, 1) for step, s in model._seconds.items()}, err=True)
            runs.append((seconds, memory, solving))
    small, large, alone = runs
    header(
        "Two workers over one",
        "In PCG",
        "Ten times the rows, in time",
        "Bytes for each further row, X aside",
    )
    row(
        f"{alone[0] / large[0]:.2f}",
        f"{alone[2] / large[2]:.2f}",
        large[0] / small[0],
        round((large[1] - small[1]) / 900_000 - 4 * 32),
    )


@main.command()
def limits():
    """6 GB of rows on two plain workers of 1.5 GB each."""
    with tempfile.TemporaryDirectory() as folder, plain_client(2, "1.5GB") as client:
        data, nannies = (
            write_clusters(f"{folder}/data.zarr", 1_500_000, 1024),
            client.cluster.workers,
        )

        def resident():
            return {n.pid: psutil.Process(n.pid).memory_info().rss for n in nannies.values()}

        with peaks(resident) as highest:
            seconds, model = timed(FME().fit, data)
        right = np.mean(model.labels_.compute() == zarr.open(data, mode="r")["truth"][:])
    header("Seconds", "Right, %", "A worker's peak, MB", "Workers lost")
    row(seconds, 100 * right, round(max(highest.values()) / 1e6), len(highest) - 2)


def count_traffic(model, n_workers, *data, **options):
    """Fit. Gives the second iteration's tasks on that many workers, and the bytes between those."""
    totals, finished, run = Counter(), [], execution._Submission.run_locally

    def run_and_count(submission, meter):
        if finished == [1]:
            plan = submission.plan(n_workers)
            plan.finish("")
            held = {
                key: DataNode(key, Parcel({key: kept.value}))
                for key, kept in submission._given().items()
            }
            parcels = dict(
                zip(plan.graph, dask.get(plan.graph | held, list(plan.graph)), strict=True)
            )
            moves = {
                (source, site)
                for key, site in plan.sites.items()
                for source in plan.graph[key].dependencies
                if plan.sites.get(source, site) != site
            }
            totals["tasks"], totals["most"] = (
                len(plan.graph),
                max(Counter(plan.sites.values()).values()),
            )
            totals["bytes"] = sum(sizeof(parcels[source]) for source, _ in moves)
        return run(submission, meter)

    with (
        mock.patch.object(execution._Submission, "run_locally", run_and_count),
        mock.patch("scalefme.solvers.pcg.report_iteration", lambda n, _: finished.append(n)),
    ):
        model.fit(*data, **options)
    return totals


def one_relay_each(demands, _):
    """So that a worker gets just the halo rows that it needs."""
    return {int(worker): at for at, worker in enumerate(np.flatnonzero(demands))}


@main.command()
def traffic():
    """One PCG iteration on 1,000,000 rows and 10 classes."""
    with tempfile.TemporaryDirectory() as folder:
        group = zarr.open(write_manifold(f"{folder}/data.zarr", 1_000_000, 32), mode="r")
        X, y = group["X"][:], group["y"][:]
        graph, model = knn_graph(X), FME(mu=1e-3, gamma=1, max_iter=3)
        header("Partitions", "Workers", "Tasks", "On the busiest", "MB", "With no shared relay")
        for count, workers in ((8, 2), (16, 8), (256, 32)):
            sizes = {"partitions": count, "workers": workers, "iterations-at-once": 1}
            with dask.config.set({f"scalefme.{name}": n for name, n in sizes.items()}):
                cost = count_traffic(model, workers, X, y, graph=graph)
                with mock.patch("scalefme.solvers.sparse.halo._audiences", one_relay_each):
                    least = count_traffic(model, workers, X, y, graph=graph)
            row(
                count,
                workers,
                cost["tasks"],
                cost["most"],
                round(cost["bytes"] / 1e6),
                round(least["bytes"] / 1e6),
            )


@main.command()
@click.option("--rows", default=1_000_000, show_default=True)
def levels(rows):
    """The edges that multigrid's coarse levels hold, beside those of the graph."""
    resources, weights = Resources.available(), knn_graph(manifold(rows, 32)[0])._ordered.weights
    laplacian = GraphMatrix.partition(weights, resources.partition_bounds(rows, 10), laplacian=True)
    coarse, fine = (
        finest(laplacian, resources).coarse_edges(),
        sum(s.read()["S"].nnz for s in weights.shards),
    )
    header("Rows", "Edges", "Coarse edges, % of those")
    row(f"{rows:,}", f"{fine:,}", 100 * coarse / fine)


@main.command()
def search():
    """One cell on one core, by each search, and the one that method="auto" would take."""
    header("Features", "Rows", "All pairs", "pynndescent", "auto")
    settings = GraphSettings.checked(10, "euclidean", "mutual", None, "auto", 0)
    for width in (32, 784):
        for descent in (False, True):  # compiling is not timed
            with dask.config.set(num_workers=1):
                search_cell(manifold(2000, width)[0], 10, settings, descent, True)
        for n_rows in (2000, 20_000, 120_000):
            X = manifold(n_rows, width)[0]
            with dask.config.set(num_workers=1):
                seconds = [
                    timed(search_cell, X, 10, settings, descent, True)[0]
                    for descent in (False, True)
                ]
            # Among many such cells, so that importing pynndescent does not count.
            descent = SearchCosts.of(X, "auto", 10).by_descent(np.full(1000, n_rows), 1)[0]
            row(
                width,
                n_rows,
                *(f"{s:.2f}" for s in seconds),
                "pynndescent" if descent else "all pairs",
            )


def rate(n_bytes, function, *args):
    return n_bytes / 1e9 / min(timed(function, *args)[0] for _ in range(5))


@main.command()
def bandwidth():
    """One core's passes, against that core's rate of reading memory and files."""
    with tempfile.TemporaryDirectory() as folder:
        path = write_manifold(f"{folder}/data.zarr", 300_000, 784)
        X = zarr.open(path, mode="r")["X"][:]
        mean, W, V = (
            X.mean(axis=0, dtype=np.float64),
            np.ones((784, 10), np.float32),
            np.ones((len(X), 10), np.float32),
        )
        memory = rate(X.nbytes, X.max)
        header("Pass", "GB/s", "% of the raw rate")

        def report(name, speed, raw):
            row(name, speed, round(100 * speed / raw))

        report("Reading memory", memory, memory)
        report("X W, 10 columns", rate(X.nbytes, matmul.expand, X, mean, 2.0, W), memory)
        report(
            "X'V, 10 columns", rate(X.nbytes, matmul.reduce, X, mean, 2.0, V, np.float32), memory
        )
        rows = zarr.open(write_manifold(f"{folder}/tall.zarr", 1_000_000, 32), mode="r")["X"][:]
        S, x = (
            knn_graph(rows)._ordered.weights.read()["S"].astype(np.float32),
            np.ones((len(rows), 10), np.float32),
        )
        least = 8 * S.nnz + 4 * len(x) + 2 * x.nbytes
        speed = rate(least, combine, Edges.of(S), x)
        report("Graph product, each array once", speed, memory)
        report("Graph product, each edge's row of F", speed * (least + 40 * S.nnz) / least, memory)
        files = list(Path(path, "X/c").rglob("0"))
        raw = rate(X.nbytes, lambda: [len(file.read_bytes()) for file in files if file.is_file()])
        shards = open_source(path).shards(Resources.available()).shards
        report("Reading the chunk files", raw, raw)
        report(
            "X W from zarr",
            rate(X.nbytes, lambda: [matmul.expand(X, mean, 2.0, W) for _, X in matrices(shards)]),
            raw,
        )


if __name__ == "__main__":
    main()
