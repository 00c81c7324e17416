"""Every format gives the rows that went into it."""

import functools
import http.server
import sys
import threading

import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from scipy import sparse

from scalefme import FME, SPDReduction, knn_graph, open_dataset
from tests.files.tables import (
    FEATURES,
    X,
    annotated,
    assert_read,
    codes,
    frame,
    ids,
    write_anndata_zarr,
    y,
)
from tests.oracles import assert_close
from tests.samples import store
from tests.spd.oracles import covariances


def in_zarr(path, version, **layout):
    group = zarr.open_group(path, mode="w", zarr_format=version)
    group.create_array("X", data=X, **layout)
    for name, values in {"y": y, "ids": ids}.items():
        group.create_array(name, shape=90, dtype=str, chunks=(17,))[:] = values


def sparse_npz(path):
    sparse.save_npz(path, sparse.csc_matrix(X))
    np.savez(path, **dict(np.load(path)), y=y, ids=ids)


def vectors(kind):
    return pa.table({"id": ids, "embedding": pa.array(X.tolist(), kind), "label": y})


def anndata_zarr(path, matrix, version):
    write_anndata_zarr(annotated(matrix), path, version)


WRITERS = {
    "2.zarr": lambda path: in_zarr(path, 2, chunks=(7, 3)),
    "sharded": lambda path: in_zarr(path, 3, chunks=(5, 2), shards=(20, 4)),
    "dense.npz": lambda path: np.savez_compressed(path, X=X, y=y, ids=ids.astype("S")),
    "fortran.npz": lambda path: np.savez(path, rows=np.asfortranarray(X), y=y, ids=ids),
    "sparse.npz": sparse_npz,
    "data.tsv": lambda path: frame().to_csv(path, sep="\t", index=False),
    "columns.parquet": lambda path: frame().to_parquet(path, row_group_size=25),
    "index.parquet": lambda path: (
        frame().set_index("id").astype({"label": "category"}).to_parquet(path)
    ),
    "list.parquet": lambda path: pq.write_table(vectors(pa.list_(pa.float64())), path),
    "fixed.parquet": lambda path: pq.write_table(vectors(pa.list_(pa.float64(), 4)), path),
    "folder": lambda path: dd.from_pandas(frame(), npartitions=12).to_parquet(
        path, write_index=False
    ),
    "anndata dense.h5ad": lambda path: annotated().write_h5ad(path, compression="gzip"),
    "anndata csr.h5ad": lambda path: annotated(sparse.csr_matrix(X)).write_h5ad(path),
    "anndata csc.h5ad": lambda path: annotated(sparse.csc_matrix(X)).write_h5ad(path),
    "anndata dense.zarr": lambda path: anndata_zarr(path, X, 2),
    "anndata csr.zarr": lambda path: anndata_zarr(path, sparse.csr_matrix(X), 3),
    "anndata csc.zarr": lambda path: anndata_zarr(path, sparse.csc_matrix(X), 2),
}


def written(folder, name, url=None):
    WRITERS[name](folder / name)
    path = f"{url}/{name}" if url else folder / name
    return open_dataset(path, labels="kind" if "anndata" in name else None)


@pytest.fixture(scope="module")
def expected():
    return FME(tol=1e-9).fit(X, y)


@pytest.mark.parametrize("name", WRITERS)
def test_read_converted_and_fitted(tmp_path, configure, monkeypatch, expected, name):
    configure(shard_rows=20)
    monkeypatch.setattr("scalefme.io.readers.anndata_files.SHARD_BYTES", 100)
    dataset = written(tmp_path, name)
    assert_read(dataset)
    dataset.save(tmp_path / "converted.zarr")
    converted = open_dataset(tmp_path / "converted.zarr")
    assert_read(converted)
    np.testing.assert_array_equal(converted.feature_names, dataset.feature_names)
    model = FME(tol=1e-9).fit(dataset)
    assert_close(model.embedding_, expected.embedding_)
    assert model.predict(tmp_path / name).compute().tolist() == expected.predict(X).tolist()


@pytest.mark.parametrize("name", ["data.tsv", "anndata csc.h5ad"])
def test_on_a_cluster(client, tmp_path, expected, name):
    labels = {name: label for name, label in zip(ids, y, strict=True) if label}
    model = FME(tol=1e-9).fit(written(tmp_path, name), labels)
    model.save(tmp_path / "result.zarr")
    result = zarr.open(tmp_path / "result.zarr", mode="r")
    assert_close(result["embedding"][:], expected.embedding_)
    assert result["ids"][:].tolist() == ids.tolist()


@pytest.mark.parametrize("name", ["data.tsv", "dense.npz", "list.parquet", "anndata csr.h5ad"])
def test_a_url(tmp_path, name):
    WRITERS[name](tmp_path / name)
    url = f"memory://{tmp_path.name}/{name}"
    fsspec.filesystem("memory").pipe(url, (tmp_path / name).read_bytes())
    assert_read(open_dataset(url, labels="kind" if "anndata" in name else None))


def test_over_http(tmp_path):
    np.save(tmp_path / "data.npy", X)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            assert_read(written(tmp_path, "data.tsv", url))
            assert_read(open_dataset(f"{url}/data.npy"), X, None, None)
        finally:
            server.shutdown()


@pytest.mark.parametrize("array", [X, np.asfortranarray(X), X.astype(">f8")], ids=["C", "F", "big"])
def test_npy_with_labels_in_another(tmp_path, configure, expected, array):
    configure(shard_rows=20)
    np.save(tmp_path / "X.npy", array)
    np.save(tmp_path / "y.npy", y)
    model = FME(tol=1e-9).fit(tmp_path / "X.npy", tmp_path / "y.npy")
    assert_close(model.embedding_, expected.embedding_)


def test_a_stack_of_matrices(tmp_path):
    matrices, classes = covariances()
    np.savez(tmp_path / "eeg.npz", X=matrices, y=classes)
    model, expected = SPDReduction(n_components=2), SPDReduction(n_components=2)
    assert_close(
        model.fit(tmp_path / "eeg.npz").embedding_, expected.fit(matrices, classes).embedding_
    )


def test_a_partitioned_folder_gives_its_keys(tmp_path):
    known = frame().query("label != ''").replace({"label": {"=1+1": "b/c"}})
    known = known.sort_values("label", kind="stable")
    known.to_parquet(tmp_path / "data", partition_cols=["label"], index=False)
    assert_read(open_dataset(tmp_path / "data"), known[FEATURES], known["label"], known["id"])


def test_anndata_entries_are_chosen_and_remembered(tmp_path):
    data, path = annotated(), tmp_path / "cells.h5ad"
    data.obsp["connectivities"] = data.obsp["distances"] = S = knn_graph(
        X, n_neighbors=4
    ).to_scipy()
    data.write_h5ad(path)
    assert_read(open_dataset(path, features="layers/counts", labels="code"), abs(X), codes)
    dataset = open_dataset(path, features="X_pca", labels="kind", graph="connectivities")
    dataset.save(tmp_path / "converted.zarr")
    expected = FME().fit(X[:, :3], y, graph=S)
    for source in (dataset, tmp_path / "converted.zarr"):
        model = FME().fit(source)
        assert_close(model.embedding_, expected.embedding_)
        assert_close(model.transform(path), expected.transform(X[:, :3]))
    with pytest.raises(ValueError, match="distances, not weights"):
        open_dataset(path, graph="distances")
    with pytest.raises(ValueError, match=r"labels=...\), one of 'kind', 'code'"):
        FME().fit(path)
    del data.obsm["X_pca"]
    data.write_h5ad(path)
    with pytest.raises(ValueError, match="fitted on obsm/X_pca"):
        model.predict(path)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(1, 91),
        pd.RangeIndex(90, name="tube"),
        pd.Index(7.0 * np.arange(90) % 90 + 1e15, name="a"),
    ],
    ids=["from 1", "named", "floats"],
)
def test_the_index_of_pandas_gives_the_ids(tmp_path, configure, index):
    configure(shard_rows=20)
    frame().drop(columns="id").set_index(index).to_parquet(tmp_path / "data.parquet")
    assert_read(open_dataset(tmp_path / "data.parquet"), names=[str(int(name)) for name in index])


def test_other_entries_of_anndata_do_not_pass_for_the_fitted_one(tmp_path):
    data, path = annotated(), tmp_path / "cells.h5ad"
    data.obsm["table"], data.obs["flag"] = pd.DataFrame(X, ids, FEATURES), codes == 0
    data.write_h5ad(path)
    on_x = FME().fit(open_dataset(path, labels="flag"))
    on_table = FME().fit(open_dataset(path, features="table", labels="kind"))
    assert on_x.classes_.tolist() == ["False", "True"]
    with pytest.warns(UserWarning, match="fitted on X, and is given layers/counts"):
        on_x.transform(open_dataset(path, features="counts"))
    data.obsm["table"] = data.obsm["table"][FEATURES[::-1]]
    data.write_h5ad(path)
    assert_close(on_table.transform(path), on_table.transform(X))


def newer(path):
    open_dataset(store(path.with_name("plain.zarr"), X=X)).save(path)
    group = zarr.open_group(path)
    group.attrs["scalefme"] = group.attrs["scalefme"] | {"format": 99}


def cut_short(path):
    np.save(path, X)
    path.write_bytes(path.read_bytes()[:-50])


def parquet(**columns):
    return lambda path: pq.write_table(pa.table(columns), path)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        *(
            (f"empty.{s}", lambda path: path.touch(), "")
            for s in ["npy", "npz", "parquet", "h5ad", "zarr"]
        ),
        ("book.xlsx", lambda path: path.touch(), "as a workbook"),
        ("notes.docx", lambda path: path.write_text("words"), "or a file that ends in .csv"),
        ("newer.zarr", newer, "format 99"),
        ("half.npy", lambda path: np.save(path, np.zeros((3, 2), "V2")), "bfloat16"),
        ("cut.parquet", parquet(a=["[0.1 0.2 ... 0.3]"] * 2), "row 0 .*cut short"),
        ("short.npy", cut_short, ""),
        ("pickle.npy", lambda path: np.save(path, X.astype(object)), "objects"),
        ("pickle.npz", lambda path: np.savez(path, X=X.astype(object)), "pickle"),
        ("two.npz", lambda path: np.savez(path, a=X, b=X), "features=.* one of 'a', 'b'"),
        ("ids.npz", lambda path: np.savez(path, X=X, ids=codes), "duplicate"),
        ("null.parquet", parquet(a=[0.5, 1.5, None]), "row 2 .*'a': the value is missing"),
        ("nan.parquet", parquet(a=[[0.5, 1], [1, np.nan]]), "row 1 .*'a': nan"),
        ("ragged.parquet", parquet(a=[[0.5, 1], [1], [1, 2]]), "row 1 .*has 1 numbers"),
        ("lists.parquet", parquet(a=[[0.5], [1]], b=[[1.5], None]), "row 1 .*'b'.*missing"),
        ("rows.parquet", lambda path: pd.DataFrame({"a": []}).to_parquet(path), "no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_names_its_file(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        open_dataset(tmp_path / name).X.compute()


def test_a_missing_extra_gives_its_install_command(command, monkeypatch):
    annotated().write_h5ad("cells.h5ad")
    monkeypatch.setitem(sys.modules, "anndata.io", None)
    assert "pip install '.[anndata]'" in command("convert cells.h5ad -o a.zarr", status=2).err
