"""The commands that compute, here or on a cluster."""

import inspect
import math
from dataclasses import replace
from typing import Any

import click
from click.core import ParameterSource

import scalefme
from scalefme.cli.data_options import (
    DataArgument,
    classes_option,
    data_argument,
    knowledge_of,
    knowledge_options,
    labels_option,
)
from scalefme.cli.flags import flags_of
from scalefme.cli.paths import check_paths, output_option, overwrite_option
from scalefme.cli.running import Run, cluster_options
from scalefme.errors import InputError

_UNSUPERVISED = {"FMEU", "LPP", "SpectralRegression", "CF", "LCF", "LCCF", "NMF", "NLCF"}
_KNOWLEDGE: dict[str, Any] = {"FME": knowledge_options, "MultiLabelFME": classes_option}


def graph_command() -> click.Command:
    @click.command(params=flags_of(scalefme.knn_graph))
    @data_argument
    @output_option
    @overwrite_option
    @click.option(
        "--extend",
        metavar="GRAPH",
        help="The graph of DATA's first rows, whose parameters then hold.",
    )
    @cluster_options
    def graph(
        run: Run,
        data: DataArgument,
        output: str,
        overwrite: bool,
        extend: str | None,
        **parameters: Any,
    ) -> dict:
        from scalefme.graph.graph import load_graph

        source_of = click.get_current_context().get_parameter_source
        if extend and (given := [n for n in parameters if source_of(n) != ParameterSource.DEFAULT]):
            raise InputError(
                f"--extend keeps the graph's parameters: leave out --{given[0].replace('_', '-')}."
            )
        check_paths(run.workdir, output, overwrite, data.path, extend)
        dataset = data.open(run.quiet)
        with run.started(output):
            if extend:
                built = load_graph(extend).extend(dataset, **run.parameters)
            else:
                built = scalefme.knn_graph(dataset, **parameters, **run.parameters)
            built.save(output, overwrite=overwrite)
        message = f"Wrote {output}, with recall {built.recall:.3f}."
        return {"message": message, "output": output, "recall": built.recall}

    return graph


def _finite(values: dict[str, object]) -> dict[str, object]:
    return {
        name: value.item() if hasattr(value, "item") else value
        for name, value in values.items()
        if isinstance(value, int | float) and math.isfinite(value)
    }


def _summary(model: Any) -> dict[str, Any]:
    fitted = {name[:-1]: value for name, value in vars(model).items() if name.endswith("_")}
    summary = _finite(fitted)
    summary |= {
        name: fitted[name].tolist() for name in ("classes", "eigenvalues") if name in fitted
    }
    kept = (
        "accuracy_interval",
        "f1_interval",
        "error_interval",
        "advice",
        "source_weights",
        "unit",
    )
    summary |= {name: fitted[name] for name in kept if name in fitted}
    if "baselines" in fitted:
        summary["baselines"] = _finite(fitted["baselines"])
        summary["hints"] = {name: _finite(own) for name, own in fitted["hints"].items()}
    return summary | {"n_rows": model._per_row["embedding"].shape[0], "seconds": model._seconds}


def _account(summary: dict[str, Any]) -> str:
    """How good a classifier's labels are, and what would make that surer."""
    low, high = summary["accuracy_interval"]
    lines = [f"Likely {low:.0%} to {high:.0%} of the unlabelled rows are right (a 90% interval)."]
    if high - low == 1:
        lines.clear()
    for name, own in summary["hints"].items():
        accuracy = f", about {own['accuracy']:.0%} of them right" if "accuracy" in own else ""
        lines.append(
            f"{name}: hints on {own['coverage']:.0%} of the rows{accuracy}. The fit agrees with "
            f"{own['agreement']:.0%}."
        )
    if "loo_accuracy" in summary:
        others = ", ".join(f"{name} {share:.0%}" for name, share in summary["baselines"].items())
        lines.append(f"Leave-one-out accuracy {summary['loo_accuracy']:.1%}; {others}.")
    return "".join(f"{line}\n" for line in lines + summary["advice"])


def fit_command(name: str) -> click.Command:
    from scalefme.io.opening import LabelFiles

    kind = getattr(scalefme, name)
    takes_graph = "graph" in inspect.signature(kind.fit).parameters

    @click.command(params=flags_of(kind))
    @data_argument
    @output_option
    @overwrite_option
    @labels_option
    @(_KNOWLEDGE.get(name, lambda command: command))
    @click.option(
        "--graph",
        metavar="PATH",
        hidden=not takes_graph,
        help="One that `scalefme graph` wrote, or obsp/NAME in AnnData.",
    )
    @cluster_options
    def fit(
        run: Run,
        data: DataArgument,
        output: str,
        overwrite: bool,
        labels: tuple[str, ...],
        graph: str | None,
        classes: str | None = None,
        hints: tuple[str, ...] = (),
        **parameters: Any,
    ) -> dict:
        if labels and name in _UNSUPERVISED:
            raise InputError(f"{name} uses no labels: leave out --labels.")
        if graph and not takes_graph:
            raise InputError(f"{name} finds its own neighbours: leave out --graph.")
        if output.lower().endswith(
            (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet", ".h5ad", ".html")
        ):
            raise InputError(
                "A fit is saved as zarr. Then run `scalefme export` or `report` on that."
            )
        entry, graph = (graph, None) if graph and graph.startswith("obsp/") else (None, graph)
        check_paths(run.workdir, output, overwrite, data.path, *labels, graph, classes, *hints)
        dataset = data.open(run.quiet, graph=entry)
        with run.started(output):
            y = LabelFiles(labels) if labels else None
            inputs = (dataset, y, graph) if takes_graph else (dataset, y)
            model = kind(**parameters, **run.parameters).fit(
                *inputs, **knowledge_of(classes, hints)
            )
            model.save(output, overwrite=overwrite)
        summary = _summary(model)
        message = f"Wrote {output}: {name} on {summary['n_rows']:,} rows."
        if "accuracy_interval" in summary:
            message = _account(summary) + message
        elif hasattr(model, "_account"):
            message = f"{model._account()}\n{message}"
        return {"message": message, "output": output, "method": name} | summary

    return fit


def _write_example(path: str, X: Any, labels: dict[int, int]) -> None:
    import numpy as np

    from scalefme.io.export.result_files import check_format, write_results

    if check_format(path) == "zarr":
        raise InputError("The example is a table: its name must not end in .zarr.")
    y = np.array([labels.get(row, -1) for row in range(len(X))])
    write_results(path, {"labels": y, "pixel": X.astype(np.uint8)}, overwrite=False)


@click.command()
@click.option("-o", "--output", metavar="PATH", help="Write its data too, as an example table.")
@cluster_options
def demo(run: Run, output: str | None) -> dict:
    """Label scikit-learn's digits from 3 labels a class."""
    import numpy as np
    from sklearn.datasets import load_digits

    X, truth = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    known = np.concatenate(
        [rng.choice(np.flatnonzero(truth == digit), 3, replace=False) for digit in range(10)]
    )
    labels = {row: truth[row] for row in known.tolist()}
    if output:
        _write_example(output, X, labels)
    with run.started():
        model = scalefme.FME(**run.parameters).fit(X, labels)
    accuracy = float(np.delete(model.labels_ == truth, known).mean())
    message = (
        f"Digits, {len(known)} of {len(X):,} rows labelled: accuracy {accuracy:.1%} on the others."
    )
    return {"message": message, "accuracy": accuracy} | _summary(model)


@click.command()
@data_argument
@click.argument("more", nargs=-1, metavar="[MORE]...")
@output_option
@overwrite_option
@click.option("--graph", metavar="NAME", help="An entry of AnnData's obsp, to keep with the rows.")
@click.option(
    "--prepare", default="auto", help="As for fit, but auto only encodes text and pictures."
)
@click.option("--encoder", help="For those: a model's name or folder, or tfidf.")
@cluster_options
def convert(
    run: Run,
    data: DataArgument,
    more: tuple[str, ...],
    output: str,
    overwrite: bool,
    graph: str | None,
    prepare: str,
    encoder: str | None,
) -> dict:
    """Write DATA, followed by MORE, as zarr: it reads fastest, and needs no more encoding."""
    from scalefme.engine.job import RunOptions
    from scalefme.io.readers.options import ReadOptions
    from scalefme.prepare.converting import convert_datasets
    from scalefme.prepare.recipe import Request

    if not output.rstrip("/").lower().endswith(".zarr"):
        raise InputError(f"The output must end in .zarr; got {output}.")
    request = Request.checked(prepare, encoder)
    check_paths(run.workdir, output, overwrite, data.path, *more)
    datasets = [data.open(True, graph=graph)]
    alike = ReadOptions(fitted_schema=datasets[0]._source.raw.schema)  # in the first one's units
    datasets += [replace(data, path=path).open(True, alike, graph) for path in more]
    with run.started(output):
        done = convert_datasets(datasets, request, RunOptions(**run.parameters), output, overwrite)
    summary = {"output": output, "shape": done.shape, "n_rows": len(done)} | done._source.origin
    return {"message": f"Wrote {output}: {done._summary()}."} | summary
