"""New rows, added to a graph and to a data set."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from scalefme import FME, knn_graph, load, open_dataset
from scalefme.graph import build
from tests.samples import sheet

X = sheet(3000)


def shared(first, second):
    return (np.asarray(first)[:, :, None] == np.asarray(second)[:, None]).any(axis=2).mean()


@pytest.mark.parametrize(
    ("form", "metric"), [(np.asarray, "euclidean"), (sparse.csr_array, "cosine")]
)
def test_it_gives_the_neighbours_of_a_rebuild(anywhere, configure, monkeypatch, form, metric):
    configure(cell_rows=900, shard_rows=700)
    old, whole = knn_graph(form(X[:2500]), metric=metric), knn_graph(form(X), metric=metric)
    before = old.neighbors.copy()
    monkeypatch.setattr(build, "build_graph", None)
    longer = old.extend(form(X[:2750])).extend(form(X))
    assert (
        shared(longer.neighbors[:2500], whole.neighbors[:2500])
        > 0.98
        > shared(before, whole.neighbors[:2500])
    )
    assert shared(longer.neighbors[2500:], whole.neighbors[2500:]) > 0.98
    assert abs(longer.to_scipy() - whole.to_scipy()).sum() < 0.02 * 3000
    np.testing.assert_array_equal(old.neighbors, before)


def test_other_old_rows_are_refused():
    for rows in (X[1:200], X[:50]):
        with pytest.raises(ValueError, match="must begin with the 100 rows"):
            knn_graph(X[:100]).extend(rows)


def test_with_files(command):
    table = pd.DataFrame(X[:300]).add_prefix("x").assign(id=[f"r{row}" for row in range(300)])
    table[:280].assign(label=["a", "b", *[""] * 278]).to_csv("old.csv", index=False)
    table[280:][table.columns[::-1]].to_parquet("new.parquet", index=False)
    command("graph old.csv -o old.zarr")
    command("convert old.csv new.parquet -o all.zarr")
    command("graph all.zarr --extend old.zarr -o longer.zarr")
    np.testing.assert_array_equal(load("longer.zarr").neighbors, knn_graph(X[:300]).neighbors)
    assert open_dataset("all.zarr").ids.compute().tolist() == table["id"].tolist()
    assert FME().fit("all.zarr", graph="longer.zarr").classes_.tolist() == ["a", "b"]
    assert "duplicate" in command("convert old.csv all.zarr -o twice.zarr", status=2).err
    assert (
        "would replace"
        in command("graph all.zarr --extend old.zarr -o old.zarr --overwrite", status=2).err
    )


def test_a_graph_is_pickled_without_the_rows_that_a_fit_left_in_it():
    graph = knn_graph(X[:200])
    model = FME(mu=0.5, gamma=2.0)
    expected = model.fit(X[:200], {0: 0, 1: 1}, graph).embedding_
    copy = pickle.loads(pickle.dumps(graph))
    assert graph._memo and not copy._memo
    assert copy.recall == graph.recall
    np.testing.assert_array_equal(copy.neighbors, graph.neighbors)
    np.testing.assert_array_equal(model.fit(X[:200], {0: 0, 1: 1}, copy).embedding_, expected)
