"""Fits from the names of classes, and from labels that are not trusted."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scalefme import FME, Labeller, MultiLabelFME, load
from scalefme.errors import InputError
from tests.prepare.test_encoders import need
from tests.samples import blobs, cell_counts, sentences, store

NAMES = np.array(["apple", "brick", "cloud", "drum"])
X, y, truth = blobs(800, 24, 4, labels=1, spread=0.6)
MEANS = np.array([X[truth == at].mean(axis=0) for at in range(4)]) - X.mean(axis=0)
WORDS = np.where(y < 0, "", NAMES[y])


class Words:
    """Puts a text that holds a class's name roughly where that class lies."""

    def __init__(self, names=NAMES):
        self.names = names

    def encode(self, texts):
        places = MEANS + 0.5 * np.random.default_rng(0).normal(size=MEANS.shape)
        return np.array([[name in text for name in self.names] @ places + 1e-3 for text in texts])


def right(model):
    labels = np.asarray(model.labels_)
    return np.mean(labels == (NAMES[truth] if labels.dtype.kind == "U" else truth))


def noisy(share_right, seed=0, covered=0.5):
    random = np.random.default_rng(seed)
    wrong = (truth + random.integers(1, 4, len(truth))) % 4
    hints = np.where(random.random(len(truth)) < share_right, truth, wrong)
    return np.where(random.random(len(truth)) < covered, hints, -1)


def test_names_alone_beat_the_nearest_name_and_promise_nothing(tmp_path):
    model = FME(encoder=Words()).fit(X, classes=NAMES)
    nearest = ((X - X.mean(axis=0)) @ Words().encode(NAMES).T).argmax(axis=1)
    assert right(model) > np.mean(nearest == truth) + 0.02
    assert model.accuracy_interval_ == (0, 1) and "audit" in " ".join(model.advice_)
    model.save(tmp_path / "m")
    assert np.mean(load(tmp_path / "m").predict(X) == model.labels_) > 0.93


def test_labels_overrule_swapped_names():
    many = np.where(np.arange(800) < 40, NAMES[truth], "")
    swapped = FME(encoder=Words(np.roll(NAMES, 1))).fit(X, many, classes=NAMES)
    assert right(swapped) > right(FME().fit(X, many)) - 0.02


def test_a_named_class_needs_no_label_and_a_label_needs_a_class():
    model = FME(encoder=Words()).fit(X, np.where(y == 3, "", WORDS), classes=NAMES)
    assert np.mean(model.labels_[truth == 3] == "drum") > 0.6
    with pytest.raises(InputError, match=r"'aple'.*nearest is 'apple'"):
        FME(encoder=Words()).fit(X, {0: "aple", 1: "drum"}, classes=NAMES)
    with pytest.raises(InputError, match="say nothing of these rows"):
        FME().fit(X, classes=NAMES)


def test_hints_help_as_far_as_they_are_right():
    alone = right(FME().fit(X, y))
    model = FME().fit(X, y, hints={"good": noisy(0.7), "random": noisy(0.25, 1)})
    assert right(model) > alone + 0.08
    assert model.hints_["good"]["coverage"] == np.mean(noisy(0.7) >= 0)
    assert model.hints_["good"]["accuracy"] == pytest.approx(0.7, abs=0.15)
    assert model.hints_["random"]["accuracy"] == pytest.approx(0.25, abs=0.1)
    np.testing.assert_array_equal(model._per_row["given"], y)
    for useless in noisy(0.25), (truth + 1) % 4:
        assert right(FME().fit(X, y, hints=useless)) > alone - 0.02


@pytest.mark.usefixtures("anywhere")
@pytest.mark.slow
def test_guides_do_not_depend_on_the_chunks(configure, tmp_path):
    guides = {"classes": NAMES, "hints": np.append(NAMES, "")[noisy(0.7)]}
    whole = FME(encoder=Words()).fit(X, WORDS, **guides)
    configure(shard_rows=150, partition_rows=300)
    chunked = FME(encoder=Words()).fit(store(tmp_path / "rows.zarr", X=X), WORDS, **guides)
    assert np.mean(chunked.labels_.compute() == whole.labels_) > 0.99


def test_a_loop_starts_from_names():
    loop = Labeller(X, classes=NAMES, encoder=Words())
    assert right(loop) > 0.7 and loop.accuracy_interval_ == (0, 1)
    loop.teach({0: NAMES[truth[0]].upper()})
    assert dict(loop.snapshot().given_labels) == {0: NAMES[truth[0]]}


def test_names_help_several_labels():
    lists = [[str(NAMES[own])] if row < 6 else None for row, own in enumerate(truth)]
    plain, named = (
        MultiLabelFME(encoder=encoder).fit(X, lists, classes=NAMES).score(X, NAMES[truth])
        for encoder in (None, Words())
    )
    assert named > plain + 0.08


def test_marker_genes():
    cells, types = cell_counts(0)
    shares = pd.DataFrame(cells.X.toarray(), columns=cells.var_names).groupby(types).mean() + 1
    markers = {
        name: list(own.nlargest(4).index) for name, own in (shares / shares.mean()).iterrows()
    }
    assert np.mean(FME().fit(cells, {}, classes=markers).labels_ == types) > 0.95


def test_from_a_file_and_a_list_of_names(command):
    need("text")
    texts, topics = sentences()
    pd.DataFrame({"text": texts}).to_csv("rows.csv", index=False)
    Path("names.txt").write_text("weather\nfood\n\nsport\n")
    assert "audit" in command("fit fme rows.csv --classes names.txt -o a.zarr").out
    assert np.mean(np.asarray(load("a.zarr").labels_) == topics) > 0.95

    Path("classes.csv").write_text(
        "Class;Description;Keywords\n"
        "C1;rain and snow;forecast\nC2;meals;recipe\nC3;ball games;team\n"
    )
    codes = pd.Series(topics).map({"weather": "C1", "food": "C2", "sport": "C3"})
    codes.where(codes.index != 4, "C3").rename("label").rename_axis("id").to_csv("old.csv")
    line = "fit fme rows.csv --classes classes.csv --hints old.csv -o b.zarr --json"
    hints = json.loads(command(line).out)["hints"]
    assert (
        hints["keywords"]["coverage"] == pytest.approx(1 / 3) and "accuracy" not in hints["old.csv"]
    )
    command("export b.zarr -o out.csv")
    out = pd.read_csv("out.csv")
    assert (out["label"] == codes).all() and out["given_label"].isna().all()
    assert np.flatnonzero(out["disagrees_with_hint"]).tolist() == [4]
    command("report b.zarr -o report.html")
    assert "old.csv" in Path("report.html").read_text()


@pytest.mark.usefixtures("in_a_folder")
def test_files_of_classes_and_hints_as_people_write_them():
    Path("c.json").write_text(json.dumps({name: f"about {name}" for name in NAMES.tolist()}))
    assert FME(encoder=Words()).fit(X, classes="c.json").classes_.tolist() == NAMES.tolist()
    Path("c.csv").write_text("class,keywords\napple,red,fruit\nbrick,wall,clay\n")
    with pytest.raises(InputError, match="quotes around"):
        FME().fit(X, classes="c.csv")
    guesses = {"model": NAMES[truth], "confidence": np.linspace(0.8, 0.9, 800).round(2)}
    pd.DataFrame(guesses).rename_axis("id").to_csv("h.csv")
    assert FME().fit(X, hints="h.csv").classes_.tolist() == NAMES.tolist()


def test_a_frame_of_hints_is_matched_by_its_ids():
    rows = pd.DataFrame(X).add_prefix("x").assign(ID=[f"r{row}" for row in range(800)])
    hints = pd.DataFrame({"ID": rows["ID"], "rules": noisy(0.9)})
    expected = FME().fit(rows, y, hints=hints[["rules"]])
    model = FME().fit(rows, y, hints=hints.sample(frac=1, random_state=0, ignore_index=True))
    assert model.hints_ == expected.hints_ and list(model.hints_) == ["rules"]
    with pytest.raises(InputError, match="hints has the id 'r0' twice"):
        FME().fit(rows, y, hints=hints.iloc[[0, 1, 0]])


def test_a_tab_parts_a_name_from_its_description(tmp_path):
    (path := tmp_path / "classes.txt").write_text("first\tan apple\nsecond, third\ta brick\n")
    described = {"first": "an apple", "second, third": "a brick"}
    model, expected = (FME(encoder=Words()).fit(X, classes=own) for own in (path, described))
    assert model.labels_.tolist() == expected.labels_.tolist()


def test_an_export_as_zarr_is_refused_as_labels(command):
    pd.DataFrame(X).add_prefix("x").assign(label=WORDS).to_csv("rows.csv", index=False)
    command("fit fme rows.csv -o m.zarr")
    command("export m.zarr -o answers.zarr")
    assert not command("report m.zarr -o report.html --quiet").out
    said = command("fit fme rows.csv --labels answers.zarr -o n.zarr", 2).err
    assert "Export them as a table" in said
