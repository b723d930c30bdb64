"""The built-in targets by name."""

from __future__ import annotations

import importlib
import pkgutil
import re
from pathlib import Path

from .base import Info

DEFAULT = ("onnxruntime", "onnxruntime-opt", "onnx-reference", "onnxoptimizer", "onnxscript")
"""The targets that run when `--target` is not given."""

_PROVIDER = re.compile(r"onnxruntime\+([a-z0-9]+?)(?:executionprovider)?", re.IGNORECASE)


def _as_module(name: str) -> str:
    return re.sub("[-+]", "_", name)


def canonical(name: str) -> str:
    """The one spelling of a target's name. Only the names of execution providers have several.

    A provider is written in lower case, without "ExecutionProvider". The CPU provider is plain onnxruntime.
    """
    found = _PROVIDER.fullmatch(name)
    if not found:
        return name
    return f"onnxruntime+{found[1].lower()}".removesuffix("+cpu")


def provider_of(name: str) -> str | None:
    """The execution provider that a name stands for, unless it has a target file of its own."""
    found = _PROVIDER.fullmatch(name)
    return found[1] if found and name not in NAMES else None


def is_built_in(name: str) -> bool:
    """Whether padfuzz has an adapter for the target of this name."""
    return name in NAMES or bool(provider_of(name))


def installed_as(name: str) -> str:
    """The target to install in order to get this one. An execution provider comes with onnxruntime."""
    return "onnxruntime" if provider_of(name) else name


def module_of(name: str) -> str:
    """The name of the module in this package that has a built-in target's adapter."""
    return "onnxruntime_provider" if provider_of(name) else _as_module(name)


def info_of(module: str) -> Info:
    """The `INFO` of a module in this package."""
    return importlib.import_module(f"{__package__}.{module}").INFO


def _built_in_names() -> list[str]:
    """Finds the built-in targets: each file here whose `INFO` has the file's own name."""
    names = []
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name == "registry":
            continue
        info = getattr(importlib.import_module(f"{__package__}.{module.name}"), "INFO", None)
        if info and _as_module(info.name) == module.name:
            names.append(info.name)
    return names


NAMES = tuple(dict.fromkeys((*DEFAULT, *_built_in_names())))
"""The names of all built-in targets, the default ones first."""
