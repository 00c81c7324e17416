"""The loop, in Python and with files alone."""

import gc
import os
import pickle
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import binomtest
from sklearn.datasets import make_blobs
from sklearn.metrics import roc_auc_score

from scalefme import FME, Labeller, load
from scalefme.auditing.audit import Audit
from scalefme.fme.assess.suggestions import greedy_cover
from tests.oracles import assert_close
from tests.samples import blobs, sentences, store

X, y, truth = blobs(600, 8, 6, spread=3)


def answer(loop, rows, classes=truth):
    loop.teach({row: classes[row] for row in rows})


@given(st.integers(0, 1000))
def test_lazy_greedy_is_plain_greedy(seed):
    rng = np.random.default_rng(seed)
    points, weights, nearest = rng.normal(size=(30, 2)), rng.random(30), np.full(30, 2.0)
    distances = cdist(points, points)
    for pick in greedy_cover(distances, nearest, weights, np.ones(30), 8):
        gains = np.maximum(nearest - distances, 0) @ weights
        assert gains[pick] == pytest.approx(gains.max())
        nearest = np.minimum(nearest, distances[pick])


def test_from_no_labels_to_all():
    loop = Labeller(X)
    assert (loop.labels_ == -1).all() and not loop.confidence_.any()
    answer(loop, first := loop.suggest(1))
    assert (loop.labels_ == truth[first]).all()
    assert roc_auc_score(truth != truth[first], loop.novelty_) > 0.99
    answer(loop, loop.suggest(5))
    np.testing.assert_array_equal(loop.labels_, truth)
    answer(loop, rest := loop.suggest(1000))
    assert len(set(rest)) == 594 and loop.suggest(3) == loop.audit(3) == []
    np.testing.assert_array_equal(loop.labels_, truth)


def test_labels_are_changed_and_taken_back():
    loop = Labeller(pd.DataFrame(X, [f"r{row}" for row in range(600)]).add_prefix("x"))
    loop.teach(dict(zip(ids := loop.suggest(3), "abc", strict=True)))
    loop.teach({ids[0]: None, ids[1]: "z"})
    assert loop.classes_.tolist() == sorted(set(loop.labels_)) == ["c", "z"]
    for wrong in ({ids[0]: "a", "nobody": "a"}, {ids[0]: 3}):
        with pytest.raises(ValueError, match=r"unknown id|text or numbers"):
            loop.teach(wrong)
    assert loop.fit().classes_.tolist() == ["c", "z"]


def test_a_rare_class_is_asked_for_early():
    rows, classes = make_blobs([10_000, 10_000, 15], 10, random_state=0)
    loop = Labeller(rows)
    answer(loop, loop.suggest(2), classes)
    assert 2 in classes[loop.suggest(5)]


@pytest.mark.slow
def test_rounds_agree_with_a_fresh_fit(anywhere, configure, tmp_path, monkeypatch):
    configure(partitions=2)
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    rows, labels, classes = blobs(3000, 8, 4, labels=8, spread=1.2)
    loop = Labeller(store(tmp_path / "data.zarr", 1000, X=rows, y=labels))
    answer(loop, asked := loop.suggest(6), classes)
    labels[asked] = classes[asked]
    fresh = FME().fit(rows, labels)
    assert (np.asarray(loop.labels_) == fresh.labels_).mean() > 0.97
    assert_close(loop.fit().embedding_, fresh.embedding_, 1e-3)
    del loop
    gc.collect()
    assert not os.listdir(folder)


def test_an_audit_judges_the_predictions_made_before_it():
    rows, _, classes = blobs(600, 8, 4, spread=0.7)
    loop = Labeller(rows)
    answer(loop, loop.suggest(30), classes)
    assert np.isnan(loop.accuracy_) and np.ptp(loop.accuracy_interval_) > 0.25
    before, checked = loop.labels_, loop.audit(100)
    answer(loop, checked, classes)
    peer = binomtest(int((before == classes)[checked].sum()), 100)
    assert loop.accuracy_ == peer.statistic < 1
    assert loop.fit().accuracy_interval_ == pytest.approx(tuple(peer.proportion_ci(0.9)))


def test_novelty_of_fitted_and_of_new_rows(tmp_path):
    FME().fit(X[:400], np.where(y == 5, -1, y)[:400]).save(tmp_path / "model.zarr")
    model = load(tmp_path / "model.zarr")
    assert roc_auc_score(truth[:400] == 5, model.novelty_) > 0.99
    nearest = cdist(X[400:], X[(y >= 0) & (y < 5)]).min(axis=1)
    assert roc_auc_score(truth[400:] == 5, model.novelty(X[400:])) > 0.99
    plain = model._model.novelty.plain(X[400:])
    assert np.ptp(plain / nearest) < 1e-3 and (model.novelty(X[400:]) >= plain)[plain > 3].all()
    assert np.median(model.novelty_) == pytest.approx(1, abs=0.05)


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_the_loop_with_sheets(command):
    texts, topics = sentences()
    pd.DataFrame({"text": [f"={text}" for text in texts]}).to_csv("t.csv", index=False)
    common = "t.csv --encoder tfidf --labels 1.csv"
    for name, more in (("1.csv", ""), ("2.csv", " --labels 2.csv")):
        command(f"suggest {common}{more} -n 9 -o {name}")
        sheet = read(name)
        assert sheet.columns.tolist() == ["id", "text", "guess", "label"]
        assert sheet["text"].tolist() == [f"'={texts[int(row)]}" for row in sheet["id"]]
        sheet.loc[:7, "label"] = topics[sheet["id"][:8].astype(int)]
        sheet.to_csv(name, index=False, sep=";", encoding="utf-8-sig")
    Path("3.csv").write_text(f"id,label\n{sheet['id'][0]},other\n")
    said = command(f"fit fme {common} --labels 2.csv --labels 3.csv -o result.zarr")
    assert "3.csv corrects 1 earlier" in said.err and "a 90% interval" in said.out
    command("export result.zarr -o all.csv")
    assert (read("all.csv")["given_label"] != "").sum() == 16


def test_suspects_and_unsure_rows_in_the_export_and_the_report(command):
    labels = np.where(np.arange(600) < 120, truth, -1)
    labels[7] = (truth[7] + 1) % 6
    pd.DataFrame(X).add_prefix("x").assign(label=labels).to_csv("t.csv", index=False)
    command("fit fme t.csv -o result.zarr")
    least = np.median(confidence := np.asarray(load("result.zarr").confidence_))
    said = command(f"export result.zarr -o all.csv --min-confidence {least}").out
    table = read("all.csv")
    assert "300 are left blank" in said
    np.testing.assert_array_equal(table["label"] == "", confidence < least)
    assert table.query("suspect == 'True'")[["id", "suggested_label"]].values.tolist() == [
        ["7", str(truth[7])]
    ]
    assert not command("export result.zarr -o all.parquet --quiet").out
    command("report result.zarr -o report.html")
    page = Path("report.html").read_text()
    assert (
        f"<td>7<td>x0: {X[7, 0]:.6g}" in page and f"<td>{labels[7]}<td>{truth[7]}<td>1</tr>" in page
    )


def test_an_audit_follows_renamed_classes():
    loop = Labeller(X, y)
    answer(loop, rows := loop.audit(40))
    accuracy = loop.accuracy_
    loop.teach({row: truth[row] + 10 for row in [*np.flatnonzero(y >= 0), *rows]})
    assert loop.accuracy_ == accuracy > 0.5


@pytest.mark.parametrize(("right", "wrong", "skipped"), [(9, 1, 20), (5, 0, 3), (0, 4, 2)])
def test_skipped_rows_of_an_audit_count_both_ways(right, wrong, skipped):
    count = right + wrong + skipped
    answers = dict(enumerate("a" * right + "b" * wrong))
    audit = Audit(dict.fromkeys(range(count), "a")).with_answers(answers | {count: "a"})
    low = binomtest(right, count).proportion_ci(0.9).low
    high = binomtest(right + skipped, count).proportion_ci(0.9).high
    assert audit.interval == pytest.approx((low, high))
    assert audit.accuracy == right / (right + wrong)


def test_unanswered_rows_widen_the_interval_of_the_loop_and_of_its_model():
    loop = Labeller(X, y)
    estimated = loop.accuracy_interval_
    rows = loop.audit(30)
    assert loop.accuracy_interval_ == estimated
    answer(loop, rows[:9], loop.labels_)
    answer(loop, rows[9:10], (loop.labels_ + 1) % 6)
    low = binomtest(9, 30).proportion_ci(0.9).low
    high = binomtest(29, 30).proportion_ci(0.9).high
    assert loop.accuracy_ == 0.9
    assert loop.accuracy_interval_ == pytest.approx((low, high))
    assert loop.fit().accuracy_interval_ == pytest.approx((low, high))


def test_only_a_change_of_labels_refits_and_a_failure_changes_nothing(tmp_path, monkeypatch):
    loop = Labeller(X, y, workdir=tmp_path)
    rows = loop.audit(5)
    before = loop.snapshot()
    files = set(tmp_path.rglob("*"))
    monkeypatch.setattr(Labeller, "_solve", lambda *_: int("a refit"))
    loop.teach({})
    loop.teach({**before.given_labels, rows[0]: None})
    with pytest.raises(ValueError, match="a refit"):
        answer(loop, rows)
    assert loop.snapshot() is before and set(tmp_path.rglob("*")) == files
    np.testing.assert_array_equal(loop.labels_, truth)
    assert loop.confidence_.shape == loop.novelty_.shape == (600,) and len(loop.classes_) == 6
    assert np.isnan(loop.accuracy_) and loop.accuracy_interval_ == before.estimated_interval
    monkeypatch.undo()
    answer(loop, rows)
    assert loop.accuracy_ == 1


def test_a_snapshot_cannot_be_changed():
    loop = Labeller(X, y)
    loop.audit(3)
    snapshot = loop.snapshot()
    for name in ("labels", "confidence", "novelty", "guesses", "guess_probabilities", "classes"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(snapshot, name)[0] = 0
    audit = snapshot.audit
    for mapping in (snapshot.given_labels, snapshot.suspects, audit.predictions, audit.answers):
        with pytest.raises(TypeError):
            mapping[0] = 0
    with pytest.raises(FrozenInstanceError):
        snapshot.audit = Audit()
    copy = pickle.loads(pickle.dumps(loop))
    assert copy.snapshot().audit == audit and copy.suggest(3) == loop.suggest(3)


def test_a_lazy_snapshot_outlasts_later_refits(tmp_path):
    loop = Labeller(store(tmp_path / "data.zarr", 200, X=X, y=y), workdir=tmp_path / "work")
    snapshot = loop.snapshot()
    loop.teach({row: label + 10 for row, label in snapshot.given_labels.items()})
    np.testing.assert_array_equal(snapshot.labels.compute(), truth)
    np.testing.assert_array_equal(loop.labels_.compute(), truth + 10)
    assert snapshot.labels_at([599, 0]) == truth[[599, 0]].tolist()


def test_rows_go_by_id_or_by_number():
    loop = Labeller(pd.DataFrame(X).add_prefix("x").assign(id=np.arange(600)[::-1]))
    loop.teach({0: "a"})
    loop.teach({1: "b"}, by_row=True)
    assert loop.snapshot().given_labels == {599: "a", 1: "b"}
    rows = loop.suggest(4, by_row=True)
    ids = loop.ids(rows)
    assert ids == loop.suggest(4) and list(map(int, ids)) == [599 - row for row in rows]
    others = loop.suggest(4, exclude=ids)
    assert not set(others) & set(ids)
    assert others == loop.ids(loop.suggest(4, exclude=rows, by_row=True))
    assert loop.describe([7])["x0"] == [f"{X[7, 0]:.6g}"]
    for wrong, message in ((["nobody"], "exclude has the unknown id"), ("12", "list of ids")):
        with pytest.raises(ValueError, match=message):
            loop.suggest(exclude=wrong)


def test_a_later_file_takes_a_label_back(command):
    np.save("X.npy", X)
    Path("a.csv").write_text("id,label\n0,a\n1,b\n2,c\n")
    Path("b.csv").write_text("id,label\n2,-1\n1,\n")
    command("fit fme X.npy --labels a.csv --labels b.csv -o r.zarr")
    assert load("r.zarr").classes_.tolist() == ["a", "b"]
