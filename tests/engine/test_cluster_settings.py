"""What a job changes on a cluster that it did not start, and restores."""

import platform
import resource

import dask
import numpy as np
import pytest
from distributed import Client

from scalefme.cli.forking import LOCAL_MALLOC_SETTINGS
from scalefme.engine.execution import gather
from scalefme.engine.job import Job
from scalefme.engine.tasks import Blocks


def page_faults(_=None):
    """Of filling arrays that are too small for huge pages, once the heap has seen them."""
    for _ in range(2):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        sum([np.ones(2**18) for _ in range(20)])
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before


def intervals(client):
    workers = client.run(lambda dask_worker: dask_worker.batched_stream.interval)
    streams = client.cluster.scheduler.stream_comms
    return [
        *workers.values(),
        *(s.interval for s in streams.values()),
        client.scheduler_comm.interval,
    ]


@pytest.fixture
def plain_client(two_workers, monkeypatch):
    """With Dask's own settings, though `two_workers` has put ours in the environment and config."""
    for name in LOCAL_MALLOC_SETTINGS:
        monkeypatch.delenv(name, raising=False)
    defaults = dask.config.merge(*dask.config.defaults)
    with (
        dask.config.set({"distributed.nanny": defaults["distributed"]["nanny"]}),
        Client(n_workers=1, threads_per_worker=1, dashboard_address="127.0.0.1:0") as client,
    ):
        yield client


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the nanny's setting is glibc's")
def test_a_plain_worker_keeps_its_heap_only_during_a_job(plain_client):
    usual = intervals(plain_client)
    assert min(usual) > 0 and plain_client.submit(page_faults, pure=False).result() > 5000
    with pytest.raises(ZeroDivisionError), Job(0):
        assert gather(page_faults, Blocks([0]))[0] < 500
        assert not any(intervals(plain_client))
        gather(divmod, Blocks([1]), 0)
    assert intervals(plain_client) == usual
    assert plain_client.submit(page_faults, pure=False).result() > 5000


def test_an_event_that_is_on_its_way_as_a_job_ends_is_still_taken(plain_client, monkeypatch):
    run, taken = plain_client.run, []

    def late(*args, **options):
        taken.append(plain_client.sync(plain_client._handle_event, "all", (0, {})))
        return run(*args, **options)

    with Job(0):
        assert gather(abs, Blocks([-1])) == [1]
        monkeypatch.setattr(plain_client, "run", late)
    assert taken and "all" not in plain_client._event_handlers
