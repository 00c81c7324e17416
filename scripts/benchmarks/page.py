"""The labelling page: how soon its next card comes, and the README's picture of it."""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np
import pandas as pd
import requests

from scripts.benchmarks.common import header, row, timed
from scripts.datasets import FOLDER, load, shifted

ROWS, CARDS, THINKING = 100_000, 60, 1.0


@contextmanager
def serving(folder, line, n_people=1):
    """Gives the addresses."""
    words = [sys.executable, "-m", "scalefme", "label", "--no-browser", "--quiet", *line.split()]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield [re.search(r"http\S+", server.stdout.readline())[0] for _ in range(n_people)]
        finally:
            server.terminate()


def label_cards(address, truth):
    """Seconds from each label to the next card with its picture, and whether a refit ran."""
    root, _, token = address.partition("#token=")
    http, random, found = requests.Session(), np.random.default_rng(list(token.encode())), []
    http.headers["Authorization"] = f"Bearer {token}"

    def label(at):
        fields = {"row": at, "label": str(truth[at]), "is_new": True}
        answer = http.post(f"{root}label", json=fields).json()
        http.get(f"{root}picture/{answer['result']['card']['row']}/0").raise_for_status()
        return answer

    while not (first := http.post(f"{root}next")).ok:
        time.sleep(0.5)
    answer = first.json()
    for _ in range(CARDS):
        time.sleep(random.exponential(THINKING))
        is_busy = http.post(f"{root}state").json()["state"]["busy"]
        seconds, answer = timed(label, answer["result"]["card"]["row"])
        found.append([seconds, is_busy])
    return found


@click.group()
def main():
    """Each starts the command as a process."""


@main.command()
def team():
    """Eight people label 100,000 pictures, each about one a second, while refits run."""
    pixels, truth = load("fashion")
    pixels, truth = shifted(pixels[: ROWS // 2])[:ROWS], np.tile(truth[: ROWS // 2], 2)
    header("Labels at the start", "Median, ms", "95th percentile", "During a refit, %")
    for count in 0, 20_000:
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/X.npy", pixels)
            if count:
                pd.Series(truth[:count], name="label").rename_axis("id").to_csv(
                    f"{folder}/labels.csv"
                )
            line = "X.npy --shape 28x28 --people a,b,c,d,e,f,g,h"
            with serving(folder, line, 8) as addresses, ThreadPoolExecutor(8) as pool:
                seconds, is_busy = np.vstack(list(pool.map(label_cards, addresses, [truth] * 8))).T
        row(f"{count:,}", *1000 * np.quantile(seconds, [0.5, 0.95]), 100 * is_busy.mean())


@main.command()
def picture():
    """Draw docs/label.png."""
    from playwright.sync_api import sync_playwright

    table = pd.read_csv(FOLDER / "banking77.csv")
    table = table[table["label"].isin(table["label"].unique()[:12])].reset_index(drop=True)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        table[["text"]].to_csv(f"{folder}/questions.csv", index=False)
        table["label"].sample(40, random_state=0).rename_axis("id").to_csv(f"{folder}/labels.csv")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        with serving(folder, "questions.csv") as (address,):
            page.goto(address)
            page.click("[data-tab=classes]", timeout=300_000)
            page.get_by_label("Rows predicted as").first.click()
            page.wait_for_selector("#list li[data-seen]")
            page.screenshot(path=Path("docs/label.png"))


if __name__ == "__main__":
    main()
