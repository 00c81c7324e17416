"""A stand-in for a kubelet: each Pod's own command and environment, as a local process.

It reports how they end and serves their logs, so that the real controllers and kubectl take part.
Volumes are folders, whose paths replace the mount paths. Images, limits and probes are ignored.
"""

import base64
import os
import re
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from requests import HTTPError

_IMAGE_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "KUBERNETES_SERVICE_HOST": "127.0.0.1",
    "KUBERNETES_SERVICE_PORT": "6443",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class Pod:
    def __init__(self, api, manifest, folder):
        self.api, self.manifest, self.folder = api, manifest, folder
        self.name, self.namespace = (manifest["metadata"][key] for key in ("name", "namespace"))
        self.path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        (self.container,) = manifest["spec"]["containers"]
        self.log, self.ended = folder / "log", False
        folder.mkdir()
        binding = {"metadata": {"name": self.name}, "target": {"name": "node"}}
        api(f"{self.path}/binding", "POST", binding)
        self.start()

    def _secret(self, name):
        data = self.api(f"/api/v1/namespaces/{self.namespace}/secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _files(self, volume):
        if "secret" in volume:
            return self._secret(volume["secret"]["secretName"])
        if "projected" in volume:
            token = self.api.token_of(self.namespace, self.manifest["spec"]["serviceAccountName"])
            authority = self.api.certificate.read_text()
            return {"token": token, "namespace": self.namespace, "ca.crt": authority}
        return {}

    def start(self):
        for volume in self.manifest["spec"]["volumes"]:
            (self.folder / volume["name"]).mkdir(exist_ok=True)
            for name, text in self._files(volume).items():
                (self.folder / volume["name"] / name).write_text(text)
        env = _IMAGE_ENVIRONMENT.copy()
        for source in self.container.get("envFrom", []):
            env |= self._secret(source["secretRef"]["name"])

        def resolve(text):
            text = re.sub(r"\$\$|\$\((\w+)\)", lambda m: env.get(m[1], m[0]) if m[1] else "$", text)
            for mount in self.container["volumeMounts"]:
                if f"{text}/".startswith(mount["mountPath"] + "/"):
                    return text.replace(mount["mountPath"], str(self.folder / mount["name"]), 1)
            return text

        for entry in self.container.get("env", []):
            env[entry["name"]] = resolve(entry["value"])
        words = [*map(resolve, self.container.get("command", []) + self.container["args"])]
        with open(self.log, "a") as log:
            self.process = subprocess.Popen(words, env=env, cwd=self.folder, stdout=log, stderr=log)
        self.env = env
        self._report("Running", {"running": {}})

    def _report(self, phase, state):
        container = {"name": self.container["name"], "image": self.container["image"]}
        status = {
            "phase": phase,
            "conditions": [
                {"type": kind, "status": str(phase == "Running")}
                for kind in ("Ready", "ContainersReady")
            ],
            "containerStatuses": [container | {"state": state, "ready": phase == "Running"}],
        }
        self.api(f"{self.path}/status", "PATCH", {"status": status})

    def tend(self, deleted):
        if deleted:
            self.process.terminate()
        if (code := self.process.poll()) is None:
            return
        policy = self.manifest["spec"]["restartPolicy"]
        if not deleted and (policy == "Always" or (code and policy == "OnFailure")):
            self.start()
        elif not self.ended:
            state = {"terminated": {"exitCode": code if code >= 0 else 128 - code}}
            self._report("Failed" if code else "Succeeded", state)
            self.ended = True
        elif deleted:
            self.api(f"{self.path}?gracePeriodSeconds=0", "DELETE")


class Kubelet:
    def __init__(self, api, folder):
        self.api, self.folder, self.pods = api, folder, {}

    def of(self, namespace, container):
        """All the Pods that have run, in order."""
        pods = list(self.pods.values())
        return [p for p in pods if (p.namespace, p.container["name"]) == (namespace, container)]

    def sync(self):
        known = Path("/etc/hosts").read_text()
        with open("/etc/hosts", "a") as hosts:
            for service in self.api("/api/v1/services")["items"]:
                name = "{name}.{namespace}".format(**service["metadata"])
                if f" {name} " not in known:
                    print("127.0.0.1", name, f"{name}.svc.cluster.local", file=hosts)
        for manifest in self.api("/api/v1/pods")["items"]:
            uid, deleted = manifest["metadata"]["uid"], "deletionTimestamp" in manifest["metadata"]
            with suppress(HTTPError):  # it went away meanwhile
                if uid in self.pods:
                    self.pods[uid].tend(deleted)
                elif manifest["metadata"]["namespace"] != "default" and not deleted:
                    self.pods[uid] = Pod(self.api, manifest, self.folder / uid)


class _Logs(BaseHTTPRequestHandler):
    def do_GET(self):
        _, _, namespace, name, _ = self.path.split("/")
        pods = self.server.kubelet.pods.values()
        (pod,) = (pod for pod in list(pods) if (pod.namespace, pod.name) == (namespace, name))
        self.send_response(200)
        self.end_headers()
        with open(pod.log, "rb") as log:
            while not pod.ended:
                self.wfile.write(log.read())
                time.sleep(0.2)
            self.wfile.write(log.read())


@contextmanager
def kubelet(api, folder):
    """Runs the Pods of every namespace but the default one."""
    node, stop = Kubelet(api, folder), threading.Event()
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Logs)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(api.certificate, api.folder / "apiserver.key")
    server.socket, server.kubelet = tls.wrap_socket(server.socket, server_side=True), node
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
    }
    api("/api/v1/nodes", "POST", {"metadata": {"name": "node"}, "status": status})

    def keep_in_sync():
        while not stop.wait(0.5):
            node.sync()

    with ThreadPoolExecutor() as threads:
        threads.submit(server.serve_forever)
        loop = threads.submit(keep_in_sync)
        try:
            yield node
        finally:
            stop.set()
            server.shutdown()
            for pod in node.pods.values():
                pod.process.kill()
        loop.result()
