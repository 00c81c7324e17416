"""The light path for text: a network in ONNX Runtime, whose tokens are averaged."""

import os
from typing import Any

import numpy as np

from scalefme.engine.shuffle import group
from scalefme.errors import InputError
from scalefme.extras import require
from scalefme.prepare.encoders.models import ENGLISH, ONNX_FILES, Model

_BATCH_TOKENS = 1024  # more would leave the processor's cache


def session(path: str) -> Any:
    """ONNX Runtime on one thread, as every task is."""
    runtime = require("onnxruntime", "text", "Encoding text")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    if os.path.exists(data := f"{path}_data"):  # it would not follow the links of the Hub's cache
        weights = np.memmap(data, np.uint8, "c")
        options.add_external_initializers_from_files_in_memory(
            [os.path.basename(data)], [weights], [len(weights)]
        )
    try:
        return runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(f"The encoder's network cannot be loaded: {error}") from None


def _refuse_other_steps(model: Model) -> None:
    """Only sentence-transformers can take them, and it needs the model's own weights."""
    pooling = model.settings("1_Pooling/config.json", {})
    modes = [name for name, is_on in pooling.items() if "pooling_mode_" in name and is_on]
    modes = [pooling["pooling_mode"]] if "pooling_mode" in pooling else modes
    steps = [
        f"the pooling {mode}" for mode in modes if mode not in ("mean", "pooling_mode_mean_tokens")
    ]
    kinds = (module["type"].rpartition(".")[2] for module in model.settings("modules.json", []))
    steps += [
        f"a {kind} layer" for kind in kinds if kind not in ("Transformer", "Pooling", "Normalize")
    ]
    if model.settings("config_sentence_transformers.json", {}).get("default_prompt_name"):
        steps.append("a prompt")
    if steps:
        raise InputError(
            f"The encoder {model.name} has only an ONNX network, and needs {steps[0]}. Name the "
            "model that it was exported from, which has model.safetensors."
        )


class OnnxTexts:
    most_tokens = 256

    def __init__(self, model: Model) -> None:
        tokenizers = require("tokenizers", "text", "Encoding text")
        require("onnxruntime", "text", "Encoding text")
        model.announce()
        network = model.file(*ONNX_FILES)
        if model.name != ENGLISH:
            model.optional_file(f"{ONNX_FILES[0]}_data")
        self._session = session(network)
        self.tokenizer = tokenizers.Tokenizer.from_file(model.file("tokenizer.json"))
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self._cutting = tokenizers.Tokenizer.from_str(self.tokenizer.to_str())
        self._cutting.enable_truncation(self.most_tokens)
        self._choose_output(model)

    def _choose_output(self, model: Model) -> None:
        names = [output.name for output in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in names else names[0]
        if model.name != ENGLISH:
            _refuse_other_steps(model)

    def _pool(self, states: np.ndarray) -> np.ndarray:
        return states.mean(axis=1)

    def _embed(self, ids: np.ndarray) -> np.ndarray:
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        given["position_ids"] = 0 * ids + np.arange(ids.shape[1])
        wanted = [own.name for own in self._session.get_inputs()]
        if unknown := sorted(set(wanted) - set(given)):
            raise InputError(
                f"The encoder's network takes {unknown[0]}, so it embeds no sentences."
            )
        (states,) = self._session.run([self._output], {name: given[name] for name in wanted})
        return states if states.ndim == 2 else self._pool(states)

    def __call__(self, texts: list[str]) -> np.ndarray:
        """A batch holds texts of one length, so no work goes into padding."""
        tokens = [self._cutting.encode(text).ids or [0] for text in texts]
        batches = [
            rows[first : first + max(1, _BATCH_TOKENS // length)]
            for length, rows in group(np.array(list(map(len, tokens)))).items()
            for first in range(0, len(rows), max(1, _BATCH_TOKENS // length))
        ]
        parts = [self._embed(np.array([tokens[row] for row in rows], np.int64)) for rows in batches]
        return np.concatenate(parts)[np.argsort(np.concatenate(batches))]
