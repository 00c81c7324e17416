"""Text and pictures, with the real encoders. They skip where those cannot be downloaded."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from scalefme import FME, load, open_dataset
from scalefme.errors import InstallationError, StorageError
from scalefme.prepare import encoding
from scalefme.prepare.encoders import texts
from scalefme.prepare.encoders.models import ENGLISH, PICTURES, Model
from scalefme.prepare.encoders.texts import without_markup
from scalefme.prepare.pictures import load_picture
from scalefme.prepare.words import words_of
from scripts.datasets import FOLDER, features
from tests.oracles import assert_close
from tests.samples import drawings, real, sentences

TEXTS, TOPICS = sentences()
TABLE = pd.DataFrame({"text": TEXTS, "label": np.where(np.arange(len(TEXTS)) < 6, TOPICS, "")})


def need(kind):
    """Skip where the default encoder of "text" or "images" cannot be had, but never in CI."""
    try:
        return encoding._encoder(Model.named(kind, ENGLISH if kind == "text" else PICTURES))
    except (StorageError, InstallationError) as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


def embedded(texts, **request):
    return features(pd.DataFrame({"text": texts}), **request)


def test_tfidf_is_scikit_learns():
    peer = TfidfVectorizer(token_pattern=r"\w+", min_df=2, sublinear_tf=True).fit_transform(TEXTS)
    model = FME(encoder="tfidf", tol=1e-9).fit(TABLE)
    assert_close(model.embedding_, FME(tol=1e-9).fit(peer, TABLE["label"]).embedding_, 1e-4)


def test_sentences_are_encoded_as_in_the_reference_set():
    vectors = real("banking77")[0][:20]
    found = embedded(pd.read_csv(FOLDER / "banking77.csv")["text"][:20])
    assert np.einsum("ij,ij->i", found, vectors).min() > 0.97


def test_from_sentences_to_labels(command, anywhere):
    need("text")
    TABLE.rename(columns={"text": "question"}).assign(stars=3.5).to_csv("t.csv", index=False)
    assert "revision 751bff" in command("fit fme t.csv -o result.zarr --text-column question").err
    model = load("result.zarr")
    np.testing.assert_array_equal(model.labels_, TOPICS)
    assert model.predict(["Sleet and fog tonight", "A tasty stew"]).tolist() == ["weather", "food"]


def test_nothing_is_encoded_twice(command, monkeypatch):
    embed, counts = type(need("text")).__call__, []

    def fail_at_the_third(self, texts):
        if texts[0] not in TEXTS or len(texts) == 1:  # the classes' names, or the probe
            return embed(self, texts)
        counts.append(len(texts))
        if len(counts) == 3:
            raise OSError("killed")
        return embed(self, texts)

    monkeypatch.setitem(encoding._TASK_ROWS, "text", 10)
    monkeypatch.setattr(type(need("text")), "__call__", fail_at_the_third)
    TABLE.to_csv("t.csv", index=False)
    command("convert t.csv -o t.zarr --workdir work", status=2)
    command("convert t.csv -o t.zarr --workdir work")
    command("fit fme t.zarr -o result.zarr")
    assert len(TEXTS) < sum(counts) <= len(TEXTS) + 20
    assert open_dataset("t.zarr")._source.raw.text("text").read()["text"].tolist() == TEXTS
    np.testing.assert_array_equal(load("result.zarr").predict("t.csv"), TOPICS)


def test_a_folder_may_move_but_not_change(command):
    need("text")
    os.mkdir("old")
    for name in ("onnx/model.onnx", "tokenizer.json"):
        shutil.copy(Model.named("text", ENGLISH).file(name), "old")
    TABLE.to_csv("t.csv", index=False)
    (model := FME(encoder=Path("old")).fit(TABLE)).save("r.zarr")
    assert_close(model.embedding_, FME().fit(TABLE).embedding_)
    os.rename("old", "new")
    assert "place with --encoder" in command("predict r.zarr t.csv -o p.csv", status=2).err
    command("predict r.zarr t.csv -o p.csv --encoder new")
    assert pd.read_csv("p.csv")["label"].tolist() == TOPICS.tolist()
    Path("new/1_Pooling").mkdir()
    Path("new/1_Pooling/config.json").write_text('{"pooling_mode": "cls"}')
    assert "has changed" in command("predict r.zarr t.csv -o q.csv --encoder new", status=2).err
    with pytest.raises(ValueError, match="only an ONNX network, and needs the pooling cls"):
        FME(encoder="new").fit(TABLE)


def test_offline_the_error_offers_tfidf(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(OSError, match='encoder="tfidf"'):
        FME(encoder="nobody/nothing").fit(TABLE)


def test_html_is_read_as_its_text():
    need("text")
    style = "<style>" + "p {margin: 0} " * 200 + "</style>"
    pages = [f"<html><head>{style}</head><p>{t[:2]}<b>{t[2:]}</b></p></html>" for t in TEXTS]
    assert_close(embedded(pages), embedded(TEXTS))
    assert_close(*(embedded(own, encoder="tfidf").toarray() for own in (pages, TEXTS)))
    assert without_markup("if a < b and c > d, write <name>") == "if a < b and c > d, write <name>"
    assert without_markup("one<br>two &amp; <i>th</i>ree") == "one two & three"
    assert without_markup("Tom &amp; Jerry&#39;s") == "Tom & Jerry's"
    mail = '<p class="x">a<b and c>d, from <ann@post.org><li>H<sub>2</sub>O <5'
    assert without_markup(mail) == "a<b and c>d, from <ann@post.org> H2O <5"


def test_a_long_text_is_the_mean_of_its_pieces():
    need("text")
    halves = [" ".join([word] * 200) for word in ("rain", "soup", "golf")]
    vectors = embedded([*halves, f"{halves[0]} {halves[1]}", f"{halves[0]} {halves[2]}"])
    for whole, second in ((3, 1), (4, 2)):
        assert_close(vectors[whole], normalize([vectors[0] + vectors[second]])[0], 1e-5)


def test_the_pieces_of_a_very_long_text_reach_its_end():
    pieces = texts._pieces("rain " * 20_000 + "soup", need("text").tokenizer, 256)
    assert len(pieces) == texts.MOST_PIECES and pieces[-1].endswith("soup")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("काम कीमा", ["काम", "कीमा"]),
        ("北京ab", ["北", "京", "北京", "ab"]),
        ("ฝนตก", ["ฝ", "น", "ต", "ก", "ฝน", "นต", "ตก"]),
        ("น้ำ", ["น้ํ", "า", "น้ํา"]),
        ("E\u0301te\u0301, 서울", ["été", "서울"]),
    ],
)
def test_words_in_any_script(text, words):
    assert words_of(text) == words


GERMAN = ["Meine Karte ist leider verloren gegangen", "Ich möchte mein Geld zurück"] * 9


def test_another_language_is_told_from_english_and_from_names():
    assert texts.other_language(GERMAN) == texts.other_language(TEXTS + GERMAN) == "de"
    names = ["Braund, Mr. Owen Harris", "Heikkinen, Miss. Laina", "bosch spi46mw01e", "12345"]
    assert texts.other_language(TEXTS) is texts.other_language(names) is None


def test_without_its_extra_another_language_gives_the_install_command(monkeypatch):
    need("text")
    monkeypatch.setattr(encoding, "_load", encoding._load.__wrapped__)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"not in English.*pip install '.\[encoders\]'"):
        embedded(GERMAN)


def test_text_that_the_tokenizer_cannot_read_is_never_embedded():
    need("text")
    thai = "วันนี้ฝนตกหนักมาก"
    model = FME().fit(TABLE)
    with pytest.raises(ValueError, match=r"tokenizer .* does not know"):
        model.predict([thai])
    with pytest.raises(ValueError, match="seem to be in 'de'"):
        model.predict(GERMAN)
    with pytest.raises(ValueError, match="no value at all in the column 'text'"):
        model.predict([""] * 20)
    with pytest.warns(UserWarning, match="count as empty"):
        found = model.transform([thai, "", "Rain 😀😀😀😀", *TEXTS * 2])
    assert_close(found[0], found[1])
    assert not np.allclose(found[2], found[1])


class Letters:
    def __init__(self, letters):
        self.letters = letters

    def encode(self, texts):
        return np.array([[text.count(letter) for letter in self.letters] for text in texts])


def test_an_object_as_the_encoder(anywhere, tmp_path):
    own = Letters("aeiourst")
    model = FME(encoder=own, tol=1e-9).fit(TABLE)
    assert_close(embedded(TEXTS, encoder=own), normalize(own.encode(TEXTS)), 1e-6)
    model.save(tmp_path / "r.zarr")
    with pytest.raises(ValueError, match="a Letters, which is code"):
        (stored := load(tmp_path / "r.zarr")).predict(TEXTS)
    with pytest.raises(ValueError, match="has changed"):
        stored.set_params(encoder=Letters("bcdfghjk")).predict(TEXTS)
    assert_close(stored.set_params(encoder=own).transform(TEXTS), model.transform(TEXTS))


def test_pictures_open_upright_and_in_colour(tmp_path):
    grey = np.arange(24, dtype=np.uint8).reshape(4, 6) * 11 + 2
    turn = Image.Exif()
    turn[274] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "turned.png", exif=turn)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(np.dstack([0 * grey, 255 - grey])).save(tmp_path / "clear.png")
    for name in ("turned.png", "deep.png", "clear.png"):
        np.testing.assert_allclose(
            load_picture(str(tmp_path), name, 9), np.dstack([grey] * 3), atol=1
        )


def test_bad_pictures_are_all_named_before_any_encoding(tmp_path, monkeypatch):
    drawings(tmp_path)
    monkeypatch.setattr(encoding, "_encoder", None)
    Path(tmp_path, "broken.jpg").write_text("no picture")
    Image.new("1", (13_000, 13_000)).save(tmp_path / "huge.png")
    with pytest.raises(ValueError, match=r"broken.jpg cannot be read.*\nhuge.png is too large"):
        FME().fit(tmp_path)
