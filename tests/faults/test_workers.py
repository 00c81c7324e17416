"""Real worker processes that die, join or retire in the middle of a fit."""

import logging
import os
import signal
import time
from collections import Counter

import dask
import numpy as np
import pytest
from distributed import Client, SchedulerPlugin

from scalefme import FME, FMEU, SLCF, SPDReduction, load
from scalefme.cli.local_workers import local_cluster
from scalefme.engine import progress
from scalefme.engine.checkpoints import Checkpoints
from scalefme.engine.job import Job
from scalefme.engine.tasks import Blocks, as_tuple, map_blocks
from scalefme.solvers.pcg import System, pcg
from tests.oracles import assert_close
from tests.processes import until
from tests.samples import sheet, store
from tests.spd.oracles import covariances

X = sheet(3000)
y = np.where(np.arange(3000) < 20, X[:, 0] > np.median(X[:, 0]), -1)
MODELS = {"fme": lambda: FME(tol=1e-9), "fmeu": lambda: FMEU(tol=1e-8)}
UNDISTURBED = {}  # their embeddings, made once


class Watcher(SchedulerPlugin):
    """Records who runs the solver's steps, and kills the worker that starts the `fatal` task."""

    def __init__(self):
        self.fatal, self.skip, self.pids = None, 0, {}
        self.killed, self.steps = [], []

    def transition(self, key, start, finish, *args, **kwargs):
        names = str(key).rpartition("-")[0].split("+")
        if finish == "memory" and {"step", "mix"} & set(names):
            self.steps.append(kwargs.get("worker"))
        if (
            finish == "processing"
            and self.fatal
            and not self.killed
            and any(map(self.fatal, names))
        ):
            self.skip -= 1
            if self.skip < 0:
                self.killed.append(self.scheduler.tasks[key].processing_on.address)
                os.kill(self.pids[self.killed[0]], signal.SIGKILL)


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2, "4GB") as cluster:
        yield cluster


@pytest.fixture
def watched(cluster, configure):
    configure(
        cell_rows=1000, shard_rows=500, partitions=4, coarse_rows=300, checkpoint_iterations=6
    )
    watcher = Watcher()
    watcher.scheduler = cluster.scheduler
    cluster.scale(2)
    with Client(cluster) as client:
        client.wait_for_workers(2)
        watcher.pids = client.run(os.getpid)
        cluster.scheduler.add_plugin(watcher, name="watcher")
        yield client, watcher
        cluster.scheduler.remove_plugin("watcher")


def at_each_iteration(monkeypatch, action):
    monkeypatch.setattr(
        progress.Meter, "iterated", lambda _, iteration, residual: action(iteration)
    )


def assert_even(steps, n_workers):
    last = Counter(steps[-8:])
    assert len(last) == n_workers
    assert max(last.values()) <= 8 // n_workers + 1


@pytest.mark.parametrize(
    ("method", "step", "task", "skip"),
    [
        ("fme", "graph: search", "write_run", 1),
        ("fme", "graph: weights", "write_shard", 1),
        ("fme", "solve", "step", 13),
        ("fme", "solve", "sweep_down", 60),  # after a checkpoint
        ("fmeu", "solve", "mix", 17),
        ("fme", "results", "write_run", 1),
        ("fme", "results", "write_chunk", 1),
    ],
)
def test_a_killed_worker_changes_nothing(watched, monkeypatch, tmp_path, method, step, task, skip):
    client, watcher = watched
    data, steps, begin = (
        store(tmp_path / "data.zarr", 500, X=X, y=y),
        [None],
        progress.Progress.step,
    )
    if method not in UNDISTURBED:
        UNDISTURBED[method] = MODELS[method]().fit(data).embedding_.compute()

    def wait_for_its_successor(_):
        while watcher.killed and len(set(client.nthreads()) - set(watcher.killed)) < 2:
            client.wait_for_workers(2)

    monkeypatch.setattr(
        progress.Progress, "step", lambda self, name: steps.append(name) or begin(self, name)
    )
    at_each_iteration(monkeypatch, wait_for_its_successor)
    watcher.fatal, watcher.skip = lambda name: (steps[-1], name) == (step, task), skip
    MODELS[method]().fit(data).save(tmp_path / "result.zarr")
    assert watcher.killed
    wait_for_its_successor(None)
    assert_close(load(tmp_path / "result.zarr").embedding_, UNDISTURBED[method])
    assert_even(watcher.steps, 2)


@pytest.mark.parametrize(
    ("model", "data", "task"),
    [
        (SLCF(graph_weight=1, max_iter=12, tol=0), (X, y), "code_pass"),
        (SPDReduction(n_components=2, tol=1e-9), covariances(120), "edge_terms"),
    ],
    ids=["slcf", "spd"],
)
def test_the_other_families_survive_a_killed_worker(watched, model, data, task):
    client, watcher = watched
    expected = model.fit(*data).embedding_
    watcher.fatal, watcher.skip = lambda name: name == task, 15
    assert_close(model.fit(*data).embedding_, expected, 1e-9)
    assert watcher.killed
    while len(set(client.nthreads()) - set(watcher.killed)) < 2:
        client.wait_for_workers(2)


@pytest.mark.parametrize("method", MODELS)
def test_workers_join_and_retire(watched, monkeypatch, method):
    client, watcher = watched
    expected = MODELS[method]().fit(X, y)

    def rescale(iteration):
        if iteration == 2:
            client.cluster.scale(3)
            client.wait_for_workers(3)
        if iteration == 5:
            assert len(set(watcher.steps[-4:])) == 3
            first = next(iter(client.cluster.workers.values()))
            client.retire_workers([first.worker_address], close_workers=False)
            del client.cluster.worker_spec[first.name]
            client.cluster.scale(2)

    at_each_iteration(monkeypatch, rescale)
    model = MODELS[method]().fit(X, y)
    assert model.n_iter_ > 7
    assert_close(model.embedding_, expected.embedding_)
    assert_even(watcher.steps, 2)


def test_a_local_worker_is_replaced_however_long_it_takes_to_start():
    impatient = dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"})
    with impatient, local_cluster(1, "1GB") as cluster, Client(cluster) as client:
        [(first, pid)] = client.run(os.getpid).items()
        os.kill(pid, signal.SIGKILL)
        until(lambda: not cluster.workers or set(client.nthreads()) - {first})
        assert cluster.workers
        assert client.submit(os.getpid).result() != pid


@pytest.mark.parametrize("n_workers", [1, 2])
def test_a_fit_goes_on_after_all_workers_died_together(monkeypatch, configure, n_workers):
    configure(partitions=2, coarse_rows=300)
    expected = MODELS["fme"]().fit(X, y).embedding_
    with local_cluster(n_workers, "1GB") as cluster, Client(cluster) as client:
        victims = list(client.run(os.getpid).values())

        def kill(iteration):
            while iteration == 3 and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        at_each_iteration(monkeypatch, kill)
        assert_close(MODELS["fme"]().fit(X, y).embedding_, expected)
    assert not victims


class IllConditioned(System):
    def apply(self, x):
        return map_blocks(np.multiply, x, np.geomspace(1e-9, 1, 2000)[:, None])

    def precondition(self, residual):
        return map_blocks(as_tuple, residual, self.apply(residual))


def test_tasks_memory_and_scratch_stay_flat_over_500_iterations(cluster, monkeypatch, tmp_path):
    sizes = []

    def measure(_):
        scheduler = cluster.scheduler
        held = sum(worker.nbytes for worker in list(scheduler.workers.values()))
        sizes.append([len(scheduler.tasks), held, len(list(tmp_path.rglob("*")))])

    at_each_iteration(monkeypatch, measure)
    with Client(cluster), Job(0, tmp_path) as job, job.progress.step("solve"):
        rhs = map_blocks(np.ones, Blocks([(2000, 4)] * 2)).pinned()
        pcg(IllConditioned(), rhs, tol=1e-12, max_iter=500, checkpoints=Checkpoints(job, "solve"))
    assert len(sizes) == 500
    assert (np.mean(sizes[420:], axis=0) < 1.2 * np.mean(sizes[60:140], axis=0)).all()


def test_a_workers_own_error_reaches_the_user_as_one_line_but_a_tasks_is_not_repeated(capfd):
    def complain():
        logging.getLogger("distributed.worker").error("no space", exc_info=OSError(28, "full"))

    with local_cluster(1, "1GB") as cluster, Client(cluster) as client:
        client.run(complain)
        with pytest.raises(ZeroDivisionError):
            client.submit(divmod, 1, 0).result()
        ((_, pid),) = client.run(os.getpid).items()
        client.submit(time.sleep, 3)
    assert capfd.readouterr().err == f"Worker {pid}: no space (OSError(28, 'full'))\n"
