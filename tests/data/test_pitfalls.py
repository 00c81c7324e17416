"""Input that could give a wrong result without a word: the right result, or the cause."""

import os
import uuid
from pathlib import Path

import anndata
import h5py
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from scipy import sparse
from sklearn.datasets import make_moons, make_swiss_roll
from sklearn.model_selection import cross_val_score

from scalefme import FME, GraphEmbedding, evaluation, knn_graph, open_dataset
from scalefme.engine.job import Job
from tests.samples import blobs, store

pytestmark = [
    pytest.mark.filterwarnings("error::UserWarning"),
    pytest.mark.usefixtures("in_a_folder"),
]

X, y, truth = blobs(120, 6, spread=4)
NAMES = list("abcdef")
FRAME = pd.DataFrame(X, columns=NAMES)


def assert_right(model):
    np.testing.assert_array_equal(np.asarray(model.labels_), truth)


@pytest.mark.parametrize("blank", ["-1.0", " -1", " ", "-1.000e+00"])
def test_other_spellings_of_unlabelled(blank):
    assert FME().fit(X, np.array(["a", "b", "c", blank])[y]).classes_.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("dtype", ["u1", "u2", "u8"])
def test_minus_one_in_an_unsigned_type(dtype):
    with pytest.warns(UserWarning, match="which is -1 as uint"):
        assert_right(FME().fit(X, y.astype(dtype)))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([1, 2, 3, 0], "class named 0"),
        (["setosa", "setossa", "elm", ""], "'setosa' and 'setossa'"),
        (["unknown", "oak", "elm", ""], "class named 'unknown'"),
    ],
)
def test_suspicious_classes_give_a_warning(names, message):
    with pytest.warns(UserWarning) as caught:
        FME().fit(X, np.array(names)[y])
    assert any(message in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    "names", [["C", "C++", "C#"], ["CD4+ T", "CD8+ T", "type a"], ["cat", "bat", "1"]]
)
def test_distinct_names_are_left_in_peace(names):
    assert len(FME().fit(X, np.array([*names, ""])[y]).classes_) == 3


def test_whole_numbers_spelled_two_ways_are_one_class():
    rows = np.flatnonzero(y >= 0)
    Path("labels.csv").write_text("\n".join(f"{r},{y[r]}{'.0' * (r % 2)}" for r in rows))
    assert_right(FME().fit(X, "labels.csv"))


def test_labels_are_matched_by_their_index():
    index = [f"r{row}" for row in range(120)]
    labels = pd.Series(y, index).sample(frac=1, random_state=0)
    FRAME.assign(id=index).to_csv("t.csv", index=False)
    for rows in (FRAME.set_axis(index), "t.csv", anndata.AnnData(X, pd.DataFrame(index=index))):
        assert_right(FME().fit(rows, labels))
        assert_right(FME().fit(rows, labels[labels >= 0]))
    with pytest.raises(ValueError, match="index of y is in another order"):
        FME().fit(FRAME.set_axis(np.arange(120)[::-1]), pd.Series(y))


def test_an_index_is_not_mistaken_beside_a_column_of_ids():
    labels, named = pd.Series(y), FRAME.assign(id=[f"r{row}" for row in range(120)])
    assert_right(FME().fit(named, labels[labels >= 0]))
    with pytest.raises(ValueError, match="index of y is in another order"):
        FME().fit(named, labels.sample(frac=1, random_state=0))
    with pytest.raises(ValueError, match="has 'r118' in another place"):
        FME().fit(named, labels.set_axis([*named["id"][:-1], "other"])[::-1])
    counted, some = FRAME.assign(id=np.arange(120)[::-1]), labels[labels >= 0][1:]
    with pytest.raises(ValueError, match="may mean the index of X, or its column 'id'"):
        FME().fit(counted, some)
    assert_right(FME().fit(counted, labels.set_axis(counted["id"])[y >= 0]))


def test_integer_categories_with_gaps_stay_integers():
    labels = pd.Series(y).where(y >= 0).astype("Int64").astype("category")
    cells = anndata.AnnData(X, pd.DataFrame({"label": labels}).rename(index=str))
    cells.write_h5ad("cells.h5ad")
    for model in (FME().fit(X, labels), FME().fit(cells), FME().fit("cells.h5ad")):
        assert list(map(str, model.classes_)) == ["0", "1", "2"]


def spark_vectors():
    return [{"type": 0, "size": 6, "indices": list(range(6)), "values": list(row)} for row in X]


VECTORS = {
    "lists": lambda: pa.array(X.tolist()),
    "tensors": lambda: pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(-1, 2, 3)),
    "nested": lambda: pa.array(X[:, None].tolist()),
    "Spark's": spark_vectors,
    "JSON": lambda: [str(row.tolist()) for row in X],
    "NumPy's": lambda: [np.array2string(row, 40, precision=14) for row in X],
    "scalars": lambda: [str(list(row)) for row in X],
    "Postgres'": lambda: ["{" + ",".join(map(str, row)) + "}" for row in X],
    "spaces": lambda: [" ".join(map(str, row)) for row in X],
}


@pytest.mark.parametrize("form", VECTORS)
def test_vectors_in_every_form(form):
    tags = [[4, 9, 2][: 1 + row % 3] for row in range(120)]
    table = pa.table({"v": VECTORS[form](), "tags": tags, "stars": np.arange(120) % 5})
    pq.write_table(table, "t.parquet")
    sources = [table, "t.parquet"]
    if pa.types.is_string(table["v"].type):
        table.to_pandas().to_csv("t.csv", index=False)
        sources += ["t.csv", table.to_pandas()]
    for source in sources:
        with pytest.warns(UserWarning, match="not features: .*'(tags|stars)'"):
            np.testing.assert_allclose(open_dataset(source).X.compute(), X)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_of_any_library(make):
    columns = dict(zip(NAMES, X.T, strict=True))
    with pytest.warns(UserWarning, match="not features: 'Unnamed: 0'"):
        model = FME().fit(make({"Unnamed: 0": np.arange(120)} | columns), y)
    assert_right(model)
    with pytest.raises(ValueError, match="in order"):
        model.predict(make(dict(reversed(columns.items()))))
    assert_right(FME().fit(make({"embedding": list(X), "label": y})))


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (pa.uuid(), lambda row: uuid.UUID(int=row).bytes, str(uuid.UUID(int=1))),
        (pa.binary(), lambda row: bytes([255, row]), "ff01"),
        (pa.binary(), lambda row: b"r%d" % row, "r1"),
        (pa.date32(), int, "1970-01-02"),
        (pa.struct({"a": pa.int8()}), lambda row: {"a": row}, "{'a': 1}"),
    ],
)
def test_ids_of_any_type(kind, value, expected):
    ids = pa.array([value(row) for row in range(120)], kind)
    pq.write_table(pa.table({"id": ids, "v": list(X)}), "t.parquet")
    assert open_dataset("t.parquet").ids.compute()[1] == expected


def test_folders_of_parquet():
    Path("t/_delta_log").mkdir(parents=True)
    FRAME[:50].to_parquet("t/test-0")
    FRAME[50:].to_parquet("t/train-0.parquet")
    with pytest.raises(ValueError, match="Delta"):
        open_dataset("t")
    os.rmdir("t/_delta_log")
    with pytest.warns(UserWarning, match="splits 'test', 'train'"):
        np.testing.assert_array_equal(open_dataset("t").X, X)


@pytest.mark.parametrize(
    ("layout", "key"),
    [({}, "c/1/0"), ({"zarr_format": 2}, "1.0"), ({"shards": (40, 6), "chunks": (20, 6)}, "c/1/0")],
)
def test_lost_rows_are_refused(layout, key):
    zarr.create_array("x.zarr", data=X, **{"chunks": (40, 6)} | layout)
    open_dataset("x.zarr")
    os.remove(f"x.zarr/{key}")
    with pytest.raises(ValueError, match=r"lacks (1 of its 3|2 of its 6) chunks, first at row 40"):
        open_dataset("x.zarr")
    with pytest.warns(UserWarning, match="first at row 40"):
        assert not open_dataset("x.zarr", check=False).X.compute()[40:80].any()


@pytest.mark.parametrize("place", ["start", "end"])
def test_rows_that_a_shard_lacks_are_refused(place):
    shards = {"shape": (120, 6), "index_location": place}
    array = zarr.create_array("x.zarr", shape=X.shape, dtype="f8", chunks=(20, 3), shards=shards)
    array[:100] = X[:100]
    with pytest.raises(ValueError, match="lacks 2 of its 12 chunks, first at row 100"):
        open_dataset("x.zarr")
    array[100:, :3] = X[100:, :3]  # zeros in some columns are usual
    with pytest.warns(UserWarning, match="lacks 1 of its 12 chunks"):
        open_dataset("x.zarr")


def test_an_older_h5ad_file():
    with h5py.File("old.h5ad", "w") as file:
        file["X"], file["var"] = X, np.array([(name,) for name in NAMES], [("index", "S1")])
        file["obs"] = np.array(list(enumerate(y)), [("index", "S3"), ("label", "i1")])
    assert_right(FME().fit("old.h5ad"))


@pytest.mark.parametrize("copies", [3, 12, 40])
def test_copies_of_every_row(configure, copies):
    configure(cell_rows=2500)
    moons, classes = make_moons(150, noise=0.04, random_state=0)
    moons, classes = np.repeat(moons, copies, axis=0), np.repeat(classes, copies)
    labels = np.where(np.arange(len(moons)) % (10 * copies) == 0, classes, -1)
    assert (FME().fit(moons, labels).labels_ == classes).mean() > 0.97


@pytest.mark.parametrize("seed", range(2))
def test_copies_do_not_hold_labels_back(seed):
    moons, classes = (
        np.repeat(v, 12, axis=0) for v in make_moons(300, noise=0.05, random_state=seed)
    )
    labels = np.where(np.arange(3600) % 360 == 0, classes, -1)
    np.testing.assert_array_equal(FME().fit(moons, labels).labels_, classes)


def test_rows_of_zeros_make_no_hubs():
    rows = sparse.random_array((1000, 300), density=0.03, rng=0, format="csr")
    S = knn_graph(sparse.vstack([rows, sparse.csr_array((700, 300))]), metric="cosine").to_scipy()
    assert np.diff(S.indptr).max() < 60


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_wild_value_is_located(form):
    wild = X.copy()
    wild[77, 2] = 1e9
    with pytest.warns(UserWarning, match="wild value 1e.09 in row 77, column 2"):
        knn_graph(form(wild))


@pytest.mark.parametrize("kind", ["isomap", "lle"])
def test_fit_transform_gives_the_embedding(kind):
    roll, position = make_swiss_roll(800, random_state=0)
    unrolled = GraphEmbedding(kind=kind).fit_transform(roll)
    assert abs(np.corrcoef(unrolled[:, 0], position)[0, 1]) > 0.9


def test_score_takes_weights():
    wrong = np.where(np.arange(120) < 30, (truth + 1) % 3, truth)
    weights = np.where(np.arange(120) < 30, 3, 1)
    assert FME().fit(X, y).score(X, wrong, sample_weight=weights) == 0.5


def test_cross_validation_with_unlabelled_rows_under_dasks_backend(client):
    with joblib.parallel_config(backend="dask"):
        folds = evaluation.LabelledKFold(4)
        scores = cross_val_score(FME(), X, y, cv=folds, scoring="accuracy", n_jobs=2)
    assert scores.tolist() == [1] * 4


@pytest.mark.parametrize("name", ["x.npy", "x.zarr"])
def test_input_that_changes_during_a_fit(monkeypatch, name):
    def write(values):
        return (np.save if name == "x.npy" else zarr.save)(name, values)

    write(X)
    monkeypatch.setattr(
        Job,
        "identify",
        lambda *_: (
            np.save(name, -X) if name == "x.npy" else zarr.open(name).set_basic_selection(..., -X)
        ),
    )
    with pytest.raises(OSError, match=f"{name} changed"):
        FME().fit(name, y)


def test_no_temporary_file_stays(configure, monkeypatch, tmp_path):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    FRAME.to_csv("t.csv", index=False)
    with pytest.raises(ValueError, match=r"t\.csv.*different lengths") as caught:
        FME().fit("t.csv", y[1:])
    assert caught.traceback and not os.listdir(folder)
    model = FME(out_of_sample="graph", workdir="work").fit(store("x.zarr", X=X, y=y))
    before = sorted(Path("work").rglob("*"))
    for rows in (X, "x.zarr"):
        np.testing.assert_array_equal(model.predict(rows), truth)
    assert sorted(Path("work").rglob("*")) == before and not os.listdir(folder)
