"""The reference evaluator in the onnx package."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .base import Info, Role
from .onnx_package import OnnxAdapter

if TYPE_CHECKING:
    import numpy as np

REFUSALS = ((r"No implementation for operator", "no such op at this opset"),)
INFO = Info("onnx-reference", Role.RUNTIME, "onnx", refusals=REFUSALS)


class Adapter(OnnxAdapter):
    def __init__(self) -> None:
        super().__init__()
        from onnx.reference import ReferenceEvaluator

        self.evaluator = ReferenceEvaluator

    def run(self, model: bytes, inputs: dict[str, np.ndarray], passes: list[str] | None) -> list[np.ndarray]:
        return self.evaluator(self.load(model)).run(None, inputs)  # type: ignore[return-value]
