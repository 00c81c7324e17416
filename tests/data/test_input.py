"""Input as users have it: what must simply work, and what must be refused with its cause."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse

from scalefme import FME, GFHF, LGC, knn_graph, load
from tests import oracles
from tests.oracles import assert_close
from tests.samples import blobs, store

X, y, truth = blobs(243, spread=0.8)
FIXED = {"mu": 0.1, "gamma": 1, "tol": 1e-10}


@pytest.fixture(scope="module")
def expected():
    return FME(tol=1e-9).fit(X, y)


FORMS = {
    "list": lambda _: (X.tolist(), y.tolist()),
    "fortran": lambda _: (np.asfortranarray(X), y),
    "frame": lambda _: (pd.DataFrame(X), pd.Series(y).replace(-1, None).astype("Int64")),
    "coo": lambda _: (sparse.coo_matrix(X), np.where(y < 0, np.nan, y)),
    "dask": lambda _: (da.from_array(X, chunks=(80, 3)), da.from_array(y, chunks=31)),
    "dask of unknown size": lambda _: (da.from_array(X, chunks=80)[da.ones(243, chunks=80) > 0], y),
    "dask with empty blocks": lambda _: (
        da.from_array(X, chunks=((0, 100, 0, 143, 0), 5)),
        da.from_array(y, chunks=((7, 0, 236),)),
    ),
    "dask frame": lambda _: (
        dd.from_pandas(pd.DataFrame(X), npartitions=4),
        dd.from_pandas(pd.Series(y), npartitions=3),
    ),
    "zarr, last shard of 3": lambda path: (store(path, 80, X=X, y=y), None),
    "zarr array": lambda path: (zarr.open(store(path, X=X))["X"], y),
    "mapping": lambda _: (X, {row: y[row] for row in np.flatnonzero(y >= 0)}),
    "mapping by id": lambda path: (
        store(path, X=X, ids=np.array([f"{row:04}" for row in range(243)])),
        {f"{row:04}": y[row] for row in np.flatnonzero(y >= 0)},
    ),
    "masked labels": lambda _: (X, np.ma.array(truth, mask=y < 0)),
    "small units": lambda _: (X * 1e-3, y),
    "large units": lambda _: (X * 1e3, y),
    "offset": lambda _: (X + 1e8, y),
    "constant columns": lambda _: (np.column_stack([X, np.zeros(243), np.full(243, 7.1)]), y),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_result(expected, configure, tmp_path, form):
    configure(shard_rows=80, partitions=2)
    features, labels = FORMS[form](tmp_path / "data.zarr")
    model = FME(tol=1e-9).fit(features, labels)
    assert_close(model.embedding_, expected.embedding_)
    np.testing.assert_array_equal(np.asarray(model.labels_), expected.labels_)
    np.testing.assert_array_equal(np.asarray(model.predict(features)), expected.predict(X))


@pytest.mark.parametrize("form", ["dask", "frame", "mapping by id"])
def test_forms_on_a_cluster(expected, client, tmp_path, form):
    assert_close(
        FME(tol=1e-9).fit(*FORMS[form](tmp_path / "data.zarr")).embedding_, expected.embedding_
    )


@pytest.mark.parametrize("blank", ["", None, np.nan, pd.NA, -1, "-1"], ids=repr)
def test_string_classes(expected, blank):
    names = np.array(["007", "cat", "dög", blank], dtype=object)
    np.testing.assert_array_equal(FME(tol=1e-9).fit(X, names[y]).labels_, names[expected.labels_])


def test_fewer_rows_than_neighbours():
    rows, labels = X[:4], np.array([0, 1, -1, -1])
    F = oracles.fme(rows, labels, knn_graph(rows).to_scipy(), 0.1, 1)[0]
    assert_close(FME(**FIXED).fit(rows, labels).embedding_, F)
    assert FME().fit(rows[:2], [5, 6]).labels_.tolist() == [5, 6]


def test_copies_of_a_row_over_shards_get_its_class(configure):
    configure(shard_rows=40, partitions=3)
    rows, labels, classes = blobs(spread=3)
    copies = np.flatnonzero(labels < 0)[::4][:50]
    rows[copies], classes[copies] = rows[0], classes[0]
    np.testing.assert_array_equal(FME().fit(rows, labels).labels_, classes)


def test_identical_rows_give_finite_results():
    model = FME().fit(np.ones((30, 3)), [0, 1] + [-1] * 28)
    assert np.isfinite(model.embedding_).all() and np.isfinite(model.confidence_).all()


def with_island(labels):
    rows, y, _ = blobs(spread=0.8, labels=labels)
    return np.vstack([rows, rows[:20] + 100]), np.append(y, np.full(20, -1))


def test_a_disconnected_graph():
    rows, labels = with_island(4)
    model = FME(**FIXED).fit(rows, labels)
    assert_close(model.embedding_, oracles.fme(rows, labels, knn_graph(rows).to_scipy(), 0.1, 1)[0])
    assert (FME().fit(rows, labels).labels_ >= 0).all()


@pytest.mark.parametrize("model", [LGC(), GFHF(), GFHF(decision="auto"), FME(mu=0)], ids=repr)
@pytest.mark.parametrize(
    "names", [np.array([0, 1, 2, -1]), np.array(["a", "b", "c", ""])], ids=["int", "str"]
)
def test_rows_that_no_label_reaches_stay_unlabelled(configure, model, names):
    configure(partitions=3)
    rows, labels = with_island(4)
    with pytest.warns(UserWarning, match="No label reaches 20 of 260 rows"):
        model.fit(rows, names[labels])
    np.testing.assert_array_equal(model.labels_ == names[-1], np.arange(260) >= 240)
    np.testing.assert_array_equal(model.confidence_ == 0, np.arange(260) >= 240)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, da.from_array])
def test_values_that_are_not_finite_are_located(expected, configure, form, value, word):
    configure(shard_rows=80)
    bad = X.copy()
    bad[241, 5] = value
    for call in (lambda rows: FME().fit(rows, y), expected.predict, knn_graph):
        with pytest.raises(ValueError, match=f"{word} in row 241, column 5"):
            call(form(bad))


S = knn_graph(X).to_scipy()
ENTRY = sparse.csr_array(([9.0], ([3], [7])), shape=S.shape)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": y[:-1]}, "X has 243 rows, y 242"),
        ({"y": None}, "requires y"),
        ({"y": np.full(243, -1)}, "no labels"),
        ({"y": np.minimum(y, 0)}, "only one class"),
        ({"y": X[:, 0]}, "continuous"),
        ({"y": {243: 1, 0: 0}}, "243"),
        ({"X": np.ma.array(X, mask=X > 2)}, "masked"),
        ({"X": X[:, 0]}, "2D array"),
        ({"X": X.astype(complex)}, "Complex"),
        ({"graph": S[:9, :9]}, "wrong size"),
        ({"graph": knn_graph(X[:99])}, "wrong size"),
        ({"graph": knn_graph(X[::-1])}, "other rows"),
        ({"graph": S + ENTRY}, r"not symmetric.*\(3, 7\)"),
        ({"graph": S - ENTRY - ENTRY.T}, r"negative weight.*\(3, 7\)"),
        ({"graph": S + ENTRY * np.nan}, "not finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        FME().fit(**{"X": X, "y": y} | arguments)


@pytest.mark.parametrize(
    "parameters",
    [
        {"mu": -1},
        {"gamma": 0},
        {"mu": "big"},
        {"label_weight": 0},
        {"decision": "x"},
        {"laplacian": "x"},
        {"class_prior": [1, 1]},
        {"class_prior": {0: 1}},
        {"tol": 0},
        {"tol": 10},
        {"out_of_sample": "x"},
    ],
    ids=str,
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        FME(**parameters).fit(X, y)


def test_a_wrong_feature_count(expected):
    with pytest.raises(ValueError, match="X has 7 features, but FME is expecting 8"):
        expected.predict(X[:, 1:])


@pytest.mark.parametrize("name", ["X", "y", "graph"])
def test_a_missing_path_is_not_created(tmp_path, name):
    with pytest.raises(FileNotFoundError, match="typo"):
        FME().fit(**{"X": X, "y": y, name: tmp_path / "typo.zarr"})
    assert not list(tmp_path.iterdir())


def test_column_names_are_kept_and_checked(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    FME().fit(frame, y).save(tmp_path / "model.zarr")
    model = load(tmp_path / "model.zarr").set_output(transform="pandas")
    assert model.transform(frame).columns.tolist() == ["fme0", "fme1", "fme2"]
    with pytest.raises(ValueError, match="column 0 is 'h', and was 'a'"):
        model.predict(frame[frame.columns[::-1]])


def test_a_series_as_class_prior_is_read_by_its_index(tmp_path):
    FME(class_prior=pd.Series({2: 5, 0: 1, 1: 2})).fit(X, y).save(tmp_path / "model.zarr")
    assert_close(
        load(tmp_path / "model.zarr").confidence_, FME(class_prior=[1, 2, 5]).fit(X, y).confidence_
    )


def test_a_blank_that_numpy_turned_into_text_stays_a_blank():
    with pytest.warns(UserWarning, match="'nan' means unlabelled"):
        model = FME().fit(X, np.array([["a", "b", "c", np.nan][label] for label in y]))
    assert model.classes_.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("model", "shape", "n_classes", "message"),
    [
        (FME(n_neighbors=5000), (9, 2), 2, "5,000, and the limit is 1,000. .* 200.0 GB"),
        (FME(), (9, 10**9), 2, "1,000,000,000 features, and the limit .* 160.0 GB"),
        (FME(), (10_001, 2), 10_001, "10,001 classes .* 160.0 GB"),
        (FME(), (1000, 10**7), 1000, "1,000 classes of 10,000,000 features need 80.0 GB"),
    ],
    ids=["neighbours", "features", "classes", "both"],
)
def test_what_cannot_fit_is_refused_with_its_size(model, shape, n_classes, message):
    with pytest.raises(ValueError, match=message):
        model.fit(sparse.csr_array(shape), np.arange(shape[0]) % n_classes)
