"""ROOT's SOFIE: its model builder generates C++, which cling compiles and runs."""

from __future__ import annotations

import collections
import itertools
import math
import os
import re
import sys
from typing import Any

import numpy as np

from .base import BaseAdapter, Export, Info, Role
from .model_file import ParsedGraph, ParsedNode, refuse_overrides
from .native_log import native_log
from .sofie_builder import LAUNCHER, OPS, SOURCE

REFUSALS = (
    (r"BatchNormalization Op input tensor .* has wrong shape", "BatchNormalization at this rank"),
    (r"Pad Op supports now only", "Pad takes only constant mode and constant operands"),
    (r"ConvTranspose with .* not (yet )?supported", "ConvTranspose with SAME or output_shape"),
    (r"3D Conv Transpose not yet supported", "3-D ConvTranspose"),
    (r"tensors with dimension \d+ are not yet supported", "pools of more than three dimensions"),
)


def _aliases() -> dict[str, str]:
    """A mapping that gives each tensor name a numbered alias when it is first asked for.

    SOFIE strips names down to C++ identifiers, so the model's own names could collide or become empty.
    """
    alias: dict[str, str] = collections.defaultdict(lambda: f"t{len(alias)}", {"": ""})
    return alias


def _export_facts(model: bytes, passes: list[str]) -> dict[str, Any]:
    """The values that the export's template needs in order to build this model."""
    graph = ParsedGraph(model)
    required = [value for value in graph.inputs() if value.name not in graph.initializers()]
    arguments = ", ".join(f"x[{i}].data()" for i in range(len(required)))
    return {
        "source": SOURCE.replace("padfuzz", "harness"),
        "launcher": LAUNCHER.replace("padfuzz", "harness").format(name="model", arguments=arguments),
        "alias": _aliases(),
        "nodes": graph.nodes(),
        "initializers": graph.initializers(),
        "model_hex": [],
        "own_process": True,  # ROOT compiles the harness only once in a process.
    }


EXPORT = Export(
    '''
# Drives SOFIE's model builder as its ONNX parser would, since many builds of ROOT have no parser.
HARNESS = r"""{{ source }}"""
LAUNCHER = """{{ launcher }}"""
if min(ROOT.gSystem.Load("libROOTTMVASofie"), ROOT.gSystem.Load("libblas")) < 0:
    raise ImportError("This ROOT has no SOFIE, or no BLAS.")


def attempt():
    assert ROOT.gInterpreter.Declare(HARNESS), "the harness does not compile"
    ROOT.gSystem.ResetSignals()
    builder = ROOT.harness.Builder("model")
{% for key in inputs %}
    x = INPUTS[{{ key | python }}]
    builder.input("{{ alias[key] }}", x.shape or (1,), x.ctypes.data)
{% endfor %}
{% for key, x in initializers.items() %}
    x = {{ x | python | indent(8) }}
    builder.constant(x.dtype.name, "{{ alias[key] }}", x.shape, x.ctypes.data, False)
{% endfor %}
{% for node in nodes %}
{% if node.op == "Constant" %}
    x = {{ node.attributes["value"] | python | indent(8) }}
    builder.constant(x.dtype.name, "{{ alias[node.outputs[0]] }}", x.shape, x.ctypes.data, True)
{% else %}
{% for key, value in node.attributes.items() if value is not float %}
{% if value is string %}
    builder.set_word({{ key | python }}, {{ value | python }})
{% else %}
    builder.set_numbers({{ key | python }}, {{ ([value] if value is integer else value) | python }})
{% endif %}
{% endfor %}
    operands = [{% for key in node.inputs %}"{{ alias[key] }}"{{ ", " if not loop.last }}{% endfor %}]
    builder.node({{ node.op | python }}, operands, "{{ alias[node.outputs[0]] }}")
{% endif %}
{% endfor %}
    names = [{% for key in outputs %}"{{ alias[key] }}"{{ ", " if not loop.last }}{% endfor %}]
    code, stderr = str(builder.generate(names)) + LAUNCHER, os.dup(2)
    with tempfile.TemporaryFile("w+") as log:
        os.dup2(log.fileno(), 2)
        compiled = ROOT.gInterpreter.Declare(code)
        os.dup2(stderr, 2)
        log.seek(0)
        if not compiled:
            raise RuntimeError("the C++ does not compile: " + log.read().partition("error: ")[2])
    results = builder.infer()
    flat = [np.array(list(results[i]), "float32") for i in range(len(names))]
    shapes = [list(builder.shape(name)) for name in names]
    return [y.reshape(shape) if y.size == np.prod(shape) else y for y, shape in zip(flat, shapes)]
''',
    ("tempfile", "ROOT"),
    'os.environ["PATH"] = os.path.join(sys.prefix, "bin") + os.pathsep + os.environ.get("PATH", "")',
    has_onnx=False,
    facts=_export_facts,
    wraps_errors=True,
)
INFO = Info(
    "sofie",
    Role.RUNTIME,
    EXPORT,
    "root_base",
    source="conda-forge",
    refusals=REFUSALS,
    unlike_default="through its model builder, without its ONNX parser",
    fixes_sizes=True,
    slow=True,
    timeout=10.0,
    fork_per_case=True,
)


def _check(
    nodes: list[ParsedNode], inputs: dict[str, np.ndarray], initializers: dict[str, np.ndarray]
) -> None:
    """Raises NotImplementedError for what SOFIE's parser refuses, or `sofie_builder.py` does not cover."""
    constants = dict(initializers)
    for node in nodes:
        if node.op not in OPS:
            raise NotImplementedError(f"the op {node.op} is not passed to SOFIE")
        if any(node.outputs[1:]):
            raise NotImplementedError(f"SOFIE's {node.op} has only one output")
        if node.attributes.get("training_mode"):
            raise NotImplementedError("only BatchNormalization for inference is passed to SOFIE")
        if node.op == "AveragePool" and max(node.attributes.get("dilations", [1])) > 1:
            raise NotImplementedError("SOFIE's parser warns that it does not apply AveragePool's dilations")
        if node.op == "Pad" and len(node.inputs) < 2:
            raise NotImplementedError("SOFIE's parser does not read Pad before opset 11")
        if not math.isclose(node.attributes.get("epsilon", 1e-5), 1e-5, rel_tol=1e-6):
            raise NotImplementedError("only the default epsilon is passed to SOFIE")
        if node.op == "Constant":
            if "value" not in node.attributes:
                raise NotImplementedError("only a Constant that holds a tensor is passed to SOFIE")
            constants[node.outputs[0]] = node.attributes["value"]
        elif node.inputs[0] in constants and constants[node.inputs[0]].dtype != "float32":
            raise NotImplementedError("SOFIE computes these ops only in float32")
    if any(x.dtype != "float32" for x in inputs.values()):
        raise NotImplementedError("only float32 inputs are passed to SOFIE")
    if any(x.dtype.name not in ("float32", "int32", "int64") for x in constants.values()):
        raise NotImplementedError("only float32, int32 and int64 constants are passed to SOFIE")


class SofieAdapter(BaseAdapter):
    """Hands a model's nodes to SOFIE's model builder, then compiles and runs the C++ that it generates."""

    def __init__(self) -> None:
        # cling asks the environment's own compiler where the standard headers are.
        os.environ["PATH"] = os.pathsep.join([os.path.join(sys.prefix, "bin"), os.environ.get("PATH", "")])
        import ROOT

        self.root = ROOT
        self.version = ROOT.gROOT.GetVersion().replace("/", ".")
        for library in ("libROOTTMVASofie", "libblas"):
            if ROOT.gSystem.Load(library) < 0:
                raise RuntimeError(f"ROOT cannot load {library}")
        self._compile(SOURCE)
        self._numbers = itertools.count()
        self._warm_up()
        # Otherwise ROOT catches a crash and spends seconds on a stack trace.
        ROOT.gSystem.ResetSignals()

    def _warm_up(self) -> None:
        """Runs a small model, so that cling compiles the shared code once and not in each case's fork."""
        x = np.ones((1, 1, 2, 2), "float32")
        nodes = [ParsedNode("Conv", ["x", "w"], ["y"], {"auto_pad": "NOTSET", "pads": [0, 0, 0, 0]})]
        self._evaluate(nodes, {"x": x}, {"w": x}, ["y"])

    def _compile(self, code: str) -> None:
        """Hands C++ to cling, and raises with the compiler's first error if it fails."""
        with native_log() as printed:
            if not self.root.gInterpreter.Declare(code):
                first = re.search(r"error: (.*)", printed())
                raise RuntimeError(f"the C++ does not compile: {first[1] if first else 'no reason given'}")

    def run(self, model: bytes, inputs: dict[str, np.ndarray], passes: list[str] | None) -> list[np.ndarray]:
        graph = ParsedGraph(model)
        nodes = graph.nodes()
        initializers = graph.initializers()
        refuse_overrides(model, inputs, "SOFIE")
        # Symbolic sizes reach the builder as numbers, and the code for a literal size of 0 does not compile.
        if any(not v.is_static and v.name in inputs and inputs[v.name].size == 0 for v in graph.inputs()):
            raise NotImplementedError("an empty input with symbolic sizes is not passed to SOFIE")
        _check(nodes, inputs, initializers)
        return self._evaluate(nodes, inputs, initializers, [value.name for value in graph.outputs()])

    def _evaluate(
        self,
        nodes: list[ParsedNode],
        inputs: dict[str, np.ndarray],
        initializers: dict[str, np.ndarray],
        outputs: list[str],
    ) -> list[np.ndarray]:
        """Builds a model in SOFIE, compiles the generated code, and returns the outputs."""
        alias = _aliases()
        title = f"model{next(self._numbers)}"
        builder = self.root.padfuzz.Builder(title)
        for name, x in inputs.items():
            builder.input(alias[name], x.shape or (1,), x.ctypes.data)
        for name, x in initializers.items():
            builder.constant(x.dtype.name, alias[name], x.shape, x.ctypes.data, False)
        for node in nodes:
            _add(builder, node, [alias[name] for name in node.inputs], alias[node.outputs[0]])
        try:
            code = str(builder.generate([alias[name] for name in outputs]))
        except self.root.std.exception as error:
            # Python would print the signature of padfuzz's own function before SOFIE's message.
            raise RuntimeError(error.what()) from None
        arguments = ", ".join(f"x[{i}].data()" for i in range(len(inputs)))
        self._compile(code + LAUNCHER.format(name=title, arguments=arguments))
        results = builder.infer()
        arrays = []
        for i, name in enumerate(outputs):
            flat = np.array(list(results[i]), "float32")
            shape = list(builder.shape(alias[name]))
            # An output that does not fill its shape stays flat, and is then judged as a wrong shape.
            arrays.append(flat.reshape(shape) if flat.size == math.prod(shape) else flat)
        return arrays


def _add(builder: Any, node: ParsedNode, inputs: list[str], output: str) -> None:
    """Adds one node to the builder. Float attributes are left out, since it uses only their defaults."""
    if node.op == "Constant":
        x = node.attributes["value"]
        builder.constant(x.dtype.name, output, x.shape, x.ctypes.data, True)
        return
    for key, value in node.attributes.items():
        if isinstance(value, str):
            builder.set_word(key, value)
        elif not isinstance(value, float):
            builder.set_numbers(key, value if isinstance(value, list) else [value])
    builder.node(node.op, inputs, output)


Adapter = SofieAdapter
