"""Servers and commands as real processes."""

import os
import subprocess
import time
from contextlib import contextmanager


def until(condition, seconds=300):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.2)
    return value


def call(*words, status=0, **options):
    done = subprocess.run(words, capture_output=True, text=True, timeout=600, **options)
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done


@contextmanager
def running(log, *words, env=None):
    """A process that writes to the file `log`, in the folder of that."""
    with open(log, "a") as file:
        process = subprocess.Popen(
            words, stdout=file, stderr=file, cwd=log.parent, env=os.environ | (env or {})
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()
