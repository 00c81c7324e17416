"""CSV files as people save them."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalefme import open_dataset
from scalefme.io.readers.tables import delimited
from tests.files.tables import FEATURES, X, assert_read, codes, frame, ids, y

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def text(table=None, **options):
    return (frame() if table is None else table).to_csv(index=False, **options)


CLEAN = text()
LINES = CLEAN.splitlines(keepends=True)


def grouped(thousands, decimal):
    marks = str.maketrans({",": thousands, ".": decimal})
    return frame().assign(
        **{n: [f"{v:,.2f}".translate(marks) for v in frame()[n]] for n in FEATURES}
    )


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BATCH_CHARACTERS", 100)  # so that there are two batches

    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return open_dataset(tmp_path / name, **options)

    return read


FORMS = {
    "clean": CLEAN,
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "semicolons": text(sep=";"),
    "decimal commas": text(sep=";", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "thousands": text(grouped(",", ".")),
    "German thousands": text(grouped(".", ","), sep=";"),
    "French thousands": text(grouped("\u202f", ","), sep=";"),
    "minus signs": CLEAN.replace("-", "\u2212"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "all quoted": text(quoting=1),
    "a title": "Field study, March 2024\n\n" + CLEAN,
    "padded titles": "Field study,,,,,\nYear,2024,,,,\n,,,,,\n" + CLEAN,
    "Excel's hint": "sep=;\n" + text(sep=";"),
    "empty rows": "\n" + "".join(LINES[:9]) + "\n  \n,,,,,\n" + "".join(LINES[9:]) + ",,,,,\n\n",
    "upper case": LINES[0].upper() + "".join(LINES[1:]),
    "spaces": CLEAN.replace(",", ", "),
    "spaces before quotes": text(frame().assign(label="'" + y + "'"))
    .replace("'", '"')
    .replace(",", ", "),
    "an empty last column": CLEAN.replace("\n", ",\n"),
    "an empty first column": "".join("," + line for line in LINES),
    "separators after rows": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "R's row names": CLEAN.removeprefix("id,"),
    "pandas' index": CLEAN.removeprefix("id"),
    "-1 for no label": text(frame().replace({"label": {"": "-1"}})),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(read, form):
    dataset = read(FORMS[form])
    assert_read(dataset)
    assert [name.lower() for name in dataset.feature_names] == FEATURES


def test_compressed(read):
    assert_read(read(gzip.compress(CLEAN.encode()), "DATA.CSV.gz"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(read, encoding):
    with pytest.raises(ValueError, match="encoding="):
        read(CLEAN.encode(encoding))
    assert_read(read(CLEAN.encode(encoding), encoding=encoding))


@pytest.mark.parametrize(("mark", "other"), [",.", ".,"])
def test_an_ambiguous_mark_is_asked_for(read, mark, other):
    content = f"a;b\n1{mark}234;5\n7;12{mark}500\n"
    with pytest.raises(ValueError, match="decimal="):
        read(content)
    assert read(content, decimal=mark).X.compute().tolist() == [[1.234, 5], [7, 12.5]]
    assert read(content, decimal=other).X.compute().tolist() == [[1234, 5], [7, 12500]]


@pytest.mark.parametrize("sep", ", ")
def test_a_file_without_a_header_keeps_its_first_row(tmp_path, sep):
    np.savetxt(tmp_path / "data.txt", X, delimiter=sep)
    assert_read(open_dataset(tmp_path / "data.txt"), X, None, None)


def test_numbers_as_names(read):
    assert_read(read(text(pd.DataFrame(X))), X, None, None)
    spectra = text(pd.DataFrame(X, columns=[400.5, 410.5, 420.5, 430.5]))
    with pytest.raises(ValueError, match=r"header=True.*header=False"):
        read(spectra)
    assert [len(read(spectra, header=header)) for header in (True, False)] == [90, 91]


def changed(line, column, cell):
    cells = LINES[line - 1].rstrip("\n").split(",")
    cells[column : column + 1] = cell
    return "".join([*LINES[: line - 1], ",".join(cells) + "\n", *LINES[line:]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (changed(80, 2, ["n/a"]), "line 80, column 'b': 'n/a' is not a number"),
        (changed(2, 2, ["12 kg"]), "line 2, column 'b': '12 kg' is not a number"),
        ("Title\n\n" + changed(80, 3, [""]), "line 82, column 'c': the cell is empty"),
        (changed(80, 2, ["inf"]), "line 80, column 'b': inf is not a finite"),
        (changed(80, 2, ['"1,5"']), "line 80, column 'b': .*decimal="),
        (changed(80, 2, []), "line 80: the row has 5 cells"),
        (changed(2, 2, ["1", "2"]), "line 2: the row has 7 cells"),
        (changed(80, 5, ['"cat']), "line 80: a quote is not closed"),
        (changed(80, 0, [ids[1]]), "line 80: the id '007' is a duplicate .*line 3"),
        (changed(80, 0, [""]), "line 80, column 'id': the id is missing"),
        (changed(1, 2, ["c"]), "2 columns named 'c'"),
        (CLEAN + "Total,1,2,3,4,\n", "line 92: 'Total' is no sample"),
        (CLEAN + "x,1,2,3,4,Total\nSD,1,2,3,4,\n", "line 92: 'Total' is no sample"),
        ("name,0.5,1.0,1.5,species\ns0,1.1,7,3,cat\ns1,2.2,1,2,dog\n", "header=True"),
        ("s0,1,2,3\ns1,4,4,6\ns2,7,8,1\n", "header=True"),
        ("s0,,,cat\ns1,0.1,0.2,dog\ns2,0.3,0.4,cat\n", "header=True"),
        (CLEAN + CLEAN, "line 93: the id '000' is a duplicate"),
        (CLEAN + text(frame()[:2].iloc[:, ::-1]), "line 92: the header comes again, in another"),
        (text(frame().assign(b=[f"${n}" for n in range(89)] + ["€5"])), "line 91, .*'€5' cannot"),
        (text(frame()[["id", "label"]]), "no columns of numbers"),
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        (LINES[0], "no rows"),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_a_fault_is_named_with_its_place(read, content, message):
    with pytest.raises(ValueError, match=f"data.csv.*{message}"):
        read(content).X.compute()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patient_id", np.arange(90) // 3),
        ("SampleID", 10**6 + np.arange(90) // 2),
        ("Row", np.arange(90) // 2),
        ("position", np.arange(90) + 1),
        ("shuffled", np.random.default_rng(0).permutation(90)),
        ("note", "three\n\nlines, quoted\n"),
        ("date", "01.03.2024"),
        ("target", codes),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_feature_is_left_out_aloud(read, name, values):
    with pytest.warns(UserWarning, match=f"not features: '{name}'"):
        assert_read(read(text(frame().assign(**{name: values}))))


@pytest.mark.parametrize("order", [np.sort, np.asarray])
def test_a_feature_that_may_be_an_id_is_kept_and_pointed_out(read, order):
    table = frame()
    table.insert(3, "account", order(np.random.default_rng(0).choice(10**6, 90, replace=False)))
    with pytest.warns(UserWarning, match="'account' has another whole"):
        assert "account" in read(text(table)).feature_names
    assert_read(read(text(table), features="!account"))


def test_truths_are_features(read):
    flags = X[:, 0] > 0
    assert_read(read(text(frame().assign(flag=flags))), np.column_stack([X, flags]))


def test_several_problems_are_said_at_once(read):
    table = frame().astype(object)
    table.loc[3, "b"], table.loc[70, "d"], table.loc[8, "id"] = "x", "12 kg", ids[0]
    with pytest.raises(ValueError, match=r"(?s)line 5, column 'b'.*line 72, column 'd'.*duplicate"):
        read(text(table))


def test_numpys_header_and_floats(tmp_path):
    np.savetxt(tmp_path / "t.csv", np.c_[codes, X], delimiter=",", header="label,a,b,c,d")
    assert_read(open_dataset(tmp_path / "t.csv"), X, codes, None)


def test_a_class_may_be_named_like_a_summary(read):
    labels = np.where(np.arange(90) == 89, "average", y)
    assert_read(read(text(frame().assign(label=labels))), labels=labels)
    with pytest.raises(ValueError, match="line 92: 'Average' is no sample"):
        read(CLEAN + "x," + ",".join(f"{v:.2f}" for v in X.mean(axis=0)) + ",Average\n")


def test_a_measurement_is_no_id_whatever_its_name(read):
    assert_read(read(text(pd.DataFrame(X, columns=["a", "b", "NO", "NO2"]))), X, None, None)


def test_minus_one_that_may_be_a_class_is_refused(read):
    content = text(frame().assign(label=np.array(["-1", "0", "1", ""])[codes]))
    with pytest.raises(ValueError, match="both blanks and -1 beside the label 1"):
        _ = read(content).y
    assert_read(read(content, unlabelled="-1"), labels=np.array([-1, 0, 1, -1])[codes])
    with pytest.warns(UserWarning, match="both mean unlabelled"):
        _ = read(text(frame().assign(label=np.array(["-1", "oak", "elm", ""])[codes]))).y


def test_columns_can_be_named(read):
    table = frame().rename(columns={"id": "Tube", "label": "Kind"}).assign(row=np.arange(90))
    dataset = read(text(table), features=["H*", "c", "row"], labels="kind", ids="tube")
    assert_read(dataset, np.column_stack([X[:, [0, 2]], np.arange(90)]))
    with pytest.raises(ValueError, match="no column 'typo'; it has 'Tube', 'höhe'"):
        read(text(table), labels="typo")


def test_y_beside_x_is_a_coordinate(read):
    points = X[:, :2].round() // 50
    assert_read(read(text(pd.DataFrame(points, columns=["x", "y"]))), points, None, None)


def test_whole_numbers_as_labels_are_integers_unless_that_would_change_them(read):
    assert_read(read(text(frame().assign(label=codes))), labels=codes)
    padded = np.array(["1", "01", "2", ""])[codes]
    assert_read(read(text(frame().assign(label=padded))), labels=padded)


def test_a_word_can_mean_no_label(read):
    names = np.array(["cat", "hen", "dog", "later"])
    content = text(frame().assign(label=names[codes]))
    assert_read(read(content, unlabelled=["later"]), labels=np.where(y == "", "", names[codes]))


@given(
    cells=st.lists(st.text('ab0é ,;"=\t', min_size=1, max_size=6), min_size=6, max_size=6),
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=12, max_size=12),
    sep=st.sampled_from(",;\t"),
)
def test_any_text_and_number_comes_back_as_it_was(tmp_path_factory, cells, values, sep):
    path, numbers = tmp_path_factory.mktemp("text") / "data.csv", np.reshape(values, (6, 2))
    names, labels = [f"{cell}{row}" for row, cell in enumerate(cells)], [f"{c}x" for c in cells]
    table = pd.DataFrame(numbers, columns=["a", "b"]).assign(id=names, label=labels)
    table.to_csv(path, sep=sep, index=False)
    assert_read(open_dataset(path, features=["a", "b"], decimal="."), numbers, labels, names)
