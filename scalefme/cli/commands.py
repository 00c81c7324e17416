"""What each command does."""

import inspect
import math
import os
from typing import Any

import click

import scalefme
from scalefme.cli.cluster import Run, cluster_options
from scalefme.cli.flags import flags_of

_UNSUPERVISED = {"FMEU", "LPP", "SpectralRegression", "CF", "LCF", "LCCF", "NMF", "NLCF"}
_output = click.option("-o", "--output", required=True, metavar="PATH", help="Where to write.")
_overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing output.")


def _check_paths(run: Run, output: str, overwrite: bool, *inputs: str | None) -> None:
    """Find mistakes before a cluster is started."""
    from scalefme.data.zarr_reading import open_store
    from scalefme.data.zarr_writing import check_output
    from scalefme.engine.scratch import absolute_url

    def replaced(path: str) -> bool:
        inner, outer = (os.path.realpath(absolute_url(name)) for name in (path, output))
        return f"{inner}/".startswith(f"{outer}/")

    for path in filter(None, inputs):
        open_store(path)
        if replaced(path):
            raise ValueError(f"The output {output} would replace the input {path}.")
    if run.workdir and replaced(run.workdir):
        raise ValueError(f"The workdir {run.workdir} must be outside the output {output}.")
    check_output(output, overwrite)


def graph_command() -> click.Command:
    @click.command(params=flags_of(scalefme.knn_graph))
    @click.argument("data")
    @_output
    @_overwrite
    @cluster_options
    def graph(run: Run, data: str, output: str, overwrite: bool, **parameters: Any) -> dict:
        _check_paths(run, output, overwrite, data)
        with run.started():
            built = scalefme.knn_graph(data, **parameters, **run.parameters)
            built.save(output, overwrite=overwrite)
        message = f"Wrote {output}, with recall {built.recall:.3f}."
        return {"message": message, "output": output, "recall": built.recall}

    return graph


def _summary(model: Any) -> dict[str, Any]:
    fitted = {name[:-1]: value for name, value in vars(model).items() if name.endswith("_")}
    summary = {
        name: value.item() if hasattr(value, "item") else value
        for name, value in fitted.items()
        if isinstance(value, int | float) and math.isfinite(value)
    }
    arrays = {name: fitted[name].tolist() for name in ("classes", "eigenvalues") if name in fitted}
    return (
        summary
        | arrays
        | {"n_rows": model._per_row["embedding"].shape[0], "seconds": model._seconds}
    )


def fit_command(name: str) -> click.Command:
    kind = getattr(scalefme, name)
    takes_graph = "graph" in inspect.signature(kind.fit).parameters

    @click.command(params=flags_of(kind))
    @click.argument("data")
    @_output
    @_overwrite
    @click.option("--labels", metavar="PATH", help="A zarr array of labels, if DATA holds no y.")
    @click.option(
        "--graph", metavar="PATH", hidden=not takes_graph, help="One that `scalefme graph` wrote."
    )
    @cluster_options
    def fit(
        run: Run,
        data: str,
        output: str,
        overwrite: bool,
        labels: str | None,
        graph: str | None,
        **parameters: Any,
    ) -> dict:
        if labels and name in _UNSUPERVISED:
            raise ValueError(f"{name} uses no labels: leave out --labels.")
        if graph and not takes_graph:
            raise ValueError(f"{name} finds its own neighbours: leave out --graph.")
        if output.lower().endswith(".csv"):
            raise ValueError(
                "A fit is saved as zarr. For a CSV file, run `scalefme predict` on that."
            )
        _check_paths(run, output, overwrite, data, labels, graph)
        with run.started():
            inputs = (data, labels, graph) if takes_graph else (data, labels)
            model = kind(**parameters, **run.parameters).fit(*inputs)
            model.save(output, overwrite=overwrite)
        summary = _summary(model)
        message = f"Wrote {output}: {name} on {summary['n_rows']:,} rows."
        if "loo_accuracy" in summary:
            message += f" Leave-one-out accuracy {summary['loo_accuracy']:.1%}."
        return {"message": message, "output": output, "method": name} | summary

    return fit


def apply_command(action: str) -> click.Command:
    """`predict` or `transform`."""

    @click.command(name=action)
    @click.argument("model_path", metavar="RESULT")
    @click.argument("data")
    @_output
    @_overwrite
    @cluster_options
    def apply(run: Run, model_path: str, data: str, output: str, overwrite: bool) -> dict:
        from scalefme.data.exports import check_format, write_results
        from scalefme.data.model_file import load_model

        check_format(output)
        _check_paths(run, output, overwrite, model_path, data)
        model = load_model(model_path).set_params(**run.parameters)
        if not hasattr(model, action):
            other = "an embedding: use transform" if action == "predict" else "which only predicts"
            raise ValueError(f"{model_path} holds {type(model).__name__}, {other}.")
        with run.started():
            results = model._predictions(data) if action == "predict" else model._embeddings(data)
            write_results(output, results, overwrite)
        n_rows = next(iter(results.values())).shape[0]
        return {"message": f"Wrote {output}: {n_rows:,} rows.", "output": output, "n_rows": n_rows}

    return apply


@click.command()
@cluster_options
def demo(run: Run) -> dict:
    """Label scikit-learn's digits from 3 labels a class."""
    import numpy as np
    from sklearn.datasets import load_digits

    X, truth = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    known = np.concatenate(
        [rng.choice(np.flatnonzero(truth == digit), 3, replace=False) for digit in range(10)]
    )
    with run.started():
        model = scalefme.FME(**run.parameters).fit(X, {row: truth[row] for row in known})
    accuracy = float(np.delete(model.labels_ == truth, known).mean())
    message = (
        f"Digits, {len(known)} of {len(X):,} rows labelled: accuracy {accuracy:.1%} on the others."
    )
    return {"message": message, "accuracy": accuracy} | _summary(model)
