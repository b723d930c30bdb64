import json
import os
import runpy
import subprocess
import sys
import textwrap
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from planted import FAULTS, write_target

from padfuzz.environments.spec import parse
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
BENCHMARKS = Path(__file__).parent.parent / "benchmarks"
HIDDEN_OPS = Path(__file__).with_name("hidden_ops.py")


def pytest_configure(config):
    config.addinivalue_line("markers", "lacking(*ops): the interpreter lacks these ops during the test")


@pytest.fixture(scope="session")
def hidden():
    """A context manager within which the interpreter lacks some ops."""
    return runpy.run_path(str(HIDDEN_OPS))["hidden"]


@pytest.fixture(autouse=True)
def lacking(request):
    """Hides the ops that the test's `lacking` markers name, and gives their names."""
    names = [name for marker in request.node.iter_markers("lacking") for name in marker.args]
    with request.getfixturevalue("hidden")(names) if names else nullcontext():
        yield names


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def findings(self):
        return self.json["findings"]


@pytest.fixture
def command(tmp_path, lacking):
    """Runs padfuzz as a user would, in the test's own folder."""
    program = [str(HIDDEN_OPS), ",".join(lacking)] if lacking else ["-m", "padfuzz"]

    def run(line, *more, cwd=tmp_path, **options):
        arguments = [sys.executable, *program, *line.split(), *map(str, more)]
        done = subprocess.run(arguments, cwd=cwd, capture_output=True, text=True, timeout=600, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return Result(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def with_faults(tmp_path):
    """Writes `target.py`: a correct runtime or optimizer with these planted faults."""

    def write(*names, role="runtime"):
        return write_target(tmp_path / "target.py", FAULTS[names[0]].role if names else role, names)

    return write


@pytest.fixture
def with_body(tmp_path):
    """Writes `target.py`: a runtime that runs this code and then, unless it returns, answers rightly."""

    def write(body, setup=""):
        head = f"import os, sys, time\nsys.path.insert(0, {str(BENCHMARKS)!r})\nfrom planted import plant\n"
        ops = "    ops = [node.op_type for node in model.graph.node]\n"
        lines = textwrap.indent(textwrap.dedent(body), "    ")
        source = f"{head}right = plant('runtime', [])\n{setup}\ndef run(model, inputs):\n{ops}{lines}\n"
        (tmp_path / "target.py").write_text(source + "    return right(model, inputs)\n")
        return tmp_path / "target.py"

    return write


@pytest.fixture
def started():
    """Starts targets, and closes them after the test."""
    targets = []

    def start(spec, timeout=None):
        targets.append(Target(parse(str(spec)), timeout))
        return targets[-1].start()

    yield start
    for target in targets:
        target.close()


@pytest.fixture
def trial_of():
    """A trial from a graph in ONNX text and the values of its input `x`."""

    def make(graph, x, opset=19, strict=False):
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> {graph}')
        return Trial.of(model, {"x": np.array(x, np.float32)}, strict=strict)

    return make
