"""What a person does on the page."""

import re
from pathlib import Path

import pandas as pd
from playwright.sync_api import expect

from tests.samples import blobs

X, _, TRUTH = blobs(spread=3)


def table(**more):
    pd.DataFrame(X.round(3)).add_prefix("x").assign(**more).to_csv("t.csv", index=False)


def known(names):
    """Label the first nine rows."""
    Path("labels.csv").write_text(
        "id,label\n" + "".join(f"{r},{names[TRUTH[r]]}\n" for r in range(9))
    )


def shown_id(page):
    expect(page.locator("#about")).to_contain_text("Id ")
    return page.locator("#about").inner_text().split()[1]


def moved_on(page, name):
    expect(page.locator("#about")).not_to_contain_text(re.compile(rf"Id {re.escape(name)}( |$)"))
    expect(page.locator("#card")).to_have_attribute("aria-busy", "false")


def answer(page, truth, count):
    """Gives the ids."""
    names = []
    for _ in range(count):
        names.append(shown_id(page))
        page.keyboard.insert_text(str(truth(names[-1])))
        page.keyboard.press("Enter")
        moved_on(page, names[-1])
    return names


def read_the_card(page):
    """A bare key or click that comes sooner is taken for a slip."""
    page.wait_for_timeout(300)


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def saved(path="labels.csv"):
    return {name: label for name, label in read(path)[["id", "label"]].values if label}
