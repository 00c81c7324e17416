"""Each page's examples run, and give what the page says that they give.

A page that gains an example needs a function here, marked with `@checks`. Bounds on accuracy lie
well under what the methods get, so that refitted constants pass and wrong labels do not.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal
from PIL import Image

import scalefme
from tests.docs import files
from tests.docs.files import DIGITS, FITTED, NEW, PIXELS, ask
from tests.docs.pages import PAGES, blocks, commands, prose, spans, table
from tests.prepare.test_encoders import need

# The commands of deployment.md need Kubernetes or SLURM, which tests/deploy provides.
WITH_EXAMPLES = [n for n in PAGES if blocks(n, "python", "sh") and n != "deployment.md"]
CHECKS = {}


@dataclass
class Outcome:
    """What a page's examples left, beside the files in the current folder."""

    command: Callable  # runs a further command line
    names: dict = field(default_factory=dict)  # the variables of the Python blocks
    printed: list = field(default_factory=list)  # the arguments of each call of print
    said: dict = field(default_factory=dict)  # the last stdout of each command, by its name


def checks(name):
    return lambda function: CHECKS.setdefault(name, function)


def read_table(path):
    """Labels stay text, and a blank one is ""."""
    texts = dict.fromkeys(["label", "given_label", "suggested_label"], str)
    return pd.read_csv(path, dtype=texts, keep_default_na=False, float_precision="round_trip")


def answer_half_of_the_sheet():
    sheet = read_table("next.csv")
    assert (sheet["label"] == "").all()
    sheet.loc[::2, "label"] = sheet["id"][::2].map(ask)
    sheet.to_csv("next.csv", index=False)


def run_examples(name, command, scheduler):
    outcome = Outcome(command)
    outcome.names.update(
        __name__="__main__",
        ask=ask,
        digit_of=DIGITS.__getitem__,
        print=lambda *values: outcome.printed.append(values),
    )
    for language, code in blocks(name, "python", "sh"):
        if language == "python":
            exec(code.replace("tcp://scheduler:8786", scheduler), outcome.names)
            continue
        for line in commands(code):
            outcome.said[line.split()[0]] = command(line).out
            if line.startswith("suggest"):
                answer_half_of_the_sheet()
    return outcome


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[] if n == "README.md" else pytest.mark.slow) for n in WITH_EXAMPLES],
)
def test_examples(command, two_workers, name):
    assert name in CHECKS, f"{name} has examples, and no function checks what they give."
    if name in ("labelling.md", "names.md", "README.md"):
        need("text")  # which skips where it cannot be had
    files.write_files(only_questions=name == "README.md")  # whose others need no file
    CHECKS[name](run_examples(name, command, two_workers.scheduler_address))


def test_every_check_has_examples():
    assert set(CHECKS) <= set(WITH_EXAMPLES)


def share_right(labels, truth):
    assert len(labels) == len(truth)
    return np.mean(np.asarray(labels).astype(str) == np.asarray(truth).astype(str))


def columns_of(usage):
    """Those that the table of commands names for a command."""
    (does,) = [does for shown, does in table("commands.md", "Command") if usage in shown]
    return spans(does)


def assert_report_of(model, path="report.html"):
    """It has the sections that commands.md lists, this fit's interval, and no script."""
    page = Path(path).read_text()
    listed = [section for section, _ in table("commands.md", "Section")]
    found = re.findall("<h2>(.*)</h2>", page)
    absent = {"Confused classes"} - set(found) | {
        "Audit",
        "Audited classes",
        "Known values",
        "Hints",
    }
    absent |= set() if any(model._notes["marks"]) else {"What marks each class"}
    assert found == [section for section in listed if section not in absent]
    assert "{:.0%} to {:.0%}".format(*model.accuracy_interval_) in page
    assert "<script" not in page


@checks("README.md")
def check_readme(outcome):
    assert share_right(read_table("topics.csv")["label"], list(map(ask, files.QUESTIONS))) > 0.95
    given, answers = read_table("digits.csv")["label"], read_table("answers.csv")
    assert given[given != ""].value_counts().tolist() == [3] * 10
    assert float(re.search(r"accuracy ([\d.]+)%", outcome.said["demo"])[1]) > 80
    assert list(answers) == columns_of("export RESULT -o")
    assert answers["id"].tolist() == list(range(len(DIGITS)))
    assert answers["given_label"].equals(given)
    is_right = answers["label"] == DIGITS.astype(str)
    assert is_right.mean() > 0.8
    assert answers["confidence"].between(0.1, 1).all()
    assert answers["confidence"][is_right].mean() > answers["confidence"][~is_right].mean()
    assert_report_of(scalefme.load("result.zarr"))

    (accuracy, (low, high), baselines), (predicted, probabilities) = outcome.printed
    assert accuracy > 0.8
    # A 90% interval may miss, but not by much.
    assert low - 0.05 < accuracy < high + 0.05 and 0 < high - low < 0.3
    assert baselines and all(0 <= share <= 1 for share in baselines.values())
    assert predicted.tolist() == [0, 1, 2]
    assert ((probabilities > 0.3) & (probabilities <= 1)).all()


@checks("names.md")
def check_names(outcome):
    topics = list(map(ask, files.QUESTIONS))
    assert share_right(scalefme.load("named.zarr").labels_, topics) > 0.95
    assert outcome.printed[0][0].tolist() == ["refund"]


@checks("audits.md")
def check_audits(outcome):
    ((count, (low, high), shares),), names = outcome.printed, outcome.names
    is_right = np.asarray(names["model"].labels_) == DIGITS[FITTED]
    assert int(count) > 200 and is_right[np.asarray(names["result"].accepted)].mean() >= 0.9
    assert low < is_right[files.N_LABELLED_DIGITS :].mean() < high
    assert abs(shares - 0.1).max() < 0.04


@checks("targets.md")
def check_targets(outcome):
    assert outcome.printed[0][0].tolist() == ["flies", "furry", "wades"]
    assert share_right(read_table("tags.csv")["label"], files.TAGS) > 0.95
    prices = pd.read_csv("prices.csv")
    assert abs(prices["value"] - files.PRICES).mean() < 30
    assert np.mean((prices["low"] <= files.PRICES) & (prices["high"] >= files.PRICES)) > 0.87


@checks("api.md")
def check_api(outcome):
    model, ((first_new,), (best,)) = outcome.names["model"], outcome.printed
    assert share_right(model.labels_, DIGITS[FITTED]) > 0.8
    predicted = np.asarray(model.predict("new.csv"))
    assert share_right(predicted, DIGITS[NEW]) > 0.7
    assert first_new.tolist() == predicted[:3].tolist()
    assert_array_equal(scalefme.load("model.zarr").labels_, model.labels_)
    with Image.open("embedding.png") as picture:
        assert len(np.unique(np.asarray(picture.convert("L")))) > 10
    assert_report_of(model)

    assert best in ({"n_neighbors": 5}, {"n_neighbors": 10})
    X, y = outcome.names["X"], outcome.names["y"]
    held_out = [rows for _, rows in outcome.names["LabelledKFold"](3).split(X, y)]
    assert sorted(np.concatenate(held_out)) == np.flatnonzero(y != -1).tolist()


@checks("clusters.md")
def check_clusters(outcome):
    assert share_right(scalefme.load("result.zarr").labels_, DIGITS[FITTED]) > 0.8
    # The job succeeded, so its scratch space is gone, and its lazy results stay.
    assert [path.name for path in Path("work").iterdir()] == ["scalefme-results"]


@checks("commands.md")
def check_commands(outcome):
    cells, model = anndata.read_h5ad("cells.h5ad"), scalefme.load("result.zarr")
    places = {f"obs/{name}" for name in cells.obs} | {f"obsm/{name}" for name in cells.obsm}
    promised = {span for span in spans(prose("commands.md")) if re.match("obsm?/", span)}
    assert places == promised | {"obs/cell_type", "obsm/X_pca"}
    assert share_right(cells.obs["scalefme_label"], DIGITS[FITTED]) > 0.8
    assert_array_equal(cells.obs["scalefme_confidence"], model.confidence_)
    assert_array_equal(cells.obs["scalefme_novelty"], model.novelty_)
    assert_array_equal(cells.obsm["X_scalefme"], model.embedding_)
    assert_array_equal(cells.obsm["X_pca"], PIXELS[FITTED])
    assert cells.obs["cell_type"].count() == files.N_LABELLED_DIGITS


@checks("factorization.md")
def check_factorization(outcome):
    ((shape, accuracy),), model = outcome.printed, outcome.names["model"]
    assert shape == (len(DIGITS), 10) and accuracy > 0.7
    V, W = model.embedding_, model.concept_weights_
    assert V.min() >= 0 and W.min() >= 0 and np.mean(V == 0) > 0.5
    assert np.allclose(model.components_, W.T @ PIXELS, atol=1e-3)
    assert_array_equal(V[:360], V[DIGITS[:360]])  # the first ten rows are the digits 0 to 9

    codes = pd.read_csv("codes.csv", index_col="id")
    assert codes.index.tolist() == list(range(NEW.start, NEW.stop))
    assert list(codes) == [f"embedding_{at}" for at in range(10)]
    assert codes.to_numpy().min() >= 0
    assert share_right(codes.to_numpy().argmax(axis=1), DIGITS[NEW]) > 0.6


@checks("files.md")
def check_files(outcome):
    ((ids, labels),) = outcome.printed
    assert ids.tolist() == files.CELL_IDS[:3]
    assert share_right(labels, DIGITS[:3]) == 1
    assert share_right(outcome.names["model"].labels_, DIGITS[FITTED]) > 0.8


@checks("formats.md")
def check_formats(outcome):
    data, group = scalefme.open_dataset("mine.zarr"), outcome.names["group"]
    assert_array_equal(data.X, group["X"][:])
    assert_array_equal(data.y, group["y"][:])


def check_the_sheet_and_its_export(outcome):
    sheet, answers = read_table("next.csv"), read_table("answers.csv")
    assert list(sheet) == ["id", "text", "guess", "label"]
    assert len(set(sheet["id"]) - set(files.FIRST_LABELS)) == len(sheet) == 20
    assert sheet["text"].tolist() == read_table("questions.csv")["text"][sheet["id"]].tolist()
    assert share_right(sheet["guess"], sheet["id"].map(ask)) > 0.8

    assert list(answers) == columns_of("export RESULT -o")
    assert answers["id"].tolist() == list(files.QUESTIONS)
    assert share_right(answers["label"], answers["id"].map(ask)) > 0.9
    # The sheet's other rows have a guess, which is no label.
    given = files.FIRST_LABELS | {row: ask(row) for row in sheet["id"][::2]}
    assert answers["given_label"].tolist() == [given.get(row, "") for row in files.QUESTIONS]
    suspects = answers[answers["suspect"]]
    assert suspects["suggested_label"].to_dict() == {files.WRONG_ROW: ask(files.WRONG_ROW)}

    # These questions are so easy that 0.5 may leave no label blank. The median leaves half.
    median = answers["confidence"].median()
    outcome.command(f"export result.zarr -o half.csv --min-confidence {median}")
    half = read_table("half.csv")
    assert (half["label"] == "").any()
    for export, least in ((answers, 0.5), (half, median)):
        assert (export["label"] == "").equals(export["confidence"] < least)


def check_the_audit(outcome):
    ((accuracy, (low, high)),), audited = outcome.printed, scalefme.load("audited.zarr")
    assert accuracy > 0.9 and accuracy * 50 == pytest.approx(round(accuracy * 50))
    # Even 50 right answers of 50 leave the exact interval's lower end at 0.05 ** (1 / 50).
    assert 0.8 < low < 0.05 ** (1 / 50) + 1e-9 and low < accuracy <= high
    assert tuple(audited.accuracy_interval_) == pytest.approx((low, high))
    assert share_right(audited.labels_, list(map(ask, files.QUESTIONS))) > 0.9


def check_the_new_rows():
    predicted = read_table("predicted.csv")
    assert list(predicted) == columns_of("predict RESULT DATA -o")
    assert predicted["id"].tolist() == list(files.MORE_QUESTIONS)
    assert share_right(predicted["label"], predicted["id"].map(ask)) >= 0.9

    rows = [*files.QUESTIONS, *files.MORE_QUESTIONS]
    assert np.asarray(scalefme.open_dataset("longer.zarr").ids).astype(int).tolist() == rows
    old, new = (np.asarray(scalefme.load(f"{n}.zarr").neighbors) for n in ("graph", "longer-graph"))
    assert (len(old), len(new)) == (len(files.QUESTIONS), len(rows))
    assert (new[: len(old)] >= len(old)).any()  # old rows have gained new neighbours
    topics = np.array(list(map(ask, rows)))
    assert np.mean(topics[new[len(old) :]] == topics[len(old) :, None]) > 0.9


@checks("labelling.md")
def check_labelling(outcome):
    check_the_sheet_and_its_export(outcome)
    assert all(text in outcome.said["fit"] for text in scalefme.load("result.zarr").advice_)
    assert_report_of(scalefme.load("result.zarr"))
    check_the_audit(outcome)
    check_the_new_rows()


@checks("development.md")
def check_development(outcome):
    (weights,), (score,) = outcome.printed
    assert sum(weights.values()) == pytest.approx(1)
    assert 0.02 < weights["nearest mean"] < 0.9
    assert score > 0.9
    stored = zarr.open_group("wine.zarr", mode="r")["model"]
    assert [array.shape for name, array in stored.arrays() if name.endswith(".means")] == [(3, 13)]


@checks("preparing.md")
def check_preparing(outcome):
    ((summary,),), model = outcome.printed, outcome.names["model"]
    assert summary.splitlines() == [
        "Prepared as a table.",
        "Standardised: 'grams', 'metres', 'fur'.",
        "A column for each category: 'home'.",
    ]
    assert share_right(model.labels_, files.ANIMALS) > 0.9
    assert share_right(model.predict("animals.csv"), files.ANIMALS) > 0.9
    on_graph = scalefme.FME().fit("animals.csv", graph=scalefme.knn_graph("animals.csv"))
    assert on_graph.preparation_ == summary


@checks("spd.md")
def check_spd(outcome):
    (reduced,), (by_fme,) = outcome.printed
    assert reduced > 0.95 and by_fme > 0.9
    P, small = scalefme.load("result.zarr").components_.T, zarr.open_group("small.zarr", mode="r")
    assert small["embedding"].shape == (len(files.MATRICES), 8, 8)
    assert np.allclose(small["embedding"][:], P.T @ files.MATRICES @ P)
