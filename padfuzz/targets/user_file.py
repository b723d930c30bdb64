"""A user's own target: a Python file that defines `run(model, inputs)` or `optimize(model)`."""

from __future__ import annotations

import hashlib
import sys
import types
from pathlib import Path
from typing import TYPE_CHECKING

from .base import Export, Info, Role
from .onnx_package import OnnxAdapter

if TYPE_CHECKING:
    import numpy as np

EXPORT = Export(
    """
TARGET_FILE = os.environ.get("TARGET_FILE") or os.path.join(
    os.path.dirname(os.path.abspath(__file__)), os.path.basename({{ finding.target | python }})
)
if not os.path.isfile(TARGET_FILE):
    raise FileNotFoundError(f"There is no {TARGET_FILE}. Put the target there, or set TARGET_FILE.")
sys.path.insert(0, os.path.dirname(os.path.abspath(TARGET_FILE)))
spec = importlib.util.spec_from_file_location("target_under_test", TARGET_FILE)
target = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(target)
{% if role == "either" %}
function = getattr(target, "run", None) or target.optimize
{% else %}
function = target.{{ "run" if role == "runtime" else "optimize" }}
{% endif %}


def attempt():
{% if role == "either" %}
    return function(make_model(), INPUTS) if hasattr(target, "run") else function(make_model())
{% else %}
    return function(make_model(){{ ", INPUTS" if role == "runtime" }})
{% endif %}
""",
    ("importlib.util",),
    facts=lambda *_: {"advice": "Put the target's file beside this one, or set TARGET_FILE to its path."},
)
INFO = Info("file", Role.RUNTIME, EXPORT)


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
