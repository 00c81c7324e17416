"""Peak memory and scratch space, sampled from outside."""

import functools
import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress

import psutil
from distributed import Client

from scripts.benchmarks.common import timed


@contextmanager
def peaks(measure):
    """Yield a dictionary that holds the highest value yet of each entry of `measure()`."""
    highest, done = {}, threading.Event()

    def watch():
        while not done.wait(0.05):
            with suppress(psutil.Error):
                for name, value in measure().items():
                    highest[name] = max(value, highest.get(name, 0))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield highest
    finally:
        done.set()
        thread.join()


def run_command(line, env=None):
    """Run `scalefme`. Gives its summary, with the time, peak memory and scratch space, in bytes."""
    folder = tempfile.gettempdir()
    start, free = time.perf_counter(), shutil.disk_usage(folder).free
    command = [sys.executable, "-m", "scalefme", *line.split(), "--json"]
    process = psutil.Popen(command, stdout=subprocess.PIPE, env=env)

    @functools.lru_cache(1)  # once a second, since listing processes would take time from the job
    def workers(second):
        spawned = [
            child for child in process.children() if "spawn_main" in " ".join(child.cmdline())
        ]
        return spawned or [forked for server in process.children() for forked in server.children()]

    def measure():
        memory = {worker.pid: worker.memory_info().rss for worker in workers(int(time.time()))}
        return memory | {
            "client": process.memory_info().rss,
            "disk": free - shutil.disk_usage(folder).free,
        }

    with peaks(measure) as highest:
        output, _ = process.communicate()
    if process.returncode:
        sys.exit(f"Failed: scalefme {line}")
    return json.loads(output) | {
        "wall": time.perf_counter() - start,
        "client": highest.pop("client"),
        "disk": highest.pop("disk"),
        "workers": list(highest.values()),  # a killed worker's successor is one more
    }


def plain_client(n_workers, memory_limit="auto"):
    """As a user starts one, with none of our settings."""
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    return Client(n_workers=n_workers, memory_limit=memory_limit, **options)


def fit_on_workers(model, n_workers, data, warm_up):
    """Seconds, the workers' peak memory beyond their idle one, and the fitted `model`."""
    with plain_client(n_workers, "8GB") as client:
        model.fit(warm_up)
        workers = [psutil.Process(nanny.pid) for nanny in client.cluster.workers.values()]

        def measure():
            return {"memory": sum(worker.memory_info().rss for worker in workers)}

        idle = measure()["memory"]
        with peaks(measure) as highest:
            seconds, model = timed(model.fit, data)
        return seconds, highest["memory"] - idle, model
