"""Jobs that are stopped, and run again with the same workdir."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest

from scalefme import FME, FMEU, NMF, SLCF, SPDReduction, load
from scalefme.engine import progress
from scalefme.engine.job import digest
from tests.oracles import assert_close
from tests.samples import sheet, store
from tests.spd.oracles import covariances

X = sheet(3000)
y = np.where(np.arange(3000) < 20, X[:, 0] > np.median(X[:, 0]), -1)
SIZES = {"DASK_SCALEFME__CHECKPOINT_ITERATIONS": "2", "DASK_SCALEFME__PARTITIONS": "4"}


@pytest.fixture
def start(tmp_path, ctrl_c_works):
    """Start the same command, in a process group of its own."""
    store(tmp_path / "data.zarr", 500, X=X, y=y)
    (tmp_path / "work").mkdir()
    (tmp_path / "work/mine.txt").write_text("not scalefme's")
    line, started = "-m scalefme fit fme data.zarr -o result.zarr --workdir work --tol 1e-11", []

    def start(*where):
        command = [sys.executable, *line.split(), *where]
        options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        started.append(psutil.Popen(command, cwd=tmp_path, env=os.environ | SIZES, **options))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def wait_for_a_checkpoint(process, folder):
    indexes = "work/scalefme-scratch/*/finished.json"
    while not any("solve-" in index.read_text() for index in folder.glob(indexes)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


@pytest.mark.parametrize("victim", ["client", "cluster", "ctrl-c"])
def test_the_same_command_resumes(start, tmp_path, two_workers, victim):
    where = (
        ["--scheduler", two_workers.scheduler_address] if victim == "client" else ["--workers", "2"]
    )
    process = start(*where)
    wait_for_a_checkpoint(process, tmp_path)
    children = process.children(recursive=True)
    os.killpg(process.pid, signal.SIGINT if victim == "ctrl-c" else signal.SIGKILL)
    _, log = process.communicate(timeout=60)
    if victim == "ctrl-c":
        assert process.returncode == 130
        assert "Traceback" not in log
        _, alive = psutil.wait_procs(children, timeout=5)
        assert len(children) >= 2
        assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
    assert not (tmp_path / "result.zarr").exists()
    _, log = start(*where).communicate(timeout=300)
    assert "neighbors: resumed from the workdir" in log
    assert "solve: resumed from the workdir at iteration" in log
    assert "graph: search" not in log
    assert_close(load(tmp_path / "result.zarr").embedding_, FME(tol=1e-11).fit(X, y).embedding_)
    assert [path.name for path in (tmp_path / "work").iterdir()] == ["mine.txt"]


def interrupt(model, monkeypatch, *args):
    def stop(_, iteration, residual):
        if iteration >= 5:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(progress.Meter, "iterated", stop)
        model.fit(*args)


@pytest.mark.parametrize("model", [FME, FMEU])
@pytest.mark.parametrize("partitions", [2, 3])
def test_a_fit_resumes_even_on_another_layout(
    tmp_path, monkeypatch, caplog, configure, model, partitions
):
    configure(checkpoint_iterations=2, partitions=2, cell_rows=1000)
    interrupt(model(tol=1e-9, workdir=tmp_path), monkeypatch, X, y)
    configure(partitions=partitions)
    resumed = model(tol=1e-9, workdir=tmp_path).fit(X, y)
    saved = 3 if model is FME else 4  # PCG saves between its batches, which end at 1, 3 and 9
    assert (f"at iteration {saved}" in caplog.text) == (partitions == 2)
    assert_close(resumed.embedding_, model(tol=1e-9).fit(X, y).embedding_)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (SLCF(graph_weight=1, max_iter=12, tol=0), (X, y)),
        (SLCF(kernel="rbf", n_landmarks=30, max_iter=12, tol=0), (X, y)),
        (NMF(solver="mu", max_iter=12, tol=0), (X + 1,)),
        (SPDReduction(n_components=2, tol=1e-9), covariances(120)),
        (SPDReduction(n_components=3, solver="cg", tol=1e-9), covariances(120)[:1]),
    ],
    ids=["graph", "kernel", "nmf", "spd", "spd unsupervised"],
)
def test_the_other_families_resume(tmp_path, monkeypatch, caplog, configure, model, data):
    configure(checkpoint_iterations=2, partitions=2)
    expected, history = model.fit(*data).embedding_, model.objective_
    interrupt(model.set_params(workdir=tmp_path), monkeypatch, *data)
    assert_close(model.fit(*data).embedding_, expected, 1e-9)
    assert_close(model.objective_, history, 1e-9)
    assert "solve: resumed from the workdir at iteration" in caplog.text
    assert not list(tmp_path.iterdir())


CHANGES = {
    "one value": ({}, np.where(np.arange(X.size).reshape(X.shape) == 12345, 0.5, X), y),
    "the order": ({}, X[::-1], y),
    "one label": ({}, X, np.where(np.arange(3000) == 999, 1, y)),
    "a parameter": ({"mu": 1.0}, X, y),
    "the graph": ({"n_neighbors": 9}, X, y),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_stale_stage_is_never_reused(tmp_path, monkeypatch, caplog, configure, change):
    configure(checkpoint_iterations=2)
    interrupt(FME(tol=1e-9, workdir=tmp_path), monkeypatch, X, y)
    parameters, *data = CHANGES[change]
    model = FME(tol=1e-9, workdir=tmp_path, **parameters).fit(*data)
    assert "resumed" not in caplog.text
    assert_close(model.embedding_, FME(tol=1e-9, **parameters).fit(*data).embedding_)


def first(work, pattern):
    return next(work.glob(f"scalefme-scratch/*/{pattern}"))


DAMAGES = {
    "moved": lambda work: work.rename(work.with_name("moved")),
    "a file deleted": lambda work: first(work, "neighbors/*").unlink(),
    "a file cut short": lambda work: first(work, "weights/*").write_bytes(b""),
    "a marker emptied": lambda work: first(work, "weights.json").write_bytes(b""),
    "a marker deleted": lambda work: first(work, "cells.json").unlink(),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_workdir_starts_again(tmp_path, monkeypatch, caplog, configure, damage):
    configure(checkpoint_iterations=2)
    interrupt(FME(tol=1e-9, workdir=tmp_path / "work"), monkeypatch, X, y)
    DAMAGES[damage](tmp_path / "work")
    model = FME(tol=1e-9, workdir=next(tmp_path.iterdir())).fit(X, y)
    log = caplog.text
    assert "starting again" in log
    assert "resumed" not in log
    assert_close(model.embedding_, FME(tol=1e-9).fit(X, y).embedding_)


@pytest.mark.parametrize("wrap", [pd.Series, np.array, lambda values: [np.array(values)]])
def test_a_small_change_deep_in_a_long_parameter_makes_another_job(wrap):
    values = np.ones(5000)
    changed = np.where(np.arange(5000) == 2500, 1 + 1e-12, values)
    assert digest(wrap(values)) == digest(wrap(values)) != digest(wrap(changed))


def test_lazy_results_stay_in_the_workdir_and_scratch_does_not(tmp_path):
    labels = (
        FME(workdir=tmp_path / "work").fit(store(tmp_path / "data.zarr", 500, X=X, y=y)).labels_
    )
    assert [path.name for path in (tmp_path / "work").iterdir()] == ["scalefme-results"]
    np.testing.assert_array_equal(labels, FME().fit(X, y).labels_)


def test_another_build_does_not_resume(tmp_path, monkeypatch, caplog, configure):
    configure(checkpoint_iterations=2)
    interrupt(FME(tol=1e-9, workdir=tmp_path), monkeypatch, X, y)
    monkeypatch.setattr("scalefme.engine.job.BUILD_ID", "0.1.0+other")
    FME(tol=1e-9, workdir=tmp_path).fit(X, y)
    assert "resumed" not in caplog.text
