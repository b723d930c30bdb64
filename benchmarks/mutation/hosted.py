"""A padfuzz target file that runs the copy of an optimizer which lies beside it. This runs in the worker.

It is copied to `NAME_copy.py`. Each fork of the worker imports the optimizer anew, so it sees the latest
edit, while onnx, NumPy and the other dependencies stay loaded.
"""

from __future__ import annotations

import builtins
import contextlib
import hashlib
import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any

import onnx

_NAME = Path(__file__).stem.removesuffix("_copy")
_state: dict[str, Any] = {}
_happened: set[int] = set()


def _probe_condition(number: int, value: Any) -> Any:
    """Notes a condition's outcome: probe `number` stands for false, and the next one for true."""
    try:
        _happened.add(number + 1 if value else number)
    except ValueError:  # The last operand of `or` may be an array, which is neither.
        _happened.update((number, number + 1))
    return value


def _probes_since_last_call() -> int:
    """Returns the probes that have happened, as a bit mask, and forgets them."""
    mask = sum(1 << number for number in _happened)
    _happened.clear()
    return mask


def _load() -> None:
    """Imports the optimizer afresh, through padfuzz's own adapter."""
    _state.clear()
    for module in [name for name in sys.modules if name.partition(".")[0] == _NAME]:
        del sys.modules[module]
    importlib.invalidate_caches()
    try:
        _state["adapter"] = importlib.import_module(f"padfuzz_targets.{_NAME}").Adapter()
    except Exception as error:
        _state["error"] = error
    _state["at_import"] = _probes_since_last_call()


def _recorded(model: bytes) -> onnx.ModelProto:
    """Optimizes a model, and returns an empty one whose doc string says what happened."""
    digest = "error"
    with contextlib.suppress(Exception):
        digest = hashlib.sha256(_state["adapter"].optimize(model, None)).hexdigest()
    record = [hex(_state["at_import"]), hex(_probes_since_last_call()), digest]
    return onnx.ModelProto(doc_string=json.dumps(record))


def optimize(model: onnx.ModelProto) -> onnx.ModelProto:
    """Returns the optimized model or, if the copy is an instrumented one, the record of the run."""
    if "error" in _state:
        raise _state["error"]
    if _state["at_import"]:
        return _recorded(model.SerializeToString())
    return onnx.load_model_from_string(_state["adapter"].optimize(model.SerializeToString(), None))


vars(builtins).update(_probe_statement=_happened.add, _probe_condition=_probe_condition)
_load()
os.register_at_fork(after_in_child=_load)
VERSION = "copy"
