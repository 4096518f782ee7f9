"""Turns the published weights into an int8 ONNX graph and a token table that can be memory-mapped."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Teaches numpy the weights' bfloat16.
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors import safe_open

from atom_memory._embedding import spec

Floats = NDArray[np.float32]

_FUSED = "com.microsoft"
_TABLE_ROW = np.dtype([("scale", np.float32, 1), ("values", np.int8, spec.DIMENSIONS)])
_TABLE_ROWS_PER_STEP = 8192
_TABLE_LIMIT = 127
# Without VNNI, x86 adds pairs of uint8 x int8 products in a saturating int16. 2 x 255 x 64 still fits.
_WEIGHT_LIMIT = 64
# XLM-RoBERTa counts positions from just after its padding id.
_FIRST_POSITION = 2


def convert(model: spec.Model, weights_file: Path, target: Path) -> None:
    with safe_open(weights_file, framework="numpy") as weights:

        def weight(name: str) -> Floats:
            found: Floats = weights.get_tensor(name if name.startswith("classifier") else model.prefix + name)
            return found.astype(np.float32)

        table = weights.get_slice(f"{model.prefix}embeddings.word_embeddings.weight")
        _write_token_table(table, target / spec.TOKEN_TABLE_FILE)
        onnx.save(_Graph(model, weight).build(), target / spec.GRAPH_FILE)


def _quantise_rows(matrix: Floats, limit: int) -> tuple[NDArray[np.int8], Floats]:
    scales = np.maximum(np.abs(matrix).max(axis=1, keepdims=True) / limit, np.finfo(np.float32).tiny)
    return np.rint(matrix / scales).astype(np.int8), scales


def _write_token_table(embeddings: Any, path: Path) -> None:
    table = np.empty(embeddings.get_shape()[0], _TABLE_ROW)
    for start in range(0, len(table), _TABLE_ROWS_PER_STEP):
        rows = table[start : start + _TABLE_ROWS_PER_STEP]
        floats = embeddings[start : start + len(rows)].astype(np.float32)
        rows["values"], rows["scale"] = _quantise_rows(floats, _TABLE_LIMIT)
    np.save(path, table)


class _Graph:
    """The encoder, from token embeddings to a unit vector or a score. Methods return the name of their output."""

    def __init__(self, model: spec.Model, weight: Callable[[str], Floats]) -> None:
        self._model = model
        self._weight = weight
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def build(self) -> onnx.ModelProto:
        hidden = self._add_positions("tokens")
        for layer in range(self._model.layers):
            # The vector is the first token's, so the last layer computes no other position.
            kept = self._first_token(hidden) if layer == self._model.layers - 1 else hidden
            hidden = self._layer(f"encoder.layer.{layer}", kept, hidden)
        flat = self._op("Reshape", hidden, np.array([spec.DIMENSIONS], np.int64))
        last = self._op("LpNormalization", flat) if self._model is spec.EMBEDDER else self._relevance(flat)
        self._nodes.append(helper.make_node("Identity", [last], ["vector"]))
        graph = helper.make_graph(
            self._nodes,
            self._model.build_name,
            [helper.make_tensor_value_info("tokens", onnx.TensorProto.FLOAT, [1, "length", spec.DIMENSIONS])],
            [helper.make_tensor_value_info("vector", onnx.TensorProto.FLOAT, ["width"])],
            self._constants,
        )
        # The versions are fixed because onnx defaults to its newest, which onnxruntime may not read yet.
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def _relevance(self, vector: str) -> str:
        for name, activation in (("classifier.dense", "Tanh"), ("classifier.out_proj", "Identity")):
            product = self._op("MatMul", vector, self._weight(f"{name}.weight").T)
            vector = self._op(activation, self._op("Add", product, self._weight(f"{name}.bias")))
        return vector

    def _add_positions(self, tokens: str) -> str:
        positions = self._weight("embeddings.position_embeddings.weight")[_FIRST_POSITION:]
        positions += self._weight("embeddings.token_type_embeddings.weight")[0]
        length = self._op("Shape", tokens, start=1, end=2)
        return self._add_and_norm("embeddings", tokens, self._head(positions[np.newaxis], length))

    def _layer(self, name: str, kept: str, hidden: str) -> str:
        attended = self._op(
            "MultiHeadAttention",
            self._linear(f"{name}.attention.self.query", kept),
            self._linear(f"{name}.attention.self.key", hidden),
            self._linear(f"{name}.attention.self.value", hidden),
            domain=_FUSED,
            num_heads=spec.HEADS,
        )
        projected = self._linear(f"{name}.attention.output.dense", attended)
        mixed = self._add_and_norm(f"{name}.attention.output", projected, kept)
        widened = self._linear(f"{name}.intermediate.dense", mixed, self._excess_gain(f"{name}.attention.output"))
        wide = self._op("Gelu", widened, domain=_FUSED)
        return self._add_and_norm(f"{name}.output", self._linear(f"{name}.output.dense", wide), mixed)

    def _excess_gain(self, name: str) -> Floats:
        """How far a normalisation amplifies each channel beyond the typical one.

        A few channels come out up to a hundred times larger than the rest, and would use up the 8-bit range.
        """
        gain = np.abs(self._weight(f"{name}.LayerNorm.weight"))
        excess: Floats = np.maximum(gain / np.median(gain), 1)
        return excess

    def _linear(self, name: str, source: str, damping: Floats | None = None) -> str:
        """`damping` is divided out of the input's channels and multiplied into the weights, which keeps the product."""
        matrix = self._weight(f"{name}.weight")
        if damping is not None:
            source, matrix = self._op("Mul", source, 1 / damping), matrix * damping
        values, scales = _quantise_rows(matrix, _WEIGHT_LIMIT)
        bias, no_zero_point = self._weight(f"{name}.bias"), ""
        return self._op("DynamicQuantizeMatMul", source, values.T, scales.ravel(), no_zero_point, bias, domain=_FUSED)

    def _add_and_norm(self, name: str, first: str, second: str) -> str:
        gain, bias = self._weight(f"{name}.LayerNorm.weight"), self._weight(f"{name}.LayerNorm.bias")
        # On the CPU, the fused SkipLayerNormalization is slower than these two.
        return self._op(
            "LayerNormalization", self._op("Add", first, second), gain, bias, epsilon=self._model.norm_epsilon
        )

    def _first_token(self, sequence: str) -> str:
        return self._head(sequence, np.array([1], np.int64))

    def _head(self, sequence: str | Floats, length: str | NDArray[np.int64]) -> str:
        start, axis = np.array([0], np.int64), np.array([1], np.int64)
        return self._op("Slice", sequence, start, length, axis)

    def _op(self, kind: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def _constant(self, value: NDArray[Any]) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(value, name))
        return name
