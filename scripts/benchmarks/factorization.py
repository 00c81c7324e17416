"""Concept factorization: the paper's protocol, its plots, and speed."""

import tempfile
import warnings
from pathlib import Path

import click
import numpy as np
from sklearn import decomposition
from sklearn.cluster import KMeans

from scalefme import CCF, CF, LCF, NLCF, NMF, SLCF
from scalefme.evaluation import clustering_accuracy, nmi
from scripts.benchmarks.common import header, row, timed
from scripts.benchmarks.generate import write_positive_manifold
from scripts.benchmarks.watching import fit_on_workers
from scripts.datasets import draw_labels, load

ROWS_A_CLASS = {"coil20": 72, "yaleb": 50, "mnist5k": 100}
AS_PUBLISHED = {"solver": "mu", "init": "random", "max_iter": 200, "tol": 0}
PAPERS = {kind.__name__: kind for kind in (NMF, NLCF, CF, LCF, CCF, SLCF)}


@click.group()
def main():
    """Rows are scaled to length 1."""
    warnings.filterwarnings("ignore", "alpha=")  # the sweep goes that far on purpose


def unit_rows(X):
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32)


def draw(name, data, n_classes, seed, share=0.2):
    """Rows of random classes, y with this `share` of each labelled, and the true classes."""
    (X, truth), rng = data, np.random.default_rng([n_classes, seed])
    classes = rng.choice(np.unique(truth), n_classes, replace=False)
    rows = np.array(
        [rng.permutation(np.flatnonzero(truth == c))[: ROWS_A_CLASS[name]] for c in classes]
    )
    y = np.where(np.arange(rows.shape[1]) < round(share * rows.shape[1]), truth[rows], -1)
    return unit_rows(X[rows.ravel()]), y.ravel(), truth[rows.ravel()]


def scores(clusters, y, truth):
    """AC and NMI on all rows, and on the unlabelled ones."""
    return [
        100 * score(truth[rows], clusters[rows])
        for rows in (slice(None), y < 0)
        for score in (clustering_accuracy, nmi)
    ]


def one_draw(X, y, truth, seed, published):
    k = len(np.unique(truth))
    options = {"n_components": k, "random_state": seed}
    models = {"k-means": KMeans(k, n_init=20, random_state=seed)}
    if published:
        models |= {name: kind(**options, **AS_PUBLISHED) for name, kind in PAPERS.items()}
    models["SLCF, defaults"] = SLCF(random_state=seed)
    found = {name: model.fit(X, y).labels_ for name, model in models.items()}
    classes = np.unique(truth)
    means = np.array([X[y == label].mean(axis=0) for label in classes])
    nearest = classes[(X @ means.T - (means**2).sum(axis=1) / 2).argmax(axis=1)]
    found["Nearest class mean"] = np.where(y < 0, nearest, y)
    return {name: scores(clusters, y, truth) for name, clusters in found.items()}


@main.command()
@click.argument("names", nargs=-1)
@click.option("--draws", default=20, show_default=True)
@click.option("--published/--defaults-only", default=True, help="Run the six published methods.")
def protocol(names, draws, published):
    """2 to 10 classes with a fifth labelled. Cells are AC / NMI."""
    for name in names or ROWS_A_CLASS:
        data = load(name)
        runs = [
            one_draw(*draw(name, data, count, seed), seed, published)
            for count in range(2, 11)
            for seed in range(draws)
        ]
        results = {method: np.array([run[method] for run in runs]) for method in runs[0]}
        best = results["SLCF" if published else "SLCF, defaults"]
        header(name, "All rows", "Unlabelled rows", "SLCF's lead in AC: all", "Unlabelled")
        for method, values in results.items():
            means, leads = values.mean(axis=0), (best - values)[:, ::2].T
            row(
                method,
                *("{:.1f} / {:.1f}".format(*pair) for pair in means.reshape(2, 2)),
                *(f"{d.mean():.1f} ± {d.std(ddof=1) / len(d) ** 0.5:.1f}" for d in leads),
            )


@main.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--draws", default=20, show_default=True)
def plots(folder, draws):
    """SLCF on five classes, by alpha, by the share of labels, and by passes over X."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 3.6), layout="constrained")
    by_alpha, by_share, by_pass = figure.subplots(1, 3)
    alphas, shares = np.logspace(-3, 4, 8), np.arange(1, 9) / 10
    for index, name in enumerate(ROWS_A_CLASS):
        data, style = load(name), {"color": f"C{index}"}

        def accuracy(share=0.2, name=name, data=data, **options):
            problems = (draw(name, data, 5, seed, share) for seed in range(draws))
            runs = [scores(SLCF(**options).fit(X, y).labels_, y, t) for X, y, t in problems]
            return np.mean(runs, axis=0)[2]

        by_alpha.semilogx(alphas, [accuracy(alpha=alpha) for alpha in alphas], label=name, **style)
        by_share.plot(100 * shares, [accuracy(share) for share in shares], **style)
        X, y, _ = draw(name, data, 5, 0)
        for solver, passes, line in (("cone", 1, "-"), ("mu", 2, "--")):
            history = SLCF(**AS_PUBLISHED | {"solver": solver}).fit(X, y).objective_ / len(X)
            label = None if index else solver
            by_pass.semilogx(passes * np.arange(1, 201), history, line, label=label, **style)
    by_alpha.set(xlabel="alpha", ylabel="AC on unlabelled rows, %")
    by_share.set(xlabel="Labelled rows, %", ylabel="AC on unlabelled rows, %")
    by_pass.set(xlabel="Passes over X", ylabel="Objective a row")
    by_alpha.legend()
    by_pass.legend()
    folder.mkdir(exist_ok=True)
    figure.savefig(folder / "factorization.png", dpi=80)


def time_to_reach(target, model, X, y=None):
    """The seconds of a whole fit that stops at the first iteration within `target`, if any does."""
    history = model.set_params(max_iter=300, tol=1e-8).fit(X, y).objective_
    if history[-1] > target:
        return np.inf, "never"
    n_iter = int(np.argmax(history <= target)) + 1
    return timed(model.set_params(max_iter=n_iter, tol=0).fit, X, y)[0], n_iter


@main.command()
def speed():
    """Fashion-MNIST with 10 components. Our times include the k-means readout."""
    pixels, truth = load("fashion")
    X, y = unit_rows(pixels), draw_labels(truth, 1400, 0)
    warnings.filterwarnings("ignore", "The factorization stopped|Maximum number")
    SLCF(max_iter=2).fit(X, y)
    header("Goal", "Seconds", "Iterations", "Ours: seconds", "Iterations", "Times as fast")
    seconds, slow = timed(SLCF(**AS_PUBLISHED).fit, X, y)
    ours, n_iter = time_to_reach(slow.objective_[-1], SLCF(init="random"), X, y)
    row("SLCF by multiplicative updates", seconds, 200, ours, n_iter, seconds / ours)
    for solver in ("cd", "mu"):
        seconds, peer = timed(decomposition.NMF(10, solver=solver, random_state=0).fit, X)
        error = ((X - peer.transform(X) @ peer.components_) ** 2).sum(dtype=np.float64)
        # Another start may end in another local minimum.
        for seed in range(5):
            ours, n_iter = time_to_reach(error, NMF(n_components=10, random_state=seed), X)
            goal = f"scikit-learn's NMF, {solver}; our start {seed}"
            row(goal, seconds, peer.n_iter_, ours, n_iter, seconds / ours)


@main.command()
def growth():
    """Seconds an iteration of SLCF, on a generated manifold of 784 features."""
    header("Rows", "Workers", "Fit", "An iteration")
    with tempfile.TemporaryDirectory() as folder:
        sizes = (20_000, 100_000, 400_000)
        data = {n: write_positive_manifold(f"{folder}/{n}.zarr", n, 784) for n in sizes}
        for n_rows, n_workers in ((100_000, 2), (400_000, 2), (400_000, 1)):
            model = SLCF(max_iter=20, tol=0)
            seconds, _, _ = fit_on_workers(model, n_workers, data[n_rows], data[20_000])
            row(f"{n_rows:,}", n_workers, seconds, f"{model._seconds['solve'] / 21:.3f}")


if __name__ == "__main__":
    main()
