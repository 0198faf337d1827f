"""Published float models on the systolic engine: error against onnxruntime, cycles, and the build's time and memory.

    python benches/hub_models.py resnet18|minilm [--images FOLDER] [--keep FOLDER] [-- BUILD FLAGS]

Needs huggingface_hub, numpy, onnx, onnxruntime, pillow, scikit-image and tokenizers 1. $HWGEN names the program.
"""

import argparse
import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from tokenizers import Tokenizer

HWGEN = os.environ.get("HWGEN", "target/release/hwgen")
ENGINE = ["--arch", "systolic", "--array", "16x16", "--device", "xck26"]
RESNET, MINILM = "timm/resnet18.a1_in1k", "Xenova/all-MiniLM-L6-v2"
SIDE = 224
TOKENS = 128
# Among scikit-image's sample data. None that calibrates is measured on.
PHOTOGRAPHS = (
    [
        "astronaut.png",
        "coffee.png",
        "motorcycle_left.png",
        "rocket.jpg",
        "coins.png",
        "grass.png",
        "moon.png",
        "retina.jpg",
    ],
    ["chelsea.png", "camera.png", "brick.png", "clock_motion.png"],
)

Frames = dict[str, Any]


@dataclass
class Case:
    name: str
    calibration: Frames
    tested: Frames
    flags: list[str]


def safetensors(path: str) -> dict[str, Any]:
    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    entries = {name: own for name, own in json.loads(data[8:start]).items() if own.get("dtype") == "F32"}
    return {
        name: np.frombuffer(data[start + own["data_offsets"][0] : start + own["data_offsets"][1]], "<f4").reshape(
            own["shape"]
        )
        for name, own in entries.items()
    }


def resnet18() -> onnx.ModelProto:
    """The graph of timm's ResNet-18 around its published weights."""
    weights = safetensors(hf_hub_download(RESNET, "model.safetensors"))
    nodes: list[onnx.NodeProto] = []

    def node(kind: str, *inputs: str, **settings: Any) -> str:
        name = f"{kind.lower()}{len(nodes)}"
        nodes.append(onnx.helper.make_node(kind, inputs, [name], name, **settings))
        return name

    def layer(x: str, conv: str, norm: str, stride: int) -> str:
        pad = weights[f"{conv}.weight"].shape[2] // 2
        x = node("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=[pad] * 4)
        return node(
            "BatchNormalization", x, *(f"{norm}.{key}" for key in ("weight", "bias", "running_mean", "running_var"))
        )

    x = node(
        "MaxPool", node("Relu", layer("image", "conv1", "bn1", 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
    )
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        halves = f"{block}.downsample.0.weight" in weights
        y = node("Relu", layer(x, f"{block}.conv1", f"{block}.bn1", 1 + halves))
        y = layer(y, f"{block}.conv2", f"{block}.bn2", 1)
        x = node("Relu", node("Add", y, layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x))
    scores = node("Gemm", node("Flatten", node("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)
    ends = [
        [onnx.helper.make_tensor_value_info(name, 1, shape)]
        for name, shape in (("image", [1, 3, SIDE, SIDE]), (scores, [1, 1000]))
    ]
    constants = [onnx.numpy_helper.from_array(values, name) for name, values in weights.items()]
    graph = onnx.helper.make_graph(nodes, "resnet18", ends[0], ends[1], constants)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)


def crops(paths: list[Path]) -> Frames:
    """Three squares of each image: its middle, and two opposite corners at twice the scale."""
    squares = []
    for path in paths:
        image = Image.open(path).convert("RGB")
        large = ImageOps.fit(image, (2 * SIDE, 2 * SIDE))
        corners = [large.crop((at, at, at + SIDE, at + SIDE)) for at in (SIDE // 4, 3 * SIDE // 4)]
        squares += [np.asarray(own) for own in (ImageOps.fit(image, (SIDE, SIDE)), *corners)]
    scaled = (np.stack(squares) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"image": scaled.transpose(0, 3, 1, 2).astype(np.float32)}


def resnet_case(model: Path, folder: Path | None) -> Case:
    onnx.save(resnet18(), model)
    if folder:
        paths = sorted(folder.iterdir())
        if len(paths) < 2:
            sys.exit(f"{folder} needs at least two images")
        return Case(RESNET, crops(paths[::2]), crops(paths[1::2]), [])
    samples = Path(str(importlib.metadata.distribution("scikit-image").locate_file("skimage/data")))
    calibration, tested = (crops([samples / name for name in names]) for names in PHOTOGRAPHS)
    return Case(RESNET, calibration, tested, [])


def minilm_case(model: Path) -> Case:
    """Single sentences, and passages of up to the full length. None that calibrates is measured on."""
    shutil.copyfile(hf_hub_download(MINILM, "onnx/model.onnx"), model)
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json")).compile()
    sentences = Path(__file__).with_name("sentences.txt").read_text().splitlines()

    def frames(own: list[str]) -> Frames:
        passages = [" ".join(own[first:last]) for first, last in ((0, 2), (2, 5), (5, 10), (3, 12))]
        ids = np.zeros((8 + len(passages), TOKENS), np.int64)
        for row, text in zip(ids, own[-8:] + passages, strict=True):
            tokens = list(tokenizer.encode(text).ids)
            row[: len(tokens)] = tokens
        return {"input_ids": ids, "attention_mask": (ids != 0).astype(np.int64), "token_type_ids": 0 * ids}

    calibration, tested = frames(sentences[::2]), frames(sentences[1::2])
    return Case(MINILM, calibration, tested, [word for name in tested for word in ("--shape", f"{name}=1x{TOKENS}")])


def cosines(own: Any, wanted: Any, mask: Any) -> Any:
    """Between sentence embeddings, which are the means over the tokens that the mask keeps."""
    a, b = ((states * mask[..., None]).sum(1) for states in (own, wanted))
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def run(*words: object) -> tuple[float, float]:
    """Returns the seconds of processor time, and the megabytes."""
    child = subprocess.Popen([HWGEN, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"hwgen {words[0]} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def measure(name: str, folder: Path, images: Path | None, flags: list[str]) -> dict[str, str]:
    model, fit, test, outputs, design = (folder / own for own in ("m.onnx", "fit.npz", "x.npz", "y.npy", "design"))
    case = minilm_case(model) if name == "minilm" else resnet_case(model, images)
    np.savez(fit, **case.calibration)
    np.savez(test, **case.tested)
    session = onnxruntime.InferenceSession(model)
    frames = [dict(zip(case.tested, own, strict=True)) for own in zip(*case.tested.values(), strict=True)]
    wanted = np.concatenate([session.run(None, {key: own[key][None] for key in own})[0] for own in frames])
    seconds, megabytes = run("build", model, "--calibrate", fit, "-o", design, *ENGINE, *case.flags, *flags)
    run("sim", design, "--inputs", test, "--outputs", outputs)
    own = np.load(outputs)
    report = json.loads((design / "report.json").read_text())
    cells = {
        "Model": case.name,
        "Flags": " ".join(flags),
        "RMS error": f"{np.sqrt(np.mean((own - wanted) ** 2)) / wanted.std():.3f}",
        "Cycles per frame": f"{report['interval_cycles']:,}",
    }
    if name == "minilm":
        each = cosines(own, wanted, case.tested["attention_mask"])
        cells |= {"Mean cosine": f"{each.mean():.4f}", "Least": f"{each.min():.4f}"}
    else:
        last = [layer for layer in report["layers"] if layer["kind"] == "dense" and layer["array_use"] > 0][-1]
        cells["Read by the last layer"] = f"{last['bytes_read']:,} B"
    return cells | {"Build, processor time": f"{seconds:.0f} s", "Its memory": f"{megabytes:,.0f} MB"}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("model", choices=["resnet18", "minilm"])
    parser.add_argument(
        "--images", type=Path, help="photographs, in place of scikit-image's; every other one calibrates"
    )
    parser.add_argument("--keep", type=Path, help="a folder for the model, the frames and the design")
    own, flags = sys.argv[1:], []
    if "--" in own:
        own, flags = own[: own.index("--")], own[own.index("--") + 1 :]
    given = parser.parse_args(own)
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        cells = measure(given.model, folder, given.images, flags)
    for row in (cells, ["---"] * len(cells), cells.values()):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
