"""What export and predict write, and that it stands beside the right rows."""

import json
import os
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from scalefme import FME, load
from scalefme.io.export import result_files, writers
from tests.files.tables import X, codes, frame
from tests.oracles import assert_close
from tests.samples import cell_counts

NOTES = ["=HYPERLINK(1)", "007", 'say "no",\nplease'] * 30
TABLE = frame().drop(columns="id").assign(label=np.array(["a", "b", "c", ""])[codes], note=NOTES)
READERS = {
    "csv": lambda path: pd.read_csv(path, dtype={"note": str}),
    "xlsx": lambda path: pd.read_excel(path, engine="calamine", dtype={"note": str}),
    "jsonl": lambda path: pd.read_json(path, lines=True, precise_float=True, dtype={"note": str}),
    "parquet": pd.read_parquet,
}


@pytest.fixture
def run(command):
    TABLE.to_csv("t.csv", index=False)
    command("fit fme t.csv -o r.zarr --column note=ignore")
    return command


@pytest.mark.parametrize("start", ["export r.zarr", "predict r.zarr t.csv"])
def test_every_column_in_every_format(run, monkeypatch, start):
    monkeypatch.setattr(result_files, "_ROWS_AT_ONCE", 40)
    monkeypatch.setattr("scalefme.io.readers.tables.delimited._BATCH_CHARACTERS", 100)
    model = load("r.zarr")
    for suffix, read in READERS.items():
        run(f"{start} -o out.{suffix} --keep-columns --second-guess --probabilities")
        table = read(f"out.{suffix}")
        chances = table[["probability_a", "probability_b", "probability_c"]].to_numpy(float)
        order = np.argsort(-chances, axis=1)
        np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-6)
        for place, prefix in enumerate(["", "second_"]):
            assert table[prefix + "label"].tolist() == model.classes_[order[:, place]].tolist()
            expected = chances[np.arange(90), order[:, place]]
            np.testing.assert_allclose(table[prefix + "confidence"], expected, atol=1e-6)
        own = model.confidence_ if "export" in start else model.predict_proba(X).max(axis=1)
        assert_close(table["confidence"], own)
        np.testing.assert_array_equal(table["höhe"].astype(float), X[:, 0])
        assert table["data label"].fillna("").tolist() == TABLE["label"].tolist()
        assert table["note"].tolist() == [
            n.replace("=", "'=" if suffix == "csv" else "=") for n in NOTES
        ]
        if "export" in start:
            again = FME().fit("t.csv", f"out.{suffix}")
            assert again._per_row["given"].read().tolist() == TABLE["label"].tolist()


def test_a_workbook_that_would_be_too_long_is_refused(run, monkeypatch):
    monkeypatch.setattr(writers, "MOST_SHEET_ROWS", 89)
    assert "holds 89 rows" in run("export r.zarr -o out.xlsx", status=2).err
    assert not list(Path().glob("out*"))


def test_an_export_by_row_number_needs_the_fitted_rows(run):
    TABLE.assign(label="a").to_csv("t.csv", index=False)
    run("export r.zarr -o relabelled.csv")
    for changed in (TABLE[1:], TABLE[::-1]):
        changed.to_csv("t.csv", index=False)
        assert "t.csv are not those of the fit" in run("export r.zarr -o a.csv", status=2).err
    run("export r.zarr -o a.csv --no-check")
    TABLE.to_csv("moved.csv", index=False)
    os.remove("t.csv")
    assert "--data" in run("export r.zarr -o b.csv --keep-columns", status=2).err
    run("export r.zarr -o b.csv --keep-columns --data moved.csv")
    assert "would replace" in run("export r.zarr --data moved.csv -o moved.csv --overwrite", 2).err


def test_json_lists_the_warnings(command):
    TABLE.assign(row=np.arange(90), key=np.arange(90)).to_csv("t.csv", index=False)
    done = command("fit fme t.csv -o r.zarr --json --quiet")
    found = json.loads(done.out)["warnings"]
    assert any("not features: 'key'" in line for line in found)
    assert [f"Warning: {line}" for line in found] == done.err.splitlines()
    assert json.loads(command("export r.zarr -o a.csv --json").out)["warnings"] == []


def write_cells(seed, path, change=lambda cells: cells):
    cells, truth = cell_counts(seed)
    change(cells).copy().write_h5ad(path)
    return truth


def normalised(cells):
    cells.X = sparse.csr_matrix(cells.X.multiply(1e4 / cells.X.sum(axis=1))).log1p()
    return cells[::-2, np.argsort(np.asarray(cells.X.sum(axis=0)).ravel())[9:]]


def test_answers_go_only_into_their_own_cells(command):
    truth = write_cells(0, "a.h5ad")
    command("fit fme a.h5ad -o r.zarr")
    write_cells(0, "a.h5ad", normalised)
    command("export r.zarr --into a.h5ad")
    assert anndata.read_h5ad("a.h5ad").obs["scalefme_label"].tolist() == truth[::-2].tolist()

    truth = write_cells(1, "b.h5ad")  # another sample, with the same barcodes
    assert "--no-check" in command("export r.zarr --into b.h5ad", status=2).err
    assert "--no-check" in command("predict r.zarr b.h5ad --into a.h5ad --key k", status=2).err
    command("predict r.zarr b.h5ad --into b.h5ad --second-guess --probabilities")
    cells, model = anndata.read_h5ad("b.h5ad"), load("r.zarr")
    assert cells.obs["scalefme_label"].tolist() == truth.tolist()
    assert (cells.obs["scalefme_second_label"].astype(str) != truth).all()
    assert_close(cells.obsm["X_scalefme"], model.transform(cells))
    assert_close(
        cells.obsm["scalefme_probabilities"][model.classes_], model.predict_proba(cells), 1e-5
    )
    command("predict r.zarr b.h5ad -o b.csv --keep-columns")
    assert pd.read_csv("b.csv")["scalefme_label"].tolist() == truth.tolist()
