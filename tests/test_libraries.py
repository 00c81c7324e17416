"""What the code relies on in its libraries, so that an upgrade which changes it is noticed."""

import numpy as np
import pytest
import zarr

from tests.samples import sheet


def test_zarr_reads_a_missing_chunk_as_zeros_and_does_not_write_one_of_zeros(tmp_path):
    array = zarr.create_array(tmp_path, data=np.array([1, 1, 0, 0]), chunks=(2,))
    assert [path.name for path in (tmp_path / "c").iterdir()] == ["0"]
    (tmp_path / "c/0").unlink()
    assert array[:].tolist() == [0, 0, 0, 0]


def test_zarr_creates_nothing_when_told_to_read(tmp_path):
    with pytest.raises(FileNotFoundError):
        zarr.open(tmp_path / "typo", mode="r")
    assert not list(tmp_path.iterdir())


def test_pynndescent_lists_a_row_as_its_own_neighbour_and_works_in_float32():
    from pynndescent import NNDescent

    ids, distances = NNDescent(sheet(400), n_neighbors=8, random_state=0).neighbor_graph
    assert (ids == np.arange(400)[:, None]).any(axis=1).all()
    assert distances.dtype == np.float32


def test_dask_runs_a_task_that_is_loosely_pinned_to_a_dead_worker(client):
    future = client.submit(abs, -1, workers=["tcp://127.0.0.1:1"], allow_other_workers=True)
    assert future.result(timeout=60) == 1


def test_dask_keeps_the_history_of_an_iteration(client):
    future = client.submit(abs, 7)
    for _ in range(20):
        future = client.submit(abs, future)
    future.result()
    assert client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)) > 20
