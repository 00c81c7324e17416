"""Several labels a row, and numbers, as people write them and as we write them back."""

import json
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalefme import FME, FMERegressor, Labeller, MultiLabelFME, load, open_dataset
from scalefme.data.columns import as_array
from scalefme.data.targets.tags import tag_answer, tag_text
from scalefme.errors import InputError
from tests.targets.samples import NAMES, as_lists, frame, measured, tagged

pytestmark = pytest.mark.usefixtures("in_a_folder")

X, Y, TAGS = tagged(80, 30)
LISTS = as_lists(Y)


def given_to(kind, *arguments):
    return np.asarray(as_array(kind(mu=1, gamma=1).fit(*arguments)._per_row["given"]))


def joined(mark):
    return [
        "" if own is None else mark.join(own[:: 1 - 2 * (at % 2)]) or "[]"
        for at, own in enumerate(LISTS)
    ]


@pytest.mark.parametrize(
    "cells",
    [
        *map(joined, [";", " | ", "#", ", ", "\r\n"]),
        [cell.upper() if at % 7 == 3 else cell for at, cell in enumerate(joined(";"))],
        [cell.replace(";", ",") if at % 2 else cell for at, cell in enumerate(joined(";"))],
        ["" if own is None else json.dumps(own) for own in LISTS],
        [None if own is None else str(np.array(own)) for own in LISTS],
        ["" if own is None else json.dumps({"choices": own}) for own in LISTS],
    ],
)
def test_every_spelling_gives_the_same_matrix(cells):
    frame(X, labels=cells).to_csv("rows.csv", index=False)
    np.testing.assert_array_equal(given_to(MultiLabelFME, "rows.csv"), Y)
    with pytest.raises(InputError, match="MultiLabelFME"):
        FME().fit("rows.csv")


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_lists_in_files_and_back(suffix, command):
    table = frame(X, labels=LISTS)
    table.to_parquet("rows.parquet")
    table.to_json("rows.jsonl", orient="records", lines=True)
    command(f"fit multilabel rows.{suffix} -o m.zarr")
    command(f"export m.zarr -o out.{suffix}")
    out = (
        pd.read_json("out.jsonl", lines=True)
        if suffix == "jsonl"
        else pd.read_parquet("out.parquet")
    )
    assert list(map(list, out["label"])) == as_lists(np.asarray(load("m.zarr").labels_))
    with pytest.warns(UserWarning, match="export"):
        np.testing.assert_array_equal(given_to(MultiLabelFME, X, f"out.{suffix}"), Y)


def test_a_column_for_each_label(command):
    partly = Y.copy()
    partly[:5, 1] = -1
    flags = pd.DataFrame(partly, columns=NAMES).replace(-1, None)
    frame(X, **flags).to_csv("rows.csv", index=False)
    flags.rename_axis("id").to_csv("flags.csv")
    pd.DataFrame(np.where(TAGS[:30], "x", ""), columns=NAMES).rename_axis("id").to_csv("ticks.csv")
    command("convert rows.csv --label-column blue,large,round -o rows.zarr")
    for arguments in (
        [open_dataset("rows.csv", labels=NAMES)],
        ["rows.zarr"],
        [X, "flags.csv"],
        [X, flags],
        [X, partly.tolist()],
    ):
        np.testing.assert_array_equal(given_to(MultiLabelFME, *arguments), partly)
    ticked = np.where(Y.any(axis=1, keepdims=True), Y, -1)
    np.testing.assert_array_equal(given_to(MultiLabelFME, X, "ticks.csv"), ticked)
    assert "fit multilabel" in command("fit fme rows.zarr -o m.zarr", 2).err


def test_doubtful_labels_are_refused():
    frame(X, labels=[cell or "[]" for cell in joined(";")]).to_csv("rows.csv", index=False)
    with pytest.raises(InputError, match="nobody has looked"):
        MultiLabelFME().fit("rows.csv")
    found = given_to(MultiLabelFME, open_dataset("rows.csv", unlabelled="[]"))
    np.testing.assert_array_equal(found, np.where(Y.any(axis=1, keepdims=True), Y, -1))
    with pytest.raises(InputError, match="no 0"):
        MultiLabelFME().fit(X, 2 * TAGS - 1)
    with pytest.raises(InputError, match=r"Row 0 .* '3'"):
        MultiLabelFME().fit(X, np.full((80, 2), 3))
    with pytest.raises(InputError, match="nearest is 'rounded'"):
        MultiLabelFME().fit(X, LISTS, classes=["blue", "large", "rounded"])
    assert MultiLabelFME().fit(X, Y, classes=NAMES[::-1]).classes_.tolist() == NAMES[::-1]


@given(st.lists(st.text("ab#;,|[]'\" 1-", min_size=1).map(str.strip).filter(bool), unique=True))
def test_any_labels_come_back_from_a_cell(names):
    assert tag_answer(tag_text(answer := tuple(sorted(names)))) == answer


Z, _, _ = measured(40)
VALUES = np.r_[-1, -2, 1, 0, 1234.5, 20000, np.full(34, np.nan)]


@pytest.mark.parametrize(
    ("spell", "sep"),
    [
        ("{:g}".format, ","),
        ("${:,.2f}".format, ","),
        (lambda v: f"{v:.2f} €".replace(".", ","), ";"),
    ],
)
def test_numbers_are_read_as_columns_are(spell, sep, command):
    table = frame(Z, target=[spell(value) if value == value else "" for value in VALUES])
    table.to_csv("rows.csv", index=False, sep=sep)
    table["target"][:6].rename_axis("id").to_csv("labels.csv", sep=sep)
    command("convert rows.csv -o rows.zarr")
    for arguments in ["rows.csv"], [open_dataset("rows.csv")], ["rows.zarr"], [Z, "labels.csv"]:
        np.testing.assert_array_equal(given_to(FMERegressor, *arguments)[:, 0], VALUES)


def test_a_cell_that_is_no_number_is_named():
    frame(Z, target=["3", "4", "many", *[""] * 37]).to_csv("rows.csv", index=False)
    with pytest.raises(InputError, match=r"rows.csv.*'many' in row 2"):
        FMERegressor().fit("rows.csv")


@pytest.mark.parametrize("spell", ["{:.2f}", "{:.0f}00", "${:.0f}"])
def test_measurements_are_no_classes(spell, command):
    cells = [spell.format(100.37 + 17 * row) for row in range(30)] + [""] * 10
    frame(Z, label=cells).to_csv("rows.csv", index=False)
    assert "scalefme fit regression" in command("fit fme rows.csv -o m.zarr", 2).err
    assert "--task regression" in command("suggest rows.csv -o next.csv", 2).err


@pytest.mark.parametrize("task", ["multilabel", "regression"])
def test_from_a_file_to_a_certified_export(task, command):
    rows, _, tags = tagged(200)
    truth = [";".join(own) or "[]" for own in as_lists(tags)]
    if task == "regression":
        rows, _, truth = measured(200)
    frame(rows, id=[f"r{row}" for row in range(200)]).to_csv("rows.csv", index=False)

    def fill(path):
        sheet = pd.read_csv(path)
        sheet.assign(label=[truth[int(name[1:])] for name in sheet["id"]]).to_csv(path, index=False)
        return sheet

    command(f"suggest rows.csv --task {task} -n 30 -o a.csv")
    fill("a.csv")
    command(f"suggest rows.csv --task {task} --labels a.csv -n 20 -o b.csv")
    assert fill("b.csv")["guess"].notna().all()
    summary = json.loads(
        command(f"fit {task} rows.csv --labels a.csv --labels b.csv -o m.zarr --json").out
    )
    assert "90% interval" in summary["message"]
    command("audit m.zarr -n 100 -o audit.csv")
    fill("audit.csv")
    assert "counts as right" in command("certify m.zarr audit.csv --precision 0.6").out
    command("export m.zarr -o out.csv")
    command("predict m.zarr rows.csv -o new.xlsx")
    command("report m.zarr -o report.html")
    assert "90% interval" in Path("report.html").read_text()
    out = pd.read_csv("out.csv")
    assert out["accepted"].sum() > 100
    if task == "regression":
        assert list(out)[:5] == ["id", "value", "low", "high", "given_value"]
        np.testing.assert_allclose(out["value"], load("m.zarr").values_)
        assert out["given_value"].count() == 50
    else:
        assert np.mean(out["label"] == truth) > 0.85 and out["given_label"].count() == 50


def test_numbers_of_cells(command):
    obs = pd.DataFrame({"age": VALUES}, [f"c{row}" for row in range(40)])
    anndata.AnnData(Z, obs).write_h5ad("cells.h5ad")
    command("fit regression cells.h5ad --label-column age -o m.zarr")
    command("export m.zarr --into cells.h5ad")
    np.testing.assert_array_equal(
        anndata.read_h5ad("cells.h5ad").obs["scalefme_value"][:6], VALUES[:6]
    )


def test_a_lone_answer_is_read_by_the_size_of_the_others():
    prices = [f"{2.3 + row / 100:.2f} \u20ac" for row in range(10)]
    model = FMERegressor().fit(Z, dict(enumerate(prices)))
    audit = model.audit(3)
    answered = audit.answered(
        dict(zip(audit.rows, ["2.385", "2,385", "2.385 \u20ac"], strict=True))
    )
    assert set(answered.answers.values()) == {2.385}
    loop = Labeller(Z, {0: "$1,200.00", 1: "$900"}, task="regression")
    loop.teach({2: "1,234", 3: "1.234"})
    assert loop.values_[2:4].tolist() == [1234, 1234]


def test_marks_that_may_mean_two_things_are_refused():
    ticks = pd.DataFrame(np.where(Y > 0, "x", ""), columns=NAMES)
    ticks.iloc[np.argmax(Y[:, 0] == 0), 0] = "0"
    with pytest.raises(InputError, match="1 cell"):
        MultiLabelFME().fit(X, ticks)
    y = np.where(np.arange(40) < 10, 1 + abs(Z[:, 0]), -1)
    with pytest.raises(InputError, match="-1 in most rows"):
        FMERegressor().fit(Z, y)
    found = given_to(FMERegressor, open_dataset(Z, unlabelled="-1"), y)
    np.testing.assert_array_equal(found[:, 0], np.where(y < 0, np.nan, y))


def fit_to_files(command, *contents, status=0):
    frame(X).to_csv("rows.csv", index=False)
    for at, cells in enumerate(contents):
        pd.Series(cells, [2 * at, 2 * at + 1], name="label").to_csv(f"{at}.csv", index_label="id")
    flags = " ".join(f"--labels {at}.csv" for at in range(len(contents)))
    return command(f"fit regression rows.csv {flags} --mu 1 --gamma 1 -o m.zarr", status)


@pytest.mark.parametrize(
    ("first", "second", "unit", "values"),
    [
        (["12.5 kg", "9 kg"], ["11200 g", "800 g"], "kg", [12.5, 9, 11.2, 0.8]),
        (["2.385", "1.125"], ["3,50 €", "2 €"], "€", [2.385, 1.125, 3.5, 2]),
        (["0.64", "0.5"], ["56%", "70%"], "%", [64, 50, 56, 70]),
        (["56%", "70%"], ["64", "50"], "%", [56, 70, 64, 50]),
        (["6:25", "0:30"], ["45 min", "2 h"], "s", [23100, 1800, 2700, 7200]),
    ],
)
def test_several_files_of_numbers_get_one_unit(command, first, second, unit, values):
    fit_to_files(command, first, second)
    model = load("m.zarr")
    assert model.unit_ == unit
    np.testing.assert_allclose(np.asarray(as_array(model._per_row["given"]))[:4].ravel(), values)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (["5 €", "6 €"], ["$5", "$7"], "1.csv: y has '$5', which is not a finite number in '€'"),
        (
            ["12.5", "9"],
            ["11200 g", "8000 g"],
            "0.csv have no unit, and are far from those of 1.csv",
        ),
    ],
)
def test_files_whose_units_disagree_are_refused(command, first, second, message):
    assert message in fit_to_files(command, first, second, status=2).err


def test_predicting_numbers_warns_only_of_shifted_rows(command):
    rows, known, _ = measured(600)
    frame(rows[:300], label=known[:300]).to_csv("rows.csv", index=False)
    command("fit regression rows.csv -o m.zarr")
    for shift in (0, 4):
        frame(rows[300:] + shift * np.eye(4)[0]).to_csv("new.csv", index=False)
        said = command(f"predict m.zarr new.csv -o {shift}.csv").err
        assert ("do not look like the fitted ones" in said) == bool(shift)
