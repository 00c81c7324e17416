"""The files that the pages' examples name, and the right answers for them."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from tests.spd.oracles import covariances

PIXELS, DIGITS = load_digits(return_X_y=True)
FITTED, NEW, N_LABELLED_DIGITS = slice(400), slice(400, 500), 40
CELL_IDS = [f"cell-{row}" for row in range(400)]
ANIMALS = np.array(["cat", "heron", "otter"])[np.arange(150) % 3]
TAGS = np.array(["furry", "flies;wades", "furry;wades"])[np.arange(150) % 3]
PRICES = 1000.0 + 500 * (np.arange(150) % 3) + np.arange(150) % 7
MATRICES, MATRIX_CLASSES = covariances(60, 10)
QUESTIONS, MORE_QUESTIONS = range(100), range(100, 110)


def ask(row):
    """What a question is about."""
    return ["new card", "refund", "salary payment"][int(row) % 3]


WRONG_ROW = 17
FIRST_LABELS = {row: ask(row) for row in range(18)} | {WRONG_ROW: ask(WRONG_ROW + 1)}


def _write_digits():
    table = pd.DataFrame(PIXELS).add_prefix("pixel_").rename_axis("id")
    labels = pd.Series(DIGITS[:N_LABELLED_DIGITS], name="label").rename_axis("id").astype(str)
    table[FITTED].join(labels).to_csv("digits.csv")
    table[NEW].to_csv("new.csv")
    obs = pd.DataFrame({"cell_type": labels.reindex(table[FITTED].index).astype("category")})
    cells = anndata.AnnData(obs=obs.set_axis(CELL_IDS), obsm={"X_pca": PIXELS[FITTED]})
    cells.write_h5ad("cells.h5ad")


def _write_animals():
    """The weight says nothing of the class, and would decide everything if it were not scaled."""
    rng, rows = np.random.default_rng(0), np.arange(len(ANIMALS))
    columns = {
        "grams": rng.normal(4000, 500, len(rows)),
        "metres": rng.normal(0.5 + 0.2 * (rows % 3), 0.02),
        "fur": ANIMALS != "heron",
        "home": np.where(ANIMALS == "cat", "house", "river"),
        "label": np.where(rows < 12, ANIMALS, ""),
    }
    pd.DataFrame(columns).to_csv("animals.csv", index=False)
    for name, labels in ("tagged", TAGS), ("priced", [f"${price:,.2f}" for price in PRICES]):
        table = pd.DataFrame(columns | {"label": np.where(rows < 30, labels, "")})
        table.to_csv(f"{name}.csv", index=False)


def _write_questions():
    for name, rows in (("questions", QUESTIONS), ("more", MORE_QUESTIONS)):
        texts = [f"Where is my {ask(row)} of day {row}?" for row in rows]
        pd.DataFrame({"id": rows, "text": texts}).to_csv(f"{name}.csv", index=False)
    Path("classes.txt").write_text("new card\nrefund\nsalary payment\n")
    pd.Series(FIRST_LABELS, name="label").rename_axis("id").to_csv("labels.csv")


def write_files(only_questions=False):
    """Into the current folder."""
    _write_questions()
    if only_questions:
        return
    _write_digits()
    _write_animals()
    np.savez("matrices.npz", X=MATRICES, y=MATRIX_CLASSES)
