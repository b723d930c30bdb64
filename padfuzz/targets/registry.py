"""The built-in targets by name."""

from __future__ import annotations

import importlib
import pkgutil
from pathlib import Path

from .base import Info

DEFAULT = ("onnxruntime", "onnxruntime-opt", "onnx-reference", "onnxoptimizer", "onnxscript")


def module_of(name: str) -> str:
    return name.replace("-", "_")


def info_of(module: str) -> Info:
    return importlib.import_module(f"{__package__}.{module}").INFO


def _built_in() -> list[str]:
    """A file here is a built-in target if its `INFO` has the file's own name."""
    modules = [
        found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)]) if found.name != "registry"
    ]
    infos = {
        module: getattr(importlib.import_module(f"{__package__}.{module}"), "INFO", None)
        for module in modules
    }
    return [info.name for module, info in infos.items() if info and module_of(info.name) == module]


NAMES = tuple(dict.fromkeys((*DEFAULT, *_built_in())))
