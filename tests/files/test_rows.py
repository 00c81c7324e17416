"""No row is dropped, merged or invented, in any format."""

import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalefme import FME, open_dataset
from tests.samples import sentences

pytestmark = pytest.mark.usefixtures("in_a_folder")

TEXTS, TOPICS = sentences()
LABELS = [*TOPICS[:6], *[""] * (len(TEXTS) - 6)]
TABLE = pd.DataFrame({"text": TEXTS, "label": LABELS})


def read(name, content=None, **options):
    """The texts, the labels and the ids."""
    if content is not None:
        Path(name).write_text(content, encoding="utf-8", newline="")
    dataset = open_dataset(name, **options)
    sides = (own if own is None else own.compute().tolist() for own in (dataset.y, dataset.ids))
    return dataset._source.raw.texts.read()[:, 0].tolist(), *sides


def changed(**cells):
    return [cells.get(f"row_{row}", text) for row, text in enumerate(TEXTS)]


def test_an_empty_text_is_a_row():
    texts = changed(row_0="", row_20="")
    pd.DataFrame({"text": texts}).to_csv("t.csv", index=False)
    assert read("t.csv")[0] == texts


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", TABLE.assign(text=changed(row_20="")).to_csv(index=False)),
        ("t.txt", "\n".join(["text", *changed(row_20="")])),
    ],
    ids=["cells", "lines"],
)
def test_an_empty_line_among_texts_is_asked_about(name, content):
    with pytest.raises(ValueError, match=r'line 22 is empty.*empty_rows="keep"'):
        read(name, content)
    assert read(name, empty_rows="keep")[0] == changed(row_20="")
    assert read(name, empty_rows="skip")[0] == TEXTS[:20] + TEXTS[21:]


def test_empty_lines_that_shift_nothing_are_skipped():
    assert read("t.txt", "\n\n".join(TEXTS) + "\n\n\n")[0] == TEXTS
    content = TABLE.rename_axis("id").to_csv().replace("\n9,", "\n,,\n9,")
    assert read("t.csv", content)[0] == TEXTS


def test_labels_by_number_do_not_pass_a_line_that_may_be_a_row():
    lines = [f"{row % 2 * 9}.5,{row % 7}" for row in range(40)]
    Path("t.csv").write_text("\n".join(["a,b", *lines[:20], ",", *lines[20:]]))
    with pytest.raises(ValueError, match=r"by row number, but t.csv, line 22 is empty"):
        FME().fit("t.csv", {0: "x", 21: "y"})
    assert len(FME().fit("t.csv", {0: "x", 1: "y"}).labels_) == 40


@pytest.mark.parametrize(
    "texts",
    [
        changed(row_3='"Go on, he said', row_30='a screen of 27"'),
        changed(row_3='"Never closed'),
        changed(row_3='"Yes" is what he said', row_4='say "no" to it'),
    ],
)
def test_quotes_in_a_file_of_tabs_without_quoting(texts):
    lines = [f"{text}\t{label}\n" for text, label in zip(texts, LABELS, strict=True)]
    assert read("t.tsv", "text\tlabel\n" + "".join(lines))[:2] == (texts, LABELS)


def test_a_stray_quote_among_commas_is_refused():
    texts = changed(row_3='"Go on', row_30='a screen of 27"')
    lines = [f"{text},{label}\n" for text, label in zip(texts, LABELS, strict=True)]
    with pytest.raises(ValueError, match=r"line 5: a quote makes one cell of 28 lines"):
        read("t.csv", "text,label\n" + "".join(lines))
    assert read("t.csv", quoting=False)[0] == texts


@given(
    st.lists(st.text('ab ,;"\t\n\r', max_size=7), min_size=3, max_size=3),
    st.sampled_from(",;\t"),
)
def test_whatever_pandas_writes_comes_back(cells, sep):
    texts = [*TEXTS[:9], *cells, *TEXTS[9:]]
    pd.DataFrame({"text": texts}).rename_axis("id").to_csv("t.csv", sep=sep, lineterminator="\r\n")
    assert read("t.csv")[0] == texts


def test_a_missing_header():
    names = [f"q{row}" for row in range(len(TEXTS))]
    content = TABLE.set_axis(names).to_csv(header=False, sep="\t")
    assert read("t.tsv", content, labels="3") == (TEXTS, LABELS, names)
    with pytest.raises(ValueError, match="could be names or data"):
        read("t.csv", "\n".join(["What did you think of it?", *TEXTS]))
    assert read("t.csv", "\n".join(["review", *TEXTS]))[0] == TEXTS


@pytest.mark.parametrize("second", ["text,label", '\ufeff"Text","Label"'])
def test_a_header_that_comes_again_is_no_row(second):
    content = TABLE[:20].to_csv(index=False) + second + "\n"
    content += TABLE[20:].to_csv(index=False, header=False)
    assert read("t.csv", content)[:2] == (TEXTS, LABELS)


@pytest.mark.parametrize("form", ["{}", "Well, {}", '"{}', "{}; that is all, 3 times"])
def test_one_text_a_line(form):
    texts = [form.format(text) for text in TEXTS]
    assert read("t.txt", "\r\n".join(texts)) == (texts, None, None)


RECORDS = [
    {"text": text, "meta": {"source": "mail"}} | ({"label": label} if label else {})
    for text, label in zip(TEXTS[::-1], LABELS[::-1], strict=True)
][::-1]
JSON_FORMS = {
    "lines.jsonl": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "lines.json": TABLE.to_json(orient="records", lines=True),
    "list.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "rows": RECORDS}),
    "lists.json": json.dumps(TABLE.to_dict("list")),
    **{f"{way}.json": TABLE.to_json(orient=way) for way in ("columns", "split", "index", "table")},
}


@pytest.mark.parametrize("name", JSON_FORMS)
def test_json_in_every_layout(name):
    assert read(name, JSON_FORMS[name])[:2] == (TEXTS, LABELS)


def test_json_keeps_numerals_and_finds_late_keys():
    rows = [{"id": 10**20 + row, "v": [row, 0.5]} for row in range(1200)]
    rows[-1]["label"] = ["oak"]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    dataset = open_dataset("t.jsonl")
    assert dataset.X.compute().tolist() == [row["v"] for row in rows]
    assert (dataset.ids.compute()[-1], dataset.y.compute()[-1]) == (str(10**20 + 1199), "oak")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", '{"text": "a"}\n\n{"text": \n', "line 3: this is no JSON"),
        ("t.json", '[\n{"text": "a"},\n]', "line 3: this is no JSON"),
        ("t.json", "5", "one value"),
        ("t.jsonl", "\n", "is empty"),
        ("t.jsonl", '{"text": "a \\ud83d"}', "half of a character"),
    ],
)
def test_bad_json_is_named_with_its_place(name, content, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read(name, content)


def test_a_workbook():
    table = TABLE.assign(text=changed(row_2='two\nlines, "quoted"')).rename_axis("id")
    with pd.ExcelWriter("t.xlsx") as book:
        table.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
        book.sheets["Data"].write(0, 0, "Survey of March")
        book.book.add_worksheet("Blank")
    names = list(map(str, table.index))
    assert read("t.xlsx") == (table["text"].tolist(), LABELS, names)
    with pd.ExcelWriter("two.xlsx") as book:
        table.to_excel(book, sheet_name="Old")
        pd.concat([table, table[:1]]).to_excel(book, sheet_name="New")
    with pytest.raises(ValueError, match=r"sheets 'Old', 'New': .*sheet="):
        read("two.xlsx")
    assert read("two.xlsx", sheet="old")[2] == names
    with pytest.raises(ValueError, match="sheet 'New', row 56: the id '0' is a duplicate"):
        read("two.xlsx", sheet="New")
