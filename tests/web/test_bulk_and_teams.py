"""Grids, the other kinds of card, and several people, in a real browser."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import scalefme
from tests.web.browsing import (
    TRUTH,
    answer,
    known,
    moved_on,
    read,
    read_the_card,
    saved,
    shown_id,
    table,
)

pytestmark = pytest.mark.slow

NAMES = ["ant", "bee", "cat"]


def tiles(page, which=""):
    return page.locator(f"#list li{which}").evaluate_all("(all) => all.map((li) => li.dataset.row)")


def test_grids_label_only_ticked_rows_that_were_on_screen(serving, page):
    table()
    known(NAMES)
    with serving("t.csv") as (address, _):
        page.goto(address)
        page.click("[data-tab=classes]")
        page.get_by_label("Rows predicted as ant").click()
        expect(page.locator("#page")).to_contain_text("1 to 60 of")
        page.locator("#list input").first.uncheck()
        expect(page.locator("#bulk-note")).to_contain_text("more are ticked")
        seen, listed = tiles(page, "[data-seen]"), tiles(page)
        assert 1 < len(seen) < 30
        read_the_card(page)
        page.dblclick("#bulk-accept")
        expect(page.locator("#said")).to_have_text(f"Saved: ant for {len(seen) - 1} rows")
        assert {row: saved()[row] for row in list(saved())[9:]} == dict.fromkeys(seen[1:], "ant")
        expect(page.locator("#bulk-accept")).to_be_disabled()
        expect(page.locator("#activity")).to_contain_text("Saved in")
        page.click("#later")
        expect(page.locator("#list input:enabled")).to_have_count(60)
        expect(page.locator(f"#list [data-row='{seen[0]}'] input")).not_to_be_checked()
        page.fill("#bulk-label", "antt")
        page.click("#bulk-accept")
        expect(page.locator("#bulk-said")).to_contain_text("Is it “ant”?")
        read_the_card(page)
        page.click("#undo")
        expect(page.locator("#count")).to_have_text("9")

        page.click("[data-tab=classes]")
        page.get_by_label("Rows predicted as ant").click()
        page.click("#later")
        expect(page.locator("#page")).to_contain_text("61 to")
        assert len(set(tiles(page)) - set(listed)) > 10

        row = int(shown_id(page))
        read_the_card(page)
        page.click("#similar")
        expect(page.locator("#list-note")).to_contain_text("nearest")
        assert set(TRUTH[list(map(int, tiles(page)[:20]))]) == {TRUTH[row]}

        page.click("[data-tab=map]")
        page.focus("#map")
        while not page.locator("#pointed li").count():  # until the map has been laid out
            page.keyboard.press("ArrowRight", delay=100)
        page.locator("#map").scroll_into_view_if_needed()
        box = page.locator("#map").bounding_box()
        left, top, right, bottom = (
            box["x"] + 2,
            box["y"] + 2,
            box["x"] + box["width"] - 2,
            box["y"] + box["height"] - 2,
        )
        page.mouse.move(left, top)
        page.mouse.down()
        for corner in (right, top), (right, bottom), (left, bottom):
            page.mouse.move(*corner)
        page.mouse.up()
        expect(page.locator("#page")).to_have_text("1 to 60 of 240")


def test_given_classes_hints_and_digit_keys(serving, page):
    table()
    Path("classes.csv").write_text("class,description\nant,A small worker\nbee,\ncat,\n")
    pd.Series(np.array(NAMES)[TRUTH], name="label").rename_axis("id").to_csv("old.csv")
    with serving("t.csv --classes classes.csv --hints old.csv") as (address, _):
        page.goto(address)
        first = shown_id(page)
        expect(page.locator("#remarks")).to_have_text(
            f"Hint from old.csv: {NAMES[TRUTH[int(first)]]}"
        )
        expect(page.locator("#choices")).to_contain_text("A small worker")
        guesses = page.locator("#choices bdi").all_inner_texts()
        assert guesses[0] == NAMES[TRUTH[int(first)]]
        page.keyboard.type("zebra")
        page.keyboard.press("Shift+Enter")
        expect(page.locator("#said")).to_contain_text("No class is called")
        page.keyboard.press("Escape")
        read_the_card(page)
        page.keyboard.press("2")
        moved_on(page, first)
    assert saved() == {first: guesses[1]}


def test_the_card_of_several_labels(serving, page):
    table()
    Path("labels.csv").write_text('id,label\n0,"ant,bee"\n')
    with serving("t.csv --task multilabel") as (address, _):
        page.goto(address)
        first = shown_id(page)
        page.keyboard.type("cat\nANT\n\n")
        moved_on(page, first)
        expect(page.locator("#activity")).to_contain_text("Saved in")
        second = shown_id(page)
        read_the_card(page)
        for choice in page.locator("#choices [aria-checked=true]").all()[::-1]:
            choice.click()
        page.keyboard.press("Enter")
        expect(page.locator("#said")).to_contain_text("again if no label applies")
        read_the_card(page)
        page.keyboard.press("Enter")
        moved_on(page, second)
        page.select_option("#format", "jsonl")
        with page.expect_download() as download:
            page.click("#download")
    labels = pd.read_json(download.value.path(), lines=True)["label"]
    assert labels[[0, int(first), int(second)]].tolist() == [["ant", "bee"], ["ant", "cat"], []]
    model = scalefme.MultiLabelFME().fit("t.csv", "labels.csv")
    assert model.classes_.tolist() == NAMES


# After a refusal the page asks for its row again. A correction must not be lost meanwhile.
SLOW_TO_REREAD = """const sent = fetch;
window.fetch = async (name, options) => {
  if (name === "item") await new Promise((done) => setTimeout(done, 1500));
  return sent(name, options);
};"""


def test_the_card_of_a_number(serving, page):
    table()
    Path("labels.csv").write_text("id;label\n0;2,5 kg\n1;-1 kg\n")
    with serving("t.csv --task regression") as (address, _):
        page.add_init_script(SLOW_TO_REREAD)
        page.goto(address)
        expect(page.locator("#remarks")).to_contain_text("Likely")
        page.keyboard.type("heavy\n")
        expect(page.locator("#problem")).to_contain_text("no plain number in kg")
        page.keyboard.press("Escape")
        (name,) = answer(page, lambda _: "1250 g", 1)
        page.click("#save")
        expect(page.locator("#said")).to_contain_text("Saved the model")
    values = np.asarray(scalefme.FMERegressor().fit("t.csv", "labels.csv").values_)
    assert values[[0, 1, int(name)]].tolist() == [2.5, -1, 1.25]
    assert scalefme.load("labels-model.zarr").unit_ == "kg"


def test_two_people_settle_a_disagreement(serving, page, browser):
    table()
    with serving("t.csv --people Ann,Bo") as (_, _):
        addresses = dict(re.findall(r"(\w+) labels at (\S+)", Path("log").read_text()))
        other, requests = browser.new_page(color_scheme="dark"), []
        page.on("request", lambda request: requests.append(request))
        page.goto(addresses["Ann"])
        other.goto(addresses["Bo"])
        assert shown_id(page) != shown_id(other)
        anns, bos = answer(page, lambda _: "ant", 3), answer(other, lambda _: "bee", 10)
        (both,) = set(anns) & set(bos)
        assert both not in saved() and read("labels.csv")["labelled_by"][-1:].tolist() == ["Bo"]
        page.get_by_text("Team: 1 to settle").click()
        expect(page.locator("#team")).to_contain_text("0% of 1")
        page.get_by_label(f"Open {both}").click()
        expect(page.locator("#remarks")).to_contain_text("Bo: bee")
        answer(page, lambda _: "bee", 1)
        other.close()
    line = read("labels.csv").set_index("id").loc[both]
    assert (line["label"], line["labelled_by"]) == ("bee", "Ann") and line["labelled_at"].endswith(
        "Z"
    )
    token = addresses["Ann"].partition("=")[2]
    assert not any(
        token in own.url.partition("#")[0] + own.headers.get("referer", "") for own in requests
    )
    assert scalefme.FME().fit("t.csv", "labels.csv").classes_.tolist() == ["ant", "bee"]
