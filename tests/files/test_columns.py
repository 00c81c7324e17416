"""Columns are what a person would take them for, in a frame and in every kind of file."""

import numpy as np
import pandas as pd
import pytest

from scalefme import FME, load, open_dataset
from scripts.datasets import features
from tests.oracles import assert_close

pytestmark = pytest.mark.usefixtures("in_a_folder")

ROWS = np.arange(60)
random = np.random.default_rng(0)
AMOUNTS = 900 + 2000 * (ROWS % 3) + random.integers(0, 500, 60)
DAYS = pd.Timestamp("2023-01-05") + pd.to_timedelta(random.integers(0, 400, 60), "D")
MESSY = pd.DataFrame(
    {
        "price": [f"${amount:,}" for amount in AMOUNTS],
        "weight": [f"{n} g" if n % 4 == 0 else f"{n / 1000} kg" for n in AMOUNTS[::-1]],
        "share": [f"{amount / 100:.2f}%" for amount in AMOUNTS],
        "wait": pd.to_timedelta(AMOUNTS, "s"),
        "paid": np.where(ROWS % 7 == 0, None, ROWS % 2 == 0),
        "shipped": DAYS,
        "billed": DAYS.strftime("%d %b %Y"),
        "district": np.array(["01067", "20095", "80331"])[ROWS % 3],
        "rooms": np.array(["1", "2", "3+"])[ROWS // 20],
    }
)
WRITERS = {
    "t.csv": lambda path: MESSY.to_csv(path, index=False),
    "t.parquet": MESSY.to_parquet,
    "t.jsonl": lambda path: MESSY.to_json(path, orient="records", lines=True, date_format="iso"),
    "t.xlsx": lambda path: MESSY.astype({"wait": str}).to_excel(path, index=False),
}


def kinds(dataset):
    return {name: column.kind for name, column in dataset._source.raw.schema.items()}


@pytest.mark.parametrize("name", WRITERS)
def test_a_frame_and_its_file_give_one_result(name):
    WRITERS[name](name)
    dataset = open_dataset(name)
    numbers = dataset._columns()["X"].read()
    expected = [AMOUNTS, AMOUNTS[::-1] / 1000, AMOUNTS / 100, AMOUNTS, MESSY["paid"].astype(float)]
    np.testing.assert_allclose(numbers, np.column_stack(expected))
    assert list(kinds(dataset).values())[:4] == ["date", "date", "category", "category"]
    assert_close(features(dataset), features(MESSY))


def test_dates_count_alike_however_they_are_written():
    serials = (DAYS - pd.Timestamp("1899-12-30")).days
    spellings = [DAYS, serials, DAYS.strftime("%m/%d/%Y"), DAYS.strftime("%B %d, %Y")]
    tables = [features(pd.DataFrame({"a": AMOUNTS, "due date": cells})) for cells in spellings]
    for table in tables[1:]:
        assert_close(table, tables[0])


@pytest.mark.parametrize(
    ("first", "later", "kind"),
    [("", "7.5", "number"), ("", "oak", "category"), ("2", "3+", "number"), ("2", "X", "category")],
)
def test_a_column_is_typed_by_its_later_rows_too(first, later, kind):
    cells = [first] * 1100 + [later] * 100
    pd.DataFrame({"a": np.arange(1200) % 7, "b": cells}).to_csv("t.csv", index=False)
    assert kinds(open_dataset("t.csv"))["b"] == kind


def test_a_sign_of_currency_may_come_late():
    pd.DataFrame({"a": 0.5, "b": ["950"] * 1100 + ["$1,200"]}).to_csv("t.csv", index=False)
    assert open_dataset("t.csv").X.compute()[-2:, 1].tolist() == [950, 1200]


def test_sentences_are_never_ids():
    texts = [f"My parcel number {row} came late" for row in ROWS]
    for name in ("review", "key"):
        pd.DataFrame({name: texts, "stars": ROWS % 5}).to_csv("t.csv", index=False)
        assert open_dataset("t.csv").ids is None and kinds(open_dataset("t.csv"))[name] == "text"


def test_a_given_kind_overrules_every_guess(command):
    table = pd.DataFrame(
        {
            "tube": ROWS + 100,
            "shop_id": ROWS % 3,
            "grade": ROWS % 4,
            "code": [f"{amount:05}" for amount in AMOUNTS],
            "dose": np.where(ROWS % 5 == 0, "pending", AMOUNTS.astype(str)),
            "day": [f"{1 + row % 12}/{2 + row % 7}/2024" for row in ROWS],
            "leak": ROWS % 3,
            "kind": np.where(ROWS < 9, ROWS % 3, -1),
        }
    )
    table.to_csv("t.csv", index=False)
    line = "fit fme t.csv -o r.zarr --column kind=label"
    assert "with --column dose=number" in command(line, status=2).err
    line += " --column dose=number --column tube=id"
    assert "--column day=date-dmy or --column day=date-mdy" in command(line, status=2).err
    given = "shop_id=category grade=category code=number day=date-mdy leak=ignore"
    command(line + "".join(f" --column {pair}" for pair in given.split()))
    model = load("r.zarr")
    assert model.preparation_.splitlines()[1:] == [
        "Standardised: 'code', 'dose'.",
        "Gaps filled with the median: 'dose'.",
        "A column for each category: 'shop_id', 'grade'.",
        "Dates, read as %m/%d/%Y: 'day'.",
    ]
    command("predict r.zarr t.csv -o p.csv")  # the model knows the kinds
    assert pd.read_csv("p.csv")["id"].tolist() == table["tube"].tolist()
    assert_close(model.predict_proba(table), model.predict_proba("t.csv").compute())


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"price": "money"}, "one of number, category"),
        ({"prize": "number"}, "no column 'prize'"),
        (["price"], "must map"),
        ({"price": "id", "share": "id"}, "Only one column can hold the ids"),
    ],
)
def test_a_wrong_kind_is_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        open_dataset(MESSY, columns=columns)


def test_joined_files_get_the_first_ones_units(command):
    pd.DataFrame({"a": [0.5, 1.5], "w": ["2 kg", "3 kg"]}).to_csv("1.csv", index=False)
    pd.DataFrame({"a": [2.5, 3.5], "w": ["500 g", "250 g"]}).to_csv("2.csv", index=False)
    command("convert 1.csv 2.csv -o t.zarr")
    assert open_dataset("t.zarr").X.compute()[:, 1].tolist() == [2, 3, 0.5, 0.25]


def test_a_date_that_cannot_be_read_is_no_gap():
    table = MESSY[["price", "billed"]].copy()
    table.loc[7, "billed"] = "31 Feb 2023"
    with pytest.raises(ValueError, match=r"'31 Feb 2023' in .*'billed'"):
        FME().fit(table, ROWS % 3)
