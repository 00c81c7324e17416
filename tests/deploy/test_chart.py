"""What the chart renders, and the values that it refuses."""

import json

import pytest
import yaml

import scalefme
from tests.deploy.results import DEPLOY
from tests.processes import call


def render(status=0, **values):
    values = {"image": "scalefme:test", "workdir": "s3://bucket/work"} | values
    line = ["helm", "template", "run", DEPLOY / "chart", "--values=-"]
    done = call(*line, input=json.dumps(values), status=status)
    if status:
        return done.stderr
    return {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(done.stdout) if o}


def pod_of(objects, kind, name):
    spec = objects[kind, name]["spec"]["template"]["spec"]
    return spec, spec["containers"][0]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"worker": {"replicas": 2}}, "worker"),
        ({"workers": {"replica": 2}}, "replica"),
        ({"workers": {"replicas": 0}}, "replicas"),
        ({"workers": {"memory": "4GB"}}, "memory"),
        ({"workers": {"memory": "100Mi"}}, "memory"),
        ({"scheduler": {"cpu": 0}}, "cpu"),
        ({"image": ""}, "image"),
        ({"kind": "job"}, "kind"),
        ({"args": ["fitt"]}, "args"),
        ({"args": ["demo", "--workers=2"]}, "Leave --workers=2 out"),
        ({"args": ["export", "s3://bucket/r.zarr", "-o", "a.csv"]}, "a.csv would end with its Pod"),
        ({"args": ["demo", "--output=/data/a.csv"]}, "would end with its Pod"),
        ({"workdir": ""}, "Set workdir"),
        ({"workdir": "/tmp/work"}, "workdir"),
        ({"workdir": "/data/work"}, "needs volumeClaim"),
        ({"s3": {"endpoint": "https://key:secret@store"}}, "endpoint"),
        ({"autoscaler": {"minimum": 9}}, "above autoscaler.maximum"),
    ],
)
def test_impossible_values_are_refused(values, cause):
    assert cause in render(status=1, **values)


@pytest.mark.parametrize(
    ("cpu", "threads"), [(0.5, 1), ("500m", 1), ("2500m", 2), (3.9, 3), ("16", 16)]
)
def test_threads_and_memory_follow_the_resources(cpu, threads):
    _, worker = pod_of(
        render(workers={"cpu": cpu, "memory": "1.5Gi"}), "Deployment", "run-1-worker"
    )
    env = {entry["name"]: entry["value"] for entry in worker["env"]}
    assert worker["args"][-4:] == ["--nthreads", str(threads), "--memory-limit", "1.5Gi"]
    assert (env["NUMBA_NUM_THREADS"], env["OPENBLAS_NUM_THREADS"]) == (str(threads), "1")
    assert worker["resources"]["limits"] == {"cpu": str(cpu), "memory": "1.5Gi"}


def test_the_defaults_are_closed():
    objects = render(volumeClaim="shared", workdir="/data/work")
    service = objects["Service", "run-1-scheduler"]["spec"]
    assert (service["type"], [port["port"] for port in service["ports"]]) == ("ClusterIP", [8786])
    policy = objects["NetworkPolicy", "run-1"]["spec"]
    assert policy["ingress"] == [{"from": [{"podSelector": policy["podSelector"]}]}]
    for key in (
        ("Job", "run-1"),
        ("Deployment", "run-1-worker"),
        ("Deployment", "run-1-scheduler"),
    ):
        labels = objects[key]["spec"]["template"]["metadata"]["labels"]
        assert policy["podSelector"]["matchLabels"].items() <= labels.items()
        spec, container = pod_of(objects, *key)
        assert spec["automountServiceAccountToken"] is False
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert {"name": "data", "mountPath": "/data"} in container["volumeMounts"]


def test_a_command_without_workers_gets_none():
    objects = render(args=["export", "s3://bucket/result.zarr", "--key", 1000000], workdir="")
    assert {kind for kind, _ in objects} == {"Job", "NetworkPolicy", "Secret"}
    assert pod_of(objects, "Job", "run-1")[1]["args"][-2:] == ["--key", "1000000"]


def test_the_chart_has_the_version_of_the_package():
    chart = yaml.safe_load((DEPLOY / "chart/Chart.yaml").read_text())
    assert chart["version"] == scalefme.__version__
