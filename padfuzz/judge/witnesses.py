"""The two runtimes that padfuzz itself depends on, and asks about models that its interpreter lacks."""

from __future__ import annotations

import re
import sys

import onnx

from padfuzz.intake.signature import Feeds
from padfuzz.isolation.worker import Job, Reply, Worker
from padfuzz.model.lower import lowered
from padfuzz.model.opsets import NEWEST

_SECONDS = 120.0  # For one run. onnx.reference needs tens of seconds for a large pool.
_NO_MEMORY = re.compile("GiB of memory|MemoryError|bad_alloc|Failed to allocate")


def is_exhaustion(kind: str | None, message: str) -> bool:
    """Whether a failure only says that time or memory ran out."""
    return kind == "hang" or (kind in ("crash", "error") and bool(_NO_MEMORY.search(message)))


class Witness:
    """One runtime in a worker of its own, which starts when it is first asked."""

    def __init__(self, name: str, module: str, python: str = sys.executable) -> None:
        self.name, self.worker = name, Worker(python, module)

    @property
    def max_opset(self) -> int:
        self.worker.start()
        return self.worker.facts["max_opset"] or NEWEST

    def _ask(self, verb: str, model: onnx.ModelProto, inputs: Feeds, opset: int) -> Reply:
        self.worker.start()
        readable = lowered(model, opset, self.worker.facts["max_ir"] or onnx.IR_VERSION)
        return self.worker.ask([Job(verb, readable.SerializeToString(), inputs)], _SECONDS)[0]

    def run(self, model: onnx.ModelProto, inputs: Feeds) -> Reply:
        return self._ask("run", model, inputs, self.max_opset)

    def refusal(self, model: bytes) -> str:
        """Why it does not load a model, or nothing if it does.

        The opset is not lowered, since that may work for a model and not for its rewritten form.
        """
        reply = self._ask("load", onnx.load_model_from_string(model), {}, NEWEST)
        if reply.status == "outputs" or is_exhaustion(reply.status, reply.value):
            return ""
        return reply.value


class Witnesses:
    """Plain onnxruntime and onnx.reference."""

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
        """They start again if they are asked again."""
        for worker in self.workers:
            worker.stop()
