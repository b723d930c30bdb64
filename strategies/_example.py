"""What the public strategies draw."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx


class Example(NamedTuple):
    """What the strategies give: a valid ONNX model, and a value for each of its graph inputs."""

    model: onnx.ModelProto
    inputs: dict[str, np.ndarray]

    def __repr__(self) -> str:
        return f"Example({onnx.printer.to_text(self.model)!r}, {self.inputs!r})"
