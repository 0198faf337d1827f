"""Writes the ONNX standard's node cases for some operators: a folder each, with model.onnx and numbered tensors.

Usage: write_onnx_cases.py FOLDER OPERATOR...
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

warnings.simplefilter("ignore")
folder, operators = Path(sys.argv[1]), set(sys.argv[2:])
for case in collect_testcases():
    graph = case.model.graph
    takes_tensors = all(port.type.HasField("tensor_type") for port in [*graph.input, *graph.output])
    if len(graph.node) == 1 and graph.node[0].op_type in operators and "_expanded" not in case.name and takes_tensors:
        (folder / case.name).mkdir()
        (folder / case.name / "model.onnx").write_bytes(case.model.SerializeToString())
        for side, arrays in zip(("input", "output"), case.data_sets[0], strict=True):
            for index, array in enumerate(arrays):
                tensor = array if isinstance(array, TensorProto) else numpy_helper.from_array(np.asarray(array))
                (folder / case.name / f"{side}{index}.pb").write_bytes(tensor.SerializeToString())
