"""One scalefme command as a release of the chart. Needs helm and kubectl."""

import hashlib
import json
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path

_CHART = str(Path(__file__).parent / "chart")
_HOPELESS = {"CreateContainerConfigError", "ImagePullBackOff", "InvalidImageName"}


class Release:
    def __init__(self, output: str, namespace: str | None) -> None:
        # Named after the output, so that two jobs never write one at the same time.
        self.name = "scalefme-" + hashlib.sha256(output.encode()).hexdigest()[:8]
        self.job = f"{self.name}-1"
        self.scope = ["--namespace", namespace] if namespace else []

    def call(self, *words: str, stdin: str = "") -> str:
        done = subprocess.run([*words, *self.scope], input=stdin, capture_output=True, text=True)
        if done.returncode:
            raise OSError(f"{words[0]}: {done.stderr.removeprefix('Error: ')}")
        return done.stdout

    def get(self, *words: str) -> dict:
        return json.loads(self.call("kubectl", "get", *words, "--output=json"))

    def install(self, values: dict, flags: list[str]) -> None:
        if self.name in self.call("helm", "list", "--short").split():
            say(f"{self.name} writes this output already: following that job")
            return
        line = ["helm", "install", self.name, _CHART, *flags, "--values=-"]
        self.call(*line, stdin=json.dumps(values))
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

    def follow(self) -> int:
        """Print the log of each of the Job's Pods, and give the last one's exit status."""
        followed, warned, status = set[str](), set[str](), 0
        while True:
            outcome = self.outcome()
            for pod in self.pods():
                name, states = pod["metadata"]["name"], pod["status"].get("containerStatuses")
                state = states[0]["state"] if states else {"waiting": {}}
                if (waiting := state.get("waiting", {})).get("reason") in _HOPELESS:
                    raise ValueError(f"{name} cannot start: {waiting.get('message')}")
                if "waiting" not in state and name not in followed:
                    followed.add(name)
                    subprocess.run(["kubectl", "logs", "--follow", name, *self.scope])
                status = state.get("terminated", {}).get("exitCode", 0)
            if outcome:
                return 0 if outcome == "Complete" else status or 1
            for warning in self.warnings() - warned:
                warned.add(warning)
                say(f"Warning: {warning}")
            time.sleep(2)

    def uninstall(self) -> None:
        self.call("helm", "uninstall", self.name)


def say(message: str) -> None:
    print(message, file=sys.stderr)


def run(command: list[str], options: Namespace) -> int:
    if not options.output.startswith(("s3://", "/data/")):
        raise ValueError(f"{options.output} would end with its Pod: write to s3:// or under /data.")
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
