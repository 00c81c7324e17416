"""Folders of pictures, and what the encoder is shown of each."""

import io
import os
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from scalefme import open_dataset
from scalefme.engine.shards import Sharded
from scalefme.prepare.pictures import FORMAT_2, load_picture, plan_pictures

pytestmark = pytest.mark.usefixtures("in_a_folder")

RAMP = np.tile(np.arange(32) * 8, (32, 1))


def folder(*names):
    for name in names:
        Path("p", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8)).save(Path("p", name), "PNG")


def labels(**options):
    dataset = open_dataset("p", **options)
    found = [""] * len(dataset) if dataset.y is None else dataset.y.compute().tolist()
    return dict(zip(dataset.ids.compute().tolist(), found, strict=True))


def grey(name, window=None):
    return np.asarray(load_picture(".", name, 32, window))[..., 0].astype(int)


def plan(*names):
    return plan_pictures(Sharded.of({"text": np.array(names, object)}), ".")


@pytest.mark.parametrize(
    "expected",
    [
        {"bus/1.png": "bus", "train/2.png": "train", "unlabelled/3.png": "", "4.png": ""},
        {"train/1.png": "", "test/2.png": ""},
        {"train/bus/1.png": "bus", "train/train/2.png": "train", "test/3.png": ""},
        {"Training/a/1.png": "a", "Training/b/2.png": "b", "Testing/a/3.png": "a"},
        {"seg_train/seg_train/a/1.png": "a", "seg_pred/seg_pred/2.png": ""},
        {"labelled/a/1.png": "a", "labelled/b/2.png": "b", "to_label/3.png": ""},
        {"test/1.png": "test", "control/2.png": "control"},
        {"real_images/1.png": "real_images", "fake_images/2.png": "fake_images"},
        {"fold1/a/1.png": "a", "fold2/b/2.png": "b"},
        {"flowers/rose/1.png": "rose", "flowers/iris/2.png": "iris"},
        {"cat/train/1.png": "cat", "cat/val/2.png": "cat", "dog/train/3.png": "dog"},
        {"cat/tabby/1.png": "cat", "dog/pug/2.png": "dog", "test/3.png": ""},
        {"a/1.jfif": "a", "a/2.AVIF": "a", "b/3.jp2": "b", "b/download": "b"},
    ],
    ids=lambda names: next(iter(names)),
)
def test_which_folders_are_classes(expected):
    folder(*expected)
    Path("p/notes.txt").write_text("no picture")
    assert labels() == expected


def test_folders_that_share_their_subfolders_are_asked_about():
    folder("2023/cat/1.png", "2023/dog/2.png", "2024/cat/3.png", "2024/dog/4.png")
    with pytest.raises(ValueError, match=r"'2023', '2024' share .*labels=2"):
        labels()
    assert list(labels(labels=2).values()) == ["cat", "dog"] * 2
    assert list(labels(labels=1).values()) == [2023, 2023, 2024, 2024]


def test_links_are_followed_but_not_in_a_circle():
    folder("a/1.png", "b/2.png")
    os.rename("p/b", "elsewhere")
    os.symlink(os.path.abspath("elsewhere"), "p/b")
    os.symlink(os.path.abspath("p"), "p/a/again")
    assert labels() == {"a/1.png": "a", "b/2.png": "b"}


def test_a_linked_part_of_a_parquet_folder_is_read():
    for name in ("t/day=1", "elsewhere"):
        Path(name).mkdir(parents=True)
        pd.DataFrame({"a": [0.5, 1.5]}).to_parquet(f"{name}/part.parquet")
    os.symlink(os.path.abspath("elsewhere"), "t/day=2")
    Path("t/day=1_$folder$").touch()
    assert len(open_dataset("t")) == 4


def test_pictures_that_cannot_be_read_are_refused():
    folder("a/1.jpg", "a/1.cr2", "b/2.heic")
    with pytest.raises(ValueError, match=r"cannot be read: 'b/2.heic'. Save"):
        labels()
    assert labels(check=False) == {"a/1.jpg": "a"}


@pytest.mark.parametrize("wrapped", [True, False])
def test_pictures_inside_parquet(wrapped):
    files = [io.BytesIO() for _ in range(3)]
    for at, file in enumerate(files):
        Image.fromarray(np.uint8(RAMP // (at + 1))).save(file, "PNG")
    cells = [{"bytes": f.getvalue(), "path": None} if wrapped else f.getvalue() for f in files]
    pd.DataFrame({"image": cells, "label": [0, 1, -1]}).to_parquet("t.parquet")
    open_dataset("t.parquet").save("t.zarr")
    for name in ("t.parquet", "t.zarr"):
        raw = open_dataset(name)._source.raw
        assert raw.schema["image"].kind == "picture"
        np.testing.assert_array_equal(grey(raw.texts.read()[2, 0]), RAMP // 3)


def test_deep_pictures_share_one_window():
    Image.fromarray(np.uint16(RAMP * 10)).save("dim.tif")
    Image.fromarray(np.uint16(RAMP * 100)).save("bright.tif")
    window = plan("dim.tif", "bright.tif")["window"]
    np.testing.assert_allclose(grey("bright.tif", window), RAMP * 255 / 248, atol=1)
    np.testing.assert_allclose(grey("dim.tif", window), RAMP * 25.5 / 248, atol=1)
    np.testing.assert_array_equal(grey("dim.tif", FORMAT_2), grey("bright.tif", FORMAT_2))


@pytest.mark.parametrize(
    "values",
    [np.int32(RAMP * 4 - 1000), np.float32(RAMP / 10 - 30), np.uint16(RAMP + 32_000)],
    ids=["signed", "decibels", "offset"],
)
def test_a_deep_picture_keeps_its_contrast_beside_a_hot_pixel(values):
    values = values.copy()
    values[0, 0] = 65_535
    Image.fromarray(values).save("a.tif")
    np.testing.assert_allclose(
        grey("a.tif", plan("a.tif")["window"])[1], RAMP[1] * 255 / 248, atol=1
    )


@pytest.mark.parametrize(("ink", "expected"), [(255, RAMP), (0, 255 - RAMP)])
def test_ink_on_a_transparent_ground_stays_visible(ink, expected):
    Image.fromarray(np.uint8(np.dstack([0 * RAMP + ink, RAMP]))).save("a.png")
    np.testing.assert_allclose(grey("a.png"), expected, atol=1)


def test_pages_stand_side_by_side():
    pages = [Image.fromarray(np.uint8(page)) for page in (RAMP, RAMP.T, RAMP[:4, :4])]
    pages[0].save("a.tif", save_all=True, append_images=pages[1:])
    np.testing.assert_array_equal(grey("a.tif"), np.hstack([RAMP, RAMP.T]))  # but no preview
    np.testing.assert_array_equal(grey("a.tif", FORMAT_2), RAMP)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_turning_is_pillows(orientation, name):
    from PIL import ImageOps

    tags = Image.Exif()
    tags[274] = orientation
    Image.fromarray(np.arange(24, dtype=np.uint8).reshape(4, 6)).save(name, exif=tags)
    with open(name, "rb") as file:
        np.testing.assert_array_equal(grey(name), ImageOps.exif_transpose(Image.open(file)))


def test_a_tag_of_the_wrong_type_does_no_harm():
    tags = struct.pack("<IHHHIIHHI4sI", 8, 2, 274, 3, 1, 6, 282, 2, 3, b"96", 0)
    Image.new("L", (6, 4)).save("a.jpg", exif=b"Exif\0\0II*\0" + tags)
    assert grey("a.jpg").shape == (6, 4)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_picture_that_is_cut_short_is_named_before_the_encoding(name):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (99, 99), np.uint8)).save(name)
    os.truncate(name, os.path.getsize(name) // 2)
    with pytest.raises(ValueError, match=f"{name} cannot be read"):
        plan(name)
