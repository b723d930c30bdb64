"""The built-in targets by name."""

from __future__ import annotations

import importlib

from .base import Info

DEFAULT = ("onnxruntime", "onnxruntime-opt", "onnx-reference", "onnxoptimizer", "onnxscript")
NAMES = (
    *DEFAULT,
    "onnx-shape-inference",
    "onnx-version-converter",
    "onnxsim",
    "onnxslim",
    "tvm",
    "sofie",
    "burn",
    "tract",
    "openvino",
    "opencv",
)


def module_of(name: str) -> str:
    return name.replace("-", "_")


def info_of(module: str) -> Info:
    return importlib.import_module(f"{__package__}.{module}").INFO
