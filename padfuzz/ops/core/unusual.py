"""The forms that exporters do not write. A fault or a gap that needs one of them matters less."""

from padfuzz.model.opsets import CHECKED_OPSET

USUAL_OPSETS = range(7, 26)
"""PyTorch's exporter and onnxruntime's guarantee both start at 7. Exporters lag some opsets behind onnx."""
UNUSUAL: dict[str, frozenset[str]] = {
    "opset": frozenset(str(opset) for opset in range(1, CHECKED_OPSET + 1) if opset not in USUAL_OPSETS),
    "dtype": frozenset({"float64"}),
    "data": frozenset({"empty", "nonfinite"}),
    "constants": frozenset({"input"}),
    "empty": frozenset({"yes"}),
    "empty_result": frozenset({"yes"}),
    "lowest_input": frozenset({"yes"}),
}
"""`Feature.unusual` for the features that any step has, by id."""
