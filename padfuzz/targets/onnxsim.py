"""onnx-simplifier: constant folding and its own copy of the onnxoptimizer passes, to a fixed point."""

from __future__ import annotations

import contextlib

from .base import BaseAdapter, Export, Info, Role

EXPORT = Export(
    """
def attempt():
    return onnxsim.simplify(make_model())[0]
""",
    ("onnxsim",),
)
_FOLDING = "constant_folding"


def _turn_off(passes: list[str]) -> str:
    """A line of Python that runs the default passes except these."""
    options = f"skipped_optimizers={[name for name in passes if name != _FOLDING]!r}"
    if _FOLDING in passes:
        options += ", skip_constant_folding=True"
    return f"onnxsim.simplify(model, {options})[0]"


# It folds constants with onnxruntime where that is installed.
INFO = Info(
    "onnxsim",
    Role.OPTIMIZER,
    EXPORT,
    "onnxsim",
    extras=("onnx", "onnxruntime"),
    built_on="onnxoptimizer",
    turn_off=_turn_off,
)


class OnnxSimAdapter(BaseAdapter):
    """Optimizes a model with `onnxsim.simplify`."""

    def __init__(self) -> None:
        import onnx
        import onnxsim

        # onnxsim imports this late. A broken copy must stop the worker here, not fail every case.
        with contextlib.suppress(ModuleNotFoundError):
            import onnxruntime  # noqa: F401

        self.onnx = onnx
        self.simplify = onnxsim.simplify
        self.version = onnxsim.__version__.removeprefix("v")
        self.max_opset = onnx.defs.onnx_opset_version()
        self.max_ir = onnx.IR_VERSION
        # Not every release can list its passes.
        extension = getattr(onnxsim, "onnxsim_cpp2py_export", None)
        if list_optimizers := getattr(extension, "_list_optimizers", None):
            self.passes = (_FOLDING, *list_optimizers())

    def optimize(self, model: bytes, passes: list[str] | None) -> bytes:
        options = {}
        if passes is not None and self.passes:
            options = {
                "skip_constant_folding": _FOLDING not in passes,
                "perform_optimization": any(name != _FOLDING for name in passes),
                "skipped_optimizers": [name for name in self.passes[1:] if name not in passes],
            }
        return self.simplify(self.onnx.load_model_from_string(model), **options)[0].SerializeToString()


Adapter = OnnxSimAdapter
