#!/usr/bin/env python3
"""Trains an ONNX classifier in PyTorch as `hwgen compare` does, and measures its time on the CPU and on any GPU.

It starts from the file's weights, and takes the batches in file order. `hwgen compare --pytorch FILE` shows the result.
"""

import argparse
import gzip
import json
import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch  # type: ignore[import-not-found, unused-ignore]

F = torch.nn.functional
OPTIMIZERS: dict[str, tuple[float, Callable[..., Any], dict[str, Any]]] = {
    "sgd": (2**-4, torch.optim.SGD, {}),
    "momentum": (2**-6, torch.optim.SGD, {"momentum": 0.9}),
    "adagrad": (2**-6, torch.optim.Adagrad, {}),
    "rmsprop": (2**-10, torch.optim.RMSprop, {}),
    "adam": (2**-9, torch.optim.Adam, {}),
    "amsgrad": (2**-9, torch.optim.Adam, {"amsgrad": True}),
    "adamw": (2**-9, torch.optim.AdamW, {}),
}
TEST_BATCH = 1000


class Network:
    """The nodes of an ONNX graph as PyTorch's functions."""

    def __init__(self, path: Path, device: str, learns_norms: bool) -> None:
        self.graph = onnx.load(path).graph
        self.learns_norms = learns_norms
        self.stored = {
            each.name: torch.tensor(onnx.numpy_helper.to_array(each), device=device) for each in self.graph.initializer
        }
        layers = ["Conv", "Gemm", "MatMul"] + ["BatchNormalization"] * learns_norms
        names = {name for node in self.graph.node if node.op_type in layers for name in node.input[:3]}
        self.parameters = [tensor.requires_grad_() for name, tensor in self.stored.items() if name in names]
        self.steps = [(self.function(node), list(node.input), node.output[0]) for node in self.graph.node]

    def function(self, node: onnx.NodeProto) -> Callable[..., Any]:
        """It takes whether the network is learning, and then the node's inputs."""
        given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        pads, strides = given.get("pads", [0] * 4), given.get("strides", 1)
        momentum, epsilon = 1 - given.get("momentum", 0.9), given.get("epsilon", 1e-5)
        alpha, beta = given.get("alpha", 1), given.get("beta", 1)
        functions: dict[str, Callable[..., Any]] = {
            "Conv": lambda _, x, w, b=None: F.conv2d(
                x, w, b, strides, pads[:2], given.get("dilations", 1), given.get("group", 1)
            ),
            "Gemm": lambda _, x, w, b=None: (
                alpha * x @ (w.T if given.get("transB") else w)
                if b is None
                else torch.addmm(b, x, w.T if given.get("transB") else w, beta=beta, alpha=alpha)
            ),
            "MatMul": lambda _, x, w: x @ w,
            "MaxPool": lambda _, x: F.max_pool2d(x, given["kernel_shape"], strides, pads[:2]),
            "BatchNormalization": lambda learns, x, scale, shift, mean, variance: F.batch_norm(
                x, mean, variance, scale, shift, learns and self.learns_norms, momentum, epsilon
            ),
            "Dropout": lambda learns, x, ratio=0.5, *_: F.dropout(x, float(ratio), learns),
            "Flatten": lambda _, x: x.flatten(1),
            "Relu": lambda _, x: x.relu(),
            "Tanh": lambda _, x: x.tanh(),
        }
        is_plain = pads[:2] == pads[2:] and not any(given.get(key) for key in ("transA", "ceil_mode"))
        if node.op_type not in functions or not is_plain or given.get("auto_pad", b"NOTSET") != b"NOTSET":
            raise SystemExit(f"error: node {node.name!r} is not a plain {', '.join(functions)}")
        return functions[node.op_type]

    def __call__(self, x: Any, learns: bool) -> Any:
        values = {self.graph.input[0].name: x, **self.stored}
        for function, inputs, output in self.steps:
            values[output] = function(learns, *(values[name] for name in inputs if name))
        return values[self.graph.output[0].name]


def read(path: Path, part: str) -> tuple[Any, Any]:
    """A .npz file with `inputs` and `labels`, or a folder of IDX files with gzip, whose pixels are divided by 255."""
    if not path.is_dir():
        arrays = np.load(path)
        return torch.tensor(arrays["inputs"], dtype=torch.float32), torch.tensor(arrays["labels"], dtype=torch.int64)
    images, labels = (
        gzip.decompress((path / f"{part}-{name}-ubyte.gz").read_bytes()) for name in ("images-idx3", "labels-idx1")
    )
    count, rows, columns = np.frombuffer(images, ">u4", 3, 4)
    pixels = torch.tensor(np.frombuffer(images, np.uint8, offset=16).reshape(count, 1, rows, columns))
    return pixels / 255, torch.tensor(np.frombuffer(labels, np.uint8, offset=8), dtype=torch.int64)


def hardware(device: str, is_cpu_time: bool) -> str:
    if device == "cuda":
        return str(torch.cuda.get_device_name())
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    name = names[0].split(":")[1].strip() if names else platform.processor() or platform.machine()
    threads = torch.get_num_threads()
    return f"{name}, {threads} thread{'s' * (threads > 1)}{', CPU time' * is_cpu_time}"


def now(device: str, is_cpu_time: bool) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.process_time() if is_cpu_time and device == "cpu" else time.perf_counter()


def run(given: argparse.Namespace, kind: str, rate: float, device: str, data: list[Any]) -> dict[str, Any]:
    """Only the steps are timed. The data is on the device before they start."""
    torch.manual_seed(given.seed)
    inputs, labels, test_inputs, test_labels = (tensor.to(device) for tensor in data)
    network = Network(given.model, device, given.learn_batchnorm)
    _, make, settings = OPTIMIZERS[kind]
    optimizer = make(network.parameters, lr=rate, **settings)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, given.epochs) if given.cosine else None
    # The first pass loads kernels.
    F.cross_entropy(network(inputs[: given.batch], False), labels[: given.batch]).backward()
    each_epoch = len(inputs) // given.batch
    seconds, accuracy = 0.0, 0.0
    reached: tuple[int, float] | None = None
    began = now(device, given.cpu_time)
    for step in range(1, given.epochs * each_epoch + 1):
        first = (step - 1) % each_epoch * given.batch
        optimizer.zero_grad()
        outputs = network(inputs[first : first + given.batch], True)
        F.cross_entropy(outputs, labels[first : first + given.batch]).backward()
        optimizer.step()
        if schedule and step % each_epoch == 0:
            schedule.step()
        if step % each_epoch == 0 or not reached and step % given.test_every == 0:
            seconds += now(device, given.cpu_time) - began
            with torch.no_grad():
                classes = torch.cat([network(some, False).argmax(1) for some in test_inputs.split(TEST_BATCH)])
            accuracy = int((classes == test_labels).sum()) / len(test_labels)
            reached = reached or ((step, seconds) if accuracy >= given.accuracy else None)
            began = now(device, given.cpu_time)
    return {
        "optimizer": kind,
        "hardware": hardware(device, given.cpu_time),
        "lr": rate,
        "batch": given.batch,
        "target_accuracy": given.accuracy,
        "accuracy": accuracy,
        "steps_to_accuracy": reached and reached[0],
        "seconds_per_step": seconds / (given.epochs * each_epoch),
        "seconds_to_accuracy": reached and reached[1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--test", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, default=Path("pytorch.json"))
    parser.add_argument("--optimizers", nargs="+", choices=list(OPTIMIZERS), default=list(OPTIMIZERS))
    parser.add_argument("--lr", default="", help="rates, as adam=0.002,sgd=0.1")
    parser.add_argument("--cosine", action="store_true", help="as hwgen's --lr-schedule cosine:EPOCHS")
    parser.add_argument("--learn-batchnorm", action="store_true")
    parser.add_argument("--cpu-time", action="store_true", help="on a busy machine: one thread, and its CPU time")
    parser.add_argument("--accuracy", type=float, default=0.9)
    for flag, usual in (("--epochs", 5), ("--batch", 16), ("--test-every", 25), ("--seed", 0)):
        parser.add_argument(flag, type=int, default=usual)
    given = parser.parse_args()
    if given.cpu_time:
        torch.set_num_threads(1)
    rates = {kind: float(rate) for kind, rate in (pair.split("=") for pair in given.lr.split(",") if pair)}
    data = [*read(given.data, "train"), *read(given.test, "t10k")]
    if min(given.epochs, given.batch, given.test_every) < 1 or len(data[0]) < given.batch:
        parser.error("it needs at least one epoch of one whole batch")
    runs = []
    for device in ["cpu"] + ["cuda"] * torch.cuda.is_available():
        for kind in given.optimizers:
            runs.append(run(given, kind, rates.get(kind, OPTIMIZERS[kind][0]), device, data))
            print(json.dumps(runs[-1]), flush=True)
    given.output.write_text(json.dumps(runs, indent=1))


if __name__ == "__main__":
    main()
