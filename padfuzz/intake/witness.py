"""A witness: plain onnxruntime or onnx.reference, asked about a model that the interpreter cannot settle."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import onnx

from padfuzz.graphs.declarations import Feeds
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
        self.name = name
        self.worker = Worker(python, module)
        self._loaded_ahead: dict[bytes, Reply] = {}

    @property
    def max_opset(self) -> int:
        """The newest opset that it reads."""
        self.worker.start()
        return self.worker.facts["max_opset"] or NEWEST

    def _job(self, verb: str, model: onnx.ModelProto, inputs: Feeds, opset: int) -> Job:
        self.worker.start()
        readable = lowered(model, opset, self.worker.facts["max_ir"] or onnx.IR_VERSION)
        return Job(verb, readable.SerializeToString(), inputs)

    def _load(self, models: Sequence[bytes]) -> list[Reply]:
        jobs = [self._job("load", onnx.load_model_from_string(model), {}, NEWEST) for model in models]
        return self.worker.ask(jobs, _SECONDS)

    @contextmanager
    def loading_ahead(self, models: Sequence[bytes]) -> Iterator[None]:
        """Loads these models in one request, from which `refusal` answers within the `with` block."""
        self._loaded_ahead = dict(zip(models, self._load(models), strict=True))
        try:
            yield
        finally:
            self._loaded_ahead = {}

    def run(self, model: onnx.ModelProto, inputs: Feeds, seconds: float = _SECONDS) -> Reply:
        """Runs a model. An opset that is too new for it is lowered, where that changes nothing."""
        return self.worker.ask([self._job("run", model, inputs, self.max_opset)], seconds)[0]

    def refusal(self, model: bytes) -> str:
        """Why it does not load a model, or nothing if it does.

        The opset is not lowered, since that may work for a model and not for its rewritten form.
        """
        reply = self._loaded_ahead.get(model) or self._load([model])[0]
        if reply.status == "outputs" or is_exhaustion(reply.status, reply.value):
            return ""
        return reply.value
