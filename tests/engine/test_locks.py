"""Locks between processes."""

import errno
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import h5py
import psutil
import pytest

from scalefme import FME
from scalefme.engine.storage.locks import lock_file
from scalefme.errors import StorageError
from scalefme.io.export.into_anndata import write_back
from tests.processes import running, until
from tests.samples import cell_counts

HOLD = """
import time
from scalefme import FME
from scalefme.engine.storage.locks import lock_file
with lock_file("lock") as is_ours:
    print(is_ours, flush=True)
    time.sleep(600)
"""


def test_a_held_lock_is_refused_and_leaves_no_file(tmp_path):
    path = str(tmp_path / "lock")
    with lock_file(path) as first:
        with lock_file(path) as second:
            assert first and not second
        assert os.listdir(tmp_path) == ["lock"]
    assert not os.listdir(tmp_path)


def test_those_who_wait_take_turns(tmp_path):
    inside = []

    def count_holders(_):
        with lock_file(str(tmp_path / "lock"), wait=True) as is_ours:
            inside.append(is_ours)
            time.sleep(0.005)
            count = sum(inside)
            inside.pop()
        return count

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(count_holders, range(24))) == {1}
    assert not os.listdir(tmp_path)


def test_a_killed_process_gives_its_lock_up(tmp_path):
    path = str(tmp_path / "lock")
    log = tmp_path / "log"
    with running(log, sys.executable, "-c", HOLD):
        assert until(log.read_text).strip() == "True"
        with lock_file(path) as is_ours:
            assert not is_ours
    with lock_file(path) as is_ours:
        assert is_ours
    assert os.listdir(tmp_path) == ["log"]


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_works(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", refuse)
    with lock_file(str(tmp_path / "lock"), wait=True) as is_ours:
        assert is_ours
    assert not os.listdir(tmp_path)


def test_on_windows_an_h5ad_file_is_closed_before_it_is_replaced(tmp_path, monkeypatch):
    def replace(source, target, usual=os.replace):
        held.extend(file.path for file in psutil.Process().open_files())
        usual(source, target)

    held = []
    (cells := cell_counts(0)[0]).write_h5ad(path := str(tmp_path / "cells.h5ad"))
    model = FME().fit(cells)
    monkeypatch.setattr("os.replace", replace)
    monkeypatch.setattr("scalefme.io.export.into_anndata.sys", SimpleNamespace(platform="win32"))
    assert "obs/scalefme_label" in write_back(path, model, "scalefme", False)
    assert held and path not in held


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_an_open_h5ad_file_is_not_changed(tmp_path, mode):
    path = str(tmp_path / "cells.h5ad")
    h5py.File(path, "w").close()
    before = Path(path).read_bytes()
    with h5py.File(path, mode), pytest.raises(StorageError, match="open in another program"):
        write_back(path, None, "scalefme", False)
    assert Path(path).read_bytes() == before
    assert os.listdir(tmp_path) == ["cells.h5ad"]
