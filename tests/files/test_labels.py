"""Labels land on the row that was meant, and each class has one name."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scalefme import open_dataset
from scalefme.engine.job import Job
from scalefme.io.opening import open_labels
from tests.samples import drawings, sentences

pytestmark = [pytest.mark.usefixtures("in_a_folder"), pytest.mark.filterwarnings("ignore")]

TEXTS, TOPICS = sentences()
CHOSEN = [7, 2, 30, 53, 0]
EXPECTED = {row: TOPICS[row] for row in CHOSEN}
NUMBERS = pd.DataFrame(np.random.default_rng(0).normal(0, 50, (54, 3)), columns=list("abc"))


def given(data, y=None, **options):
    """Each labelled row's class, by its number."""
    source = open_dataset(data, **options)._source
    with Job(0) as job:
        labels = open_labels(job, y, source, source.shape[0])
        codes = labels.table.read()["code"]
    return {row: labels.classes[codes[row]] for row in np.flatnonzero(codes >= 0).tolist()}


def studio_rows(name="sentiment"):
    more = {"annotation_id": 5, "annotator": 1, "lead_time": 2.5, "created_at": "2024-03-04T10:00"}
    return [more | {"id": r + 101, "review": TEXTS[r], name: str(TOPICS[r])} for r in CHOSEN]


def studio_task(row):
    def annotation(label, was_cancelled):
        return {"result": [{"value": {"choices": [label]}}], "was_cancelled": was_cancelled}

    annotations = [annotation("skipped", True), annotation(str(TOPICS[row]), False)]
    return {"id": row + 1, "data": {"review": TEXTS[row]}, "annotations": annotations}


def doccano_line(row):
    labels = [str(TOPICS[row])] * (row in CHOSEN)
    return json.dumps({"id": row + 1, "text": TEXTS[row], "label": labels, "Comments": []})


EXPORTS = {
    "studio.csv": pd.DataFrame(studio_rows()).to_csv(index=False),
    "studio-min.json": json.dumps(studio_rows("label")),
    "studio.json": json.dumps(list(map(studio_task, CHOSEN))),
    "doccano.jsonl": "\n".join(map(doccano_line, range(54))),
    "doccano.csv": "id,text,label\n" + "".join(f"{r + 1},{TEXTS[r]},{TOPICS[r]}\n" for r in CHOSEN),
    "no ids.csv": "Review,Topic\n" + "".join(f"{TEXTS[r].upper()},{TOPICS[r]}\n" for r in CHOSEN),
}


@pytest.mark.parametrize("has_ids", [False, True])
@pytest.mark.parametrize("name", EXPORTS)
def test_another_tools_export_is_matched_by_its_text(name, has_ids):
    pd.DataFrame({"review": TEXTS}).rename_axis("id").to_csv("t.csv", index=has_ids)
    Path(name).write_text(EXPORTS[name])
    assert given("t.csv", name) == EXPECTED


def test_an_export_is_data_too_without_its_bookkeeping():
    Path("t.json").write_text(EXPORTS["studio-min.json"])
    dataset = open_dataset("t.json")
    assert dataset._source.raw.usable == ("review",) and dataset.shape == (5, 0)


def test_an_annotation_wins_over_the_label_that_came_with_its_task():
    pd.DataFrame({"review": TEXTS, "label": ["old"] + [""] * 53}).to_csv("t.csv", index=False)
    Path("l.json").write_text(json.dumps([row | {"label": "old"} for row in studio_rows()]))
    assert given("t.csv", "l.json") == EXPECTED


@pytest.mark.parametrize("header", ["sample,species", "species,id"])
def test_a_header_of_any_names(header):
    pairs = [(row, TOPICS[row])[:: 1 if header[1] == "a" else -1] for row in CHOSEN]
    Path("labels.csv").write_text("\n".join([header, *(f"{a},{b}" for a, b in pairs)]))
    assert given(NUMBERS, "labels.csv") == EXPECTED


def test_json_that_lists_each_class_is_refused():
    Path("labels.json").write_text('{"cat": [1, 2], "dog": [3, 4]}')
    with pytest.raises(ValueError, match="name those two id and label"):
        given(NUMBERS, "labels.json")


def test_a_text_that_the_data_lacks_is_refused():
    pd.DataFrame({"review": TEXTS[:-1]}).to_csv("t.csv", index=False)
    Path("labels.csv").write_text(EXPORTS["doccano.csv"])
    with pytest.raises(ValueError, match=f"labels.csv, line 5: no one row .*{TEXTS[53]}"):
        given("t.csv", "labels.csv")


def test_copies_of_a_text_each_get_their_label():
    pd.DataFrame({"text": TEXTS + TEXTS[:1]}).to_csv("t.csv", index=False)
    rows = {"id": [1, 2, 55], "text": [TEXTS[0], TEXTS[1], TEXTS[0]], "label": list("aba")}
    pd.DataFrame(rows).to_excel("labels.xlsx", index=False)
    assert given("t.csv", "labels.xlsx") == {0: "a", 1: "b", 54: "a"}


def test_ids_from_one_are_told_by_the_fields():
    labels = NUMBERS.round(1).assign(id=np.arange(54) + 1, label=TOPICS).iloc[CHOSEN]
    labels.to_csv("labels.csv", index=False, sep=";", decimal=",")
    assert given(NUMBERS, "labels.csv") == EXPECTED


@pytest.mark.parametrize("sheet", ["next.csv", "next.xlsx"])
@pytest.mark.parametrize("table", [NUMBERS, pd.DataFrame({"text": TEXTS})], ids=["numbers", "text"])
def test_a_sheet_notices_a_row_that_was_inserted(command, table, sheet):
    table.to_csv("t.csv", index=False)
    command(f"suggest t.csv -n 9 -o {sheet} --encoder tfidf")
    filled = pd.read_csv(sheet) if "csv" in sheet else pd.read_excel(sheet, engine="calamine")
    filled = filled.assign(label=TOPICS[filled["id"]])
    (filled.to_csv if "csv" in sheet else filled.to_excel)(sheet, index=False)
    expected = dict(zip(filled["id"], filled["label"], strict=True))
    assert given("t.csv", sheet) == expected
    pd.concat([table[:9], table[-1:], table[9:]]).to_csv("t.csv", index=False)
    with pytest.raises(ValueError, match=rf"{sheet}, .* but row number \d+ of t.csv has"):
        given("t.csv", sheet)
    assert given("t.csv", sheet, check=False) == expected


@pytest.mark.parametrize(
    "spelled",
    [
        lambda name: name.replace("/", "\\"),
        lambda name: "./" + unicodedata.normalize("NFC", name),
        lambda name: "/data/upload/3/0a1b2c3d-" + name.rpartition("/")[2],
    ],
    ids=["Windows", "composed", "uploaded"],
)
def test_paths_match_across_systems(spelled):
    drawings(Path("p", unicodedata.normalize("NFD", "été")), 8)
    names = open_dataset("p").ids.compute().tolist()
    table = pd.DataFrame({"image": [spelled(names[5]), spelled(names[1])], "label": ["a", "b"]})
    table.to_csv("labels.csv", index=False)
    assert given("p", "labels.csv") == {5: "a", 1: "b"}


@pytest.mark.parametrize(("of_data", "of_labels"), [("utf-8", "cp1252"), ("utf-16", "utf-8")])
def test_the_encoding_is_for_the_file_that_needs_it(of_data, of_labels):
    NUMBERS.assign(id=[f"Zoë {row}" for row in range(54)]).to_csv("t.csv", encoding=of_data)
    Path("labels.csv").write_text("id;label\nZoë 3;élevé\nZoë 5;bas\n", encoding=of_labels)
    other = of_labels if of_data == "utf-8" else of_data
    assert given("t.csv", "labels.csv", encoding=other) == {3: "élevé", 5: "bas"}


def test_json_may_map_ids_to_labels():
    Path("labels.json").write_text(json.dumps({str(row): str(TOPICS[row]) for row in CHOSEN}))
    assert given(NUMBERS, "labels.json") == EXPECTED


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (["01", "1", "1.0", "2"], ["01", "01", "01", "2"]),
        (["cat", "Cat ", "cat", "dog"], ["cat", "cat", "cat", "dog"]),
        (["T cell", "T_cell", "T cell.", "B"], ["T cell", "T cell", "T cell", "B"]),
        (["été", "e\u0301te\u0301", "été", "hiver"], ["été", "été", "été", "hiver"]),
        (["no", "No", "no", "yes"], ["no", "no", "no", "yes"]),
        (["a", "A", "Aa", "AA"], ["a", "A", "Aa", "AA"]),
        (["1.1", "1.10", "CD4+", "CD4-"], ["1.1", "1.10", "CD4+", "CD4-"]),
        (["C#", "C", "Sci/Tech", "Home, garden"], ["C#", "C", "Sci/Tech", "Home, garden"]),
        (["['oak']", "oak", "elm", "[]"], ["oak", "oak", "elm"]),
        (["oak", "elm", "unlabelled", "?"], ["oak", "elm"]),
    ],
    ids=lambda names: names[0],
)
def test_a_class_has_one_name(typed, meant):
    table = NUMBERS.assign(label=typed + [""] * 50)
    assert given(table) == dict(enumerate(meant))
    assert len(set(given(table, exact_labels=True).values())) >= len(set(meant))


def test_exact_labels_stay_apart():
    typed = ["cat", "Cat", "cat;dog", "dog", "NA", "null"]
    assert given(NUMBERS.assign(label=typed + [""] * 48), exact_labels=True) == dict(
        enumerate(typed)
    )


@pytest.mark.parametrize(
    ("typed", "rest", "message"),
    [
        (["oak", "elm", "oak#elm"], "", "several labels in one cell, such as 'oak#elm'"),
        (["oak", "elm", "elm, oak"], "", "several labels"),
        (["oak", "ash|fir", "oak|fir"], "", "several labels"),
        (["ash;fir", "fir;ash", "oak"], "", "several labels"),
        (["oak", "elm", '["ash", "fir"]'], "", "several labels"),
        (["EU", "AS", "NA"], "", r"'NA' in 1 rows.*unlabelled='NA'"),
        (["mild", "severe", "mild"], "none", "'none' in 51 rows"),
        ([0, 1, 2], -100, "-100 in 51 rows"),
    ],
)
def test_labels_that_may_mean_several_things_are_refused(typed, rest, message):
    with pytest.raises(ValueError, match=message):
        given(NUMBERS.assign(label=typed + [rest] * 51))


def test_the_gaps_of_r_are_no_class():
    assert given(NUMBERS.assign(label=["oak", "elm"] + ["NA"] * 52)) == {0: "oak", 1: "elm"}
