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
