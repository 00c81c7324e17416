"""Wait for the Job to end, in whatever way, and delete its workers and scheduler."""

import json
import os
import ssl
import sys
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

account, job, patience = Path(sys.argv[1]), sys.argv[2], float(sys.argv[3])
host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
server = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
namespace = (account / "namespace").read_text()
trust = ssl.create_default_context(cafile=account / "ca.crt")


def call(method: str, group: str, name: str) -> dict | None:
    url = f"https://{server}/apis/{group}/v1/namespaces/{namespace}/{name}"
    headers = {"Authorization": "Bearer " + (account / "token").read_text()}  # tokens rotate
    try:
        return json.load(
            urlopen(Request(url, None, headers, method=method), None, 30, context=trust)
        )
    except HTTPError as error:
        if error.code == 404:
            return None
        raise


# A Job that was deleted never ends, nor does one whose Pod finds no room beside its workers.
last_running = time.monotonic()
while time.monotonic() - last_running < patience:
    status = (call("GET", "batch", f"jobs/{job}") or {}).get("status", {})
    holding = {c["type"] for c in status.get("conditions", []) if c["status"] == "True"}
    if holding & {"Complete", "Failed"}:
        break
    if status.get("ready"):
        last_running = time.monotonic()
    time.sleep(2)
for component in ("worker", "scheduler"):
    call("DELETE", "apps", f"deployments/{job}-{component}")
