"""What a fit costs, in passes, waits and tasks rather than in seconds."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from scalefme import FME, FMEU, SLCF, SPDReduction, knn_graph
from scalefme.engine import execution
from scalefme.engine.progress import Meter
from scalefme.engine.tasks import Blocks
from scalefme.engine.threads import single_threaded
from scalefme.fme import features
from scalefme.io.store import reading
from tests.oracles import assert_close
from tests.samples import sheet, store
from tests.spd.oracles import covariances

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = sheet(8000), {row: row % 2 for row in range(10)}


@pytest.fixture
def counts(monkeypatch):
    counts, run, matrices = Counter(), execution._Submission.run_locally, features.matrices

    def counted_run(submission, meter):
        counts.update(waits=1, tasks=len(submission.graph))
        return run(submission, meter)

    def counted_matrices(part):
        for rows, block in matrices(part):
            counts.update(rows=block.shape[0])
            yield rows, block

    monkeypatch.setattr(execution._Submission, "run_locally", counted_run)
    monkeypatch.setattr(features, "matrices", counted_matrices)
    return counts


def of_one_iteration(counts, mu):
    totals = []
    for max_iter in (2, 3):
        counts.clear()
        FME(mu=mu, gamma=1, max_iter=max_iter, tol=1e-12).fit(X, y)
        totals.append(counts.copy())
    return totals[1] - totals[0]


@pytest.mark.parametrize(("mu", "passes"), [(0, 0), (1e-3, 2), (1, 2)])
@pytest.mark.parametrize("wide", [4096, 4])
def test_an_iteration_is_one_wait_and_two_passes(counts, configure, mu, passes, wide):
    configure(partitions=3, wide=wide, iterations_at_once=1)
    cost = of_one_iteration(counts, mu)
    assert cost["waits"] == 1
    assert cost["rows"] == (3 if wide == 4 and mu else passes) * len(X)


@pytest.mark.parametrize("wide", [4096, 4])
def test_several_iterations_are_one_wait_and_none_is_wasted(counts, configure, wide):
    configure(partitions=3, wide=wide)
    together = FME(mu=1e-3, gamma=1, tol=1e-9).fit(X, y)
    waits = counts.pop("waits")
    configure(iterations_at_once=1)
    singly = FME(mu=1e-3, gamma=1, tol=1e-9).fit(X, y)
    assert counts["waits"] - waits > singly.n_iter_ / 2
    assert together.n_iter_ == singly.n_iter_
    np.testing.assert_array_equal(together.embedding_, singly.embedding_)


def test_a_few_new_rows_need_no_task_and_get_the_same_answers(client, monkeypatch):
    model = FME().fit(X, y)
    expected = model.predict_proba(X[:40])
    monkeypatch.setattr(client, "get", None)
    for count in (1, 3, 16):
        assert_close(model.predict_proba(X[:count]), expected[:count], 1e-6)


def tasks_of_an_iteration(monkeypatch, model, *data):
    """As many as a cluster would get, for the last of four iterations that is like the others."""
    run, totals, marks = execution._Submission.run_locally, [0], []

    def counted_run(submission, meter):
        plan = submission.plan(dask.config.get("scalefme.workers"))
        plan.finish("")
        totals.append(totals[-1] + len(plan.graph))
        return run(submission, meter)

    monkeypatch.setattr(execution._Submission, "run_locally", counted_run)
    monkeypatch.setattr(Meter, "iterated", lambda *_: marks.append(totals[-1]))
    model.fit(*data)
    return np.diff(marks[:4]).min()


@pytest.mark.parametrize(("workers", "partitions"), [(2, 2), (2, 64), (3, 20), (32, 128)])
@pytest.mark.parametrize(
    ("model", "data", "most"),
    [
        (FME(mu=1e-3, gamma=1, max_iter=4), (X, y), 12),
        (FMEU(mu=0, max_iter=4), (X,), 16),
        (SLCF(max_iter=4, tol=0), (X, y), 4),
        (SPDReduction(n_components=2, max_iter=4), covariances(300), 8),
    ],
    ids=["fme", "fmeu", "slcf", "spd"],
)
@pytest.mark.slow
def test_an_iteration_is_a_few_tasks_a_worker(
    monkeypatch, configure, workers, partitions, model, data, most
):
    configure(
        workers=workers, partitions=partitions, coarse_rows=1400, iterations_at_once=1
    )  # for two partitioned levels
    assert 0 < tasks_of_an_iteration(monkeypatch, model, *data) <= most * workers


def test_a_real_cluster_gets_those_tasks_and_no_question_in_the_loop(
    client, monkeypatch, configure
):
    configure(partitions=24, coarse_rows=1400, iterations_at_once=1)
    sent, marks, get, ask = Counter(), [], client.get, client.nthreads
    monkeypatch.setattr(
        client,
        "get",
        lambda graph, *a, **k: sent.update(tasks=len(graph), graphs=1) or get(graph, *a, **k),
    )
    monkeypatch.setattr(client, "nthreads", lambda: sent.update(questions=1) or ask())
    monkeypatch.setattr(Meter, "iterated", lambda *_: marks.append(sent.copy()))
    FME(mu=1e-3, gamma=1, max_iter=4).fit(X, y)
    assert marks[3] - marks[1] == {"graphs": 2, "tasks": 2 * 2 * 10}


def test_stored_rows_are_read_a_few_times_however_many_iterations(tmp_path, monkeypatch, configure):
    configure(cell_rows=2000, memory_share=0)
    read, rows = reading.StoredMatrix.read, []
    monkeypatch.setattr(
        reading.StoredMatrix, "read", lambda self, a, b: rows.append(b - a) or read(self, a, b)
    )
    FME().fit(store(tmp_path / "data.zarr", 1000, X=X), y)
    assert len(X) <= sum(rows) <= 5 * len(X)


def test_a_refit_on_a_kept_graph_repeats_nothing_that_labels_do_not_change():
    graph, more = knn_graph(X), y | {77: 0, 78: 1}
    first = FME(mu=1, gamma=1, tol=1e-9).fit(X, y, graph=graph)
    second = FME(mu=1, gamma=1, tol=1e-9).fit(X, more, graph=graph)
    assert {"order rows", "moments", "Dirichlet form"} <= set(first._seconds)
    assert not {"order rows", "moments", "Dirichlet form", "graph: search"} & set(second._seconds)
    assert_close(second.embedding_, FME(mu=1, gamma=1, tol=1e-9).fit(X, more).embedding_)


def blas_threads(_):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_a_task_runs_one_blas_thread_and_leaves_the_callers_alone(anywhere):
    with threadpool_limits(2):
        assert execution.gather(blas_threads, Blocks(range(4))) == [{1}] * 4
        assert blas_threads(None) == {2}


def test_the_limit_is_lifted_by_another_thread_than_the_one_that_set_it():
    before, started, first_done = blas_threads(None), threading.Event(), threading.Event()

    def later():
        started.set()
        first_done.wait()
        return blas_threads(None)

    def overlap(pool):
        future = pool.submit(single_threaded, later)
        started.wait()
        return future

    with ThreadPoolExecutor(1) as pool:
        future = single_threaded(overlap, pool)
        first_done.set()
        assert future.result() == {1}
    assert blas_threads(None) == before
