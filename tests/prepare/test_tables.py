"""Mixed tables and counts, from their raw form."""

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from scalefme import FME, NMF, knn_graph, load, open_dataset, report
from scalefme.prepare.recipe import UNPREPARED
from scalefme.prepare.tables.numbers import apply_scale, learn_scale
from scripts.datasets import FOLDER, accuracy, draw_labels
from tests.oracles import assert_close
from tests.samples import blobs

X, y, truth = blobs(240, 4, labels=6, spread=3)
UNITS = pd.DataFrame(X * [1, 1e4, 1e-3, 30] + 7, columns=["a", "b", "c", "d"])
rng = np.random.default_rng(0)
MIXED = UNITS.assign(
    a=UNITS["a"].mask(np.arange(240) % 17 == 0),
    income=rng.lognormal(0, 2, 240),
    member=rng.random(240) < 0.5,
    town=np.array(["Ayr", "Bath", "Cork"])[truth],
    joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, 240), "D"),
    same=1.0,
)


@pytest.fixture(scope="module")
def expected():
    return FME(tol=1e-9).fit(MIXED, y)


def test_scaling_is_standardising_and_coef_stays_in_the_inputs_units():
    model = FME(tol=1e-9).fit(UNITS, y)
    assert_close(model.embedding_, FME(tol=1e-9).fit(scale(X), y).embedding_)
    assert_close(UNITS.to_numpy() @ model.coef_.T + model.intercept_, model.transform(UNITS))
    assert_close(model.transform(UNITS.to_numpy()), model.transform(UNITS[["d", "c", "b", "a"]]))


def test_the_summary_says_what_became_of_each_column(expected, tmp_path):
    assert expected.preparation_.splitlines() == [
        "Prepared as a table.",
        "Standardised: 'a', 'b', 'c', 'd', 'member'.",
        "Gaps filled with the median: 'a'.",
        "Tails compressed, and standardised: 'income'.",
        "A column for each category: 'town'.",
        "Dates, read as %Y-%m-%d: 'joined'.",
        "Left out: 'same' (constant).",
    ]
    np.testing.assert_array_equal(expected.labels_, truth)
    report.write_html(expected, tmp_path / "report.html")
    assert "Tails compressed" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.zarr"])
def test_files_and_shards_change_nothing(anywhere, configure, expected, tmp_path, name):
    configure(shard_rows=70)
    MIXED.to_csv(tmp_path / "t.csv", index=False)
    MIXED.to_parquet(tmp_path / "t.parquet")
    open_dataset(tmp_path / "t.csv").save(tmp_path / "t.zarr")
    model = FME(tol=1e-9).fit(tmp_path / name, y)
    assert_close(model.embedding_, expected.embedding_)
    assert_close(model.transform(tmp_path / name), expected.transform(MIXED))


def test_a_saved_model_takes_unseen_categories_and_new_gaps(expected, tmp_path):
    expected.save(tmp_path / "model.zarr")
    new = MIXED[:6].assign(town=["AYR ", "Zug", None, "bath", "7", "Cork"], c=np.nan, joined=None)
    new.to_csv(tmp_path / "new.csv", index=False)
    filled = new.assign(town=["Ayr", "?", "?", "Bath", "?", "Cork"], c=MIXED["c"].median())
    found = load(tmp_path / "model.zarr").transform(tmp_path / "new.csv")
    assert_close(found, expected.transform(filled))
    with pytest.raises(ValueError, match="no column 'town'"):
        expected.predict(new.drop(columns="town"))


@pytest.mark.parametrize("how", ["array", "graph", "numbers", "none"])
def test_fixed_input_is_only_warned_of(how):
    parameters = {"numbers": {"mu": 1, "gamma": 1}, "none": {"prepare": "none"}}.get(how, {})
    graph = knn_graph(X).to_scipy() if how == "graph" else None
    with pytest.warns(UserWarning, match="column '(1|b)' is so large"):
        model = FME(**parameters).fit(UNITS.to_numpy() if how == "array" else UNITS, y, graph)
    assert model.preparation_ == UNPREPARED


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("components", [None, 20])
def test_pixels_and_components_are_left_alone(components):
    rows, digits = (part[:400] for part in load_digits(return_X_y=True))
    frame = pd.DataFrame(PCA(components).fit_transform(rows) if components else rows).add_prefix(
        "p"
    )
    assert FME().fit(frame, draw_labels(digits, 5, 0)).preparation_ == UNPREPARED
    frame.iloc[33, 5] = np.nan
    with pytest.raises(ValueError, match="row 33"):
        FME().fit(frame, draw_labels(digits, 5, 0))


def test_a_method_that_needs_it_gets_no_negative_features():
    model = NMF(n_components=3, max_iter=20, tol=0).fit(MIXED)
    assert model.transform(MIXED.assign(b=-1e9)).min() >= 0 and "table" in model.preparation_


@given(arrays(float, st.integers(2, 60), elements=st.floats(-(2.0**40), 2.0**40, width=32)))
def test_a_scale_keeps_the_order_and_is_finite(values):
    scaled = apply_scale(np.sort(values), learn_scale(values, values.min(), values.max()))
    assert np.isfinite(scaled).all() and (np.diff(scaled) >= 0).all()


def test_counts_get_the_usual_steps_and_normalised_values_none():
    rates = np.exp(rng.normal(size=(3, 60)) + rng.normal(size=60))[truth]
    counts = rng.poisson(rates * rng.lognormal(size=(240, 1)))
    logs = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))
    cells = anndata.AnnData(sparse.csr_matrix(counts))
    model, by_hand = FME(tol=1e-9).fit(cells, y), FME(tol=1e-9).fit(PCA(50).fit_transform(logs), y)
    assert_close(model.embedding_, by_hand.embedding_)
    np.testing.assert_array_equal(model.predict(cells[:9]), truth[:9])
    assert FME().fit(anndata.AnnData(logs), y).preparation_ == UNPREPARED


@pytest.mark.filterwarnings("ignore:.*not features")
def test_penguins_as_they_are():
    if not (path := FOLDER / "penguins.csv").exists():
        pytest.skip("Needs penguins.csv in the folder that SCALEFME_DATA names.")
    data = open_dataset(path, labels="Species")
    species = pd.factorize(data.y.compute())[0]
    labels = draw_labels(species, 10, 0)
    assert accuracy(np.asarray(FME().fit(data, labels).labels_), species, labels) > 97


@pytest.mark.parametrize("has_gaps", [True, False])
def test_a_graph_carries_its_preparation(tmp_path, has_gaps):
    frame = UNITS.mask(np.eye(*UNITS.shape, dtype=bool)) if has_gaps else UNITS
    expected = FME(prepare="table").fit(frame, y)
    (graph := knn_graph(frame)).save(tmp_path / "graph.zarr")
    for form in (graph, tmp_path / "graph.zarr", load(tmp_path / "graph.zarr")):
        model = FME().fit(frame, y, graph=form)
        np.testing.assert_array_equal(model.labels_, expected.labels_)
        np.testing.assert_array_equal(model.predict(frame), expected.predict(frame))
    longer = pd.concat([frame, 1.01 * frame[-9:]], ignore_index=True)
    model = FME().fit(longer, np.append(y, [-1] * 9), graph=graph.extend(longer))
    assert model.preparation_ == expected.preparation_
    with pytest.raises(ValueError, match="columns"):
        FME().fit(frame.iloc[:, 1:], y, graph=graph)


def test_the_graph_of_raw_counts_is_that_of_their_fit():
    rng = np.random.default_rng(0)
    cells = anndata.AnnData(rng.poisson(rng.lognormal(0, 2, 50), (240, 50)).astype(np.float32))
    model = FME().fit(cells, y, graph=knn_graph(cells))
    assert "Prepared as counts" in model.preparation_
    np.testing.assert_array_equal(model.labels_, FME().fit(cells, y).labels_)
    with pytest.warns(UserWarning, match="raw counts"):
        FME().fit(cells, y, graph=knn_graph(cells, prepare="none"))
