import shlex
import sys
import warnings

import dask
import numpy as np
import pytest
from distributed import Client
from hypothesis import HealthCheck, settings
from scipy import sparse

from scalefme.cli.local_workers import local_cluster
from scalefme.cli.main import main
from scalefme.kernels.csr import Edges, combine

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def two_workers():
    with local_cluster(2, "4GB") as cluster:
        yield cluster


@pytest.fixture
def client(two_workers):
    with Client(two_workers) as client:
        yield client


@pytest.fixture(params=["threads", "cluster"])
def anywhere(request):
    """Run the test on local threads, and again on two worker processes."""
    if request.param == "cluster":
        request.getfixturevalue("client")


@pytest.fixture
def configure():
    """Override the engine's sizes, so that small data takes the paths of large data."""
    overrides = []

    def apply(**values):
        names = {f"scalefme.{name.replace('_', '-')}": value for name, value in values.items()}
        overrides.append(dask.config.set(names))

    yield apply
    for override in reversed(overrides):
        override.__exit__(None, None, None)


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line in a temporary folder. Gives stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    for for_the_whole_process in (
        "signal.signal",
        "gc.freeze",
        "scalefme.cli.main.start_fork_server",
    ):
        monkeypatch.setattr(for_the_whole_process, lambda *_: None)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["scalefme", *shlex.split(line)])
        try:
            with warnings.catch_warnings():  # which the command redirects
                main()
            ended = 0
        except SystemExit as stop:
            ended = stop.code
        captured = capsys.readouterr()
        assert ended == status, captured.err
        return captured

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "faults" or "nndescent" in item.name:
            item.add_marker("slow")


def pytest_sessionstart():
    """Once a kernel is cached, small jobs use kernels too, in whatever order the tests run."""
    combine(Edges.of(sparse.eye_array(1, format="csr", dtype=np.float32)), np.ones((1, 1)))
