"""Plain onnxruntime as a second opinion on whether a model is valid, where a trace cannot settle it."""

from __future__ import annotations

import sys
from functools import cached_property

import onnx

from padfuzz.errors import TargetUnavailable
from padfuzz.intake import graphs
from padfuzz.intake.signature import Feeds
from padfuzz.isolation.worker import Job, Worker
from padfuzz.model.lower import lowered

_SECONDS = 60.0
"""For one run, with loading. A model of a size that can be audited needs a few."""


class Witness:
    """Its worker starts when it is first asked, which most models never need. Call `close` afterwards."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._worker: Worker | None = None

    def runs(self, feeds: Feeds) -> bool:
        self._worker = self._worker or Worker(sys.executable, "onnxruntime")
        try:
            self._worker.start()
        except TargetUnavailable:
            return False
        (reply,) = self._worker.ask([Job("run", self._undeclared, feeds)], _SECONDS)
        return reply.status == "outputs"

    @cached_property
    def _undeclared(self) -> bytes:
        """The model without the declarations that may be stale."""
        assert self._worker
        model, facts = onnx.ModelProto(), self._worker.facts
        model.CopyFrom(lowered(self._model, facts["max_opset"], facts["max_ir"]))
        del model.graph.value_info[:]
        for info in model.graph.output:
            info.ClearField("type")
        for info in graphs.subgraph_declarations(model.graph.node):
            graphs.forget_shape(info)
        return model.SerializeToString()

    def close(self) -> None:
        if self._worker:
            self._worker.stop()
