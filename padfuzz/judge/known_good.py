"""Cases that no reading of the spec gets wrong. A working target passes one, whatever ops it lacks."""

from padfuzz.model.plan import Plan, Step, Tensor

_WINDOW = {"kernel_shape": (1, 1), "strides": (1, 1), "pads": (0, 0, 0, 0)}
_WEIGHTS = Tensor((1, 1, 1, 1), "float32", "weights")
_STEPS = (
    *(Step(op, ("x",), ("y",), _WINDOW) for op in ("MaxPool", "AveragePool", "LpPool")),
    *(Step(op, ("x", _WEIGHTS), ("y",), _WINDOW) for op in ("Conv", "ConvTranspose")),
    Step("Pad", ("x",), ("y",), {"pads": (0,) * 8}),
    Step("Reshape", ("x",), ("y",), {"shape": (1, 4)}),
)
_X = {"x": Tensor((1, 1, 2, 2), "float32")}
KNOWN_GOOD = [Plan(opset, _X, (step,), ("y",), declared=True) for opset in (13, 19, 10) for step in _STEPS]
