"""Python's values as the files that commands read. PyTorch, pandas and onnx are used only if the caller has them."""

import hashlib
import json
import os
import re
import sys
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import Error
from ._flags import Flag

Array = NDArray[Any]
PathLike = str | os.PathLike[str]

MODELS = {"model", "actor", "critic", "against", "teacher"}
# These take a pair of inputs and answers.
SAMPLES = {"calibrate", "data", "test"}


@dataclass(frozen=True)
class Carried:
    """A file or a folder in memory, for another machine."""

    name: str
    # By their paths, which start where `name` does.
    files: dict[str, bytes]

    @classmethod
    def of(cls, path: Path, is_model: bool = False) -> "Carried":
        path = Path(os.path.abspath(path))
        try:
            contents = {path: _native.self_contained(path)} if is_model else dict(_contents(path, set()))
        except OSError as error:
            cause = f"cannot read {error.filename}: {error.strerror}"
            raise Error("io", cause, "check the path and its permissions") from None
        root = os.path.commonpath([file.parent for file in [path, *contents]])
        files = {file.relative_to(root).as_posix(): contents[file] for file in sorted(contents)}
        return cls(path.relative_to(root).as_posix(), files)

    @cached_property
    def digest(self) -> str:
        each = [(name, hashlib.sha256(content).hexdigest()) for name, content in self.files.items()]
        return hashlib.sha256(json.dumps(each).encode()).hexdigest()

    def write(self, folder: Path) -> Path:
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder / self.name


def _contents(path: Path, seen: set[Path]) -> Iterator[tuple[Path, bytes]]:
    if path.is_dir():
        entries = list(path.iterdir())
        if not entries:
            # An empty folder still takes a class's number.
            yield path / ".keep", b""
        for entry in entries:
            yield from _contents(entry, seen)
    elif path not in seen:
        seen.add(path)
        yield path, (content := path.read_bytes())
        # A configuration may name a board's file, and that a part's.
        for name in re.findall(rb"""["']([^"'\n/][^"'\n]*\.toml)["']""", content) if is_toml(path) else []:
            if (other := Path(os.path.abspath(path.parent / os.fsdecode(name)))).is_file():
                yield from _contents(other, seen)


def is_toml(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and str(value).lower().endswith(".toml")


def is_instance(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def to_array(value: Any, keyword: str) -> Array:
    if is_instance(value, "torch", "Tensor"):
        value = value.detach().cpu()
        # NumPy has no bfloat16.
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    try:
        array = np.asarray(value)
    except ValueError:
        raise Error("bad-data", f"the frames of {keyword}= differ in shape", "give frames of one shape") from None
    if array.dtype.kind not in "biufc":
        cause = f"{keyword}= is a {type(value).__name__} that makes no array of numbers"
        raise Error("bad-data", cause, "give an array with frames on axis 0, a dict of them by tensor name, or a path")
    return array


def to_file(flag: Flag, value: Any, folder: Path) -> Path:
    """A path stays as it is. Anything else is written into the folder."""
    if isinstance(value, str | os.PathLike):
        return Path(value).expanduser()
    if isinstance(value, Carried):
        return value.write(folder / flag.keyword)
    stem = folder / flag.keyword
    if flag.keyword in MODELS:
        return _write_model(value, stem.with_suffix(".onnx"))
    if "TOML" in flag.help and isinstance(value, Mapping):
        value = {key: os.path.abspath(own) if is_toml(own) else own for key, own in value.items()}
        text = json.dumps(value, default=lambda own: own.tolist() if hasattr(own, "tolist") else str(own))
        stem.with_suffix(".toml").write_text(_native.to_toml(text), "utf-8")
        return stem.with_suffix(".toml")
    if flag.value != "FILE":
        raise Error("bad-setting", f"{flag.keyword}= is a {type(value).__name__}", "give a folder's path")
    if flag.keyword in SAMPLES and isinstance(value, tuple) and len(value) == 2:
        value = _samples(*value, flag.keyword)
    return _write_data(value, stem)


def _write_model(model: Any, path: Path) -> Path:
    if not isinstance(model, bytes) and not is_instance(model, "onnx", "ModelProto"):
        cure = "give a path, an onnx.ModelProto, a torch.nn.Module, or the bytes of an ONNX or TensorFlow Lite file"
        raise Error("invalid-model", f"{path.stem}= is a {type(model).__name__}", cure)
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return path


def _has_header(value: Any) -> bool:
    """Names that are numbers would be read as a frame."""
    return is_instance(value, "pandas", "DataFrame") and any(any(map(str.isalpha, str(name))) for name in value)


def _samples(inputs: Any, answers: Any, keyword: str) -> Any:
    named = dict(inputs) if isinstance(inputs, Mapping) else {"inputs": inputs}
    if isinstance(answers, Mapping):
        return {**named, **answers}
    answers = to_array(answers, keyword)
    key = "targets" if answers.dtype.kind == "f" else "labels"
    if _has_header(inputs) and answers.shape == (len(inputs),):
        return inputs.assign(**{key: answers})
    return {**named, key: answers}


def _write_data(value: Any, stem: Path) -> Path:
    if _has_header(value):
        path = stem.with_suffix(".csv")
        value.astype(dict.fromkeys(value.select_dtypes(bool), int)).to_csv(path, index=False)
    elif isinstance(value, Mapping):
        path = stem.with_suffix(".npz")
        # numpy.savez would take some tensors' names for its own keywords.
        with zipfile.ZipFile(path, "w") as archive:
            for name, tensor in value.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.save(file, to_array(tensor, stem.name))
    else:
        path = stem.with_suffix(".npy")
        np.save(path, to_array(value, stem.name))
    return path


def read_arrays(path: Path) -> dict[str, Array]:
    with np.load(path) as archive:
        return dict(archive)
