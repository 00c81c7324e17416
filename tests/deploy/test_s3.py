"""Data, workdir and results in a real object store."""

import itertools
import os
import re
import sys
from contextlib import suppress

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client

from scalefme import FME, open_dataset
from scalefme.cli.local_workers import local_cluster
from scalefme.io.store.reading import open_ours
from scalefme.io.store.replacing import check_output
from scalefme.io.store.writing import new_store, write_array
from tests.deploy.results import assert_same_fit
from tests.processes import call
from tests.samples import blobs, store

X, y, _ = blobs()


@pytest.fixture
def data(s3, tmp_path):
    url = f"s3://bucket/{tmp_path.name}"
    s3.put(store(tmp_path / "data.zarr", X=X, y=y), f"{url}/data.zarr", recursive=True)
    return url


def test_every_command_works_on_urls(command, s3, data):
    command(f"convert {data}/data.zarr -o {data}/copy.zarr")
    command(f"graph {data}/copy.zarr -o {data}/graph.zarr --workdir {data}/work")
    for _ in range(2):
        command(f"fit fme {data}/copy.zarr --graph {data}/graph.zarr -o {data}/r.zarr --overwrite")
    command(f"predict {data}/r.zarr {data}/data.zarr -o {data}/new.parquet")
    command(f"export {data}/r.zarr -o {data}/labels.csv")
    command(f"report {data}/r.zarr -o {data}/report.html")
    expected = FME().fit(X, y)
    np.testing.assert_array_equal(pd.read_csv(f"{data}/labels.csv")["label"], expected.labels_)
    new = pd.read_parquet(s3.open(f"{data}/new.parquet"))
    np.testing.assert_array_equal(new["label"], expected.predict(X))
    names = "copy.zarr data.zarr graph.zarr labels.csv new.parquet r.zarr report.html"
    assert [name.rpartition("/")[2] for name in s3.ls(data)] == names.split()


def test_a_store_that_is_written_again_is_listed_again(data):
    for rows, names in ((X, None), (pd.DataFrame(X).add_prefix("x"), [f"x{n}" for n in range(8)])):
        open_dataset(rows).save(f"{data}/again.zarr", overwrite=True)
        np.testing.assert_array_equal(open_dataset(f"{data}/again.zarr").feature_names, names)


def test_a_store_that_changes_during_the_fit(data, monkeypatch):
    def change(*_):
        zarr.open_array(f"{data}/data.zarr/X", mode="r+")[:] = -X

    monkeypatch.setattr("scalefme.engine.job.Job.identify", change)
    with pytest.raises(OSError, match="changed while it was being read"):
        FME().fit(f"{data}/data.zarr")


def test_an_empty_marker_among_parquet_files(s3, data):
    s3.pipe_file(f"{data}/t/day=1/part.parquet", pd.DataFrame({"a": X[:, 0]}).to_parquet())
    s3.pipe_file(f"{data}/t/day=1_$folder$", b"")
    assert len(open_dataset(f"{data}/t")) == len(X)


def test_keys_are_in_no_task_and_no_model(command, s3, data, monkeypatch):
    secret, graphs, run = os.environ["AWS_SECRET_ACCESS_KEY"].encode(), [], Client.get

    def spy(client, graph, *args, **options):
        graphs.append(cloudpickle.dumps(graph))
        return run(client, graph, *args, **options)

    monkeypatch.setattr(Client, "get", spy)
    with local_cluster(1, "2GB") as cluster, Client(cluster) as client:
        command(f"fit fme {data}/data.zarr -o {data}/r.zarr --workdir {data}/work --tol 1e-9")
        client.run(_spoil_the_key)
        error = command(f"fit fme {data}/data.zarr -o {data}/again.zarr", status=2).err
    assert re.search("Worker tcp://.*Cannot use s3://bucket.*AWS_SECRET_ACCESS_KEY", error)
    assert any(b"data.zarr" in graph for graph in graphs)
    assert not any(secret in item for item in [*graphs, *s3.cat(s3.find(data)).values()])
    assert_same_fit(f"{data}/r.zarr", FME(tol=1e-9).fit(X, y))


def _spoil_the_key():
    from s3fs import S3FileSystem

    os.environ["AWS_SECRET_ACCESS_KEY"] = "wrong"
    S3FileSystem.clear_instance_cache()


@pytest.mark.parametrize(
    ("env", "output", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "bucket", "Forbidden"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "bucket", "credentials"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:9"}, "bucket", "Could not connect"),
        ({}, "bukket", "bucket does not exist"),
    ],
)
def test_a_store_that_cannot_be_used_is_one_line(s3, data, env, output, cause):
    words = ["-m", "scalefme", "fit", "fme", f"{data}/data.zarr", "-o", f"s3://{output}/r.zarr"]
    (line,) = call(
        sys.executable, *words, "--quiet", env=os.environ | env, status=2
    ).stderr.splitlines()
    assert line.startswith("Error: Cannot use s3://")
    assert cause in line
    assert s3.ls("") == ["bucket"]


def test_a_name_that_is_a_pattern_is_refused(command, data):
    for flags in (f"-o {data}/r[1].zarr", f"-o r.zarr --workdir {data}/*"):
        assert "choose a name without" in command(f"fit fme {data}/data.zarr {flags}", 2).err


@pytest.mark.parametrize("for_good", [False, True])
def test_a_write_stopped_at_any_step_spares_a_whole_result(s3, data, monkeypatch, for_good):
    """A bucket has no rename, so replacing a result takes many steps."""
    path, steps = f"{data}/r.zarr", 0

    def write(value):
        with new_store(path, True, "dataset", {"value": value}) as group:
            write_array(group, "X", np.full(3, value))

    def whole(url):
        with suppress(ValueError, FileNotFoundError):
            group, description = open_ours(url, "dataset")
            assert group["X"][:].tolist() == [description["value"]] * 3
            return description["value"]

    def stopping(function):
        def step(*args, **options):
            nonlocal steps
            if (steps := steps - 1) == -1 or (for_good and steps < 0):
                raise KeyboardInterrupt
            return function(*args, **options)

        return step

    for allowed in itertools.count():
        write(1)
        assert [name.rpartition("/")[2] for name in s3.ls(data)] == ["data.zarr", "r.zarr"]
        steps = allowed
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            for name in ("pipe_file", "copy", "cp_file", "rm"):
                patch.setattr(s3, name, stopping(getattr(s3, name)))
            write(2)
        if not whole(path):
            assert for_good
            assert whole(f"{path}.scalefme-previous") == 1
            with pytest.raises(FileExistsError, match="interrupted"):
                check_output(path, overwrite=False)
        if steps >= 0:
            break
    assert allowed > 10
    assert whole(path) == 2
