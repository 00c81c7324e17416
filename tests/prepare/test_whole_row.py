"""Every usable column counts, and the labels decide how much."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from scalefme import FME, NMF, Labeller, constants, knn_graph, load, open_dataset, report
from scalefme.prepare import blocks
from scalefme.prepare.recipe import Recipe
from scripts.datasets import features
from tests.oracles import assert_close
from tests.prepare.test_encoders import need
from tests.samples import blobs, sentences

pytestmark = pytest.mark.usefixtures("in_a_folder")

random = np.random.default_rng(0)
TEXTS, TOPICS = sentences()
TEXTS, TOPICS = [f"{text} on day {day}" for day in range(3) for text in TEXTS], np.tile(TOPICS, 3)
IS_DEAR = random.random(162) < 0.5
TRUTH = np.strings.add(TOPICS, np.where(IS_DEAR, " dear", " cheap"))
ROWS = pd.DataFrame(
    {
        "title": TEXTS,
        "remark": [" ".join(random.choice(list("abcdefghij"), 5)) for _ in TEXTS],
        "price": [f"${value:.2f}" for value in 10 + 50 * IS_DEAR + random.random(162)],
        "shop": random.choice(["north", "south", "west"], 162),
        "noise": list(random.normal(size=(162, 5)).round(3)),
    }
)
y = np.where(np.arange(162) < 54, TRUTH, "")


def shares(model):
    recipe = Recipe.from_state(model._state)
    return dict(zip(recipe.plan["blocks"], recipe.weights["shares"], strict=True))


@pytest.fixture(scope="module")
def expected():
    return FME(encoder="tfidf", tol=1e-9).fit(ROWS, y)


def test_a_class_that_takes_two_blocks_to_tell(expected):
    assert np.mean(expected.labels_ == TRUTH) > 0.97
    found = shares(expected)
    assert found["'title'"] + found["numbers"] > 0.9 and len(found) == 5
    assert f"'title' {found[repr('title')]:.0%}" in expected.preparation_
    report.write_html(expected, "report.html")
    page = Path("report.html").read_text()
    assert "as the labels weigh them" in page
    assert "high price" in page.partition("<td>food dear<td>")[2].partition("</tr>")[0]


@pytest.mark.parametrize(
    ("name", "anywhere"),
    [("t.parquet", "cluster"), ("t.jsonl", "threads"), ("t.zarr", "threads")],
    indirect=["anywhere"],
)
def test_files_shards_and_workers_change_nothing(anywhere, configure, expected, name):
    configure(shard_rows=50)
    ROWS.to_parquet("t.parquet")
    ROWS.to_json("t.jsonl", orient="records", lines=True)
    open_dataset("t.parquet").save("t.zarr")
    FME(encoder="tfidf", tol=1e-9).fit(name, y).save("r.zarr")
    model = load("r.zarr")
    assert_close(model.embedding_, expected.embedding_, 1e-4)
    assert_close(model.transform(ROWS.iloc[:9, ::-1]), expected.transform(ROWS[:9]), 1e-4)


def test_converted_rows_are_weighed_by_the_labels_of_each_fit(command, expected):
    ROWS.to_parquet("t.parquet")
    command("convert t.parquet -o t.zarr --encoder tfidf")
    model = FME(tol=1e-9).fit("t.zarr", y)
    assert shares(model) == pytest.approx(shares(expected), abs=1e-4)
    assert_close(model.transform("t.zarr"), model.transform(ROWS), 1e-4)
    assert shares(FME().fit("t.zarr", np.where(y == "", "", TOPICS)))["numbers"] < 0.02


def test_each_part_of_new_rows_is_checked(expected):
    with pytest.raises(ValueError, match="'price'"):
        expected.predict(ROWS.assign(price=1e5 + 1e5 * random.random(162)))
    model = FME().fit(table := ROWS[["noise"]].assign(more=ROWS["noise"]), y)
    with pytest.raises(ValueError, match="2 numbers in the vector 'more', and the fit had 5"):
        model.predict(table.assign(more="[0.5, 1]"))
    with pytest.raises(ValueError, match="no column 'remark'"):
        expected.predict(ROWS.drop(columns="remark"))


@pytest.mark.parametrize("idle", ["numbers", "categories", "vector"])
def test_an_idle_block_costs_little(idle):
    X, labels, truth = blobs(300, 40, labels=8, spread=0.45)
    table = pd.DataFrame(X).add_prefix("e")
    own = np.random.default_rng(1)
    more = {
        "numbers": {"age": own.normal(size=300), "income": own.lognormal(9, size=300)},
        "categories": {"shop": own.choice(list("abcd"), 300)},
        "vector": {"v": list(own.normal(size=(300, 20)))},
    }
    alone, beside = (FME().fit(own, labels) for own in (table, table.assign(**more[idle])))
    assert np.mean(beside.labels_ == truth) > np.mean(alone.labels_ == truth) - 0.02


def test_a_graph_and_a_factorization_take_the_whole_row():
    need("text")
    rows = ROWS[["title", "price"]]
    assert np.mean(FME().fit(rows, y, graph=knn_graph(rows)).labels_ == TRUTH) > 0.9
    assert features(rows, non_negative=True).min() == 0
    assert NMF(n_components=3, max_iter=5, tol=0).fit(rows).transform(rows).shape == (162, 3)


@pytest.mark.slow
def test_a_loop_weighs_the_blocks_as_its_labels_come(anywhere, expected):
    loop = Labeller(ROWS, encoder="tfidf")
    for count in (6, 20, 54):
        loop.teach(dict(enumerate(y[:count])))
    assert np.mean(loop.labels_ == TRUTH) > 0.97
    assert shares(model := loop.fit()) == pytest.approx(shares(expected), abs=0.1)
    assert np.mean(model.predict(ROWS) == TRUTH) > 0.97
    loop.teach(dict(enumerate(TOPICS[:54])))  # no more labels, but others
    assert shares(loop.fit())["numbers"] < 0.02


def test_joined_files_keep_each_rows_cells(command):
    for name, rows in (("1.parquet", ROWS[:90]), ("2.parquet", ROWS[90:].iloc[:, ::-1])):
        rows.to_parquet(name, index=False)
    command("convert 1.parquet 2.parquet -o t.zarr --encoder tfidf")
    found = Labeller("t.zarr").describe(range(162))
    assert (found["title"], found["shop"]) == (TEXTS, ROWS["shop"].tolist())


def test_a_file_without_a_header_keeps_its_numbers():
    ROWS[["title", "price"]].assign(label=y).to_csv("t.csv", index=False, header=False)
    model = FME(encoder="tfidf").fit(open_dataset("t.csv", header=False, labels=3))
    assert "Standardised: '2'" in model.preparation_
    assert np.mean(model.predict(open_dataset("t.csv", header=False)) == TRUTH) > 0.97


def test_columns_of_no_use_leave_the_text_alone():
    model = FME(encoder="tfidf").fit(ROWS[["title"]].assign(version=3.5), y)
    assert model.predict(TEXTS[:3]).tolist() == model.predict(ROWS[:3]).tolist()


@given(st.integers(0, 10**6))
def test_the_evidence_is_a_gaussians_likelihood(seed):
    """It may differ by a constant, so two kernels are compared."""
    own = np.random.default_rng(seed)
    Y = np.eye(3)[np.arange(12) % 3]
    basis = np.linalg.svd(np.eye(12) - 1 / 12)[0][:, :11]  # of the centred rows
    contrasts = basis.T @ Y @ np.linalg.svd(np.eye(3) - 1 / 3)[0][:, :2]

    def likelihood(squares):
        kernel = basis.T @ np.exp(-squares / 2) @ basis
        found = []
        for noise in constants.BLOCK_NOISES:
            shape = kernel * 12 / np.trace(kernel) + noise * np.eye(11)
            size = np.mean(contrasts * np.linalg.solve(shape, contrasts))
            found.append(multivariate_normal(cov=size * shape).logpdf(contrasts.T).sum())
        return max(found)

    both = [cdist(X, X, "sqeuclidean") for X in own.normal(size=(2, 12, 3)) + Y]
    found = [blocks._evidence(squares, Y - Y.mean(axis=0)) for squares in both]
    assert np.diff(found) == pytest.approx(np.diff(list(map(likelihood, both))), abs=1e-6)
