"""The interface between the ops and the stages, which know no op by name. See docs/adding-an-op.md."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple, Protocol, TypeVar

from padfuzz.model.case import Node
from padfuzz.model.plan import FLOATS, Plan, Shape, Step, Tensor, literal
from padfuzz.ops.core.features import Feature, Parameter, StepContext
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.semantics import Axis, Semantics
from padfuzz.ops.core.values import Value

T = TypeVar("T")
Attrs = dict[str, Any]
Reader = Callable[[int], Sequence[int]]
"""Along one axis: the input positions, perhaps outside the input, that an output position reads."""
SIZES = {
    1: (1, 2, 3, 4, 5, 6, 7, 8, 3, 4, 5, 6, 9, 10, 13, 17),
    2: (1, 2, 3, 4, 5, 6, 7, 4),
    3: (1, 2, 3, 4, 5, 3),
}
"""By the number of spatial axes, the sizes to draw. They keep a case to a few hundred cells."""
WIDE_CHANNELS = (8, 9, 12, 16, 16, 17, 18, 20, 24, 27, 32, 32, 33, 36, 48, 48, 64, 64, 64, 65, 96, 96, 128)
"""On and off the multiples of a vector."""


class Choices(Protocol):
    """All the randomness of a drawn case. The first option, and False, are the simplest answers."""

    def pick(self, options: Sequence[T]) -> T:
        """An option that is listed twice is twice as likely."""

    def chance(self, percent: int) -> bool: ...


class Sizes(Enum):
    CORNERS = auto()
    """Small, with every unusual geometry."""
    BLOCK = auto()
    """Small, with sizes that are often equal."""
    WIDE = auto()
    """As in deployed models: enough channels and cells for vectorized and blocked kernels."""


class Place(NamedTuple):
    """Where in a graph a step is about to be drawn."""

    opset: int
    inputs: tuple[str, ...]
    output: str
    x: Tensor
    """The type of its first input."""
    upstream: tuple[Step, ...]
    """The steps that its first input has come through, nearest first."""
    wanted: tuple[str, ...]
    """The types that its readers take."""
    readers: tuple[str, ...]
    """The ops that may read its output."""
    constants: str
    channels_last: bool
    sizes: Sizes
    keeps_shape: bool
    """Its output is to have the shape of its input, for a later join."""
    twin: Step | None
    """An earlier step whose weights it is to share."""

    @property
    def last(self) -> bool:
        return not self.readers

    def step(self, op: Op, attrs: Attrs, *operands: Tensor) -> Step:
        return Step(op.name, (*self.inputs, *operands), (self.output,), attrs, self.constants)


class Writer(Protocol):
    """Adds to the model that is being written. Each method returns the name of the new value."""

    opset: int

    def constant(self, stem: str, values: Any, dtype: str | None = "int64") -> str: ...

    def node(self, op: str, *inputs: str, **attrs: Any) -> str: ...


class Focus(IntEnum):
    """A case is about its last step of the highest focus."""

    NEIGHBOUR = 0
    BORDER = 1
    WINDOW = 2


class Op:
    """An op that the interpreter covers. It is judged and reduced in a user's model, but never drawn."""

    focus = Focus.NEIGHBOUR
    order = 100
    """Among ops of one focus, a fault that several have is named after the lowest."""
    lead_axes = 0
    """2 if its input starts with a batch and a channel axis."""
    in_place = False
    """Each output cell comes from the input cell at the same position."""
    inexact_operands: Container[int] = ()
    """The operands, after the first, whose tolerance `evaluate` carries into its result."""
    crops_output = False
    """Its right output may be the start of a larger one."""
    outline = ""
    """What a picture calls the cells that one output reads. Without it, they are not outlined."""
    swappable = False
    """It has two operands, either of which may be the constant. Its step has the data first."""
    keeps_ties = False
    """Its output is its input, with every value that is equally right."""
    selects = False
    """Each output element depends on at most one element of its data, so ties can be followed through it."""
    operand_names: Sequence[str] = ()
    operand_roles: Mapping[str, Sequence[int]] = {}
    """The operands for which made-up numbers will not do: see `across/foreign.py`."""
    operands_since: int | None = None
    """The opset from which what its step holds as attributes is written as operands: see `write`."""
    features: Sequence[Feature] = ()
    rule = "A graph's outputs are what its ops' definitions give."
    evaluate: Callable[..., list[Value]]
    """(semantics, node, *operands): its meaning."""

    exported: Callable[..., list] | None = None
    """Its meaning once more, in plain NumPy, for exported tests. Without it they ask onnx.reference."""

    def __init__(self, name: str, evaluate: Callable[..., list[Value]] | None = None, **traits: Any) -> None:
        self.name = self.coverage_row = name
        vars(self).update(traits, **({"evaluate": evaluate} if evaluate else {}))

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        """The node's attributes in this opset, and its held operands."""
        return step.attrs, []

    def read(self, node: Node, operands: Sequence[Any], computed: Container[str]) -> Attrs:
        """The inverse of `write`. `operands` has an array or None for each of the node's inputs."""
        return node.attrs

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        """The types of its outputs. `inputs` has a Tensor or None for each of the step's inputs."""
        args = [x and Value(x.array()) for x in inputs]
        results = self.evaluate(sem, Node(step.op, (), step.outputs, step.attrs), *args)
        return [literal(y.array, y.array.dtype.name) for y in results]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """The step, made to fit its first input again after an edit."""
        return step

    def parameters(self, step: Step) -> list[Parameter]:
        return []

    def with_parameter(self, step: Step, parameter: Parameter, value: int) -> Step:
        return step.edit(**{parameter.name: parameter.put(step.attrs[parameter.name], value)})

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        """The step for an input with only these of its axes. None is a new one, on which it does nothing."""
        return step

    def at_opset(self, step: Step, opset: int) -> Step:
        """The step without the forms that this opset lacks."""
        return step

    def not_empty(self, step: Step) -> Step:
        """The step for an input whose empty axes have been filled."""
        return step

    def plainer(self, step: Step) -> Iterable[Step]:
        """Simpler steps that no feature or parameter leads to. `oddness` must be lower for them."""
        return ()

    def oddness(self, step: Step) -> int:
        return 0

    def axes(self, context: StepContext, sem: Semantics) -> list[Axis]:
        """Its windows along each spatial axis, if it has any."""
        return []

    def pads(self, context: StepContext) -> list[tuple[int, int]]:
        """(begin, end) for each axis that it can pad."""
        return []

    def cells_read(self, context: StepContext, sem: Semantics) -> list[Reader] | None:
        """For pictures: a reader for each axis, or None if it mixes the axes."""
        return [lambda at: [at]] * context.x.ndim if self.in_place else None

    def is_unusual(self, context: StepContext) -> bool:
        """Whether a step combines values, each usual by itself, in a way that exporters do not write."""
        return False

    def rule_for(self, needs: Collection[str], *, wrong_shape: bool, absorbed: Collection[str]) -> str:
        """The rule that a fault breaks, given its features and the ops that a rewrite may have folded in."""
        return self.rule

    def size_problem(self, node: Node, x: Sequence[Any], y: Sequence[Any], known: Mapping[str, Any]) -> str:
        """Why made-up sizes do not suit a node, though onnx's inference takes them. `{x}` is the input."""
        return ""

    def made_up(self, node: Node, slot: int, length: int) -> list[int] | None:
        """Values for an operand that decides a shape, if some will always do."""
        return None


class Family(Op, ABC):
    """An op that is drawn too. It cannot be listed in `OPS` unless it has each of the parts in `REQUIRED`."""

    REQUIRED = ("evaluate", "infer", "repair", "parameters", "cells_read", "features", "misreadings", "rule")
    since = 1
    """The first opset at which it is drawn."""
    integers_since: int | None = None
    """The first opset at which it takes 8-bit integers."""
    converts_to: tuple[str, ...] = ()
    """The types of its output, unless that is the type of its input."""
    ranks: Sequence[int] = (3, 4, 4, 5)
    channels: Sequence[int] = (1, 1, 2, 3, 1, 2, 1, 1, 2, 1, 1, 2, 3, 1, 4, 1)
    misreadings: Sequence[type[Misreading]]

    def __init__(self, name: str, **traits: Any) -> None:
        super().__init__(name, **traits)
        own = {part for cls in type(self).__mro__ if cls is not Op for part in vars(cls)} | set(vars(self))
        required = [*self.REQUIRED, *(["plainest"] if self.focus else [])]
        if missing := [part for part in required if part not in own or getattr(self, part) is None]:
            raise TypeError(f"The op {name} lacks: {', '.join(missing)}. See docs/adding-an-op.md.")

    plainest: Any = None
    """(like: Step, x: Tensor) -> Step: this op in the place of another. A neighbour may have none."""

    @abstractmethod
    def draw(self, c: Choices, place: Place) -> Step:
        """A valid step, by construction."""

    def dtypes(self, opset: int) -> tuple[str, ...]:
        integers = self.integers_since is not None and opset >= self.integers_since
        return (*FLOATS, "int8", "uint8") if integers else FLOATS

    def draw_shape(self, c: Choices, rank: int) -> Shape:
        """The input of a graph that is about this op."""
        if rank < 3:
            return tuple([c.pick(SIZES[rank]) for _ in range(rank)])
        batch = c.pick((1, 1, 1, 2))
        # Vectorized kernels and blocked layouts start at 8 or 16 channels.
        channels = c.pick((8, 16) if rank < 5 and c.chance(3) else self.channels)
        return (batch, channels, *[c.pick(SIZES[rank - 2]) for _ in range(rank - 2)])

    def gain(self, step: Step) -> float:
        """By how much it multiplies the steps that an exact result needs, with weights of size 1."""
        return 1

    def counterparts(self, context: StepContext) -> Iterable[Plan]:
        """After this op took another's place: the case with its neighbours as this op would have them."""
        return ()
