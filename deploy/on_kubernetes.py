"""One scalefme command as a release of the chart. Needs helm and kubectl."""

import hashlib
import itertools
import json
import shlex
import subprocess
import sys
import time
from argparse import Namespace
from collections import Counter
from pathlib import Path

_CHART = str(Path(__file__).parent / "chart")
_HOPELESS = {"CreateContainerConfigError", "ImagePullBackOff", "InvalidImageName"}


class Release:
    def __init__(self, output: str, namespace: str | None) -> None:
        # Named after the output, so that two jobs never write one at the same time.
        self.name = "scalefme-" + hashlib.sha256(output.encode()).hexdigest()[:8]
        self.job = f"{self.name}-1"
        self.scope = ["--namespace", namespace] if namespace else []
        self.printed = Counter[str]()  # lines of each Pod's log

    def call(self, *words: str, stdin: str = "") -> str:
        done = subprocess.run([*words, *self.scope], input=stdin, capture_output=True, text=True)
        if done.returncode:
            raise OSError(f"{words[0]}: {done.stderr.removeprefix('Error: ')}")
        return done.stdout

    def get(self, *words: str) -> dict:
        return json.loads(self.call("kubectl", "get", *words, "--output=json"))

    def values(self) -> dict:
        return json.loads(self.call("helm", "get", "values", self.name, "--all", "--output=json"))

    def install(self, values: dict, flags: list[str]) -> None:
        """Unless the same command is running already."""
        if self.name in self.call("helm", "list", "--short", "--deployed").split():
            if (running := self.values()["args"]) != values["args"]:
                raise FileExistsError(
                    f"`scalefme {shlex.join(running)}` writes this output already: choose "
                    f"another, or run `helm uninstall {self.name}`."
                )
            say(f"{self.name} runs this command already: following it")
            return
        self.uninstall()  # what a killed install left
        line = ["helm", "install", self.name, _CHART, *flags, "--values=-"]
        try:
            self.call(*line, stdin=json.dumps(values))
        except BaseException:
            self.uninstall()
            raise
        say(f"Installed {self.name}")

    def pods(self) -> list[dict]:
        pods = self.get("pods", f"--selector=job-name={self.job}")["items"]
        return sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])

    def outcome(self) -> str | None:
        conditions = self.get("job", self.job)["status"].get("conditions", [])
        holding = {condition["type"] for condition in conditions if condition["status"] == "True"}
        return next(iter(holding & {"Complete", "Failed"}), None)

    def warnings(self) -> set[str]:
        """Such as a Pod that no node can hold, or that a quota forbids."""
        events = self.get("events", "--field-selector=type=Warning")["items"]
        since = self.get("job", self.job)["metadata"]["creationTimestamp"]
        return {
            event["message"]
            for event in events
            if event["involvedObject"].get("name", "").startswith(self.job)
            and event["metadata"]["creationTimestamp"] >= since
        }

    def print_log(self, pod: str) -> None:
        """Follow it from where we left off, since a connection may drop."""
        line = ["kubectl", "logs", "--follow", pod, *self.scope]
        with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
            for text in itertools.islice(process.stdout or (), self.printed[pod], None):
                print(text, end="", flush=True)
                self.printed[pod] += 1

    def follow(self) -> int:
        """Print the log of each of the Job's Pods, and give the last one's exit status."""
        patience, last_running = self.values()["job"]["waitSeconds"], time.monotonic()
        ended, warned, status = set[str](), set[str](), 1
        while True:
            outcome = self.outcome()
            for pod in self.pods():
                name, states = pod["metadata"]["name"], pod["status"].get("containerStatuses")
                state = states[0]["state"] if states else {"waiting": {}}
                if state.get("waiting", {}).get("reason") in _HOPELESS and not ended:
                    raise ValueError(f"{name} cannot start: {state['waiting'].get('message')}")
                if "waiting" in state or name in ended:
                    continue
                self.print_log(name)
                last_running = time.monotonic()
                if end := state.get("terminated"):
                    ended.add(name)
                    if (status := end["exitCode"]) > 2:
                        say(f"{name} ended with status {status}: {end.get('reason', 'killed')}")
            if outcome:
                return 0 if outcome == "Complete" else status or 1
            for warning in self.warnings() - warned:
                warned.add(warning)
                say(f"Warning: {warning}")
            if time.monotonic() - last_running > patience:
                raise ValueError(f"The Job's Pod did not start in job.waitSeconds, {patience} s.")
            time.sleep(2)

    def uninstall(self) -> None:
        self.call("helm", "uninstall", "--ignore-not-found", self.name)


def say(message: str) -> None:
    print(message, file=sys.stderr)


def run(command: list[str], options: Namespace) -> int:
    values: dict = {"kind": "Job", "args": command, "workdir": options.workdir}
    if options.workers is not None:
        values["workers"] = {"replicas": options.workers}
    flags = [f"--values={path}" for path in options.values] + [f"--set={v}" for v in options.set]
    release = Release(options.output, options.namespace)
    release.install(values, flags)
    try:
        status = release.follow()
    except (KeyboardInterrupt, ValueError):  # but a job outlives our loss of the API server
        release.uninstall()
        raise
    release.uninstall()
    return status
