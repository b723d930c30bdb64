import json
from typing import NamedTuple

import numpy as np
import onnx
import pytest

from padfuzz.cli import main


class Audit(NamedTuple):
    status: int
    report: dict
    err: str

    @property
    def places(self):
        return [(row["evidence"], row["places"]) for row in self.report["affected"]]


@pytest.fixture
def audit(tmp_path, monkeypatch, capsys):
    """Runs `padfuzz audit --json` in this process, which saves a second of imports each time."""
    monkeypatch.chdir(tmp_path)

    def run(line, command="audit"):
        with pytest.raises(SystemExit) as stop:
            main([command, *line.split(), "--json"])
        out, err = capsys.readouterr()
        assert "Traceback" not in err, err
        return Audit(stop.value.code, json.loads(out), err)

    return run


@pytest.fixture
def write(tmp_path):
    """Saves `m.onnx`, whose nodes are named after their outputs, and its input `x` if that is given."""

    def save(graph, x=None, opset=17, imports="", **weights):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}{imports}]> {graph}')
        for node in model.graph.node:
            node.name = node.output[0].upper()
        model.graph.initializer.extend(onnx.numpy_helper.from_array(w, name) for name, w in weights.items())
        onnx.save(model, tmp_path / "m.onnx")
        if x is not None:
            np.save(tmp_path / "x.npy", x)
        return model

    return save


@pytest.fixture
def swapping(tmp_path):
    """Writes `swap.py`: an optimizer that runs this line on each node."""

    def save(line):
        body = f"    for node in model.graph.node:\n        {line}\n    return model\n"
        (tmp_path / "swap.py").write_text(f"def optimize(model):\n{body}")

    return save


_WRAPPER = """
import numpy as np, onnx, onnxruntime, os, time

def run(model, inputs):
    def weights(node, new=None):
        tensor = next((t for t in model.graph.initializer if t.name == node.input[1]), None)
        if tensor is None:
            raise NotImplementedError("weights that are a graph input")
        old = onnx.numpy_helper.to_array(tensor)
        if new is not None:
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.array(new, old.dtype), tensor.name))
        return old

    ops = [node.op_type for node in model.graph.node]
    for node in model.graph.node:
        name = node.op_type
        {before}
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    except Exception:
        raise NotImplementedError("onnxruntime declines it")
    y = outputs[0]
    {after}
    return outputs
"""


@pytest.fixture
def wrapping(tmp_path):
    """Writes `wrap.py`: plain onnxruntime, with a line run on each node before, and one on its output `y`."""

    def save(before="pass", after="pass"):
        (tmp_path / "wrap.py").write_text(_WRAPPER.format(before=before, after=after))

    return save
