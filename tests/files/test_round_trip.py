"""From a user's file to a file of answers, through the command line."""

import os
import shutil
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr

from scalefme import FME, load
from tests.files.tables import FEATURES, X, annotated, codes, frame, ids, write_anndata_zarr, y
from tests.oracles import assert_close

KNOWN = frame().query("label != ''")[["id", "label"]]


@pytest.fixture(scope="module")
def expected():
    return FME().fit(X, y)


@pytest.fixture
def run(command):
    frame().to_csv("data.csv", index=False)
    frame().drop(columns="label").to_csv("plain.csv", index=False)
    return command


def read_text(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def test_export(run, expected):
    run("fit fme data.csv -o result.zarr")
    for suffix in ("csv", "tsv", "parquet", "zarr"):
        run(f"export result.zarr -o labels.{suffix}" + " --embedding" * (suffix != "csv"))
    table = read_text("labels.csv")
    assert table.columns.tolist() == [
        "id",
        "label",
        "confidence",
        "given_label",
        "novelty",
        "suspect",
        "suggested_label",
    ]
    assert table["id"].tolist() == ids.tolist()
    for column, labels in (("label", expected.labels_), ("given_label", y)):
        assert table[column].tolist() == [name.replace("=", "'=") for name in labels]
    assert_close(table["confidence"].astype(float), expected.confidence_)
    assert_close(
        read_text("labels.tsv", sep="\t")["embedding_2"].astype(float), expected.embedding_[:, 2]
    )
    table = pd.read_parquet("labels.parquet")
    assert table["label"].tolist() == expected.labels_.tolist()
    assert table["given_label"].isna().tolist() == (y == "").tolist()
    assert_close(np.stack(table["embedding"]), expected.embedding_)
    assert zarr.open("labels.zarr", mode="r")["labels"][:].tolist() == expected.labels_.tolist()
    again = "fit fme plain.csv -o again.zarr --labels labels.csv"
    with pytest.warns(UserWarning, match="read from given_label"):
        assert FME().fit("plain.csv", "labels.csv").classes_.tolist() == sorted(set(y) - {""})
    run(again)
    assert zarr.open("again.zarr", mode="r")["given"][:].tolist() == y.tolist()
    read_text("labels.csv").drop(columns="given_label").to_csv("labels.csv", index=False)
    assert "holds predictions" in run(f"{again} --overwrite", status=2).err


def test_an_embedder_exports_its_embedding(run):
    run("fit fmeu plain.csv -o result.zarr")
    run("export result.zarr -o points.csv")
    assert_close(pd.read_csv("points.csv").iloc[:, 1:], load("result.zarr").embedding_)


LABEL_FILES = {
    "plain": KNOWN.to_csv(index=False),
    "no header": KNOWN.to_csv(index=False, header=False),
    "other names": KNOWN.to_csv(index=False, header=["Sample ID", "Kind"], sep=";"),
    "swapped, with notes": KNOWN.assign(note="sure")[["note", "label", "id"]].to_csv(index=False),
    "a title and blanks": "My labels,\n\n" + frame()[["id", "label"]][::-1].to_csv(index=False),
    "repeated alike": pd.concat([KNOWN, KNOWN]).to_csv(index=False),
}


@pytest.mark.parametrize("form", LABEL_FILES)
def test_a_file_of_labels(run, form):
    Path("labels.csv").write_text(LABEL_FILES[form], encoding="utf-8")
    run("fit fme plain.csv -o result.zarr --labels labels.csv")
    assert zarr.open("result.zarr", mode="r")["given"][:].tolist() == y.tolist()


def test_labels_by_row_number(run):
    np.save("X.npy", X)
    pd.DataFrame({"row": np.arange(90), "digit": codes}).to_parquet("labels.parquet")
    run("fit fme X.npy -o result.zarr --labels labels.parquet")
    run("export result.zarr -o out.csv")
    assert read_text("out.csv")["given_label"].tolist() == [str(c) * int(c >= 0) for c in codes]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\n007,a\n7,b\n", "labels.csv has a label for the unknown id '7'"),
        ("id,label\n007,a\n014,b\n007,b\n", "line 4: the duplicate id '007'"),
        ("label\na\nb\n", "an id and a label"),
        ("", "labels.csv is empty"),
        ("id,label\n", "labels.csv has no labels"),
        ("id,label\n007,\n", "labels.csv has no labels"),
    ],
)
def test_a_bad_file_of_labels(run, content, message):
    Path("labels.csv").write_text(content)
    error = run("fit fme plain.csv -o result.zarr --labels labels.csv --quiet", status=2).err
    assert message in error and len(error.splitlines()) == 1


def test_predict_finds_its_columns_by_name(run, expected):
    run("convert data.csv -o data.zarr")
    run("fit fme data.zarr -o result.zarr")
    table = frame().rename(columns={"b": "B"}).assign(extra=1.5)
    table[table.columns[::-1]].to_parquet("new.parquet")
    run("predict result.zarr new.parquet -o out.parquet")
    found = pd.read_parquet("out.parquet")
    assert found["id"].tolist() == ids.tolist()
    assert_close(found["confidence"], expected.predict_proba(X).max(axis=1))
    table.drop(columns="c").to_csv("few.csv", index=False)
    assert "few.csv has no column 'c'" in run("predict result.zarr few.csv -o a.csv", status=2).err
    frame()[FEATURES[::-1]].to_csv("turned.csv", index=False)
    run("convert turned.csv -o turned.zarr")
    run("predict result.zarr turned.zarr -o a.csv")
    assert_close(pd.read_csv("a.csv")["confidence"], found["confidence"])


def test_predict_keeps_the_ids_of_the_fit_and_says_what_it_read(run):
    table = frame().rename(columns={"id": "tube"})
    table.to_csv("tubes.csv", index=False)
    run("fit fme tubes.csv -o result.zarr --id-column tube")
    Path("new.csv").write_text("Title\n" + table.assign(batch_id=range(90)).to_csv(index=False))
    said = run("predict result.zarr new.csv -o out.csv").err.splitlines()[0]
    assert said == (
        "new.csv: 90 x 4 from 'höhe' to 'd', labels from 'label', ids from 'tube', "
        "1 title row(s) skipped"
    )
    assert read_text("out.csv")["id"].tolist() == ids.tolist()


def test_row_numbers_do_not_pass_for_ids_and_the_input_is_not_replaced(run):
    for name, rows in (("cells", slice(None)), ("other", slice(None, None, -1))):
        data = annotated()[rows].copy()
        data.obs_names = [str(row) for row in range(90)]
        data.write_h5ad(f"{name}.h5ad")
    run("fit fme cells.h5ad -o result.zarr --label-column kind --features X_pca")
    assert "obsm/X_pca is not what" in run("export result.zarr --into other.h5ad", status=2).err
    line = "export result.zarr --into cells.h5ad --overwrite"
    assert "what was fitted" in run(f"{line} --key pca", status=2).err
    run(line)


def save(data, path):
    if path.endswith("h5ad"):
        return data.write_h5ad(path)
    write_anndata_zarr(data, path, int(path[0]))


def read_anndata(path):
    return (anndata.read_h5ad if path.endswith("h5ad") else anndata.read_zarr)(path)


@pytest.mark.parametrize("path", ["cells.h5ad", "2.zarr", "3.zarr"])
def test_export_into_anndata(run, expected, path):
    save(annotated(), path)
    run(f"fit fme {path} -o result.zarr --label-column kind")
    shutil.rmtree(path, ignore_errors=True)
    save(before := annotated()[::-1].copy(), path)
    run(f"export result.zarr --into {path}")
    assert "--overwrite" in run(f"export result.zarr --into {path}", status=2).err
    run(f"export result.zarr --into {path} --overwrite")
    after = read_anndata(path)
    assert after.obs["scalefme_label"].tolist() == expected.labels_[::-1].tolist()
    assert_close(after.obs["scalefme_confidence"], expected.confidence_[::-1])
    assert_close(after.obsm["X_scalefme"], expected.embedding_[::-1])
    pd.testing.assert_frame_equal(after.obs.iloc[:, :2], before.obs)
    np.testing.assert_array_equal(after.obsm["X_pca"], before.obsm["X_pca"])
    assert not list(Path().glob("*partial*"))


def test_results_do_not_go_into_other_cells(run):
    run("fit fme data.csv -o result.zarr")
    other = annotated()
    other.obs_names = [*ids[:-1], "stranger"]
    other.write_h5ad("other.h5ad")
    before = Path("other.h5ad").read_bytes()
    assert "no id 'stranger'" in run("export result.zarr --into other.h5ad", status=2).err
    assert Path("other.h5ad").read_bytes() == before


def test_a_label_file_takes_the_datas_encoding(run):
    frame().drop(columns="label").to_csv("old.csv", index=False, encoding="cp1252")
    for encoding in ("cp1252", "utf-8"):
        KNOWN.to_csv("labels.csv", index=False, encoding=encoding)
        run("fit fme old.csv -o result.zarr --labels labels.csv --encoding cp1252 --overwrite")
        assert "crème" in load("result.zarr").classes_


def test_nested_anndata_stays_readable_through_its_parent(run, expected):
    anndata.io.write_elem(zarr.open_group("all.zarr"), "cells", annotated())
    zarr.consolidate_metadata("all.zarr")
    run("fit fme data.csv -o result.zarr")
    FME().fit("data.csv", {"007": "a", "014": "b"}).save("first.zarr")
    for name in ("first", "result"):
        run(f"export {name}.zarr --into all.zarr/cells --overwrite")
    cells = anndata.io.read_elem(zarr.open_group("all.zarr", mode="r")["cells"])
    assert cells.obs["scalefme_label"].tolist() == expected.labels_.tolist()


@pytest.mark.parametrize("path", ["cells.h5ad", "3.zarr"])
def test_an_export_keeps_the_owner_and_the_mode(run, path):
    if os.geteuid():
        pytest.skip("Only root can give a file away.")
    save(annotated(), path)
    os.chown(path, 1234, 1234)
    os.chmod(path, 0o750)
    run("fit fme data.csv -o result.zarr")
    run(f"export result.zarr --into {path}")
    assert (os.stat(path).st_uid, os.stat(path).st_mode & 0o777) == (1234, 0o750)


def test_an_open_h5ad_file_is_not_replaced(run):
    save(annotated(), "cells.h5ad")
    run("fit fme data.csv -o result.zarr")
    with h5py.File("cells.h5ad", "r+"):
        assert "open in another" in run("export result.zarr --into cells.h5ad", status=2).err
