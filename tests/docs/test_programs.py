"""The programs in examples/ run, and what they print is true."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import pairwise_distances_argmin

from tests.docs.pages import ROOT
from tests.processes import call

EXAMPLES = ROOT / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives a program's variables, and the groups of the pattern that its whole output matches."""
    monkeypatch.chdir(tmp_path)

    def run(name, pattern):
        names = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        output = capsys.readouterr().out
        match = re.fullmatch(pattern, output)
        assert match, output
        return names, match.groups()

    return run


def test_every_program_has_a_test():
    assert [
        path.name for path in EXAMPLES.glob("*.py") if f"test_{path.stem}" not in globals()
    ] == []


def test_label_digits(run):
    names, (percent, suspects) = run(
        "label_digits.py",
        r"From 30 labels, (\d+)% of 1,797 digits are right\.\n"
        r"Row 42 is no 7\. These labels are suspect: \[([\d\s]+)\]\n",
    )
    assert int(percent) == round(100 * np.mean(names["model"].labels_ == names["truth"])) >= 75
    assert names["truth"][42] != 7
    assert "42" in suspects.split()[:3] and len(suspects.split()) <= 10


def test_certify_digits(run):
    names, (count,) = run(
        "certify_digits.py",
        r"Accepted ([\d,]+) of 1,360 .*\nOf all .*\n"
        r"The new rows look like the fitted ones.*\nThe new rows do not look like .*\n",
    )
    is_right = (names["model"].labels_ == names["truth"])[names["result"].accepted]
    assert len(is_right) == int(count.replace(",", "")) > 700 and is_right.mean() >= 0.95


def test_cluster_digits(run):
    line = r"{}: (\d+)% of the digits are in their own cluster\.\n"
    names, percents = run("cluster_digits.py", line.format("LCF") + line.format("SLCF"))
    without_labels, with_labels = map(int, percents)
    assert without_labels >= 70
    assert with_labels == round(100 * np.mean(names["model"].labels_ == names["truth"])) >= 70
    assert names["model"].components_.shape == (10, 64)


def test_embed_wines(run):
    pattern = r"(\d+)% of new wines land among their own kind\.\n"
    names, (percent,) = run("embed_wines.py", pattern)
    assert int(percent) >= 88
    fitted, new = (names["embed"].transform(names[rows]) for rows in ("X", "new"))
    assert new.shape == (len(names["truth"]), 2)
    assert np.mean(names["y"][pairwise_distances_argmin(new, fitted)] == names["truth"]) > 0.85


def test_annotate_cells(run):
    names, (percent,) = run(
        "annotate_cells.py", r"From 16 labels, (\d+)% of 800 cells are right\.\n"
    )
    assert int(percent) >= 97
    page = Path("report.html").read_text()
    for name, genes in names["MARKERS"].items():
        marks = re.search(rf'id="marks".*?<td>{name}<td>(.*?)</tr>', page, re.S)[1]
        assert set(marks.split(", ")[:3]) == set(genes)


@pytest.mark.slow
def test_on_a_cluster(tmp_path):
    """In a process of its own, since its workers import the main program."""
    output = call(sys.executable, EXAMPLES / "on_a_cluster.py", cwd=tmp_path).stdout
    match = re.fullmatch(r"(\d+)% of new digits are right\.\n", output)
    assert match and int(match[1]) >= 78, output
