"""The entry point. A mistake or a machine's failure gives one line, and a bug its traceback."""

import atexit
import sys
import warnings
from functools import partial

import click

import scalefme
from scalefme.cli.commands import auditing, fitting, labelling, new_rows, results
from scalefme.cli.failures import BAD_INPUT, STOPPED, ClusterFailure, exit_status, with_flags
from scalefme.cli.flags import LazyGroup
from scalefme.cli.forking import start_fork_server
from scalefme.cli.stopping import freeze_gc, stoppable
from scalefme.cli.summaries import forget_warnings, show_warning
from scalefme.errors import ScalefmeError

_METHODS = {
    "fme": ("FME", "Label every row from a few labels. Tunes itself."),
    "multilabel": ("MultiLabelFME", "The same, with any number of labels a row."),
    "regression": ("FMERegressor", "A number and an interval for every row, from a few."),
    "fmeu": ("FMEU", "Embed the rows without labels."),
    "lgc": ("LGC", "Local and global consistency."),
    "gfhf": ("GFHF", "Gaussian fields and harmonic functions."),
    "laprls": ("LapRLS", "Linear Laplacian regularised least squares."),
    "sda": ("SDA", "Semi-supervised discriminant analysis."),
    "lpp": ("LPP", "Locality preserving projections."),
    "spectral-regression": ("SpectralRegression", "A direct embedding, then ridge regression."),
    "graph-embedding": ("GraphEmbedding", "Laplacian eigenmaps, LLE, Isomap, PCA or LDA."),
    "slcf": ("SLCF", "Sparse codes and clusters, guided by a few labels."),
    "ccf": ("CCF", "Concept factorization with labels."),
    "lcf": ("LCF", "Concept factorization with local coordinates."),
    "cf": ("CF", "Concept factorization."),
    "lccf": ("LCCF", "Concept factorization with a graph."),
    "nmf": ("NMF", "Non-negative matrix factorization."),
    "nlcf": ("NLCF", "NMF with local coordinates."),
    "spd": ("SPDReduction", "Make covariance matrices small."),
}

fit = LazyGroup(
    "fit",
    help="Fit a method to DATA, and save the result.",
    lazy={
        command: (summary, partial(fitting.fit_command, name))
        for command, (name, summary) in _METHODS.items()
    },
)


@click.group(
    cls=LazyGroup,
    commands=[
        fitting.demo,
        fit,
        fitting.convert,
        auditing.audit,
        auditing.certify,
        results.export,
        results.report,
        new_rows.predict,
        new_rows.transform,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
    lazy={
        "graph": ("Build the k-NN graph of DATA, for many fits.", fitting.graph_command),
        "label": (
            "Label DATA on a page in your browser. With no DATA, a demo.",
            labelling.label_command,
        ),
        "suggest": ("Write a sheet of the rows to label next.", labelling.suggest_command),
    },
)
@click.version_option(scalefme.__version__)
def cli() -> None:
    """Learn labels and embeddings from few labels and much data.

    DATA is a path or URL: CSV, TSV, text, a workbook, JSON Lines, JSON, Parquet, AnnData (.h5ad or
    zarr), .npy, .npz, zarr, or a folder of pictures.
    """


def _one_line(kind: str, message: object) -> None:
    click.echo(f"{kind}: {with_flags(message)}", err=True)


def main() -> None:
    atexit.register(freeze_gc)  # the last collection takes a third of a second
    forget_warnings()
    warnings.showwarning = show_warning
    try:
        with stoppable():
            # Before the flags are parsed, since that needs the slow imports.
            if any(arg.partition("=")[0] == "--workers" for arg in sys.argv):
                start_fork_server()
            cli(prog_name="scalefme", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(BAD_INPUT)
    except click.ClickException as error:
        click.echo(f"Error: {' '.join(error.format_message().split())}", err=True)
        sys.exit(BAD_INPUT)
    except (ScalefmeError, OSError, ClusterFailure, MemoryError) as error:
        _one_line("Error", f"Out of memory. {error}" if isinstance(error, MemoryError) else error)
        sys.exit(exit_status(error))
    except (click.Abort, KeyboardInterrupt):
        _one_line("Stopped", "with --workdir, the same command resumes.")
        sys.exit(STOPPED)
