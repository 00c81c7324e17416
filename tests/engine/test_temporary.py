"""Temporary folders go with their process, and a full disk is named."""

import errno
import os
import subprocess
import sys

import numpy as np
import pytest

from scalefme.engine.storage.temporary import TemporaryFolder, remove_abandoned

HOLDER = """
from scalefme.engine.storage.temporary import TemporaryFolder
kept = TemporaryFolder()
print(kept.folder.url, flush=True)
input()
"""


def test_only_a_killed_process_loses_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "scalefme-of-a-user").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", HOLDER], env=env, **pipes) as process:
        folder = process.stdout.readline().strip()
        own = TemporaryFolder()
        remove_abandoned()
        assert os.path.isdir(folder) and os.path.isdir(own.folder.url)
        process.kill()
    own.remove()
    TemporaryFolder().remove()
    assert os.listdir(tmp_path) == ["scalefme-of-a-user"]


@pytest.mark.parametrize(
    ("failing", "place"),
    [("scalefme.engine.tables.encode", "TMPDIR"), ("csv.writer", "Cannot write to out.csv")],
)
def test_a_full_disk_is_named_and_is_no_mistake(command, monkeypatch, failing, place):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    np.savetxt(
        "t.csv", np.random.default_rng(0).normal(size=(30, 3)), delimiter=",", header="a,b,c"
    )
    monkeypatch.setattr(failing, fail)
    assert place in command("suggest t.csv -o out.csv", status=1).err
    assert os.listdir() == ["t.csv"]


def test_no_memory_is_no_mistake(command, monkeypatch):
    monkeypatch.setattr("scalefme.fme.fit.fit_sources", lambda *_: np.zeros(2**58))
    assert "Out of memory" in command("demo", status=1).err
