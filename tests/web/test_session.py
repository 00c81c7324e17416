"""The page's actions without a browser, also when their surroundings fail."""

import errno
import threading
import zipfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from scalefme import FME, Labeller, load, open_dataset
from scalefme.web.items import Items
from scalefme.web.saving.label_file import locked_label_file
from scalefme.web.saving.spelling import SPELLINGS
from scalefme.web.session import Session
from scalefme.web.tabs import Tab
from tests.processes import until
from tests.samples import blobs, store

pytestmark = pytest.mark.usefixtures("in_a_folder")

X, _, truth = blobs(60)
LABELS = Path("labels.csv")


class Person:
    """Calls the session's actions as one tab."""

    def __init__(self, session, name=""):
        self.session, self.tab = session, Tab(name)

    def __getattr__(self, action):
        return lambda *arguments, **more: getattr(self.session, action)(
            self.tab, *arguments, **more
        )

    def label(self, row, label, seen=None):
        return self.session.label(self.tab, row, label, seen, True)["card"]

    def table(self):
        Path("all-labels.csv").unlink(missing_ok=True)
        return pd.read_csv(
            self.session.download(Path(), "csv", True), dtype=str, keep_default_na=False
        )


@pytest.fixture
def start():
    with ExitStack() as stack:

        def started(data=X, people=(), task="classes"):
            stack.close()
            data = open_dataset(data)
            items, spelling = Items(data._source, None), SPELLINGS[task](data._source, None)
            arguments = "labels.csv", data._source, items.ids, spelling, bool(people)
            file = stack.enter_context(locked_label_file(*arguments))
            session = Session(
                items, file, lambda: Labeller(data, {}, task=task), "model.zarr", str, task, people
            )
            session.refitter.start()
            until(lambda: session.state(Tab())["ready"])
            return [Person(session, name) for name in people] or Person(session)

        yield started


@pytest.fixture
def me(start):
    (person := start()).label(0, "a")
    return person


def test_an_edit_outside_is_kept(me):
    LABELS.write_text("id,label\n0,b\n99,c\n")
    with pytest.raises(ValueError, match=r"edited outside.*'99'"):
        me.label(1, "a")
    LABELS.write_text("id,label\n0,b\n9,c\n")
    me.label(1, "a")
    assert LABELS.read_text() == "id,label\n0,b\n9,c\n1,a\n"
    assert "edited outside" in me.state()["notice"]
    me.undo()
    with pytest.raises(ValueError, match="changed elsewhere: a for id 0"):
        me.undo()
    assert LABELS.read_text() == "id,label\n0,b\n9,c\n"


def test_a_full_disk_loses_nothing(me, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match=r"not saved.*No space left"):
        me.label(1, "b")
    assert LABELS.read_text() == "id,label\n0,a\n"
    assert [name for name, *_ in me.state()["classes"]] == ["a"]


def test_no_class_is_made_that_the_file_could_not_give_back(me):
    me.label(1, "b")
    for name in "nan", "n/a", "a;b", "-1", "":
        with pytest.raises(ValueError, match=r"no label|several labels|needs a name|have none"):
            me.label(2, name)
    assert LABELS.read_text() == "id,label\n0,a\n1,b\n"


def test_labelling_goes_on_after_a_failed_refit(me, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Labeller, "_solve", lambda *_: int("the cause"))
        me.label(1, "b")
        until(lambda: "the cause" in me.state()["problem"])
    assert me.label(2, "b")["row"] > 2
    until(lambda: not me.state()["problem"])


def test_undo_takes_back_a_merge_and_then_each_label(me):
    me.label(1, "b")
    me.rename("b", "a")
    for expected in ("0,a\n1,b\n", "0,a\n", "0,\n"):
        me.undo()
        assert LABELS.read_text() == f"id,label\n{expected}"
    for _ in range(3):
        me.redo()
    assert LABELS.read_text() == "id,label\n0,a\n1,a\n"


def test_labelling_does_not_wait_for_a_refit(me, monkeypatch):
    started, may_end, solve = threading.Event(), threading.Event(), Labeller._solve

    def slowly(*arguments):
        started.set()
        may_end.wait(60)
        return solve(*arguments)

    monkeypatch.setattr(Labeller, "_solve", slowly)
    me.label(1, "b")
    assert started.wait(60)
    assert me.label(2, "b")["row"] > 2
    assert me.state()["busy"]
    assert LABELS.read_text() == "id,label\n0,a\n1,b\n2,b\n"
    may_end.set()
    assert me.table().loc[2, ["label", "given_label"]].tolist() == ["b", "b"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_audit_follows_renames_and_restarts_into_the_saved_model(start):
    me = start()
    for row in range(6):
        me.label(row, str(truth[row]))
    guesses = me.table()["label"]
    card = me.audit(30)["card"]
    for at in range(10):
        row = card["row"]
        assert card["is_blind"] and card["guess"] is None
        card = me.label(row, guesses[row] if at else "7")
    me.rename(guesses[row], "8")
    me.undo()
    me.rename(guesses[row], "9")
    card = (me := start()).audit(30)["card"]
    for _ in range(5):
        card = me.skip(card["row"])["card"]
    audit = (me := start()).state()["audit"]
    assert [audit[name] for name in ("done", "left", "right", "skipped")] == [10, 15, 9, 5]
    interval = binomtest(9, 30).proportion_ci(0.9).low, binomtest(29, 30).proportion_ci(0.9).high
    assert audit["interval"] == pytest.approx(interval) and audit["outcome"] is None
    assert load(me.save()).accuracy_interval_ == pytest.approx(interval)


def test_accepted_rows_keep_the_guess_that_was_audited(start):
    rows, known, classes = blobs(200, labels=3, spread=4)
    me = start(rows)
    for row in np.flatnonzero(known >= 0).tolist():
        me.label(row, f"c{classes[row]}")
    before, card = me.table()["label"], me.audit(30, 0.8)["card"]
    while card["is_blind"]:
        card = me.label(card["row"], f"c{classes[card['row']]}")
    spoilt = np.flatnonzero((classes == 0) & (me.table()["given_label"] == ""))[:30].tolist()
    for row in spoilt:
        me.label(row, "other")
    accepted = (after := me.table())["accepted"] == "True"
    assert accepted.sum() == 191 - 30 and not accepted[spoilt].any()
    assert (after["label"] == before)[accepted].all()


@pytest.mark.parametrize("task", SPELLINGS)
def test_every_format_of_download(start, task):
    pd.DataFrame(X).add_prefix("x").assign(town="Ayr").to_csv("t.csv", index=False)
    me = start("t.csv", task=task)
    labels = {
        "classes": list("abc"),
        "multilabel": [["a"], ["a", "b"], []],
        "regression": ["1", "2.5", "-1"],
    }
    for row in range(12):
        me.label(row, labels[task][truth[row]])
    me.table()
    card = me.audit(30, 0.8)["card"]
    while card["is_blind"]:
        card = me.label(card["row"], labels[task][truth[card["row"]]])
    me = start("t.csv", task=task)
    found = {
        s: me.session.download(Path(), s, True) for s in ("tsv", "xlsx", "jsonl", "parquet", "zarr")
    }
    table = pd.read_parquet(found["parquet"])
    assert {"accepted", "x7", "town"} < set(table) and len(table) == 60
    assert list(pd.read_excel(found["xlsx"], engine="calamine")) == list(table)
    assert "zarr.json" in zipfile.ZipFile(found["zarr"]).namelist()
    assert len(me.listing("novel")["rows"]) == 18 and len(until(me.map)) == 60


def test_the_lists_and_the_map(me):
    me.label(1, "b")
    me.table()
    assert [entry["row"] for entry in me.listing("labelled", "b")["rows"]] == [1]
    assert {entry["guess"] for entry in me.listing("class", "b")["rows"]} == {"b"}
    assert me.listing("class", "none such")["total"] == me.listing("suspects")["total"] == 0
    assert {entry["row"] for entry in me.listing("novel")["rows"]} == set(range(2, 60))
    assert me.listing("search", "17")["rows"][0]["row"] == 17
    points = until(me.map)
    assert {row: name for row, _, _, name, is_given in points if is_given} == {0: "a", 1: "b"}


def test_a_team_shares_the_rows_and_an_old_file(start):
    LABELS.write_text("0;a\r\n1;b\r\n")
    team = start(blobs(200)[0], ["Ann", "=Bo", "Cy"])
    cards, answered = [person.next()["card"] for person in team], []
    for _ in range(20):
        for at, person in enumerate(team):
            assert len({card["row"] for card in cards}) == 3 and cards[at]["label"] is None
            answered.append(cards[at]["row"])
            cards[at] = person.label(answered[-1], "ab"[person.tab.person == "Cy"])
    assert len(answered) - len(set(answered)) == 6
    lines = pd.read_csv(LABELS, sep=";", keep_default_na=False)
    disputed = lines["id"][lines["label"] == ""].tolist()
    assert len(disputed) >= 2 and set(lines["labelled_by"]) == {"", "Ann", "'=Bo", "Cy"}
    given = FME().fit(blobs(200)[0], "labels.csv")._per_row["given"]
    assert (given[disputed] == "").all() and (given != "").sum() == 56 - len(disputed)

    ann, *_ = start(blobs(200)[0], ["Ann", "=Bo", "Cy"])
    assert [entry["row"] for entry in ann.listing("disputed")["rows"]] == disputed
    assert ann.team()[2] == ["Cy", 20, len(disputed), 0]
    ann.rename("b", "a")
    assert ann.state()["disputed"] == 0


def test_a_second_opinion_that_is_undone_stays_blind(start):
    ann, bo = start(people=["Ann", "Bo"])
    ann.label(3, "a")
    bo.label(3, "typo")
    card = bo.undo()["card"]
    assert card["row"] == 3 and card["label"] is None
    bo.label(3, "b")
    assert bo.team() == [["Ann", 1, 1, 0], ["Bo", 1, 1, 0]]


def test_numbers_keep_one_unit_or_none(start):
    me = start(task="regression")
    me.label(0, "15 kg")
    me.undo()
    me.label(0, "12")
    with pytest.raises(ValueError, match="without a unit"):
        me.label(1, "15 kg")
    me.label(1, "14")
    assert start(task="regression").table()["given_value"][:2].tolist() == ["12.0", "14.0"]


def test_a_grid_leaves_what_another_has_labelled_since(start):
    ann, bo = start(people=["Ann", "Bo"])
    ann.listing("lasso", [3, 4, 5])
    bo.label(4, "b")
    assert "1 had been changed" in ann.label_many([3, 4, 5], "a", True)["said"]
    bo.label(5, "b", "a")
    ann.undo()
    assert pd.read_csv(LABELS)[["id", "label"]].values.tolist() == [[4, "b"], [5, "b"]]


def test_out_of_core_rows_whose_ids_are_not_their_numbers(start):
    me = start(store(Path("data.zarr"), 20, X=X, ids=np.arange(60)[::-1]))
    me.label(0, "1")
    me.table()
    me.label(1, "b")  # after which the classes are no longer numbers
    me.skip(2)
    assert me.table()[["id", "label"]][:2].values.tolist() == [["59", "1"], ["58", "b"]]
    assert [me.item(row)["card"]["guess"] for row in (0, 1)] == ["1", "b"]
