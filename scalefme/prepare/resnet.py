"""A ResNet's weights, as timm and torchvision name them, as an ONNX network, without torch."""

from itertools import count
from typing import Any

import numpy as np

from scalefme.errors import InputError
from scalefme.extras import require


def resnet_network(path: str) -> bytes:
    """From "pixels" to the pooled features."""
    onnx = require("onnx", "images", "Encoding images")
    weights = require("safetensors.numpy", "images", "Encoding images").load_file(path)
    if not {"conv1.weight", "bn1.running_var", "layer4.0.downsample.0.weight"} <= set(weights):
        raise InputError(f"{path} is not a ResNet of timm's. Other encoders need a model.onnx.")
    nodes = list[Any]()
    constants = list[Any]()

    def node(kind: str, *inputs: str, **attributes: object) -> str:
        nodes.append(onnx.helper.make_node(kind, inputs, [f"x{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def convolve(x: str, name: str, norm: str, stride: int = 1) -> str:
        """With its batch normalisation folded in."""
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        kernel = weights[f"{name}.weight"] * gain[:, None, None, None]
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        constants.extend(map(onnx.numpy_helper.from_array, (kernel, bias), (name, norm)))
        return node("Conv", x, name, norm, strides=[stride] * 2, pads=[kernel.shape[2] // 2] * 4)

    x = node("Relu", convolve("pixels", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer in range(1, 5):
        for at in count():
            if f"{(block := f'layer{layer}.{at}')}.conv1.weight" not in weights:
                break
            stride = 1 + (layer > 1 and at == 0)
            depth = 2 + (f"{block}.conv3.weight" in weights)
            y = x
            for step in range(1, depth + 1):  # the first 3 x 3 convolution strides
                own = stride if step == depth - 1 else 1
                y = convolve(y, f"{block}.conv{step}", f"{block}.bn{step}", own)
                y = node("Relu", y) if step < depth else y
            if f"{block}.downsample.0.weight" in weights:
                x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            x = node("Relu", node("Add", x, y))
    names = ("pixels", node("GlobalAveragePool", x))
    ends = [[onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None)] for n in names]
    graph = onnx.helper.make_graph(nodes, "resnet", *ends, constants)
    versions = {"opset_imports": [onnx.helper.make_opsetid("", 17)], "ir_version": 8}
    return onnx.helper.make_model(graph, **versions).SerializeToString()
