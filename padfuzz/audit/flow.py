"""The values that flow through a model: the interpreter's, and a runtime's for the nodes that it lacks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import onnx
from onnx import helper

from padfuzz.audit.cut import cut, is_plain
from padfuzz.audit.network import Network, inferred_types
from padfuzz.audit.reference import Reference
from padfuzz.intake import limits
from padfuzz.intake.signature import Feeds
from padfuzz.interpreter import Invalid, Undefined, Unknown, interpret
from padfuzz.judge.outputs import open_questions
from padfuzz.model.case import Case
from padfuzz.model.plan import Tensor
from padfuzz.ops import OPS
from padfuzz.ops.across.dataflow import RANDOM_IN_TRAINING

LACKED = "the interpreter lacks this op"


def first_line(message: str) -> str:
    return message.strip().partition("\n")[0][:300]


def _cannot_be_sent(found: onnx.TypeProto) -> bool:
    """A sequence, say. Such a value is computed anew with each node that reads it."""
    if found.WhichOneof("value") not in (None, "tensor_type"):
        return True
    code = found.tensor_type.elem_type
    return bool(code) and not is_plain(np.empty(0, helper.tensor_dtype_to_np_dtype(code)))


class Flow:
    """For one set of inputs. It is empty until `compute` has been run through."""

    def __init__(self, network: Network, inputs: Feeds, reference: Reference, *, strict: bool) -> None:
        self.network, self.inputs, self.reference, self.strict = network, inputs, reference, strict
        self.values: Feeds = network.case.initializers | inputs
        self.declined: dict[int, str] = {}
        """The nodes that the interpreter did not compute, and why."""
        self.random = set(network.random)
        self.lost: set[str] = set()
        """The values that could not be computed from the inputs. Some have made-up stand-ins."""
        self.trouble = ""
        """Why the first of them could not."""
        self.broken_rule = ""
        self.refused_as_broken = False
        """onnxruntime does not run the node that breaks it either."""
        self.questions: set[str] = set()
        """Where the spec gives some node several answers, or none."""

    def compute(self) -> Iterator[None]:
        """Yields after each node."""
        network = self.network
        for i, read in enumerate(network.reads):
            if any(name in self.lost and name not in self.values for name in read):
                known = network.nodes[i].op in OPS
                self.declined[i] = "its input could not be computed" if known else LACKED
                self._lose(i)
            else:
                broken = self.broken_rule
                if reason := self._interpret(i):
                    self.declined[i] = reason
                    self._run(i)
                self.refused_as_broken |= self.broken_rule != broken and network.makes[i][0] in self.lost
            if self.lost.intersection(read):
                self.lost.update(network.makes[i])
            yield

    @cached_property
    def is_coarse(self) -> bool:
        """It passes through 8 or 16 bits, where one rounding the other way is felt in the outputs."""
        made = (self.values[y] for i in self.network.live for y in self.network.makes[i] if y in self.values)
        return any(y.itemsize < 4 and y.dtype != bool for y in made)

    def _interpret(self, i: int) -> str:
        """The reason, if it cannot."""
        network, node = self.network, self.network.nodes[i]
        if node.op not in OPS:
            return "it is random" if i in self.random else LACKED
        if not all(name in self.values for name in network.reads[i]):
            return "the interpreter lacks its input's type"
        operands = {name: self.values[name] for name in network.reads[i]}
        case = Case(network.case.opset, [node], operands, {}, tuple(network.makes[i]))
        try:
            truth = interpret(case, strict=self.strict)
        except Unknown as error:
            self.random.update([i] if node.op == RANDOM_IN_TRAINING else [])
            return f"the interpreter lacks {error}"
        except Undefined as error:
            self.questions.add(str(error))
            return f"the spec gives it no answer ({error})"
        except Invalid as error:
            if not self.lost.intersection(operands) and not self.questions:
                self.broken_rule = self.broken_rule or f"{network.label(i)}: {error}"
            return f"it breaks the spec ({error})"
        self.questions |= open_questions(truth)
        self.values |= {name: np.asarray(truth.values[name]) for name in case.outputs}
        return ""

    def _run(self, i: int) -> None:
        network = self.network
        wanted = [y for y in network.makes[i] if not _cannot_be_sent(network.types.get(y, onnx.TypeProto()))]
        if not wanted:
            return
        model, feeds = cut(network, (i,), self.values, (), range(len(network.nodes)))
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted)
        reply = self.reference.compute(model, feeds)
        if reply.status == "outputs":
            self.values |= dict(zip(wanted, reply.value, strict=True))
        else:
            self.trouble = (
                self.trouble or f"onnxruntime does not run {network.label(i)}: {first_line(reply.value)}"
            )
            self._lose(i)

    @cached_property
    def _sized_types(self) -> dict[str, onnx.TypeProto]:
        return inferred_types(self.network.model, self.inputs, self.network.small_constants)

    def _lose(self, i: int) -> None:
        """Data of a known shape gets a stand-in, so that the nodes after it can still be judged."""
        for name in self.network.makes[i]:
            self.lost.add(name)
            tensor = self._sized_types.get(name, onnx.TypeProto()).tensor_type
            shape = tuple(dim.dim_value for dim in tensor.shape.dim)
            if tensor.elem_type and len(shape) > 1 and 0 < math.prod(shape) <= limits.MADE_UP_ELEMENTS:
                dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
                if is_plain(np.empty(0, dtype)) and (dtype.kind == "f" or dtype.itemsize == 1):
                    self.values[name] = Tensor(shape, dtype.name, "mixed").array()
