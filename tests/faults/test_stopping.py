"""Ctrl-C and SIGTERM at the worst moments."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.processes import call, until

pytestmark = pytest.mark.usefixtures("ctrl_c_works")

STOPPED = "Stopped: with --workdir, the same command resumes."
PROGRAM = """
import logging, signal, time
import scalefme.cli.main

def stop():
    signal.raise_signal(signal.{signal})

class Garbage:
    def __del__(self):
        stop()

def command(**_):
    try:
        try:
            {moment}
            time.sleep(60)
        except BaseException:
            {reaction}
            raise
    finally:
        print("cleaned up")

scalefme.cli.main.cli = command
scalefme.cli.main.main()
"""
MOMENTS = {
    "in a destructor": ("Garbage()", "pass"),
    "in an exec": ("exec('stop()')", "pass"),
    "twice": ("stop()", "stop(); print('went on')"),
    "taken for another error": ("stop()", "raise ImportError('half imported')"),
    "logged by a library": ("stop()", "logging.getLogger('tornado.application').exception('')"),
}


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
@pytest.mark.parametrize("case", MOMENTS)
def test_a_signal_gives_one_line_wherever_it_lands(tmp_path, case, name):
    moment, reaction = MOMENTS[case]
    program = PROGRAM.format(signal=name, moment=moment, reaction=reaction)
    (tmp_path / "program.py").write_text(program)
    done = call(sys.executable, "-m", "program", cwd=tmp_path, status=130)
    assert done.stderr.strip() == STOPPED
    assert done.stdout == "went on\n" * (case == "twice") + "cleaned up\n"


def test_a_background_job_still_ignores_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    program = PROGRAM.format(signal="SIGINT", moment="return stop()", reaction="pass")
    done = call(sys.executable, "-c", program)
    assert (done.stdout, done.stderr) == ("cleaned up\n", "")


# The first two children are Python's resource tracker and the fork server.
@pytest.mark.parametrize("n_children", [2, 3])
def test_ctrl_c_while_the_workers_start(n_children):
    command = [sys.executable, "-m", "scalefme", "demo", "--workers", "2", "--quiet"]
    process = psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        until(lambda: len(process.children(recursive=True)) >= n_children)
        children = process.children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        _, log = process.communicate(timeout=120)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    assert (process.returncode, log.strip()) == (130, STOPPED)
    _, alive = psutil.wait_procs(children, timeout=5)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
