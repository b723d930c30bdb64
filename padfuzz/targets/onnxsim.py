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
    folding = ", skip_constant_folding=True" * (_FOLDING in passes)
    return f"onnxsim.simplify(model, skipped_optimizers={[p for p in passes if p != _FOLDING]!r}{folding})[0]"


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


class Adapter(BaseAdapter):
    def __init__(self) -> None:
        import onnx
        import onnxsim

        # It imports this late. A broken copy must stop the worker here, not fail every case.
        with contextlib.suppress(ModuleNotFoundError):
            import onnxruntime  # noqa: F401

        self.onnx, self.simplify = onnx, onnxsim.simplify
        self.version = onnxsim.__version__.removeprefix("v")
        self.max_opset, self.max_ir = onnx.defs.onnx_opset_version(), onnx.IR_VERSION
        if listing := getattr(getattr(onnxsim, "onnxsim_cpp2py_export", None), "_list_optimizers", None):
            self.passes = (_FOLDING, *listing())

    def optimize(self, model: bytes, passes: list[str] | None) -> bytes:
        options = {}
        if passes is not None and self.passes:
            options = {
                "skip_constant_folding": _FOLDING not in passes,
                "perform_optimization": any(name != _FOLDING for name in passes),
                "skipped_optimizers": [name for name in self.passes[1:] if name not in passes],
            }
        return self.simplify(self.onnx.load_model_from_string(model), **options)[0].SerializeToString()
