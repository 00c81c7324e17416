"""A real etcd, API server and controller manager."""

import json
import secrets
from contextlib import ExitStack, contextmanager

import requests

from tests.processes import call, running, until

SERVER = "https://127.0.0.1:6443"
_ETCD = """etcd --data-dir=etcd --listen-client-urls=http://127.0.0.1:2379
    --advertise-client-urls=http://127.0.0.1:2379 --listen-peer-urls=http://127.0.0.1:2380"""
_API = """kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1
    --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=.
    --token-auth-file=tokens.csv --authorization-mode=RBAC --service-cluster-ip-range=10.0.0.0/24
    --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
    --service-account-issuer=https://localhost --kubelet-preferred-address-types=InternalIP"""
# Our kubelet sends no heartbeats, for which its Pods would be evicted.
_CONTROLLERS = """kube-controller-manager --kubeconfig=admin.json --secure-port=0
    --leader-elect=false --service-account-private-key-file=accounts.key
    --root-ca-file=apiserver.crt --flex-volume-plugin-dir=flex
    --controllers=*,-node-lifecycle-controller"""


class Api:
    def __init__(self, folder):
        self.folder, self.token = folder, secrets.token_hex(12)
        self.certificate = folder / "apiserver.crt"

    def __call__(self, path, method="GET", body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        answer = requests.request(
            method, SERVER + path, json=body, headers=headers, verify=self.certificate, timeout=60
        )
        answer.raise_for_status()
        return answer.json()

    def has(self, path):
        try:
            return self(path)
        except OSError:
            return None

    def token_of(self, namespace, account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self(path, "POST", {"spec": {}})["status"]["token"]

    def kubeconfig(self, name, token):
        cluster = {"server": SERVER, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        (path := self.folder / f"{name}.json").write_text(json.dumps(config))
        path.chmod(0o600)
        return str(path)


@contextmanager
def control_plane(folder):
    api = Api(folder)
    call("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
    (folder / "tokens.csv").write_text(f"{api.token},admin,1,system:masters\n")
    api.admin = api.kubeconfig("admin", api.token)
    with ExitStack() as stack:
        stack.enter_context(running(folder / "etcd.log", *_ETCD.split()))
        stack.enter_context(running(folder / "api.log", *_API.split()))
        until(lambda: api.has("/api/v1/namespaces/default"))
        stack.enter_context(running(folder / "controllers.log", *_CONTROLLERS.split()))
        until(lambda: api.has("/api/v1/namespaces/default/serviceaccounts/default"))
        yield api
