import psutil
import pytest

from scalefme.engine import resources


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
@pytest.mark.parametrize("limit", ["1000000000", "max"])
def test_a_container_is_planned_for_by_its_own_memory(monkeypatch, tmp_path, name, limit):
    (tmp_path / "memory").mkdir()
    (tmp_path / name).write_text(f"{limit}\n")
    monkeypatch.setattr(resources, "_CGROUP", tmp_path)
    monkeypatch.setattr(resources, "active_client", lambda: None)
    found = resources.Resources.available()
    memory = psutil.virtual_memory().total if limit == "max" else 1e9
    assert found.threads * found.thread_memory == pytest.approx(memory / 2)


@pytest.mark.parametrize(("beside", "most"), [(0, 300), (200, 300), (500, 100)])
def test_rows_stay_in_memory_only_if_dask_would_not_spill_them(beside, most):
    found = resources.Resources(2, 500)
    assert found.holds(most, beside)
    assert not found.holds(most + 1, beside)


def test_the_limit_of_a_group_above_counts(monkeypatch, tmp_path):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/memory.max").write_text("123456789")
    (tmp_path / "own").write_text("0::/job/step\n")
    monkeypatch.setattr(resources, "_CGROUP", tmp_path)
    monkeypatch.setattr(resources, "_OWN_CGROUPS", tmp_path / "own")
    assert resources.memory_here() == 123456789


def test_slurms_limit_counts(monkeypatch):
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (10**8, -1))
    assert resources.memory_here() == 10**8


@pytest.mark.parametrize(
    ("n_rows", "row_bytes", "memory", "count"),
    [(70_000, 3136, 8e9, 1), (70_000, 3136, 4e8, 3), (10**6, 128, 8e9, 11), (10**7, 128, 8e9, 96)],
)
def test_only_workers_that_gain_share_a_graph(n_rows, row_bytes, memory, count):
    cluster = resources.Resources(32, memory, workers=32)
    assert len(cluster.graph_partition_bounds(n_rows, 10, row_bytes)) - 1 == count
