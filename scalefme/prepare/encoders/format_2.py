"""The encoders of models that were stored in format 2, so that those predict as they did."""

import re
from typing import Any

import numpy as np

from scalefme.prepare.encoders.models import ONNX_FILES, Model
from scalefme.prepare.encoders.onnx_texts import OnnxTexts, session
from scalefme.prepare.encoders.torch_models import inference, library

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)  # ImageNet's
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_ONNX_SIDE = 224
# From timm's names of a ResNet's weights to those of transformers.
_NAMES = {
    r"^conv1": "embedder.embedder.convolution",
    r"^bn1": "embedder.embedder.normalization",
    r"^layer(\d)\.": lambda match: f"encoder.stages.{int(match[1]) - 1}.layers.",
    r"\.conv(\d)": lambda match: f".layer.{int(match[1]) - 1}.convolution",
    r"\.bn(\d)": lambda match: f".layer.{int(match[1]) - 1}.normalization",
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
}


class Format2Texts(OnnxTexts):
    """It saw only a text's first tokens."""

    def _choose_output(self, model: Model) -> None:
        self._output = self._session.get_outputs()[0].name
        pooling = {} if "MiniLM" in model.name else model.settings("1_Pooling/config.json", {})
        self._by_first = pooling.get("pooling_mode_cls_token")

    def _pool(self, states: np.ndarray) -> np.ndarray:
        return states[:, 0] if self._by_first else states.mean(axis=1)

    def __call__(self, texts: list[str]) -> np.ndarray:
        return super().__call__([text[: 20 * self.most_tokens] for text in texts])


def _resnet(model: Model, path: str) -> Any:
    """Through transformers, since timm needs a torchvision that not every PyTorch has."""
    library("torch", model)
    models = library("transformers", model)
    weights = library("safetensors.torch", model).load_file(path)
    last = 3 if "layer1.0.conv3.weight" in weights else 2
    stages = range(1, 5)
    settings = models.ResNetConfig(
        hidden_sizes=[len(weights[f"layer{at}.0.bn{last}.bias"]) for at in stages],
        depths=[
            sum(bool(re.match(rf"layer{at}\.\d+\.bn1\.bias", n)) for n in weights) for at in stages
        ],
        layer_type="bottleneck" if last == 3 else "basic",
    )
    for pattern, other in _NAMES.items():
        weights = {re.sub(pattern, other, name): values for name, values in weights.items()}  # type: ignore[call-overload]
    network = models.ResNetModel(settings)
    network.load_state_dict({name: weights[name] for name in network.state_dict()})
    return network.eval()


class Format2Pictures:
    def __init__(self, model: Model) -> None:
        model.announce()
        path = model.file("model.safetensors", *ONNX_FILES)
        self._session = session(path) if path.endswith("onnx") else None
        self._network = None if self._session else _resnet(model, path)

    def __call__(self, pictures: list[Any], side: int) -> np.ndarray:
        from PIL import Image

        size = (_ONNX_SIDE if self._session else side,) * 2
        pixels = np.array([picture.resize(size, Image.Resampling.BILINEAR) for picture in pictures])
        scaled = ((pixels / np.float32(255) - _MEAN) / _DEVIATION).transpose(0, 3, 1, 2)
        if self._session:
            states = self._session.run(None, {self._session.get_inputs()[0].name: scaled})[0]
        elif self._network:
            with inference() as torch:
                states = self._network(torch.from_numpy(scaled)).pooler_output.numpy()
        if states.ndim == 3:
            return states[:, 0]
        return states.mean(axis=(2, 3)) if states.ndim == 4 else states
