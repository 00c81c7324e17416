"""An encoder gives the vectors that its own library gives. These tests import PyTorch."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.preprocessing import normalize

from scalefme import FME, load, open_dataset
from scripts.datasets import features
from tests.prepare.test_encoders import GERMAN, TEXTS, embedded, need
from tests.processes import call
from tests.samples import drawings

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_a_folder", "with_pytorch")]

TIMM = Path(sys.prefix, "timm")
SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 8,
}


@pytest.fixture(scope="module")
def with_pytorch():
    need("images")


def assert_same(found, expected):
    np.testing.assert_allclose(found, normalize(np.asarray(expected)), atol=2e-5)


def small_bert(folder):
    import transformers

    words = sorted({word for text in TEXTS for word in text.lower().split()} | {"query", ":"})
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    transformers.BertTokenizer({name: at for at, name in enumerate(names)}).save_pretrained(folder)
    settings = transformers.BertConfig(vocab_size=len(names), **SMALL)
    transformers.BertModel(settings).save_pretrained(folder)


@pytest.mark.parametrize("pooling", ["cls", "max", "lasttoken", None])
def test_sentence_transformers(pooling):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    small_bert("m")
    if pooling:
        steps = [modules.Transformer("m"), modules.Pooling(16, pooling), modules.Dense(16, 5)]
        prompts = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
        SentenceTransformer(modules=steps, **prompts).save("steps")
    folder = "steps" if pooling else "m"
    assert_same(embedded(TEXTS, encoder=folder), SentenceTransformer(folder).encode(TEXTS))


def test_weights_that_changed_are_refused_and_the_users_threads_are_kept():
    import torch

    before = torch.get_num_threads()
    small_bert("m")
    model = FME(encoder="m").fit(TEXTS, {0: "a", 1: "b"})
    small_bert("m")
    with pytest.raises(ValueError, match="has changed since the fit"):
        model.predict(TEXTS)
    assert torch.get_num_threads() == before


@pytest.mark.parametrize("name", ["config.json", "modules.json"])
def test_a_models_own_code_is_never_run(name):
    small_bert("m")
    Path("m/own.py").write_text(f"open({os.path.abspath('ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Settings", "AutoModel": "own.Network"}
    contents = {
        "config.json": {"model_type": "own", "auto_map": classes},
        "modules.json": [{"idx": 0, "name": "0", "path": "", "type": "own.Network"}],
    }
    Path("m", name).write_text(json.dumps(contents[name]))
    with pytest.raises(ValueError, match="its own code"):
        embedded(TEXTS, encoder="m")
    assert not os.path.exists("ran")


def pictures():
    drawings(Path("p"), 6)
    return [Image.open(f"p/{name}").convert("RGB") for name in open_dataset("p").ids.compute()]


@pytest.mark.parametrize("family", ["ViT", "ResNet", "CLIP"])
def test_transformers(family):
    import torch
    import transformers

    sizes = {"image_size": 24, "patch_size": 8, **SMALL}
    options = {
        "size": {"height": 24, "width": 24},
        "image_mean": [0.1, 0.2, 0.3],
        "image_std": [2] * 3,
    }
    (processor := transformers.ViTImageProcessorPil(**options)).save_pretrained("m")
    inputs = processor(pictures(), return_tensors="pt")
    with torch.no_grad():
        if family == "ViT":  # a classifier, which has no pooler
            model = transformers.ViTForImageClassification(transformers.ViTConfig(**sizes)).eval()
            expected = model.vit(**inputs).last_hidden_state[:, 0]
        elif family == "ResNet":
            settings = transformers.ResNetConfig(hidden_sizes=[8, 8], depths=[1, 1])
            expected = (model := transformers.ResNetModel(settings).eval())(**inputs).pooler_output
        else:
            settings = transformers.CLIPConfig(
                text_config=SMALL, vision_config=sizes, projection_dim=7
            )
            model = transformers.CLIPModel(settings).eval()
            expected = model.get_image_features(**inputs).pooler_output
    model.save_pretrained("m")
    assert_same(features("p", encoder="m"), expected.flatten(1))


BY_TIMM = """
import numpy as np, torch
from PIL import Image

for name in ("nms", "qnms"):  # which torchvision lacks beside the CPU build, and timm never calls
    torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
import timm
from scalefme import open_dataset
from scripts.datasets import features

own = {"mean": (0.5,) * 3, "std": (0.4,) * 3, "input_size": (3, 64, 64)}
model = timm.create_model("seresnext26d_32x4d", pretrained_cfg_overlay=own).eval()
timm.models._hub.save_for_hf(model, "m", safe_serialization=True)
show = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
pixels = [show(Image.open(f"p/{n}").convert("RGB")) for n in open_dataset("p").ids.compute()]
with torch.no_grad():
    expected = model.forward_head(model.forward_features(torch.stack(pixels)), pre_logits=True)
np.savez("vectors.npz", found=features("p", encoder="m"), expected=expected)
"""


def test_timm():
    if not TIMM.exists() and not os.environ.get("CI"):
        pytest.skip("Needs timm and torchvision in .venv/timm, as .ci/run installs them.")
    pictures()
    os.mkdir("m")
    paths = os.pathsep.join([str(TIMM), str(Path(__file__).parents[2])])
    call(sys.executable, "-c", BY_TIMM, env=os.environ | {"PYTHONPATH": paths})
    assert_same(**np.load("vectors.npz"))


@pytest.mark.parametrize("encoder", [None, "fast"])
def test_from_pictures_to_labels(encoder):
    shapes = drawings(Path("pictures"))
    model = FME(encoder=encoder).fit(data := open_dataset("pictures"))
    assert dict(zip(data.ids.compute(), np.asarray(model.labels_), strict=True)) == shapes
    pd.DataFrame({"path": [f"pictures/{name}" for name in shapes]}).to_csv("t.csv", index=False)
    assert model.predict("t.csv").compute().tolist() == list(shapes.values())


def test_a_title_a_price_and_a_photo(anywhere):
    shapes = drawings(Path("p"))
    table = pd.DataFrame({"photo": [f"p/{name}" for name in shapes], "title": TEXTS[:30]})
    table.loc[29, "photo"] = ""
    table["price"] = [f"${row * 7 % 11}.99" for row in range(30)]
    table.assign(label=list(shapes.values())[:8] + [""] * 22).to_csv("t.csv", index=False)
    FME(encoder="fast").fit("t.csv").save("r.zarr")
    model = load("r.zarr")
    assert "by microsoft/resnet-18" in model.preparation_ and "MiniLM" in model.preparation_
    assert "as the labels weigh them: 'photo' " in model.preparation_
    assert model.predict("t.csv").compute().tolist()[:29] == list(shapes.values())[:29]


def test_another_language_gets_the_multilingual_encoder():
    model = FME().fit(GERMAN, {0: "card", 1: "refund"})
    assert "multilingual" in model.preparation_
    assert model.predict(["我的卡丢了", "Quiero que me devuelvan el dinero"]).tolist() == [
        "card",
        "refund",
    ]


def small_clip(folder):
    """Trained until red pictures lie at the word "ellipse", and blue ones at "rectangle"."""
    import torch
    import transformers

    torch.manual_seed(0)
    letters = [letter + end for letter in "abcdefghijklmnopqrstuvwxyz." for end in ("", "</w>")]
    words = {name: at for at, name in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    ends = {
        "vocab_size": len(words),
        "bos_token_id": len(letters),
        "eos_token_id": len(letters) + 1,
    }
    model = transformers.CLIPModel(
        transformers.CLIPConfig(
            text_config=SMALL | ends,
            vision_config=SMALL | {"image_size": 32, "patch_size": 16},
            projection_dim=8,
        )
    )
    sizes = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
    pictures = transformers.CLIPImageProcessorPil(**sizes)
    processor = transformers.CLIPProcessor(pictures, transformers.CLIPTokenizer(words, []))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    images = [Image.new("RGB", (32, 32), colour) for colour in ("red", "blue")]
    for frame in ("{}", "a photo of {}.") * 30:
        texts = [frame.format(name) for name in ("ellipse", "rectangle")]
        inputs = processor(text=texts, images=images, return_tensors="pt", padding=True)
        optimizer.zero_grad()
        model(**inputs, return_loss=True).loss.backward()
        optimizer.step()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def test_names_label_pictures_under_an_encoder_with_a_text_side():
    small_clip("clip")
    shapes = drawings(Path("pictures"))
    data = open_dataset("pictures")
    model = FME(encoder="clip").fit(data, {}, classes=["rectangle", "ellipse"])
    assert np.asarray(model.labels_).tolist() == [shapes[name] for name in np.asarray(data.ids)]
