"""Real processes that collide, are killed, or run out of room, and leave the user's data whole."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from scalefme import FME
from tests.files.tables import annotated, frame
from tests.files.test_round_trip import read_anndata, save
from tests.processes import call

EXPORT = (
    "import sys; from scalefme.cli.main import main; sys.argv[1:] = 'export {}'.split(); main()"
)
# Kills a fork before its n-th change of a file, for each n in turn, and keeps what that left.
KILLS = """
import os, shutil, sys, itertools, anndata, scalefme
from scalefme.io.export.into_anndata import write_back
def export(count):
    left = itertools.count(count, -1)
    events = ("os.rename", "os.remove", "os.rmdir", "ctypes.dlopen")
    sys.addaudithook(lambda event, _: event in events and not next(left) and os._exit(9))
    write_back(f"{count}-3.zarr", scalefme.load("result.zarr"), "scalefme", True)
    os._exit(0)
for count in itertools.count(0, 7):
    shutil.copytree("3.zarr", f"{count}-3.zarr")
    if not (os.wait()[1] if os.fork() else export(count)):
        break
"""


@pytest.fixture
def fitted(command):
    frame().to_csv("data.csv", index=False)
    command("fit fme data.csv -o result.zarr")
    return command


@pytest.mark.parametrize("path", ["cells.h5ad", "3.zarr"])
def test_exports_at_once_keep_each_others_columns(fitted, path):
    save(annotated(), path)
    lines = (EXPORT.format(f"result.zarr --into {path} --key {key}") for key in "abc")
    processes = [subprocess.Popen([sys.executable, "-c", line]) for line in lines]
    assert [process.wait() for process in processes] == [0] * 3
    assert {"a_label", "b_label", "c_label", "kind"} <= set(read_anndata(path).obs)
    assert not list(Path().glob("*scalefme*"))


def test_a_killed_export_leaves_the_old_content_or_the_new(fitted):
    save(annotated(), "3.zarr")
    FME().fit("data.csv", {"007": "a", "014": "b"}).save("old.zarr")
    fitted("export old.zarr --into 3.zarr")
    call(sys.executable, "-c", KILLS)
    found = [read_anndata(str(path)) for path in Path().glob("*-3.zarr")]
    states = {(d.obs["scalefme_label"].nunique(), d.obsm["X_scalefme"].shape[1]) for d in found}
    assert len(found) > 3 and states == {(2, 2), (3, 3)}


def test_a_failed_write_leaves_the_h5ad_file_as_it_was(fitted):
    save(annotated(), "cells.h5ad")
    before = Path("cells.h5ad").read_bytes()
    limit = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, [{len(before) + 100}] * 2); "
    done = call(
        sys.executable, "-c", limit + EXPORT.format("result.zarr --into cells.h5ad"), status=1
    )
    assert "cells.h5ad, which is as it was" in done.stderr
    assert Path("cells.h5ad").read_bytes() == before and not list(Path().glob("*partial"))


def test_the_same_job_twice_in_one_workdir(fitted):
    line = [sys.executable, "-m", "scalefme", "fit", "fme", "data.csv", "--workdir", "work", "-o"]
    processes = [subprocess.Popen([*line, f"{name}.zarr"]) for name in "ab"]
    assert [process.wait() for process in processes] == [0, 0]
    assert not os.listdir("work")


def test_kernels_compile_where_nothing_can_be_cached(tmp_path):
    program = """
import numba.core.caching, numpy as np
numba.core.caching.CacheImpl._locator_classes = []
from scalefme.kernels.vectors import column_dots
print(column_dots(np.ones((3, 1)), np.ones((3, 1))))
"""
    assert call(sys.executable, "-c", program).stdout == "[3.]\n"


def test_an_adaptive_cluster_grows_to_the_workers_waited_for():
    from distributed import Client, LocalCluster

    from scalefme.engine.cluster.workers import wait_for_workers

    options = {"processes": False, "threads_per_worker": 2, "dashboard_address": None}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
        cluster.adapt(minimum=0, maximum=4, interval="100ms")
        wait_for_workers(client, 3, 60)
        assert len(client.nthreads()) >= 3
