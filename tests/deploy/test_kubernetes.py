"""The chart on a real control plane, in namespaces at the restricted Pod Security level."""

import json
import os
import re
import signal
import sys
from importlib.resources import files

import pytest

from tests.deploy.control_plane import control_plane
from tests.deploy.kubelet import kubelet
from tests.deploy.results import DEPLOY, assert_same_fit
from tests.processes import call, running, until

FIT = ["--tol", "1e-9"]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with (
        control_plane(tmp_path_factory.mktemp("api")) as api,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("KUBECONFIG", api.admin)
        yield api


@pytest.fixture(scope="module")
def node(api, tmp_path_factory):
    with kubelet(api, tmp_path_factory.mktemp("pods")) as node:
        yield node


@pytest.fixture
def namespace(api, node, s3, request, tmp_path):
    """Its name. It holds the keys to S3, and values.json in `tmp_path` names them."""
    name = f"test-{tmp_path.stat().st_ino}"
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api("/api/v1/namespaces", "POST", {"metadata": {"name": name, "labels": labels}})
    keys = {key: os.environ[key] for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    secret = {"metadata": {"name": "keys"}, "stringData": keys}
    api(f"/api/v1/namespaces/{name}/secrets", "POST", secret)
    values = {
        "image": "scalefme:test",
        "s3": {"secret": "keys", "endpoint": os.environ["AWS_ENDPOINT_URL"]},
        "workers": {"cpu": "1500m", "memory": "3Gi"},
    }
    (tmp_path / "values.json").write_text(json.dumps(values))
    yield name
    api(f"/api/v1/namespaces/{name}", "DELETE")
    until(lambda: not cluster_runs(node, name))  # the next scheduler needs the port
    for pod in node.pods.values():
        if pod.namespace == name:
            print(f"--- {pod.name}\n{(log := pod.log.read_text())}")
            assert keys["AWS_SECRET_ACCESS_KEY"] not in log


@pytest.fixture(scope="module")
def operator(api, tmp_path_factory):
    chart = files("dask_kubernetes") / "operator/deployment/helm/dask-kubernetes-operator"
    call("helm", "install", "op", chart)
    token = api.token_of("default", "op-dask-kubernetes-operator")
    line = "kopf run -m dask_kubernetes.operator.controller --all-namespaces"
    env = {"KUBECONFIG": api.kubeconfig("operator", token)}
    with running(tmp_path_factory.mktemp("operator") / "log", *line.split(), env=env):
        yield


def cluster_runs(node, namespace):
    pods = node.of(namespace, "scheduler") + node.of(namespace, "worker")
    return any(pod.process.poll() is None for pod in pods)


def install(namespace, tmp_path, **values):
    flags = ["-n", namespace, "-f", tmp_path / "values.json", "-f", "-"]
    call("helm", "upgrade", "--install", "run", DEPLOY / "chart", *flags, input=json.dumps(values))


def submit(namespace, tmp_path, data, output):
    flags = ["-o", output, "-n", namespace, "-f", "values.json", "--", *FIT]
    return running(tmp_path / "log", DEPLOY / "submit", "kubernetes", "fme", data, *flags)


def test_a_job_survives_its_pod_and_leaves_nothing(
    node, namespace, tmp_path, s3, mnist, mnist_in_bucket
):
    output, log = "s3://bucket/job.zarr", tmp_path / "log"
    with submit(namespace, tmp_path, mnist_in_bucket, output) as process:
        until(lambda: "tune: done" in log.read_text() or process.poll() is not None)
        (first,) = node.of(namespace, "client")
        first.process.send_signal(signal.SIGKILL)
        other = [DEPLOY / "submit", "kubernetes", "slcf", "d", "-o", f"{output}/", "-n", namespace]
        assert "writes this output already" in call(*other, status=2).stderr
        assert process.wait(600) == 0, log.read_text()
    assert len(node.of(namespace, "client")) == len(node.of(namespace, "worker")) == 2
    assert re.search("resumed from the workdir.*Wrote s3://bucket/job.zarr", log.read_text(), re.S)
    assert_same_fit(output, mnist[1])
    assert all(name.startswith("bucket/job.zarr/") for name in s3.find("bucket", prefix="job.zarr"))
    for worker in node.of(namespace, "worker"):
        assert re.search(
            r"Start worker at: +tls://.*Threads: +1\n.*3.00 GiB", worker.log.read_text(), re.S
        )
    assert call("helm", "list", "--short", "-n", namespace).stdout == ""


def test_a_mistake_is_not_retried(node, namespace, tmp_path):
    with submit(
        namespace, tmp_path, "s3://bucket/$(HOME) $$.zarr", "s3://bucket/no.zarr"
    ) as process:
        assert process.wait(600) == 2
    assert "Error: s3://bucket/$(HOME) $$.zarr does not exist." in (tmp_path / "log").read_text()
    assert len(node.of(namespace, "client")) == 1


def test_a_job_that_cannot_start_leaves_nothing(api, node, namespace, tmp_path):
    quotas, releases = (
        f"/api/v1/namespaces/{namespace}/resourcequotas",
        ["helm", "list", "-qn", namespace],
    )
    line = [DEPLOY / "submit", "kubernetes", "fme", "d", "-o", "s3://bucket/o", "-n", namespace]
    line += ["-f", tmp_path / "values.json", "--set=job.waitSeconds=3"]
    for name, cause in (("count/jobs.batch", "exceeded quota"), ("pods", "did not start")):
        api(quotas, "POST", {"metadata": {"name": "none"}, "spec": {"hard": {name: "0"}}})
        until(lambda: api(f"{quotas}/none")["status"].get("used"))
        assert cause in call(*line, status=2).stderr
        assert not api(f"/apis/apps/v1/namespaces/{namespace}/deployments")["items"]
        assert call(*releases).stdout == ""
        api(f"{quotas}/none", "DELETE")


def test_workers_end_with_the_job_and_again_after_an_upgrade(api, node, namespace, tmp_path):
    secrets = f"/api/v1/namespaces/{namespace}/secrets/run-tls"
    certificates = []
    for revision, args, outcome in ((1, ["demo"], "succeeded"), (2, ["demo", "--no"], "failed")):
        install(namespace, tmp_path, args=args, workdir="s3://bucket/demo", workers={"replicas": 1})
        until(lambda r=revision: [p.ended for p in node.of(namespace, "cleanup")] == [True] * r)
        job = api(f"/apis/batch/v1/namespaces/{namespace}/jobs/run-{revision}")
        assert job["status"][outcome] == 1
        assert not api(f"/apis/apps/v1/namespaces/{namespace}/deployments")["items"]
        until(lambda: not cluster_runs(node, namespace))
        certificates.append(api(secrets)["data"])
    assert certificates[0] == certificates[1]


def test_the_operator_runs_a_dask_job(
    api, operator, node, namespace, tmp_path, mnist, mnist_in_bucket
):
    args = ["fit", "fme", mnist_in_bucket, "-o", "s3://bucket/operator.zarr", *FIT]
    install(namespace, tmp_path, kind="DaskJob", args=args, workdir="s3://bucket/operator-work")
    job = f"/apis/kubernetes.dask.org/v1/namespaces/{namespace}/daskjobs/run-1"
    until(lambda: api(job).get("status", {}).get("jobStatus") in ("Successful", "Failed"))
    assert api(job)["status"]["jobStatus"] == "Successful"
    assert_same_fit("s3://bucket/operator.zarr", mnist[1])
    until(lambda: not cluster_runs(node, namespace))
    (policy,) = api(f"/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies")["items"]
    pods = [pod for role in ("client", "scheduler", "worker") for pod in node.of(namespace, role)]
    assert len(pods) == 4
    for pod in pods:
        selector = policy["spec"]["podSelector"]["matchLabels"]
        assert selector.items() <= pod.manifest["metadata"]["labels"].items()


def test_a_lasting_cluster_grows_for_those_with_the_certificate(
    operator, node, namespace, tmp_path
):
    install(namespace, tmp_path, kind="DaskCluster", autoscaler={"minimum": 0, "maximum": 1})
    (scheduler,) = until(lambda: node.of(namespace, "scheduler"))
    until(lambda: "Scheduler at" in scheduler.log.read_text())
    address = f"run-scheduler.{namespace}:8786"
    demo = [sys.executable, "-m", "scalefme", "demo", "--scheduler"]
    assert "needs a TLS certificate" in call(*demo, f"tls://{address}", status=2).stderr
    assert "refused the connection" in call(*demo, f"tcp://{address}", status=2).stderr
    assert not node.of(namespace, "worker")
    tls = {k.replace("SCHEDULER", "CLIENT"): v for k, v in scheduler.env.items() if "__TLS__" in k}
    assert "accuracy" in call(*demo, f"tls://{address}", env=os.environ | tls).stdout
    assert len(node.of(namespace, "worker")) == 1
