"""Numbers and dates as people write them, against values worked out by hand or by datetime."""

import datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalefme.schema.dates import date_form, days
from scalefme.schema.inference import infer_type
from scalefme.schema.numbers import NumberFormat
from scalefme.schema.texts import PICTURE_FORMATS, PICTURE_SUFFIXES, are_sentences
from scalefme.schema.types import ColumnType


def values(cells):
    column = infer_type("amount", cells)
    assert column.kind == "number"
    found, unreadable = NumberFormat.of(column, cells, None, lambda: None, ",", "").read(
        pa.array(cells)
    )
    assert not unreadable.any()
    return found


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,425", "$950", "-$5", "($1,200)"], [1425, 950, -5, -1200]),
        (["1.425,50 €", "12 €", "7,25 EUR"], [1425.5, 12, 7.25]),
        (["1.425 €", "2.100 €"], [1425, 2100]),
        (["$3.459", "$3.299"], [3.459, 3.299]),
        (["$1.2M", "$850k", "$2bn"], [1.2e6, 850e3, 2e9]),
        (["Rs. 1,23,456", "₹900"], [123_456, 900]),
        (["2 kg", "1.5kg", "500 g", "1 lb"], [2, 1.5, 0.5, 0.45359237]),
        (["36 months", "48 months", "1 year"], [36, 48, 12]),
        (["85 sq ft", "90 sqft"], [85, 90]),
        (["41.6%", "12 %", "0.25"], [41.6, 12, 25]),
        (["41.6%", "12%", "30"], [41.6, 12, 30]),
        (["<0.5", "2.25", ">100", "n/a", "#DIV/0!"], [0.5, 2.25, 100, np.nan, np.nan]),
        (["1:02:03", "5:30"], [3723, 330]),
        (["14:30", "9:05"], [52_200, 32_700]),
        (["2:30 PM", "12:05 am"], [52_200, 300]),
        (["1h 30m", "PT2H5S", "45m", "1 days 00:00:10"], [5400, 7205, 2700, 86_410]),
        (["$5.2 billion", "$895 Million", "$3.5T", "$2MM"], [5.2e9, 895e6, 3.5e12, 2e6]),
        (["7.6M €", "508K €", "67,- €"], [7.6e6, 508e3, 67]),
        (["2.7m", "840k", "1.7B", "12"], [2.7e6, 840e3, 1.7e9, 12]),
        (["$ -", "$4.50", "\u2013$2.25", "$3.00-"], [0, 4.5, -2.25, -3]),
        (["R$ 61.358", "R$ 1.200"], [61_358, 1200]),
        (["6'2\"", "5' 6\""], [6 + 2 / 12, 5.5]),
        (["8y 6m", "2y 3m", "9m"], [8.5, 2.25, 0.75]),
        (["13:46", "20:38", "09:15:00", "5:23 PM"], [49_560, 74_280, 33_300, 62_580]),
        (["1:45.25", "2:00.5"], [105.25, 120.5]),
        (["TRUE", "false"], [1, 0]),
    ],
    ids=lambda case: str(case[0]),
)
def test_a_column_of_quantities(cells, expected):
    np.testing.assert_allclose(values(cells), expected)


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "${}", "{} €", "CHF {}", "{} kg", "{}%"]),
)
def test_any_amount_comes_back_as_it_was(cents, marks, form):
    table = str.maketrans(",.", marks)
    cells = [form.format(f"{amount / 100:,.2f}".translate(table)) for amount in cents]
    np.testing.assert_allclose(values(cells), np.array(cents) / 100)


@pytest.mark.parametrize("other", ["$77,000/yr", "$23/hr CAD", "€5/hr"])
def test_no_word_of_a_unit_is_dropped(other):
    cells = [f"${amount}/hr" for amount in range(10, 40)] + [other]
    column = infer_type("pay", cells)
    written = NumberFormat.of(column, cells, None, lambda: None, ",", "")
    assert written.read(pa.array(cells))[1].tolist() == [False] * 30 + [True]


@pytest.mark.parametrize(
    ("unit", "sizes", "cell", "expected"),
    [
        ("%", (0.5, 90), "1.5", 1.5),
        ("%", (5, 90), "0.15", 15),
        ("h:mm", (3600, 36_000), "00:05:50", 21_000),
        ("h:mm", (600, 86_000), "00:20:00", 1200),
        ("s", (60, 600), "5:50", 350),
    ],
)
def test_a_new_cell_gets_the_reading_that_lies_in_the_fitted_range(unit, sizes, cell, expected):
    column = ColumnType("number", unit, *sizes)
    written = NumberFormat.of(column, [cell], None, lambda: None, ",", "")
    assert written.read(pa.array([cell]))[0] == pytest.approx([expected])


DATE_FORMS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%y", "%b %d, %Y", "%A, %d %B %Y"]
DATE_FORMS += ["%d-%b-%y", "%d%b%Y", "%Y%m%d"]


@given(
    st.datetimes(datetime.datetime(1970, 1, 1), datetime.datetime(2060, 1, 1)),
    st.sampled_from(DATE_FORMS),
    st.sampled_from([" %H:%M", "T%H:%M:%SZ", " %I:%M %p", " %H:%M:%S.%f+01:00"]),
)
def test_any_date_comes_back_as_it_was(moment, day, time):
    moment = moment.replace(second=0, microsecond=0)
    expected = (moment - datetime.datetime(1970, 1, 1)) / datetime.timedelta(1)
    cells = [moment.strftime(day + time), str(expected + 25_569), moment.strftime(day)]
    np.testing.assert_allclose(days(cells, "%d"), [expected, expected, expected // 1], atol=1e-6)


def test_names_of_months_in_other_languages():
    cells = ["4. März 2024", "4 mars 2024", "4 de marzo de 2024", "2024年3月4日", "March 4th, 2024"]
    assert days(cells, "%m").tolist() == [19_786] * 5


@pytest.mark.parametrize(
    ("cells", "fitted", "expected"),
    [
        (["3/4/2024", "13/4/2024"], "%m/%d/%Y", "%d/%m/%Y"),
        (["3/4/2024", "4/13/2024"], "", "%m/%d/%Y"),
        (["3/4/2024"], "%m/%d/%Y", "%m/%d/%Y"),
        (["03.04.2024"], "", "%d.%m.%Y"),
        (["2/1/2024", "3/1/2024", "4/1/2024"], "", "%m/%d/%Y"),
        (["3/4/2024"], "%Y-%m-%d", "day or the month"),
        (["3/4/2024"], "%d.%m.%Y", "day or the month"),
        (["13/4/2024", "4/13/2024"], "", "both '13/4/2024' and '4/13/2024'"),
    ],
)
def test_the_order_of_day_and_month(cells, fitted, expected):
    if expected.startswith("%"):
        assert date_form("when", cells, fitted) == expected
    else:
        with pytest.raises(ValueError, match=expected):
            date_form("when", cells, fitted)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("rooms", ["0", "1", "2", "3+"] * 9, "category"),
        ("grade", ["1", "2", "3", "X"] * 9, "category"),
        ("place", ["01234", "90210", "10001"], "category"),
        ("ZipCode", ["11234", "90210", "10001"], "category"),
        ("lines of code", ["11234", "90210", "10001"], "number"),
        ("hour", ["01", "09", "15"], "number"),
        ("seat", ["12A", "12B", "3C", "4A"], "category"),
        ("floor", ["1st", "2nd", "3rd"], "category"),
        ("age", ["10-19", "20-29", "30-39"], "category"),
        ("phone", ["555 1234", "555 9876"], "category"),
        ("order_date", ["44927", "45100"], "date"),
        ("steps_per_day", ["44927", "45100"], "number"),
        ("version", ["7.6.27", "7.8.11"], "category"),
        ("month", ["Jan-20", "Feb-21"], "date"),
        ("posted", ["Tue Mar 26 10:41:00 +0000 2024"], "date"),
        ("salary", ["44927", "45100"], "number"),
        ("when", ["20240131", "20231201"], "date"),
        ("month", ["2024-01", "2023-12"], "date"),
        ("scan", ["a/1.JPG", "b/2.jfif"], "picture"),
        ("mail", ["ann@post.im", "bob@post.im"], "category"),
        ("note", ["The parcel came late", "It was all fine"], "text"),
        ("unused", ["", "NA"], "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_column_is_taken_for(name, cells, kind):
    assert infer_type(name, cells).kind == kind


def test_names_are_no_sentences():
    assert not are_sentences(["Braund, Mr. Owen Harris", "Mazda RX4 Wag", "Ann Mary Lee"])
    assert are_sentences(["My parcel is late", "the soup was cold"])
    assert are_sentences(["Rates Rise As The Bank Acts Again", "Rain Is Due All Over The West"])


def test_every_picture_that_pillow_decodes_has_its_suffix():
    from PIL import Image

    # These need another program or a plug-in, or hold no picture.
    others = {"EPS", "PDF", "WMF", "BUFR", "GRIB", "HDF5", "MPEG", "IPTC", "PALM", "FPX", "MIC"}
    known = Image.registered_extensions()
    assert {suffix for suffix in known if known[suffix] not in others} <= set(PICTURE_SUFFIXES)
    assert set(known.values()) - others - {"MPO"} <= PICTURE_FORMATS.keys()
