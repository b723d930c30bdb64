"""The built-in targets by name."""

from __future__ import annotations

import importlib
import pkgutil
import re
from pathlib import Path

from .base import Info

DEFAULT = ("onnxruntime", "onnxruntime-opt", "onnx-reference", "onnxoptimizer", "onnxscript")


_PROVIDER = re.compile(r"onnxruntime\+([a-z0-9]+?)(?:executionprovider)?", re.IGNORECASE)


def _as_module(name: str) -> str:
    return re.sub("[-+]", "_", name)


def canonical(name: str) -> str:
    """A provider's name is in lower case, without "ExecutionProvider". The CPU's is the plain target."""
    found = _PROVIDER.fullmatch(name)
    return f"onnxruntime+{found[1].lower()}".removesuffix("+cpu") if found else name


def provider_of(name: str) -> str | None:
    """The execution provider that a name stands for, unless it has a target file of its own."""
    found = _PROVIDER.fullmatch(name)
    return found[1] if found and name not in NAMES else None


def is_built_in(name: str) -> bool:
    return name in NAMES or bool(provider_of(name))


def installed_as(name: str) -> str:
    """A provider is part of its onnxruntime's build."""
    return "onnxruntime" if provider_of(name) else name


def module_of(name: str) -> str:
    return "onnxruntime_provider" if provider_of(name) else _as_module(name)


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
    return [info.name for module, info in infos.items() if info and _as_module(info.name) == module]


NAMES = tuple(dict.fromkeys((*DEFAULT, *_built_in())))
