"""Drawing the steps of a pattern for one input, each to fit what it reads."""

from __future__ import annotations

import math

from padfuzz.model.edits import numbered
from padfuzz.model.plan import Plan, Step, Tensor, literal
from padfuzz.ops import DRAWN, OF_THE_SHAPE
from padfuzz.ops.core.base import Choices, Family, Sizes, StepRequest
from padfuzz.ops.core.joining import Joining
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Undefined
from padfuzz.strategies._patterns import INPUT, PATTERNS, SECOND_INPUT, SECOND_READER, Use
from padfuzz.strategies._typing import TypedPattern

_REDRAWS = 12
"""How often a step is drawn until it suits what it reads and what reads it, before the graph is given up."""
_SECOND_READER_PERCENT = 7
"""How often an inner value gets a further reader. Nearly every fusion has the condition that it has none."""
_MOST_ELEMENTS = {Sizes.CORNERS: 20_000, Sizes.BLOCK: 2000, Sizes.WIDE: 200_000}
"""The most elements in a value that another step reads. Steps that enlarge it could multiply without end."""


def draw_graph(choices: Choices, pattern: TypedPattern, opset: int, storage: str, x: Tensor) -> Plan | None:
    """Draws a pattern's steps for this first input. Returns None if some step cannot be drawn."""
    graph = _Graph(choices, pattern, opset, storage, x)
    for index, use in enumerate(pattern.steps):
        if not graph.add(index, use):
            return None
    # A chain that a user asks for is drawn just as it is.
    may_have_more = pattern.name in PATTERNS and len(pattern.steps) > 1 and pattern.sizes is not Sizes.WIDE
    if may_have_more and choices.chance(_SECOND_READER_PERCENT):
        graph.add_a_second_reader()
    # A step's further outputs are the graph's, unless another step reads them.
    further = {name for step in graph.steps for name in step.outputs[1:]}
    used = further.intersection(name for step in graph.steps for name in step.names_read)
    # Inner values that are outputs too come last.
    outputs = sorted([y for y in graph.outputs if y not in used], key=lambda name: not name.startswith("y"))
    return Plan(opset, graph.feeds, tuple(graph.steps), tuple(outputs), pattern=pattern.name)


class _Graph:
    """A graph whose steps are being drawn."""

    def __init__(self, choices: Choices, pattern: TypedPattern, opset: int, storage: str, x: Tensor) -> None:
        self.feeds = {"x": x}
        self.steps: list[Step] = []
        self.outputs: list[str] = []
        self._choices = choices
        self._pattern = pattern
        self._typing = pattern.typings[opset]
        self._opset = opset
        self._storage = storage
        # By the index of a step or an input: its value's name and type, and the steps that lead to it.
        self._names = {INPUT: "x", SECOND_INPUT: "x1"}
        self._types = {INPUT: x}
        self._upstream: dict[int, tuple[Step, ...]] = {INPUT: ()}

    def add(self, index: int, use: Use) -> bool:
        """Draws one step, and returns whether that was possible."""
        x = self._types[use.reads[0]]
        if SECOND_INPUT in use.reads:
            self._types[SECOND_INPUT] = Tensor(x.shape, x.dtype, "signed-weights", most=5)
            self.feeds[self._names[SECOND_INPUT]] = self._types[SECOND_INPUT]
        options = self._ops_for(index, x)
        if use.copy_of is not None:
            options = [op for op in options if op.name == self.steps[use.copy_of].op]
        if any(self._types[j].shape != x.shape for j in use.reads):
            options = [op for op in options if isinstance(op, Joining)]
        if not options or any(self._types[j].dtype != x.dtype for j in use.reads):
            return False
        op = self._choices.pick(options) if len(options) > 1 else options[0]
        request = self._request(index, use)
        for _ in range(_REDRAWS):
            step = self._draw(op, use, request)
            if self._suits(index, op, step):
                break
        else:
            return False

        self.steps.append(step)
        if request.last:
            self.outputs += step.outputs
            return True
        self._upstream[index] = (step, *request.upstream)
        is_exposed = use.exposed or (request.sizes is Sizes.BLOCK and self._choices.chance(5))
        self.outputs += step.outputs if is_exposed else step.outputs[1:]
        return True

    def add_a_second_reader(self) -> None:
        """Gives one of the inner values a further reader, whose result is a graph output."""
        inner = [index for index in range(len(self.steps)) if self._pattern.readers[index]]
        if not inner:
            return
        index = self._choices.pick(inner)
        op = DRAWN[SECOND_READER]
        if op.since <= self._opset and self._types[index].dtype in op.dtypes(self._opset):
            output = numbered("y", len(self.outputs))
            self.steps.append(Step(op.name, (self._names[index],), (output,), {}))
            self.outputs.append(output)

    def _ops_for(self, index: int, x: Tensor) -> list[Family]:
        """The ops that a step may have and that accept this input."""
        return [op for op in self._typing.options[index].get(x.dtype, ()) if op.accepts_at(x, self._opset)]

    def _request(self, index: int, use: Use) -> StepRequest:
        source = use.reads[0]
        is_last = not self._pattern.readers[index]
        self._names[index] = numbered("y", len(self.outputs)) if is_last else numbered("t", index)
        owner = None
        if use.shares_weights_with is not None:
            owner = self.steps[use.shares_weights_with].with_tensor(1, shared=True)
            self.steps[use.shares_weights_with] = owner
        return StepRequest(
            opset=self._opset,
            inputs=tuple([self._names[j] for j in use.reads]),
            output=self._names[index],
            x=self._types[source],
            upstream=self._upstream[source],
            wanted=self._typing.wanted[index],
            readers=self._pattern.reader_ops[index],
            constants=self._storage,
            channels_last=use.channels_last,
            sizes=self._pattern.sizes,
            keeps_shape=use.keeps_shape,
            shares_weights_with=owner,
            siblings=tuple([step for step in self.steps if step.names_read[:1] == [self._names[source]]]),
            style=use.style,
            origin=self._types[INPUT].shape,
        )

    def _draw(self, op: Family, use: Use, request: StepRequest) -> Step:
        """Draws a step once, or copies the one that it repeats."""
        if use.copy_of is not None:
            original = self.steps[use.copy_of]
            old_names = dict(zip(original.names_read, request.inputs * len(original.inputs), strict=False))
            inputs = [old_names.get(a, a) if isinstance(a, str) else a for a in original.inputs]
            return original._replace(inputs=tuple(inputs), outputs=(request.output,))
        step = op.draw(self._choices, request)
        if use.scalars:
            return step.with_input(1, literal(self._choices.pick(use.scalars), request.x.dtype))
        return step

    def _suits(self, index: int, op: Family, step: Step) -> bool:
        """Whether a step fits all that it reads, and its readers accept its output, whose type is then noted.

        This is how an op asks the one before it for a rank or a channel count. No step may read one for which
        the spec permits several shapes, or none.
        """
        use = self._pattern.steps[index]
        readers = self._pattern.readers[index]
        known = {self._names[j]: x for j, x in self._types.items()}
        inputs = [known.get(x) if isinstance(x, str) else x for x in step.inputs]
        if isinstance(op, Joining) and not op.fits(step, [x.shape for x in inputs if x is not None]):
            return False
        if not readers and use.shape_of is None:
            return True
        sem = Semantics(self._opset, {})
        try:
            y = op.infer(step, inputs, sem)[0]
        except Undefined:
            return False
        if sem.notes & OF_THE_SHAPE or math.prod(y.shape) > _MOST_ELEMENTS[self._pattern.sizes]:
            return False
        if use.shape_of is not None and y.shape != self._types[use.shape_of].shape:
            return False
        if not all(self._ops_for(reader, y) for reader in readers):
            return False
        self._types[index] = y
        return True
