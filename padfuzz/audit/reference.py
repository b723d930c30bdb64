"""The runtimes that stand in where the interpreter lacks an op. Their values alone accuse nobody."""

from __future__ import annotations

import onnx

from padfuzz.environments.spec import parse
from padfuzz.intake.signature import Feeds
from padfuzz.isolation.worker import Reply
from padfuzz.judge.target import Target
from padfuzz.model.lower import lowered

PATIENCE = 120.0
"""Seconds for one run of a whole model."""


def _ask(target: Target, verb: str, model: onnx.ModelProto, inputs: Feeds) -> Reply:
    target.start()
    with target.limited(PATIENCE):
        readable = lowered(model, target.max_opset, target.max_ir)
        return target.ask(verb, readable.SerializeToString(), inputs)


class Reference:
    """Plain onnxruntime, and onnx.reference for what that has no kernel for. Each starts when first asked."""

    def __init__(self, deadline: float) -> None:
        self._targets = self._plain, self._second = [
            Target(parse(name)) for name in ("onnxruntime", "onnx-reference")
        ]
        for target in self._targets:
            target.set_deadline(deadline)

    def refusal(self, model: onnx.ModelProto) -> str:
        """Why onnxruntime does not load it, if so."""
        reply = _ask(self._plain, "load", model, {})
        return reply.value if reply.status in ("error", "crash") else ""

    def runs(self, model: onnx.ModelProto, inputs: Feeds) -> bool:
        return _ask(self._plain, "run", model, inputs).status == "outputs"

    def compute(self, model: onnx.ModelProto, inputs: Feeds) -> Reply:
        reply = _ask(self._plain, "run", model, inputs)
        if reply.status == "error" and self._plain.declined(reply):
            second = _ask(self._second, "run", model, inputs)
            return second if second.status == "outputs" else reply
        return reply

    def close(self) -> None:
        """They start again if they are asked again."""
        for target in self._targets:
            target.close()
