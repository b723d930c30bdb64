"""Running a model on plain onnxruntime, to see if it is valid where a trace of its shapes cannot tell."""

from __future__ import annotations

from functools import cached_property

import onnx

from padfuzz.errors import TargetUnavailable
from padfuzz.graphs.declarations import Feeds, forget_shape
from padfuzz.intake.witness import Witness
from padfuzz.model.walk import subgraph_declarations

_SECONDS = 60.0
"""For one run, with loading. A model of a size that can be audited needs a few."""


class DryRunner:
    """Tells whether onnxruntime runs one model on some inputs.

    Its worker starts when it is first asked, which most models never need. Call `close` afterwards.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._witness = Witness("onnxruntime", "onnxruntime")

    def runs(self, feeds: Feeds) -> bool:
        """Whether onnxruntime gives outputs for these inputs."""
        try:
            return self._witness.run(self._undeclared, feeds, _SECONDS).status == "outputs"
        except TargetUnavailable:
            return False

    @cached_property
    def _undeclared(self) -> onnx.ModelProto:
        """The model without the declarations that may be stale."""
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        del model.graph.value_info[:]
        for info in model.graph.output:
            info.ClearField("type")
        for info in subgraph_declarations(model.graph.node):
            forget_shape(info)
        return model

    def close(self) -> None:
        """Stops the worker."""
        self._witness.worker.stop()
