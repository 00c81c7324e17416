"""New rows are read as the fitted ones were, or refused. An honest shift is predicted."""

import unicodedata

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from scalefme import FME, load, open_dataset
from scalefme.prepare.profiles import check_numbers, profile_of
from tests.oracles import assert_close
from tests.samples import blobs, cell_counts

TRUTH = np.arange(150) % 3
random = np.random.default_rng(0)
DAYS = pd.Timestamp("2023-01-01") + pd.to_timedelta(100 * TRUTH + random.integers(0, 60, 150), "D")
FRACTIONS = (0.1 + 0.3 * TRUTH + random.random(150) / 5).round(3)
KILOS = (40 + 15 * TRUTH + 10 * random.random(150)).round(1)
TABLE = pd.DataFrame(
    {
        "day": DAYS.strftime("%Y-%m-%d"),
        "rate": [f"{100 * value:.1f}%" for value in FRACTIONS],
        "share": FRACTIONS,
        "weight": [f"{value} kg" for value in KILOS],
        "income": random.lognormal(10, 1, 150).round(),
        "change": random.normal(size=150),
        "town": np.array(["Zürich", "Genève", "Bern"])[TRUTH],
        "area": np.array(["01067", "04109", "80331"])[TRUTH],
    }
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "r.zarr"
    FME().fit(TABLE, np.where(np.arange(150) < 15, TRUTH, -1)).save(path)
    return load(path)


RESPELLED = {
    "American dates": {"day": [f"{day.month}/{day.day}/{day.year % 100}" for day in DAYS]},
    "European dates": {"day": DAYS.strftime("%d/%m/%Y")},
    "names of months": {"day": DAYS.strftime("%B %d, %Y")},
    "Excel's days": {"day": (DAYS - pd.Timestamp("1899-12-30")).days},
    "fractions for percentages": {"rate": FRACTIONS},
    "percentages without a sign": {"rate": 100 * FRACTIONS},
    "percentages for fractions": {"share": TABLE["rate"]},
    "grams": {"weight": [f"{1000 * value:.0f} g" for value in KILOS]},
    "no unit": {"weight": KILOS},
    "money": {"income": [f"${value:,.0f}" for value in TABLE["income"]]},
    "decomposed": {"town": [unicodedata.normalize("NFD", t).upper() for t in TABLE["town"]]},
    "no leading zeros": {"area": TABLE["area"].astype(float)},
}


@pytest.mark.parametrize("form", RESPELLED)
def test_another_spelling_gives_the_same_answers(model, tmp_path, form):
    (table := TABLE.assign(**RESPELLED[form])).to_csv(tmp_path / "new.csv", index=False)
    for rows in (table, tmp_path / "new.csv"):
        assert_close(model.transform(rows), model.transform(TABLE))


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("weight", 2.2046 * KILOS, "other units"),
        ("weight", "5 km", "cannot be converted"),
        ("income", TABLE["income"] / 1000, "other units"),
        ("income", TABLE["income"] * 100, "other units"),
        ("change", TABLE["change"] / 1000, "other units"),
        ("share", 100 * FRACTIONS, "other units"),
        ("income", None, "no value at all"),
        ("town", np.array(["ZH", "GE", "BE"])[TRUTH], "never saw"),
        ("town", np.array(["Zurich", "Geneva", "Bern"])[TRUTH], "never saw in 67%"),
        ("town", np.array(["Zürich", "Gen", "Bern"])[TRUTH], "never saw in 33%"),
        ("day", "3/4/2023", "day or the month"),
        ("day", "last week", "held dates"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_that_cannot_mean_the_same_is_refused(model, name, cells, message):
    with pytest.raises(ValueError, match=message) as caught:
        model.predict(TABLE.assign(**{name: cells}))
    assert repr(name) in str(caught.value)


def test_one_row_far_outside_is_refused_unless_the_user_is_sure(model):
    row = TABLE[:1].assign(weight=1000 * KILOS[0])
    with pytest.raises(ValueError, match="check=False"):
        model.predict(row)
    assert model.predict(open_dataset(row, check=False)).shape == model.novelty(row).shape == (1,)


SHIFTED = {
    "inflation": TABLE.assign(income=1.5 * TABLE["income"]),
    "an offset": TABLE.assign(change=TABLE["change"] + 4),
    "heavier": TABLE.assign(weight=KILOS + 10),
    "some weeks later": TABLE.assign(day=DAYS + pd.Timedelta(days=30)),
    "one new town": TABLE.assign(town="Basel"),
    "some new towns": TABLE.assign(town=TABLE["town"].mask(TABLE.index < 60, TABLE["day"])),
    "one class": TABLE[TRUTH == 0].assign(share=FRACTIONS[TRUTH == 0] * 0.8),
    "one row": TABLE[4:5].assign(town="Basel", income=None),
}


@pytest.mark.parametrize("shift", SHIFTED)
def test_an_honest_shift_is_predicted(model, shift):
    assert np.mean(model.predict(SHIFTED[shift]) == TRUTH[SHIFTED[shift].index]) > 0.85


@given(st.integers(0, 10**6), st.integers(10, 300), st.integers(1, 60))
def test_rows_like_the_fitted_ones_pass_and_a_thousand_times_them_do_not(seed, n_fitted, n_new):
    def draw(count):
        normal = random.normal(size=(count, 4))
        return np.c_[normal[:, 0], 50 + normal[:, 1], np.exp(normal[:, 2]), normal[:, 3] > 1]

    random = np.random.default_rng(seed)
    profile = profile_of(draw(n_fitted), True, False)
    check_numbers(new := draw(n_new), list("abcd"), profile)
    if n_fitted >= 100:
        with pytest.raises(ValueError, match="'b'"):
            check_numbers(new * [1, 1000, 1, 1], list("abcd"), profile)


def test_an_array_on_another_scale_is_refused():
    X, y, _ = blobs(90, 30)
    model = FME().fit(X, y)
    with pytest.raises(ValueError, match=r"its columns.*other units"):
        model.predict(255 * X)


def logs(cells, total=1e4):
    X = sparse.csr_matrix(cells.X.multiply(total / cells.X.sum(axis=1))).log1p()
    return anndata.AnnData(X, cells.obs, cells.var)


@pytest.fixture(scope="module", params=["counts", "logs"])
def of_cells(request):
    """A model, and new cells on its scale."""
    scale = logs if request.param == "logs" else lambda cells: cells
    return FME().fit(scale(cell_counts(0)[0])), scale(cell_counts(1)[0])


def test_genes_are_matched_by_name(of_cells, tmp_path):
    model, cells = of_cells
    expected = model.transform(cells)
    more = anndata.concat([cells, cells[:, :1]], axis=1)  # in which one gene comes twice
    more[:, [*range(cells.n_vars)[::-1], -1]].copy().write_h5ad(tmp_path / "new.h5ad")
    assert_close(model.transform(tmp_path / "new.h5ad"), expected)
    assert_close(model.transform(cells.to_df().iloc[:, ::-1]), expected)


def test_a_few_genes_may_be_missing(of_cells):
    model, cells = of_cells
    by_level = np.argsort(np.asarray(cells.X.sum(axis=0)).ravel())
    for rows in (cells[:, by_level[:-4]].copy(), cells[:, by_level[:-4]].to_df()):
        with pytest.warns(UserWarning, match="lacks 4 of the 120 fitted genes"):
            assert model.predict(rows).tolist() == cell_counts(1)[1].tolist()
    with pytest.raises(ValueError, match="lacks 60 of the 120 fitted genes"):
        model.predict(cells[:, :60].copy())


def test_cells_on_another_scale_are_refused(of_cells):
    model, counts = of_cells[0], cell_counts(1)[0]
    is_of_counts = "counts" in model.preparation_
    with pytest.raises(ValueError, match="raw counts"):
        model.predict(logs(counts) if is_of_counts else counts)
    if not is_of_counts:
        with pytest.raises(ValueError, match="add up to 1,000,000 a row"):
            model.predict(logs(counts, 1e6))


def test_a_gene_that_comes_twice_keeps_both_columns():
    cells = cell_counts(0)[0]
    expected = FME().fit(cells).predict_proba(cells)
    cells.var_names = [*cells.var_names[:-2], "g0", "g1"]
    assert_close(FME().fit(cells).predict_proba(cells), expected)


def test_shallow_counts_stay_counts_when_a_gene_is_filled_in():
    cells = cell_counts(0)[0]
    cells.X.data = np.ceil(np.sqrt(cells.X.data))
    model = FME().fit(cells)
    with pytest.warns(UserWarning, match="lacks 1 of"):
        found = model.predict(cells[:, 1:])
    assert np.mean(found == model.predict(cells)) > 0.95


def test_corrected_counts_are_counts():
    cells, truth = cell_counts(0)
    cells.X = cells.X * 0.93
    model = FME().fit(cells)
    assert "Prepared as counts" in model.preparation_
    assert model.predict(cell_counts(0)[0]).tolist() == truth.tolist()


def test_the_checks_run_on_a_cluster(client, configure, model, tmp_path):
    configure(shard_rows=20)
    TABLE.assign(**RESPELLED["American dates"]).to_csv(tmp_path / "new.csv", index=False)
    np.testing.assert_array_equal(model.predict(tmp_path / "new.csv"), TRUTH)
    TABLE.assign(income=TABLE["income"] / 1000).to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(ValueError, match=r"new.csv: .*'income'"):
        model.predict(tmp_path / "new.csv")
