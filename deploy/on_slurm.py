"""One scalefme command on workers that are SLURM jobs. The scheduler and client run here."""

import logging
import shutil
import signal
import subprocess
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scalefme.cli.failures import ClusterFailure
from scalefme.cli.forking import MALLOC_SETTINGS, ONE_THREAD
from scalefme.cli.main import main
from scalefme.cli.stopping import closing_quietly
from scalefme.extras import require
from scalefme.io.store.replacing import locate

# Shares of a job's time limit. A worker hands its results over and leaves before SLURM kills it.
_LIFETIME, _STAGGER = 0.8, 0.1
_POLL_SECONDS = 10


def cluster_settings(options: Namespace, logs: Path) -> dict:
    environment = ONE_THREAD | {"NUMBA_NUM_THREADS": options.cores} | MALLOC_SETTINGS
    seconds = 60 * options.minutes
    return {
        "job_name": "scalefme",
        "cores": options.cores,
        "processes": 1,
        "nanny": False,  # SLURM holds a worker to its memory, and a lost one is replaced
        "memory": options.memory,
        "walltime": str(options.minutes),
        "queue": options.partition,
        "account": options.account,
        "interface": options.interface,
        "worker_extra_args": [
            f"--lifetime={_LIFETIME * seconds:.0f}s",
            f"--lifetime-stagger={_STAGGER * seconds:.0f}s",
            "--no-dashboard",
        ],
        "job_script_prologue": [f"export {name}={value}" for name, value in environment.items()],
        "security": True,
        "shared_temp_directory": str(logs),  # for TLS keys, which only their owner can read
        "log_directory": str(logs),
        "scheduler_options": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        "silence_logs": logging.CRITICAL,
    }


def run(command: list[str], options: Namespace) -> int:
    jobqueue = require("dask_jobqueue", "slurm", "SLURM")
    from distributed import Client

    count = 2 if options.workers is None else options.workers
    if min(count, options.cores, options.minutes) < 1:
        raise ValueError("--workers, --cores and --minutes must be at least 1.")
    if not shutil.which("sbatch"):
        raise OSError("sbatch is not on the PATH: run this on a machine that can submit jobs.")
    locate(options.data)  # before any job waits in the queue
    # Nodes must share the current folder, as they must for any batch job's log.
    logs = Path("scalefme-logs").absolute()
    logs.mkdir(exist_ok=True)
    with (
        jobqueue.SLURMCluster(**cluster_settings(options, logs)) as cluster,
        Client(cluster),
        closing_quietly(),
    ):
        _check_accepted(cluster.job_script())
        # Unlike a fixed scale, this replaces the workers that leave.
        cluster.adapt(minimum_jobs=count, maximum_jobs=count)
        waiting = [f"--wait-for-workers={count}", f"--wait-seconds={options.wait_seconds}"]
        # The user's flags come last, and so count.
        sys.argv = [
            "scalefme",
            *command[:2],
            f"--workdir={options.workdir}",
            *waiting,
            *command[2:],
        ]
        with _replacing_failed_starts(cluster, count, logs):
            main()
    return 0


def _check_accepted(script: str) -> None:
    """Or the adaptive cluster would try again for ever."""
    done = subprocess.run(["sbatch", "--test-only"], input=script, capture_output=True, text=True)
    if done.returncode:
        raise ValueError(f"SLURM refuses the workers' job: {done.stderr}")


def _left_the_queue(cluster: Any) -> set[str]:
    jobs = dict(cluster.workers)  # before the queue is read, or a new job would seem gone
    line = ["squeue", "--me", "--all", "--noheader", "--format=%i"]
    done = subprocess.run(line, capture_output=True, text=True)
    queue = done.stdout.split()
    return set() if done.returncode else {n for n, job in jobs.items() if job.job_id not in queue}


@contextmanager
def _replacing_failed_starts(cluster: Any, count: int, logs: Path) -> Iterator[None]:
    """Dask notices the loss only of a job whose worker had joined."""
    stop = threading.Event()

    def watch() -> None:
        joined, failures = set[str](), 0
        while not stop.wait(_POLL_SECONDS):
            if new := set(cluster.scheduler.aliases.copy()) - joined:
                joined, failures = joined | new, 0
            if failed := _left_the_queue(cluster) - joined:
                if (failures := failures + len(failed)) > 2 * count:
                    signal.pthread_kill(main_thread, signal.SIGUSR1)
                    return
                cluster.sync(cluster.scale_down, failed)  # the adaptive cluster then makes up

    def give_up(*_: Any) -> None:
        raise ClusterFailure(
            f"Workers' jobs keep ending before they join: see their logs in {logs}."
        )

    main_thread = threading.get_ident()
    signal.signal(signal.SIGUSR1, give_up)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        stop.set()
