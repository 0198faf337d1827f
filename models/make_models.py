"""Trains and quantizes the example models. Needs numpy and onnx.

    python3 models/make_models.py TRAIN.npz TEST.npz

Each file holds MNIST digits as `inputs` (N x 1 x 28 x 28, pixel / 256) and `labels`.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]
Layer = tuple[Array, Array]

FOLDER = Path(__file__).parent
EPOCHS = 30
BATCH = 50
SHIPPED_DIGITS = 200


def patches(images: Array) -> Array:
    """The 3x3 windows of N x H x W x C images, each flattened as ONNX orders a filter."""
    windows = sliding_window_view(images, (3, 3), axis=(1, 2))
    return windows.reshape(*windows.shape[:3], -1)


def forward(layers: list[Layer], images: Array) -> tuple[Array, list[tuple[Array, Array, Array]], Array]:
    """Returns the scores, each convolution's windows, activations and pooled result, and the dense layer's input."""
    x, kept = images.transpose(0, 2, 3, 1), []
    for weights, bias in layers[:-1]:
        windows = patches(x)
        active = np.maximum(windows @ weights.T + bias, 0)
        side = active.shape[1] // 2
        x = active[:, : 2 * side, : 2 * side].reshape(len(x), side, 2, side, 2, -1).max((2, 4))
        kept.append((windows, active, x))
    flat = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
    return flat @ layers[-1][0].T + layers[-1][1], kept, flat


def gradients(layers: list[Layer], images: Array, labels: Array) -> list[Layer]:
    """Of the mean cross-entropy."""
    scores, kept, flat = forward(layers, images)
    error = np.exp(scores - scores.max(1, keepdims=True))
    error /= error.sum(1, keepdims=True)
    error[np.arange(len(labels)), labels] -= 1
    error /= len(labels)
    found = [(error.T @ flat, error.sum(0))]
    error = (error @ layers[-1][0]).reshape(kept[-1][2].transpose(0, 3, 1, 2).shape).transpose(0, 2, 3, 1)
    for (weights, _), (windows, active, pooled) in zip(layers[-2::-1], kept[::-1], strict=True):
        spread, largest = (part.repeat(2, 1).repeat(2, 2) for part in (error, pooled))
        side, size = spread.shape[1], active.shape[1]
        error = np.zeros_like(active)
        error[:, :side, :side] = spread * (active[:, :side, :side] == largest) * (largest > 0)
        rows = error.reshape(-1, len(weights))
        found.insert(0, (rows.T @ windows.reshape(len(rows), -1), rows.sum(0)))
        by_tap = (error @ weights).reshape(*error.shape[:3], -1, 3, 3)
        error = np.zeros((len(images), size + 2, size + 2, by_tap.shape[3]), np.float32)
        for y, x in np.ndindex(3, 3):
            error[:, y : y + size, x : x + size] += by_tap[..., y, x]
    return found


def train(images: Array, labels: Array, random: np.random.Generator) -> list[Layer]:
    """Adam, on digits that are shifted by up to two pixels."""
    layers = [
        ((random.standard_normal(shape) * (2 / shape[1]) ** 0.5).astype(np.float32), np.zeros(shape[0], np.float32))
        for shape in ((8, 9), (16, 72), (10, 400))
    ]
    parameters = [array for layer in layers for array in layer]
    means, squares = ([np.zeros_like(array) for array in parameters] for _ in range(2))
    batches = [batch for _ in range(EPOCHS) for batch in random.permutation(len(images)).reshape(-1, BATCH)]
    for step, batch in enumerate(batches, 1):
        shifted = np.stack([np.roll(image, random.integers(-2, 3, 2), (1, 2)) for image in images[batch]])
        slopes = [array for layer in gradients(layers, shifted, labels[batch]) for array in layer]
        rate = 0.006 * (1 - step / len(batches)) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        for array, slope, mean, square in zip(parameters, slopes, means, squares, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.001 * (slope**2 - square)
            array -= rate * mean / (np.sqrt(square) + 1e-8)
    return layers


def step_for(values: Array, highest_code: int) -> float:
    """A power of two, so that hwgen's results are exact."""
    return float(2 ** np.ceil(np.log2(np.abs(values).max() / highest_code)))


class Graph:
    """A chain of ONNX nodes in QDQ form, or in floats."""

    def __init__(self, source: str, quantized: bool = True) -> None:
        self.quantized = quantized
        self.source = self.tip = source
        self.step = 1.0
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, name: str, value: Array) -> str:
        self.constants.append(numpy_helper.from_array(value, name))
        return name

    def add(self, op: str, name: str, *others: str, **settings: Any) -> None:
        self.nodes.append(helper.make_node(op, [self.tip, *others], [name], name, **settings))
        self.tip = name

    def quantize(self, name: str, step: float, kind: type) -> None:
        if not self.quantized:
            return
        self.step = step
        scale = self.constant(f"{name}_scale", np.array(step, np.float32))
        zero = self.constant(f"{name}_zero", np.zeros((), kind))
        self.add("QuantizeLinear", f"{name}_codes", scale, zero)
        self.add("DequantizeLinear", name, scale, zero)

    def layer(self, op: str, name: str, weights: Array, bias: Array, **settings: Any) -> None:
        if not self.quantized:
            floats = (self.constant(f"{name}_weights", weights), self.constant(f"{name}_bias", bias))
            return self.add(op, name, *floats, **settings)
        step = step_for(weights, 127)
        parts = {f"{name}_weights": (weights, step, np.int8), f"{name}_bias": (bias, step * self.step, np.int32)}
        for part, (values, unit, kind) in parts.items():
            codes = self.constant(f"{part}_codes", np.round(values / unit).astype(kind))
            scale = self.constant(f"{part}_scale", np.array(unit, np.float32))
            self.nodes.append(helper.make_node("DequantizeLinear", [codes, scale], [part]))
        self.add(op, name, *parts, **settings)

    def save(self, name: str, shape: list[int], outputs: int) -> None:
        source = helper.make_tensor_value_info(self.source, TensorProto.FLOAT, ["N", *shape])
        result = helper.make_tensor_value_info(self.tip, TensorProto.FLOAT, ["N", outputs])
        graph = helper.make_graph(self.nodes, name, [source], [result], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
        onnx.checker.check_model(model, full_check=True)
        onnx.save(model, FOLDER / f"{name}.onnx")


def save_mnist(layers: list[Layer], images: Array, quantized: bool) -> None:
    scores, kept, _ = forward(layers, images)
    graph = Graph("image", quantized)
    graph.quantize("pixels", 1 / 256, np.uint8)
    for index, ((weights, bias), (_, active, _)) in enumerate(zip(layers[:-1], kept, strict=True), 1):
        graph.layer("Conv", f"conv{index}", weights.reshape(len(weights), -1, 3, 3), bias)
        graph.add("Relu", f"relu{index}")
        graph.quantize(f"features{index}", step_for(active, 255), np.uint8)
        graph.add("MaxPool", f"pool{index}", kernel_shape=[2, 2], strides=[2, 2])
    graph.add("Flatten", "flatten")
    graph.layer("Gemm", "classifier", *layers[-1], transB=1)
    graph.quantize("scores", step_for(scores, 127), np.int8)
    graph.save("mnist-cnn" if quantized else "mnist-cnn-float", [1, 28, 28], 10)


def save_tiny_mlp(random: np.random.Generator) -> None:
    """Untrained: it only shows what the generated Verilog looks like."""
    graph = Graph("x")
    graph.quantize("x_quantized", 1 / 32, np.int8)
    graph.layer("Gemm", "hidden", random.uniform(-1, 1, (12, 8)), random.uniform(-1, 1, 12), transB=1)
    graph.add("Relu", "relu")
    graph.quantize("hidden_quantized", 1 / 16, np.uint8)
    graph.layer("Gemm", "readout", random.uniform(-1, 1, (3, 12)), random.uniform(-1, 1, 3), transB=1)
    graph.quantize("y", 1 / 4, np.int8)
    graph.save("tiny-mlp", [8], 3)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    training, test = (np.load(path) for path in sys.argv[1:])
    layers = train(training["inputs"], training["labels"], np.random.default_rng(0))
    print(f"float accuracy: {np.mean(forward(layers, test['inputs'])[0].argmax(1) == test['labels']):.3f}")
    for quantized in (False, True):
        save_mnist(layers, training["inputs"][:1000], quantized)
    save_tiny_mlp(np.random.default_rng(0))
    shipped = {key: test[key][:SHIPPED_DIGITS] for key in ("inputs", "labels")}
    np.savez_compressed(FOLDER / "mnist-digits.npz", **shipped)


if __name__ == "__main__":
    main()
