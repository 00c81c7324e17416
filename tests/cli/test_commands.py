import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import zarr

import scalefme
from scalefme.cli.main import _METHODS
from tests.oracles import assert_close
from tests.samples import blobs, store
from tests.spd.oracles import covariances

X, y, truth = blobs(spread=0.8)


@pytest.fixture
def run(command):
    store("data.zarr", X=X, y=y)
    return command


def test_demo(run):
    assert json.loads(run("demo --json").out)["accuracy"] > 0.85


OWN_FLAGS = {
    "factorization": (abs(X), y, {"n_components": 3, "max_iter": 9, "tol": 0}),
    "fme": (X, y, {"n_neighbors": 7, "tol": 1e-9}),
    "spd": (*covariances(), {"n_components": 2, "supervised": False}),
}


@pytest.mark.parametrize("method", _METHODS)
def test_every_method_gives_what_python_gives(run, method):
    kind = getattr(scalefme, _METHODS[method][0])
    X, y, parameters = OWN_FLAGS[kind.__module__.split(".")[1]]
    store("data.zarr", X=X, y=y)
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in parameters.items())
    output = run(f"fit {method} data.zarr -o result.zarr {flags} --json")
    expected = kind(**parameters).fit(X, y)
    assert json.loads(output.out)["n_rows"] == len(X)
    assert "read and check: done" in output.err
    assert_close(zarr.open("result.zarr", mode="r")["embedding"][:], expected.embedding_)
    assert run("transform result.zarr data.zarr -o new.zarr --quiet").err == ""
    assert_close(zarr.open("new.zarr", mode="r")["embedding"][:], expected.transform(X))


def test_small_matrices_as_csv(run):
    matrices, classes = covariances()
    store("eeg.zarr", X=matrices, y=classes)
    run("fit spd eeg.zarr -o result.zarr --n-components 2 --no-whiten --metric frobenius")
    run("transform result.zarr eeg.zarr -o small.csv")
    model = scalefme.SPDReduction(n_components=2, whiten=False, metric="frobenius")
    table = np.genfromtxt("small.csv", delimiter=",", names=True)
    assert_close(table["embedding_1_0"], model.fit(matrices, classes).embedding_[:, 1, 0])


def test_a_saved_graph_and_other_labels(run):
    run("graph data.zarr -o graph.zarr --weights heat --n-neighbors 5")
    zarr.create_array("labels.zarr", data=truth)
    run("fit fme data.zarr -o result.zarr --graph graph.zarr --labels labels.zarr --mu 1 --gamma 2")
    expected = scalefme.FME(weights="heat", n_neighbors=5, mu=1, gamma=2).fit(X, truth)
    assert_close(scalefme.load("result.zarr").embedding_, expected.embedding_)


def test_predictions_as_csv_keep_ids_and_text(run):
    names, ids = np.array(["=1+1", "a,b", "007", ""]), np.array([f"0{i}" for i in range(len(X))])
    store("named.zarr", X=X, y=names[y], ids=ids)
    run("fit fme named.zarr -o result.zarr")
    run("predict result.zarr named.zarr -o out.csv")
    with open("out.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    expected = scalefme.FME().fit(X, names[y])
    assert (
        [row["id"] for row in rows]
        == ids.tolist()
        == zarr.open("result.zarr", mode="r")["ids"][:].tolist()
    )
    assert [row["label"] for row in rows] == [
        name.replace("=", "'=") for name in expected.predict(X)
    ]
    assert_close([float(row["confidence"]) for row in rows], expected.predict_proba(X).max(axis=1))


@pytest.mark.parametrize("where", ["--workers 2", "--scheduler {}"])
def test_on_a_cluster(run, two_workers, where):
    run("fit fme data.zarr -o result.zarr " + where.format(two_workers.scheduler_address))
    np.testing.assert_array_equal(
        zarr.open("result.zarr", mode="r")["labels"][:], scalefme.FME().fit(X, y).labels_
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit fme typo.zarr -o result.zarr", "typo.zarr does not exist"),
        ("fit fme data.zarr -o data.zarr --overwrite", "would replace the input"),
        ("fit fme data.zarr -o result.zarr --workdir result.zarr/work", "outside the output"),
        ("fit fme data.zarr -o result.zarr --mu -1", "mu must be"),
        ("fit fme data.zarr -o result.zarr --mu big", "--mu"),
        ("fit fme data.zarr/X -o result.zarr", "--labels"),
        ("fit fme data.zarr -o result.zarr --graph data.zarr", "not a complete scalefme graph"),
        ("fit fmeu data.zarr -o result.zarr --n-components 500", "Too many components"),
        ("fit fme data.zarr -o result.csv", "saved as zarr"),
        ("fit fmeu data.zarr -o result.zarr --labels data.zarr", "uses no labels"),
        ("fit fme data.zarr -o result.zarr --workers 1 --memory-limit 4", "--memory-limit"),
        ("fit nmf data.zarr -o result.zarr", "Negative values"),
        ("fit spd data.zarr -o result.zarr", "stack of square matrices"),
        ("fit spd data.zarr -o result.zarr --graph data.zarr", "leave out --graph"),
        ("fit svm data.zarr -o result.zarr", "svm"),
        ("fit fme data.zarr -o result.zarr --workers 2 --scheduler x", "not both"),
        ("predict data.zarr data.zarr -o out.csv", "not a complete scalefme model"),
        ("predict data.zarr data.zarr -o out.xls", ".parquet or .zarr"),
    ],
)
def test_a_mistake_gives_one_line_and_writes_nothing(run, tmp_path, line, cause):
    output = run(line + " --quiet", status=2)
    assert len(output.err.splitlines()) == 1
    assert cause in output.err
    assert [path.name for path in tmp_path.iterdir()] == ["data.zarr"]


def test_an_output_is_replaced_only_when_asked(run):
    run("fit fme data.zarr -o result.zarr")
    assert "--overwrite" in run("fit lgc data.zarr -o result.zarr", status=2).err
    assert type(scalefme.load("result.zarr")) is scalefme.FME
    run("fit lgc data.zarr -o result.zarr --overwrite")
    assert type(scalefme.load("result.zarr")) is scalefme.LGC
    store("other.zarr", X=X)
    assert "did not write" in run("fit fme data.zarr -o other.zarr --overwrite", status=2).err


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "scalefme", "--help"]
    output = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in output.stderr.splitlines()}
    assert "click" in imported and "predict" in output.stdout
    assert not imported & {"numpy", "dask", "sklearn", "numba", "zarr"}
