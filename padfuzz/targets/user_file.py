"""A user's own target: a Python file that defines `run(model, inputs)` or `optimize(model)`."""

from __future__ import annotations

import hashlib
import sys
import types
from pathlib import Path
from typing import TYPE_CHECKING

from .base import Info, Role
from .onnx_package import OnnxAdapter

if TYPE_CHECKING:
    import numpy as np

INFO = Info("file", Role.RUNTIME)


class Adapter(OnnxAdapter):
    def __init__(self, path: str) -> None:
        super().__init__()
        source = Path(path).read_bytes()
        sys.path.insert(0, str(Path(path).parent))
        module = sys.modules["padfuzz_user_target"] = types.ModuleType("padfuzz_user_target")
        module.__file__ = path
        exec(compile(source, path, "exec"), vars(module))
        defined = [name for name in ("run", "optimize") if callable(getattr(module, name, None))]
        if len(defined) != 1:
            raise TypeError("the file must define exactly one of run(model, inputs) and optimize(model)")
        self.function = getattr(module, defined[0])
        self.role = "runtime" if defined == ["run"] else "optimizer"
        self.version = getattr(module, "VERSION", None) or f"sha-{hashlib.sha256(source).hexdigest()[:8]}"
        self.max_opset = getattr(module, "MAX_OPSET", self.max_opset)

    def run(self, model: bytes, inputs: dict[str, np.ndarray], passes: list[str] | None) -> list[np.ndarray]:
        outputs = self.function(self.load(model), inputs)
        if not isinstance(outputs, (list, tuple)):
            raise TypeError(f"run() must return a list of arrays, not {type(outputs).__name__}")
        return list(outputs)

    def optimize(self, model: bytes, passes: list[str] | None) -> bytes:
        result = self.function(self.load(model))
        if not isinstance(result, self.onnx.ModelProto):
            raise TypeError(f"optimize() must return a ModelProto, not {type(result).__name__}")
        return result.SerializeToString()
