"""Evaluating a model node by node, to get the right value of everything in it.

The interpreter computes each node that it covers, and a witness computes any other. (`intake/trace.py` also
walks a model, but works out only shapes, at sizes for which no values exist.)
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from padfuzz.graphs.cut import cut, is_finite, is_plain
from padfuzz.graphs.declarations import Feeds, size_of
from padfuzz.graphs.network import Network
from padfuzz.intake import limits
from padfuzz.interpreter import Invalid, Truth, Undefined, Unknown, Value, interpret
from padfuzz.isolation.worker import Reply
from padfuzz.judge.compare import all_match, difference
from padfuzz.judge.outputs import is_partly_open, open_questions
from padfuzz.judge.rounding import Rounding, is_clearly_off
from padfuzz.judge.verdict import first_line
from padfuzz.judge.witnesses import Witnesses
from padfuzz.model.case import Case
from padfuzz.model.plan import Tensor
from padfuzz.ops import OPS

_LACKED = "the interpreter lacks this op"
_NOT_FINITE = "an input that is not finite"
_UNSPECIFIED = "an output that its op does not define"
OF_EXTREME_VALUES = frozenset(
    {
        _NOT_FINITE,
        "zero-times-inf",
        "nan-max",
        "float-sum",
        "cast-range",
        "no-finite-result",
        "sample-nowhere",
    }
)
"""The ambiguities about infinities, NaN and overflow. Another order of arithmetic may move those."""
_OVERFLOW = "float-sum"
_CANCELLATION = "lost-variance"
OF_THE_WORST_CASE = frozenset({_OVERFLOW, _CANCELLATION})
"""The ambiguities that open an element because of the worst order of summing, which few runtimes have."""
Runtime = Callable[[onnx.ModelProto, Feeds], Reply]
"""A function that runs a model on some inputs."""


class Doubt(NamedTuple):
    """Why the outputs of a node that the interpreter lacks may not be the right ones."""

    reason: str
    sole_witness: str = ""
    """The witness that ran it, if the other could not. If this is empty, the two disagree."""


@dataclass
class _Computation:
    """How the outputs of one node were computed."""

    declined: str = ""
    """Why the interpreter did not compute them."""
    witness: str = ""
    """The witness that did so instead."""
    ambiguities: frozenset[str] = frozenset()
    """Those under which the spec permits other outputs too."""
    is_open: bool = False
    """Some element may hold any value."""
    is_cross_checked: bool = False
    """The second witness has been asked too."""
    doubt: Doubt | None = None


def _cannot_be_sent(found: onnx.TypeProto) -> bool:
    """Whether a worker cannot return a value of this type, such as a sequence.

    Such a value is computed anew with each node that reads it.
    """
    if found.WhichOneof("value") not in (None, "tensor_type"):
        return True
    code = found.tensor_type.elem_type
    return bool(code) and not is_plain(np.empty(0, helper.tensor_dtype_to_np_dtype(code)))


def _has_overflowed(y: np.ndarray) -> bool:
    """Whether an array shows an overflow. Integers wrap around, so any of theirs may."""
    return y.dtype.kind != "f" or not is_finite(y)


class Evaluation:
    """A model's right values for one set of inputs, computed node by node.

    If the model was cut out of another on the same values, `parent` is that one's evaluation, and its values
    are reused. Where the spec permits several outputs, those of the runtime that it `follows` are taken.
    """

    def __init__(
        self,
        network: Network,
        inputs: Feeds,
        witnesses: Witnesses,
        *,
        strict: bool,
        parent: Evaluation | None = None,
        follows: Runtime | None = None,
    ) -> None:
        self.network = network
        self.inputs = inputs
        self.witnesses = witnesses
        self.strict = strict
        self._parent = parent
        self._follows = follows
        self._computations: dict[int, _Computation] = {}
        self.values: Feeds = network.case.initializers | inputs
        self.declined: dict[int, str] = {}
        """The nodes that the interpreter did not compute, and why."""
        self.lost: set[str] = set()
        """The values that could not be computed from the inputs. Some have made-up stand-ins."""
        self.trouble = ""
        """Why the first of them could not."""
        self.broken_rule = ""
        """The first node that breaks a rule of the spec on these values, and that rule."""
        self.refused_as_broken = False
        """onnxruntime does not run the node that breaks it either."""
        self.questions: set[str] = set()
        """The ambiguities that a target might refuse the model over."""
        self.followed: set[str] = set()
        """The ambiguities in which the runtime that it follows takes another side than the interpreter."""

    def compute(self) -> Iterator[None]:
        """Computes the values, and yields after each node."""
        network = self.network
        for i, read in enumerate(network.reads):
            if any(name in self.lost and name not in self.values for name in read):
                reason = "its input could not be computed" if network.nodes[i].op in OPS else _LACKED
                self._computations[i] = _Computation(reason)
                self._lose(i)
            else:
                self._computations[i] = self._inherit(i) or self._compute(i)
            if reason := self._computations[i].declined:
                self.declined[i] = reason
            if self.lost.intersection(read):
                self.lost.update(network.writes[i])
            yield

    def computed(self) -> Evaluation:
        """Computes all the values at once, and returns itself."""
        for _ in self.compute():
            pass
        return self

    def following(self, runtime: Runtime) -> Evaluation:
        """The same evaluation, with this runtime's answer wherever the spec permits several."""
        if not any(self._computations[i].ambiguities for i in self.network.live):
            return self
        return Evaluation(
            self.network, self.inputs, self.witnesses, strict=self.strict, follows=runtime
        ).computed()

    @property
    def outputs(self) -> list[np.ndarray] | None:
        """The model's right outputs, or None if one could not be computed."""
        names = self.network.outputs
        if all(name in self.values and name not in self.lost for name in names):
            return [self.values[name] for name in names]
        return None

    @property
    def open_nodes(self) -> list[int]:
        """The nodes in whose outputs some element may hold any value."""
        return [i for i in self.network.live if self._computations[i].is_open]

    @property
    def open_ambiguities(self) -> set[str]:
        """The ambiguities that leave those elements open."""
        return {name for i in self.open_nodes for name in self._computations[i].ambiguities}

    def ambiguities_behind(self, right: Sequence[Value], outputs: Sequence[np.ndarray]) -> set[str]:
        """The ambiguities that may excuse a difference between these outputs and the right ones.

        There are none if an output is clearly off which depends on no element that the spec leaves open.
        """
        network = self.network
        opened = (name for i in self.open_nodes for name in network.writes[i])
        affected = network.reached_from(opened)
        if len(outputs) != len(right):
            return set()
        for name, expected, y in zip(network.outputs, right, outputs, strict=True):
            if name not in affected and is_clearly_off([expected], [y]):
                return set()
        return self.open_ambiguities

    def witnessed(self) -> list[int]:
        """The nodes whose right outputs rest on the witnesses alone. A random node has no right output."""
        return [i for i in self.declined if i in self.network.needed and i not in self.network.random]

    def doubts(self) -> list[Doubt]:
        """The reasons to doubt the witnessed values, from asking the second witness about each node."""
        found = []
        for i in self.witnessed():
            computation = self._computations[i]
            if computation.witness and not computation.is_cross_checked and not computation.ambiguities:
                computation.doubt = self._cross_check(i, computation.witness)
                computation.is_cross_checked = True
            if computation.doubt:
                found.append(computation.doubt)
        return found

    def _cross_check(self, i: int, witness: str) -> Doubt | None:
        """Runs a node on onnx.reference too. The result is None if that agrees with the first witness."""
        op = self.network.nodes[i].op
        reference = self.witnesses.reference
        sole = Doubt(f"the interpreter lacks {op}, and only {witness} runs it", witness)
        if witness == reference.name:
            return sole
        model, feeds = self._alone(i)
        reply = reference.run(model, feeds)
        if reply.status != "outputs":
            return sole
        first = [self.values[info.name] for info in model.graph.output]
        right = Rounding(Network(model, feeds), feeds, self.witnesses).around(first, reply.value)
        if all_match(right, reply.value):
            return None
        _, message = difference([right], reply.value)
        return Doubt(f"the interpreter lacks {op}, and {reference.name} differs from {witness} ({message})")

    def _inherit(self, i: int) -> _Computation | None:
        """Takes a node's outputs from the parent evaluation, if that has them."""
        parent = self._parent
        written = self.network.writes[i]
        if parent is None or not written or not all(name in parent.values for name in written):
            return None
        self.values |= {name: parent.values[name] for name in written}
        computation = parent._computations[parent.network.producers[written[0]]]
        self.questions |= computation.ambiguities & parent.questions
        return computation

    def _compute(self, i: int) -> _Computation:
        """Computes a node's outputs with the interpreter, or with a witness where that has no answer."""
        network = self.network
        node = network.nodes[i]
        if node.op not in OPS:
            return self._ask_witnesses(i, "it is random" if i in network.random else _LACKED)
        if not all(name in self.values for name in network.reads[i]):
            return self._ask_witnesses(i, "the interpreter lacks its input's type")
        operands = {name: self.values[name] for name in network.reads[i]}
        case = Case(network.case.opset, [node], operands, {}, tuple(network.writes[i]))
        try:
            truth = interpret(case, strict=self.strict)
        except Unknown as error:
            return self._ask_witnesses(i, f"the interpreter lacks {error}")
        except Undefined as error:
            self.questions.add(str(error))
            computation = self._ask_witnesses(i, f"the spec gives it no answer ({error})")
            computation.ambiguities = frozenset({str(error)})
            computation.is_open = True
            self._follow(i, computation, None)
            return computation
        except Invalid as error:
            return self._compute_invalid(i, error)
        if _CANCELLATION in truth.ambiguities:
            return self._ask_witnesses(i, "the interpreter cannot bound its rounding")
        self.questions |= open_questions(truth)
        self.values |= {name: np.asarray(truth.values[name]) for name in case.outputs}
        computation = _Computation(ambiguities=truth.ambiguities, is_open=self._uses_open_elements(i, truth))
        if computation.is_open and not truth.ambiguities:
            reason = _UNSPECIFIED if all(map(is_finite, operands.values())) else _NOT_FINITE
            computation.ambiguities = frozenset({reason})
        if computation.ambiguities:
            self._follow(i, computation, truth)
        return computation

    def _uses_open_elements(self, i: int, truth: Truth) -> bool:
        """Whether the model uses an output of the node in which some element may hold any value."""
        network = self.network
        return any(
            is_partly_open(value)
            for answer in truth.answers
            for name, value in zip(network.writes[i], answer.outputs, strict=True)
            if name in network.needed_values
        )

    def _compute_invalid(self, i: int, error: Invalid) -> _Computation:
        """Asks onnxruntime about a node that breaks the spec, since it forgives some mistakes.

        The model is not blamed after a stand-in or an ambiguity, for with other values it may be valid.
        """
        network = self.network
        reply = self.witnesses.onnxruntime.run(*self._alone(i))
        if not (self.broken_rule or self.questions or self.lost.intersection(network.reads[i])):
            self.broken_rule = f"{network.label(i)}: {error}"
            self.refused_as_broken = reply.status != "outputs"
        self._take(i, reply)
        return _Computation(f"it breaks the spec ({error})", self.witnesses.onnxruntime.name)

    def _follow(self, i: int, computation: _Computation, truth: Truth | None) -> None:
        """Replaces a node's outputs by those of the runtime that is followed, if the spec permits them.

        `truth` is None where the spec gives the node no answer, so that any is permitted.
        """
        if self._follows is None:
            return
        reply = self._follows(*self._alone(i))
        names = self._sendable(i)
        if reply.status != "outputs" or len(reply.value) != len(names):
            return
        if truth and not any(all_match(answer.outputs, reply.value) for answer in truth.answers):
            return
        if computation.ambiguities == {_OVERFLOW} and not any(map(_has_overflowed, reply.value)):
            return  # The spec permits an overflow there, and not just any other number.
        first = [y._replace(ties=None) for y in truth.answers[0].outputs] if truth else []
        if computation.is_open or not all_match(first, reply.value):
            self.followed |= computation.ambiguities
        self.values |= dict(zip(names, reply.value, strict=True))
        self.lost.difference_update(names)

    def _sendable(self, i: int) -> list[str]:
        """Those of a node's outputs that a worker can return."""
        types = self.network.types
        return [y for y in self.network.writes[i] if not _cannot_be_sent(types.get(y, onnx.TypeProto()))]

    def _alone(self, i: int) -> tuple[onnx.ModelProto, Feeds]:
        """One node as a model, on the values that it gets here."""
        return cut(self.network, (i,), self.values, self._sendable(i), folded=self.values)

    def _ask_witnesses(self, i: int, declined: str) -> _Computation:
        if not self._sendable(i):
            return _Computation(declined)
        witness, reply = self.witnesses.first_answer(*self._alone(i))
        self._take(i, reply)
        return _Computation(declined, witness.name if reply.status == "outputs" else "")

    def _take(self, i: int, reply: Reply) -> None:
        """Stores a witness's outputs for a node, or marks them as lost if it has none."""
        if reply.status == "outputs":
            self.values |= dict(zip(self._sendable(i), reply.value, strict=True))
            return
        if not self.trouble:
            self.trouble = f"onnxruntime does not run {self.network.label(i)}: {first_line(reply.value)}"
        self._lose(i)

    @cached_property
    def _sized_types(self) -> dict[str, onnx.TypeProto]:
        return self.network.types_at(self.inputs)

    def _lose(self, i: int) -> None:
        """Marks a node's outputs as impossible to compute.

        Data of a known shape gets a made-up stand-in, so that the nodes after it can still be judged.
        """
        for name in self.network.writes[i]:
            self.lost.add(name)
            tensor = self._sized_types.get(name, onnx.TypeProto()).tensor_type
            # Inference gives a negative size to the output of a window that is larger than its input.
            shape = tuple(size_of(dim) or 0 for dim in tensor.shape.dim)
            if tensor.elem_type and len(shape) > 1 and 0 < math.prod(shape) <= limits.MADE_UP_ELEMENTS:
                dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
                if is_plain(np.empty(0, dtype)) and (dtype.kind == "f" or dtype.itemsize == 1):
                    self.values[name] = Tensor(shape, dtype.name, "mixed").array()
