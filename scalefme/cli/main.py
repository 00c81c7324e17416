"""The entry point. A user's mistake gives one line and exit status 2, and a bug its traceback."""

import atexit
import errno
import sys
import warnings
from functools import partial

import click

import scalefme
from scalefme.cli import compute_commands, file_commands, labelling_commands
from scalefme.cli.failures import ClusterFailure, with_flags
from scalefme.cli.flags import LazyGroup
from scalefme.cli.forking import start_fork_server
from scalefme.cli.stopping import freeze_gc, stoppable
from scalefme.errors import ScalefmeError

# As s3fs reports throttling and a server's own errors. The same command may then succeed.
_PASSING_FAULTS = {errno.EBUSY, errno.ETIMEDOUT, getattr(errno, "EREMOTEIO", errno.EIO)}
_METHODS = {
    "fme": ("FME", "Label every row from a few labels. Tunes itself."),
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
        command: (summary, partial(compute_commands.fit_command, name))
        for command, (name, summary) in _METHODS.items()
    },
)


@click.group(
    cls=LazyGroup,
    commands=[
        compute_commands.demo,
        fit,
        compute_commands.convert,
        file_commands.export,
        file_commands.report,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
    lazy={
        "graph": ("Build the k-NN graph of DATA, for many fits.", compute_commands.graph_command),
        "label": (
            "Label DATA on a page in your browser. With no DATA, a demo.",
            labelling_commands.label_command,
        ),
        "suggest": ("Write a sheet of the rows to label next.", labelling_commands.suggest_command),
        "predict": (
            "Label new rows, as .csv, .tsv, .parquet or .zarr.",
            partial(compute_commands.apply_command, "predict"),
        ),
        "transform": (
            "Embed new rows, as .csv, .tsv, .parquet or .zarr.",
            partial(compute_commands.apply_command, "transform"),
        ),
    },
)
@click.version_option(scalefme.__version__)
def cli() -> None:
    """Learn labels and embeddings from few labels and much data.

    DATA is a path or URL: CSV, TSV, Parquet, AnnData (.h5ad or zarr), .npy, .npz, zarr, or a
    folder of pictures.
    """


def _one_line(kind: str, message: object) -> None:
    click.echo(f"{kind}: {with_flags(message)}", err=True)


def main() -> None:
    atexit.register(freeze_gc)  # the last collection takes a third of a second
    warnings.showwarning = lambda message, *_, **__: _one_line("Warning", message)
    try:
        with stoppable():
            # Before the flags are parsed, since that needs the slow imports.
            if any(arg.partition("=")[0] == "--workers" for arg in sys.argv):
                start_fork_server()
            cli(prog_name="scalefme", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        click.echo(f"Error: {' '.join(error.format_message().split())}", err=True)
        sys.exit(2)
    except (ScalefmeError, OSError) as error:
        # An OSError that is not ours comes from the system, as when the disk is full.
        _one_line("Error", error)
        sys.exit(1 if getattr(error, "errno", None) in _PASSING_FAULTS else 2)
    except ClusterFailure as error:
        _one_line("Error", error)
        sys.exit(1)
    except (click.Abort, KeyboardInterrupt):
        _one_line("Stopped", "with --workdir, the same command resumes.")
        sys.exit(130)
