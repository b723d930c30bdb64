"""The two runtimes that padfuzz itself depends on, and asks about models that its interpreter lacks."""

from __future__ import annotations

import onnx

from padfuzz.graphs.declarations import Feeds
from padfuzz.intake.witness import Witness
from padfuzz.isolation.worker import Reply


class Witnesses:
    """The two witnesses: plain onnxruntime and onnx.reference."""

    def __init__(self) -> None:
        self.onnxruntime = Witness("onnxruntime", "onnxruntime")
        self.reference = Witness("onnx-reference", "onnx_reference")
        self.workers = [self.onnxruntime.worker, self.reference.worker]

    def first_answer(self, model: onnx.ModelProto, inputs: Feeds) -> tuple[Witness, Reply]:
        """The outputs of onnxruntime, or else of onnx.reference. If neither has any, onnxruntime's error."""
        reply = self.onnxruntime.run(model, inputs)
        if reply.status != "outputs":
            second = self.reference.run(model, inputs)
            if second.status == "outputs":
                return self.reference, second
        return self.onnxruntime, reply

    def close(self) -> None:
        """Stops both workers. They start again if they are asked again."""
        for worker in self.workers:
            worker.stop()
