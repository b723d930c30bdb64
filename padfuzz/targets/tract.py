"""tract, with its optimizer on, as it is deployed."""

from __future__ import annotations

import textwrap

import numpy as np

from .base import BaseAdapter, Export, Info, Role
from .model_file import ParsedGraph, on_disk, refuse_overrides, without_symbols

REFUSALS = (
    (r"Unimplemented\((\w+)\)", r"no such op: \1"),
    (r"Unsupported mode|attribute 'mode': unexpected value: \"wrap\"", "no such Pad mode"),
    (
        r"Expect padding to be constant|(Axes|Pad constant input) must be (a )?constant",
        "Pad with operands that are graph inputs",
    ),
    (r"attribute 'pads': expected list of non-negative ints", "negative pads before opset 11"),
    (r"(?s)Reshape.*Wrong input number", "Reshape before opset 5"),
    (
        r"Invalid axis geometry for SAME padding",
        "ConvTranspose with SAME and a kernel no wider than the stride",
    ),
    (r"StridedSlice is typable only if \w+ is a const", "Slice with axes or steps that are graph inputs"),
    (r"does not support F(16|64)", "no kernel for this type"),
    (r"expected axes as a constant", "a reduction whose axes are a graph input"),
    (r"Need axes to be a constant", "Squeeze or Unsqueeze with axes that are a graph input"),
    (r"shape input is variable", "a shape that is a graph input"),
    (r"Params are not const|(scale|zero_point) must be a const", "parameters that are graph inputs"),
)


def _is_symbolic(model: bytes) -> bool:
    """Whether an input has an open size, or any value a symbol, which tract never equates with a number."""
    return (
        not all(value.is_static for value in ParsedGraph(model).inputs()) or without_symbols(model) != model
    )


def _fact_of(x: np.ndarray) -> str:
    """An array's shape and type as tract spells them, as in "1,3,f32"."""
    element_type = "bool" if x.dtype == bool else f"{x.dtype.kind}{8 * x.itemsize}"
    return ",".join([*map(str, x.shape), element_type])


def _export_facts(model: bytes, passes: list[str]) -> dict[str, object]:
    """The values for the export's template. Its `MODEL` has no symbols, as the adapter's has none."""
    rows = textwrap.wrap(without_symbols(model).hex(), 96)
    return {"is_symbolic": _is_symbolic(model), "model_hex": rows, "fact_of": _fact_of}


EXPORT = Export(
    """
def attempt():
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.onnx")
        with open(path, "wb") as file:
            file.write(MODEL)
        reader = tract.onnx()
        model = reader.load(path) if hasattr(reader, "load") else reader.model_for_path(path)
{% if is_symbolic %}
{% for x in inputs.values() %}
    model.set_input_fact({{ loop.index0 }}, "{{ fact_of(x) }}")
{% endfor %}
    for i in range(model.output_count()):
        model.set_output_fact(i, None)
{% endif %}
    typed = model.into_model() if hasattr(model, "into_model") else model.into_optimized()
    return [y.to_numpy() for y in typed.into_runnable().run(list(INPUTS.values()))]
""",
    ("tempfile", "tract"),
    has_onnx=False,
    facts=_export_facts,
)
INFO = Info("tract", Role.RUNTIME, EXPORT, "tract", refusals=REFUSALS, fixes_sizes=True)


class TractAdapter(BaseAdapter):
    """Loads, optimizes and runs a model with tract. It handles the APIs of old and new releases."""

    def __init__(self) -> None:
        import tract

        self.onnx = tract.onnx()
        self.tensor = getattr(tract, "Tensor", None) or tract.Value
        self.version = tract.version()

    def _check(self, graph: ParsedGraph, inputs: dict[str, np.ndarray]) -> None:
        """Raises NotImplementedError if this release's Python bindings cannot carry the case's arrays.

        Those of older releases return every type as float32, and take no scalar.
        """
        for value in graph.outputs():
            if self.tensor.from_numpy(np.zeros(1, value.dtype)).to_numpy().dtype != value.dtype:
                raise NotImplementedError(f"this release's bindings cannot return {value.dtype}")
        scalars = [x for x in inputs.values() if x.ndim == 0]
        if scalars and self.tensor.from_numpy(scalars[0]).to_numpy().ndim:
            raise NotImplementedError("this release's bindings cannot take a scalar")

    def run(self, model: bytes, inputs: dict[str, np.ndarray], passes: list[str] | None) -> list[np.ndarray]:
        graph = ParsedGraph(model)
        self._check(graph, inputs)
        load = getattr(self.onnx, "load", None) or self.onnx.model_for_path
        is_symbolic = _is_symbolic(model)
        with on_disk(without_symbols(model) if is_symbolic else model) as path:
            loaded = load(path)
        if loaded.input_count() < len(inputs):
            refuse_overrides(model, inputs, "tract")
        if is_symbolic:  # tract is told the inputs' actual sizes.
            for i, x in enumerate(inputs.values()):
                loaded.set_input_fact(i, _fact_of(x))
            # An exporter may have declared an output at the sizes of its own example.
            for i in range(loaded.output_count()):
                loaded.set_output_fact(i, None)
        typed = loaded.into_model() if hasattr(loaded, "into_model") else loaded.into_optimized()
        return [y.to_numpy() for y in typed.into_runnable().run(list(inputs.values()))]


Adapter = TractAdapter
