"""The fork server behind --workers."""

import json
import os
import sys

import pytest

from scalefme.cli.forking import LOCAL_MALLOC_SETTINGS, ONE_THREAD
from tests.processes import call

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks its workers.")

PROGRAM = """
import json, os, sys
from scalefme.cli.forking import start_fork_server, start_method

def look():
    import psutil, threadpoolctl
    threads = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    return "scalefme.fme.classifiers" in sys.modules, psutil.Process().environ(), list(threads)

if __name__ == "__main__":
    before = dict(os.environ)
    start_fork_server()
    assert os.environ == before
    from distributed import Client
    from scalefme.cli.local_workers import local_cluster
    with local_cluster(1, "1GB") as cluster, Client(cluster) as client:
        print(json.dumps([start_method(), *client.submit(look).result()]))
"""


@pytest.mark.parametrize(("depth", "method"), [(0, "forkserver"), (3, "spawn")])
def test_workers_start_with_their_settings(tmp_path, tmp_path_factory, depth, method):
    (program := tmp_path_factory.mktemp("code") / "program.py").write_text(PROGRAM)
    (tmp_path / "numba.py").write_text("raise SystemExit('a file of the user was imported')")
    env = {
        name: os.environ[name] for name in os.environ.keys() - (LOCAL_MALLOC_SETTINGS | ONE_THREAD)
    }
    if depth:  # too long for a socket's name
        (deep := tmp_path.joinpath(*["long" * 10] * depth)).mkdir(parents=True)
        env["TMPDIR"] = str(deep)
    done = call(sys.executable, program, cwd=tmp_path, env=env)
    found, is_preloaded, environment, threads = json.loads(done.stdout)
    assert (found, is_preloaded, threads, done.stderr) == (method, not depth, [1], "")
    assert all(environment[name] == str(value) for name, value in LOCAL_MALLOC_SETTINGS.items())


def test_importing_the_servers_module_elsewhere_keeps_the_exit_status():
    call(sys.executable, "-c", "import scalefme.cli.preload; raise SystemExit(3)", status=3)
