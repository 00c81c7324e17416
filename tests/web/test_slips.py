"""Ordinary slips in a real browser save no label that was not meant."""

from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.web.browsing import (
    TRUTH,
    X,
    answer,
    known,
    moved_on,
    read,
    read_the_card,
    saved,
    shown_id,
    table,
)

MOODS = ["unhappy", "calm", "bored"]
pytestmark = pytest.mark.slow


@pytest.fixture
def moods(serving, page):
    """A page with two labels of each class. Gives its address."""
    table()
    known = pd.Series(TRUTH).groupby(TRUTH).head(2).map(MOODS.__getitem__)
    known.rename("label").rename_axis("id").to_csv("labels.csv")
    with serving("t.csv") as (address, _):
        page.goto(address)
        expect(page.locator("#choices li")).to_have_count(3)
        yield address


def test_a_double_click_or_a_double_enter_gives_one_label(moods, page):
    for count, twice in enumerate(
        [
            lambda: page.locator("#choices li").first.dblclick(delay=120),
            lambda: page.locator("#accept").dblclick(delay=120),
            lambda: [page.keyboard.press("Enter", delay=40) for _ in range(2)],
        ],
        start=7,
    ):
        name = shown_id(page)
        page.wait_for_timeout(600)
        twice()
        moved_on(page, name)
        assert len(saved()) == count and saved()[name] == MOODS[TRUTH[int(name)]]


def test_a_second_enter_after_another_act_labels_nothing(moods, page):
    read_the_card(page)
    page.locator("#skip").press("Enter")
    expect(page.locator("#card")).to_have_attribute("aria-busy", "false")
    page.keyboard.press("Enter")
    read_the_card(page)
    assert len(saved()) == 6


def test_typing_on_a_slow_connection(moods, page):
    held = []
    page.route("**/label", lambda route: held.append(route))
    first = shown_id(page)
    page.keyboard.type("calm\nbored\nunh")
    expect(page.locator("#wait")).to_be_visible()
    expect(page.locator("#said")).to_contain_text("Wait")
    page.keyboard.type("a")
    held.pop().continue_()
    moved_on(page, first)
    page.keyboard.type("ppy\n")
    expect(page.locator("#said")).to_contain_text("was not used")
    expect(page.locator("#entry")).to_have_value("")
    assert not held and saved()[first] == "calm" and len(saved()) == 7


def test_a_part_of_a_name_is_asked_about(moods, page):
    first = shown_id(page)
    page.keyboard.type("happy\n\n")
    expect(page.locator("#said")).to_contain_text("No class is called")
    read_the_card(page)
    assert first not in saved()
    page.keyboard.press("Shift+Enter")
    moved_on(page, first)
    second = shown_id(page)
    page.keyboard.type("clam\n")
    read_the_card(page)
    page.keyboard.press("Enter")
    moved_on(page, second)
    assert [saved()[first], saved()[second]] == ["happy", "calm"]


def test_each_tab_undoes_and_redoes_its_own_acts(moods, page, browser):
    (first,) = answer(page, lambda _: "calm", 1)
    (other := browser.new_page()).goto(moods)
    (second,) = answer(other, lambda _: "bored", 1)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#said")).to_have_text(f"Undone: calm for id {first}")
    assert first not in saved() and saved()[second] == "bored"
    page.keyboard.press("Shift+ArrowLeft")
    expect(page.locator("#said")).to_have_text(f"Redone: calm for id {first}")
    assert saved()[first] == "calm"
    other.close()


def test_classes_that_pandas_wrote_as_floats(serving, page):
    table()
    Path("labels.csv").write_text("id,label\n0,1.0\n1,2.0\n2,3.0\n")
    with serving("t.csv") as (address, _):
        page.goto(address)
        typed = iter(["1.0", "3", "4"])
        names = answer(page, lambda _: next(typed), 3)
        expect(page.locator("#count-note")).to_contain_text("in 4 classes")
    assert [saved()[name] for name in names] == ["1.0", "3.0", "4.0"]


def test_an_audit_outlasts_the_server_and_marks_the_download(serving, page):
    table()
    known(MOODS)
    with serving("t.csv") as (address, _):
        page.goto(address)
        page.select_option("#audit-size", "30")
        page.select_option("#audit-precision", "0.8")
        page.click("#audit")
        expect(page.locator("#about")).to_contain_text("30 to go")
        answer(page, lambda row: MOODS[TRUTH[int(row)]], 12)
    with serving("t.csv") as (address, _):
        page.goto(address)
        expect(page.locator("#about")).to_contain_text("18 to go")
        answer(page, lambda row: MOODS[TRUTH[int(row)]], 18)
        expect(page.locator("#outcome")).to_contain_text("Accepted 231 of 231")
        with page.expect_download() as download:
            page.click("#download")
        assert (read(download.value.path())["accepted"] == "True").sum() == 231
        page.click("#audit")
        expect(page.locator("#about")).to_contain_text("100 to go")
        expect(page.locator("#interval-note")).to_contain_text("30 of 30")


def test_a_card_shows_every_column_in_the_files_order(serving, page):
    columns = {f"n{at}": X[:, at % 8].round(2) + 1234567 for at in range(15)}
    note = "This sentence goes on and on. " * 20 + "The end."
    frame = pd.DataFrame(columns).assign(last=[f"{row % 7} kg" for row in range(240)])
    frame.insert(3, "note", [f"{row % 5} {note}" for row in range(240)])
    frame.insert(9, "town", ["Ayr", "Ely"] * 120)
    frame.to_csv("t.csv", index=False)
    with serving("t.csv --encoder tfidf") as (address, _):
        page.goto(address)
        row = frame.iloc[int(shown_id(page))]
        assert page.locator("#item dt").all_inner_texts() == list(frame)
        cells = [f"{cell:.15g}" if isinstance(cell, float) else cell for cell in row]
        assert page.locator("#item dd").all_inner_texts() == cells
