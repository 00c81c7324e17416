"""Clusters that cannot do the job say so in one line."""

import os
import re
import socket
import sys
import threading

import dask
import pytest
from distributed import Client, LocalCluster, Security

import scalefme
from scalefme import __version__
from scalefme.engine import progress
from tests.processes import call, running
from tests.samples import blobs, store

QUICKLY = {"distributed.comm.timeouts.connect": "1s"}


def local(**options):
    return LocalCluster(
        processes=False, host="127.0.0.1", dashboard_address="127.0.0.1:0", **options
    )


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """Two that each are their own authority."""
    folder = tmp_path_factory.mktemp("tls")
    for name in ("ours", "theirs"):
        line = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes
            -subj /CN={name} -keyout {name}.key -out {name}.crt"""
        call(*line.split(), cwd=folder)
    return folder


@pytest.fixture(scope="module")
def secure_address(certificates):
    certificate, key = str(certificates / "ours.crt"), str(certificates / "ours.key")
    files = {f"tls_{role}_cert": certificate for role in ("scheduler", "worker", "client")}
    files |= {name.replace("cert", "key"): key for name in files}
    security = Security(require_encryption=True, tls_ca_file=certificate, **files)
    with local(n_workers=1, protocol="tls", security=security) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("ours.crt ours.crt ours.key", None),
        ("", "needs a TLS certificate: set DASK_DISTRIBUTED__COMM__TLS__CA_FILE"),
        ("ours.crt", "needs a TLS certificate: set DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT"),
        ("ours.crt absent.crt ours.key", "absent.crt does not exist"),
        ("ours.crt ours.crt theirs.key", "the key that belongs to the certificate"),
        ("ours.crt theirs.crt theirs.key", "refused the connection: check the certificate"),
        ("theirs.crt theirs.crt theirs.key", "is not from our authority"),
    ],
)
def test_tls_comes_from_dasks_configuration(command, certificates, secure_address, files, cause):
    names = (f"distributed.comm.tls.{name}" for name in ("ca-file", "client.cert", "client.key"))
    paths = (str(certificates / name) for name in files.split())
    store("data.zarr", X=blobs()[0])
    with dask.config.set(dict(zip(names, paths, strict=False))):
        line = f"graph data.zarr -o graph.zarr --quiet --scheduler {secure_address}"
        output = command(line, status=2 if cause else 0)
    assert (cause or "recall 1.000") in output.err + output.out


def test_a_plain_client_is_refused(command, secure_address):
    error = command(f"demo --scheduler {secure_address.replace('tls', 'tcp')}", status=2).err
    assert "it may need tls://" in error


@pytest.mark.parametrize("listening", [False, True])
def test_no_scheduler(command, listening):
    with socket.socket() as server, dask.config.set(QUICKLY):
        server.bind(("127.0.0.1", 0))
        if listening:
            server.listen()
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        assert f"No scheduler answers at {address}" in command(f"demo --scheduler {address}", 2).err


def test_the_dashboards_port_is_no_scheduler(command):
    with local(n_workers=0, protocol="tcp") as cluster, dask.config.set(QUICKLY):
        address = f"127.0.0.1:{cluster.scheduler.http_server.port}"
        assert address in command(f"demo --scheduler {address}", status=2).err


def test_waiting_for_workers(command):
    store("data.zarr", X=blobs()[0])
    with local(n_workers=1, protocol="tcp") as cluster:
        where = f"--scheduler {cluster.scheduler_address}"
        line = f"graph data.zarr -o g.zarr {where} --wait-for-workers 2"
        assert "has 1 of 2 workers after 0.5 s" in command(f"{line} --wait-seconds 0.5", 1).err
        threading.Timer(1, cluster.scale, [2]).start()
        command(line)
        assert len(cluster.scheduler_info["workers"]) == 2
    assert "needs --scheduler" in command("demo --wait-for-workers 2", status=2).err


def test_a_lost_scheduler_is_no_mistake(command, monkeypatch):
    with local(n_workers=1, protocol="tcp") as cluster, dask.config.set(QUICKLY):
        monkeypatch.setattr(progress.Meter, "iterated", lambda *_: cluster.close())
        error = command(f"demo --quiet --scheduler {cluster.scheduler_address}", status=1).err
    assert re.search("The scheduler .* was lost", error)


@pytest.mark.parametrize(
    ("source", "has"),
    [
        ("raise ImportError", "no scalefme"),
        (f"__version__ = '{__version__}'", f"scalefme {__version__}"),
        ("__version__ = '0.0'", "scalefme 0.0"),
    ],
)
def test_a_worker_that_joins_with_other_code_is_refused(tmp_path, source, has):
    (tmp_path / "scalefme.py").write_text(source)
    X, y, _ = blobs()
    with local(n_workers=1, protocol="tcp") as cluster, Client(cluster) as client:
        scalefme.knn_graph(X)
        worker = ["-m", "dask", "worker", cluster.scheduler_address, "--no-nanny", "--no-dashboard"]
        with running(tmp_path / "log", sys.executable, *worker, "--dashboard-address=127.0.0.1:0"):
            client.wait_for_workers(2, timeout=120)
            with pytest.raises(ImportError, match=f"Worker .* has {has}. Install"):
                scalefme.FME().fit(X, y)


@pytest.fixture
def elsewhere(tmp_path, client):
    """A path that names one folder for this process and another for the workers."""
    if not os.path.exists("/proc/self/cwd"):
        pytest.skip("Needs Linux's /proc.")
    (tmp_path / "workers").mkdir()
    before = next(iter(client.run(os.getcwd).values()))
    client.run(os.chdir, tmp_path / "workers")
    yield "/proc/self/cwd"
    client.run(os.chdir, before)


@pytest.mark.parametrize("hidden", ["data", "output", "workdir", "graph"])
def test_a_path_that_workers_cannot_see(command, tmp_path, elsewhere, hidden):
    X, y, _ = blobs()
    store("data", X=X, y=y)
    scalefme.knn_graph(X).save(tmp_path / "graph")
    names = ("data", "output", "workdir", "graph")
    paths = (f"{elsewhere if name == hidden else tmp_path}/{name}" for name in names)
    error = command("fit fme {} -o {} --workdir {} --graph {} --quiet".format(*paths), 2).err
    assert re.search(f"cannot see (file://)?{elsewhere}", error)
    assert not (tmp_path / "output").exists()


def test_saving_where_workers_cannot_see(tmp_path, monkeypatch, elsewhere):
    monkeypatch.chdir(tmp_path)
    X, y, _ = blobs()
    model = scalefme.FME().fit(store(tmp_path / "data.zarr", X=X, y=y))
    with pytest.raises(OSError, match="cannot see"):
        model.save(f"{elsewhere}/result.zarr")
    assert not list((tmp_path / "workers").iterdir())
