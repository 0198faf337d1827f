"""A design, and the commands that take one."""

import html
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from . import _native
from ._call import Call, run
from ._errors import Error
from ._files import Carried, PathLike, read_arrays
from ._flags import takes_flags_of
from ._results import Result, Simulation, Trace, Trained
from ._torch import exported, with_teacher


class Design:
    """Hardware for one model, from `build`, `ddpg`, `optimizer` or `open`. A notebook shows its report.

    Attributes:
        report: `report.json`, as a dict.
        folder: Its design folder, with the Verilog in `rtl/`. Unless it was opened, or built with `output=`, the
            folder is temporary and goes when this object does: `save` keeps it.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.report: dict[str, Any] = json.loads(_native.report(self.folder))
        self._summary: str | None = None
        self._seal = self._current_seal()

    @classmethod
    def _built(cls, command: str, keywords: Mapping[str, Any]) -> "Design":
        with Call(command) as call:
            folder = call.output(keywords.get("output"), "design")
            text = call.run({**keywords, "output": folder}, Result).text
            design = cls._adopted(folder) if keywords.get("output") is None else cls(folder)
        design._summary = "\n".join(line for line in text.splitlines() if not line.startswith("Wrote "))
        return design

    @classmethod
    def _adopted(cls, source: Path | Carried) -> "Design":
        """In a temporary folder of its own."""
        home = Path(tempfile.mkdtemp(prefix="hwgen-"))
        design = cls(source.write(home) if isinstance(source, Carried) else source.rename(home / source.name))
        weakref.finalize(design, _remove, home, os.getpid())
        return design

    def run(self, inputs: Any, **flags: Any) -> Any:
        """The design's outputs for these frames: an array, or for several outputs a dict of arrays by tensor name.

        `inputs` has frames on axis 0, in the model's own layout and units. It is an array, a dict of arrays by tensor
        name, a DataFrame, or the path of a data file. Each call starts from reset. The keywords are those of `sim`,
        such as `engine="verilator"`, or `port` for a board.
        """
        return self.sim(inputs, **flags).outputs

    @takes_flags_of("sim", but=["outputs"])
    def sim(self, inputs: Any, *, port: PathLike | None = None, **flags: Any) -> Simulation:
        """As `run`, but with the cycles and each stage's activity beside the `outputs`.

        With `port`, the frames go to the board at that serial port, and the figures are those of `hwgen run`.
        """
        if port is not None:
            return self._answers("run", {**flags, "inputs": inputs, "port": port})
        return self._answers("sim", {**flags, "inputs": inputs})

    def _answers(self, command: str, flags: Mapping[str, Any], into: str = "outputs") -> Simulation:
        with Call(command) as call:
            path = call.scratch / "outputs.npz"
            result = call.run(self._with(flags, **{into: path}), Simulation)
            arrays = read_arrays(path)
        result.outputs = arrays if len(arrays) > 1 else arrays.popitem()[1]
        return result

    @takes_flags_of("verify")
    def verify(self, inputs: Any = None, **flags: Any) -> Result:
        """Checks that the model, the reference, the cycle simulator and the Verilog agree. It needs Verilator.

        Without `inputs`, it takes seeded frames. A failed check raises nothing: it is logged as a warning, and the
        result's `passed` is false.
        """
        return run("verify", self._with(flags, inputs=inputs))

    @takes_flags_of("trace", but=["outputs"])
    def trace(self, inputs: Any, *, against: Any = None, example: Any = None, **flags: Any) -> Trace:
        """Each layer's values on these frames, beside the float model's, to find where accuracy is lost.

        If another tool quantized the model, give the float one as `against`, in any form that `build` takes.
        """
        with Call("trace") as call:
            path, model = call.scratch / "trace.npz", exported(against, example, {"inputs": inputs})
            result = call.run(self._with(flags, inputs=inputs, against=model, outputs=path), Result)
            result.text = call.reworded(result.text)
            return Trace(result, read_arrays(path))

    @takes_flags_of("train")
    def train(self, data: Any = None, **flags: Any) -> Trained:
        """Trains with a design from `build(train=...)` or `ddpg`. The design itself keeps its built weights.

        `data` and `test` are pairs of inputs and answers: integers are labels, and floats are targets. Several
        inputs or outputs are dicts by name. An agent takes `env`, which may be a Gymnasium environment or its id. That
        is stepped on the calling thread.
        """
        with Call("train") as call:
            export, plot = call.output(flags.get("export"), "trained.onnx"), call.output(flags.get("plot"), "plot.svg")
            flags = with_teacher({**flags, "data": data})
            result = call.run(self._with({**flags, "export": export, "plot": plot}), Trained, plot)
            result.model = export.read_bytes()
        return result

    @takes_flags_of("synth")
    def synth(self, **flags: Any) -> Result:
        """Runs Yosys, and compares the netlist's resources with the estimates."""
        return run("synth", self._with(flags))

    @takes_flags_of("bitstream")
    def bitstream(self, **flags: Any) -> Result:
        """Places and routes a design that was built with `board=`. The result's `file` is relative to `folder`."""
        return run("bitstream", self._with(flags))

    @takes_flags_of("flash")
    def flash(self, *arguments: str, **flags: Any) -> None:
        """Loads the bitstream into the board with openFPGALoader, which gets any `arguments` too."""
        run("flash", self._with(flags, more=arguments))

    @contextmanager
    def board(self) -> Iterator[str]:
        """Simulates the design's whole board in Verilator for as long as the context lasts, and gives its `port`."""
        with Call("board") as call, closing(call.lines()) as lines:
            call.start(self._with({}))
            port = next(lines, None)
            if port is None:
                raise call.failure or Error("tool-failed", "the board gave no port", "run `hwgen doctor`")
            lines.close()
            yield port

    @takes_flags_of("encode", but=["output"])
    def encode(self, inputs: Any, folder: PathLike, **flags: Any) -> None:
        """Quantizes and packs frames into a `.hex` file for each input port, for a testbench of your own."""
        run("encode", self._with(flags, inputs=inputs, output=folder))

    def decode(self, folder: PathLike) -> Any:
        """The outputs, as `run` gives them, from a `.hex` file for each output port."""
        return self._answers("decode", {"folder": folder}, into="output").outputs

    def save(self, folder: PathLike) -> None:
        """Writes the design folder there. It replaces an earlier design, and no other file."""
        try:
            _native.copy_design(self._own_folder(), Path(folder).expanduser())
        except Error as error:
            raise Error(error.code, error.cause, error.cure.replace(" with -o", "")) from None

    def _with(self, flags: Mapping[str, Any], **own: Any) -> dict[str, Any]:
        for name in flags.keys() & {"design", *own}:
            raise Error("bad-setting", f"{name}= has no use here", "leave it out: the call returns its results")
        return {**flags, **own, "design": self._own_folder()}

    def _current_seal(self) -> tuple[bytes, bytes]:
        checksums = self.folder / "checksums.sha256"
        return _native.report(self.folder), checksums.read_bytes() if checksums.is_file() else b""

    def _own_folder(self) -> Path:
        if self._current_seal() != self._seal:
            cause = f"{self.folder} holds another design than when this object was made"
            raise Error("not-a-design", cause, "open it again, or build each design into a folder of its own")
        return self.folder

    def __fspath__(self) -> str:
        return str(self.folder)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle carries the files, since the folder may be temporary or on another machine."""
        return self._adopted, (Carried.of(self._own_folder()),)

    def __repr__(self) -> str:
        figures = ", ".join(f"{key}={self.report[key]}" for key in ("latency_cycles", "interval_cycles", "multipliers"))
        return f"<hwgen.Design {self.report['top']}: {self.report['kind']}, {figures}>"

    def __str__(self) -> str:
        return self._summary or repr(self)

    def _repr_html_(self) -> str:
        # In a frame, the page's styles and the notebook's stay apart. Its links to sections would load the notebook.
        page = (self.folder / "report.html").read_text("utf-8").replace('href="#', 'href="about:srcdoc#')
        style = "width: 100%; height: 720px; border: 0; resize: vertical"
        return f'<iframe title="report" sandbox style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def _remove(folder: Path, owner: int) -> None:
    # A forked process has a copy of the object, and the folder is not its own.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
