"""The server's guards, and what it does when its surroundings fail."""

import errno
import threading
from pathlib import Path

import numpy as np
import pytest
import requests
from scipy.stats import binomtest

from scalefme import Labeller, load, open_dataset
from scalefme.web.items import Items
from scalefme.web.label_file import locked_label_file
from scalefme.web.session import Session
from tests.processes import until
from tests.samples import blobs, store

X, _, truth = blobs(60)


def test_guards(serving, command):
    np.save("X.npy", X)
    with serving("X.npy --shape 2x4") as (address, _):
        root, _, query = address.partition("?")

        def status(name, method="GET", token=query, **options):
            return requests.request(
                method, f"{root}{name}?{token}", timeout=60, **options
            ).status_code

        until(lambda: status("next", "POST") == 200)
        for name in ("", "page.js", "labels.csv", "picture/0"):
            assert (status(name), status(name, token="token=x"), status(name, token="")) == (
                200,
                403,
                403,
            )
        assert status("", headers={"Host": "example.test"}) == 403
        label = {"json": {"row": 0, "label": "a"}}
        for headers in ({"Origin": "http://example.test"}, {"Sec-Fetch-Site": "cross-site"}):
            assert status("label", "POST", headers=headers, **label) == 403
        assert status("label", "POST", data=b" " * 70_000) == 413
        assert status("label", "POST", json={"row": 60, "label": "a"}) == 409
        assert {status(f"picture/{name}") for name in ("60", "-1", "..%2FX.npy")} == {404}
        assert not Path("labels.csv").exists()
        assert "in use by another" in command("label X.npy --no-browser", status=2).err


@pytest.fixture
def session(tmp_path):
    source = open_dataset(X)._source
    items = Items(source, None)
    with locked_label_file(str(tmp_path / "labels.csv"), source, items.ids) as file:
        session = Session(items, file, lambda: Labeller(X), str(tmp_path / "model.zarr"), str)
        session.refitter.start()
        until(lambda: session.state()["ready"])
        session.label(0, "a")
        yield session


def test_an_edit_outside_is_kept(session, tmp_path):
    (path := tmp_path / "labels.csv").write_text("id,label\n0,b\n99,c\n")
    with pytest.raises(ValueError, match=r"edited outside.*unknown id '99'"):
        session.label(1, "a")
    path.write_text("id,label\n0,b\n9,c\n")
    session.label(1, "a")
    assert path.read_text() == "id,label\n0,b\n9,c\n1,a\n"
    assert "edited outside" in session.state()["notice"]


def test_a_full_disk_loses_nothing(session, tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match=r"not saved.*No space left"):
        session.label(1, "b")
    assert (tmp_path / "labels.csv").read_text() == "id,label\n0,a\n"
    assert [name for name, *_ in session.state()["classes"]] == ["a"]


def test_labelling_goes_on_after_a_failed_refit(session, monkeypatch):
    monkeypatch.setattr(Labeller, "_solve", lambda *_: int("the cause"))
    session.label(1, "b")
    until(lambda: "the cause" in session.state()["problem"])
    monkeypatch.undo()
    assert session.label(2, "b")["row"] > 2
    until(lambda: not session.state()["problem"])


def test_undo_takes_back_a_merge_and_then_each_label(session, tmp_path):
    session.label(1, "b")
    session.rename("b", "a")
    for expected in ("0,a\n1,b\n", "0,a\n", "0,\n"):
        session.undo()
        assert (tmp_path / "labels.csv").read_text() == f"id,label\n{expected}"


def test_labelling_does_not_wait_for_a_refit(session, tmp_path, monkeypatch):
    started = threading.Event()
    may_end = threading.Event()
    solve = Labeller._solve

    def slowly(*arguments):
        started.set()
        may_end.wait(60)
        return solve(*arguments)

    monkeypatch.setattr(Labeller, "_solve", slowly)
    session.label(1, "b")
    assert started.wait(60)
    assert session.label(2, "b")["row"] > 2
    assert session.state()["busy"]
    assert (tmp_path / "labels.csv").read_text() == "id,label\n0,a\n1,b\n2,b\n"
    may_end.set()
    assert "\r\n2,b,1,b," in session.table()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_saved_model_has_the_interval_that_the_page_shows(session):
    for row in range(6):
        session.label(row, str(truth[row]), "a" if row == 0 else None)
    guesses = [line.split(",")[1] for line in session.table().splitlines()[1:]]
    card = session.audit()
    for at in range(10):
        row = card["row"]
        assert card["audited"] and card["guess"] is None
        card = session.label(row, guesses[row] if at else "7")
    for _ in range(5):
        card = session.skip(card["row"])
    session.rename(guesses[row], "8")
    session.undo()
    state = session.state()
    assert state["audit"] == {"done": 10, "left": 15, "right": 9} and state["audit_skipped"] == 5
    low = binomtest(9, 30).proportion_ci(0.9).low
    high = binomtest(29, 30).proportion_ci(0.9).high
    assert state["interval"] == pytest.approx((low, high))
    assert load(session.save()).accuracy_interval_ == pytest.approx((low, high))


def test_the_lists_and_the_map(session):
    session.label(1, "b")
    session.table()
    members = session.listing("class", "b")
    assert members[0]["row"] == 1 and {entry["guess"] for entry in members[1:]} == {"b"}
    assert session.listing("class", "none such") == session.listing("suspects") == []
    assert {entry["row"] for entry in session.listing("novel")} == set(range(2, 60))
    assert session.listing("search", "17")[0]["row"] == 17
    points = until(session.map)
    assert {row: name for row, _, _, name, is_given in points if is_given} == {0: "a", 1: "b"}


def test_out_of_core_rows_whose_ids_are_not_their_numbers(tmp_path):
    data = open_dataset(store(tmp_path / "data.zarr", 20, X=X, ids=np.arange(60)[::-1]))
    items = Items(data._source, None)
    with locked_label_file(str(tmp_path / "labels.csv"), data._source, items.ids) as file:
        session = Session(items, file, lambda: Labeller(data), "", str)
        session.refitter.start()
        until(lambda: session.state()["ready"])
        session.label(0, "1")
        session.table()
        session.label(1, "b")  # after which the classes are no longer numbers
        session.skip(2)
        lines = session.table().splitlines()
        assert lines[1].startswith("59,1,1,1,") and lines[2].startswith("58,b,1,b,")
        assert [session.item(row)["guess"] for row in (0, 1)] == ["1", "b"]
