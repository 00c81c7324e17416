"""The labelling page, in a real browser."""

import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

import scalefme
from tests.prepare.test_encoders import need
from tests.processes import call
from tests.samples import blobs, drawings, sentences
from tests.web.browsing import answer, read, read_the_card, shown_id

HOSTILE = "=<img src=x onerror=alert(1)>"


def test_sentences_by_keyboard_from_no_labels_to_a_model(serving, page):
    texts, topics = sentences()
    pd.DataFrame({"text": [f"{HOSTILE} {text}" for text in texts]}).to_csv("t.csv", index=False)
    with serving("t.csv --encoder tfidf") as (address, _):
        page.goto(address)
        answer(page, lambda row: topics[int(row)], 9)
        expect(page.locator("#item")).to_contain_text(HOSTILE)
        expect(page.locator("#activity")).to_contain_text("Saved in")
        first = shown_id(page)
        page.keyboard.press("ArrowRight")
        expect(page.locator("#said")).to_have_text("Skipped")
        page.keyboard.press("ArrowLeft")
        expect(page.locator("#said")).to_have_text(f"Undone: the skip of id {first}")
        read_the_card(page)
        guess = page.locator("#choices bdi").first.inner_text()
        page.keyboard.press("Enter")
        expect(page.locator("#count")).to_have_text("10")
        assert read("labels.csv").values.tolist()[-1] == [first, guess]

        page.click("[data-tab=classes]")
        page.get_by_label("Rename or merge food").click()
        page.keyboard.insert_text(HOSTILE)
        page.keyboard.press("Enter")
        expect(page.locator("#classes")).to_contain_text(HOSTILE)
        page.click("[data-tab=search]")
        page.keyboard.type("RUGBY league")
        expect(page.locator("#list li")).to_have_count(1)

        page.select_option("#audit-size", "30")
        page.click("#audit")
        expect(page.locator("#about")).to_contain_text("audit, 30 to go")
        expect(page.locator("#choices li, #examples li")).to_have_count(0)
        answer(page, lambda row: topics[int(row)].replace("food", HOSTILE), 4)
        expect(page.locator("#interval-note")).to_contain_text("of 4 audited")
        with page.expect_download() as download:
            page.click("#download")
        downloaded = read(download.value.path())
        assert set(downloaded["label"]) == {"sport", "weather", f"'{HOSTILE}"}
        assert downloaded["text"][0] == f"'{HOSTILE} {texts[0]}"
        page.click("#save")
        expect(page.locator("#said")).to_contain_text("labels-model.zarr")
        assert not page.locator("main img").count()
    assert scalefme.load("labels-model.zarr").predict(["pasta recipe"]).tolist() == [HOSTILE]


@pytest.mark.slow
def test_a_folder_of_pictures_and_the_map(serving, page, tmp_path):
    need("images")
    shapes = drawings(tmp_path / "pictures")
    with serving("pictures") as (address, _):
        page.goto(address)
        answer(page, shapes.get, 2)
        expect(page.locator("#item img")).to_have_js_property("naturalWidth", 48)
        page.focus("#map")
        page.keyboard.press("ArrowRight")
        name = page.locator("#pointed .what").inner_text()
        page.keyboard.press("Enter")
        expect(page.locator("#about")).to_contain_text(name)


@pytest.mark.slow
def test_a_table_in_two_tabs_and_after_a_kill(serving, page, browser):
    X, _, truth = blobs(spread=3)
    pd.DataFrame(X).add_prefix("x").assign(town="Ayr").to_csv("t.csv", index=False)
    Path("labels.csv").write_text("note;id;label\nmine;5;7\n")
    with serving("t.csv") as (address, process):
        (other := browser.new_page(viewport={"width": 360, "height": 700})).goto(address)
        page.goto(address)
        assert shown_id(other) == shown_id(page)
        answer(page, lambda row: truth[int(row)], 3)
        expect(page.locator("#item")).to_contain_text("Ayr")
        expect(other.locator("#count")).to_have_text("4")
        other.keyboard.insert_text("late")
        other.keyboard.press("Enter")
        expect(other.locator("#problem")).to_contain_text("meanwhile been labelled")
        assert other.evaluate("document.documentElement.scrollWidth") == 360
        process.kill()
        expect(page.locator("#problem")).to_contain_text("connection is lost")
    assert Path("labels.csv").read_text().startswith("note;id;label\nmine;5;7\n;")
    with serving("t.csv") as (address, _):
        page.goto(address)
        expect(page.locator("#count")).to_have_text("4")


@pytest.mark.slow
def test_the_demo_from_the_built_wheel(serving, page, tmp_path):
    root, source = Path(__file__).parents[2], tmp_path / "source"
    shutil.copytree(
        root / "scalefme", source / "scalefme", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(root / name, source)
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    with open(tmp_path / "site/scalefme/web/static/index.html", "a") as file:
        file.write("<p>From the wheel")
    with serving(env={"PYTHONPATH": str(tmp_path / "site")}) as (address, _):
        page.goto(address)
        expect(page.locator("#item img")).to_have_js_property("naturalWidth", 8)
        expect(page.locator("body")).to_contain_text("From the wheel")
