"""The interface between the ops and the stages, which know no op by name.

`Op` is an op that the interpreter can evaluate, and `Family` one that the generator can draw too. See
docs/adding-an-op.md.
"""

from __future__ import annotations

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np

from padfuzz.errors import unknown
from padfuzz.model.case import Node
from padfuzz.model.plan import FLOATS, STORAGES, Plan, Shape, Step, Tensor, literal
from padfuzz.ops.core.features import Feature, Parameter, StepContext
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.semantics import Axis, Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Value

T = TypeVar("T")
Attrs = dict[str, Any]
Reader = Callable[[int], Sequence[int]]
"""A function that maps an output position along one axis to the input positions that it reads.

These may lie outside the input, in the padding.
"""
SPATIAL_SIZES = {
    1: (1, 2, 3, 4, 5, 6, 7, 8, 3, 4, 5, 6, 9, 10, 13, 17),
    2: (1, 2, 3, 4, 5, 6, 7, 4),
    3: (1, 2, 3, 4, 5, 3),
}
"""By the number of spatial axes, the sizes to draw. They keep a case to a few hundred elements."""
WIDE_CHANNELS = (8, 9, 12, 16, 16, 17, 18, 20, 24, 27, 32, 32, 33, 36, 48, 48, 64, 64, 64, 65, 96, 96, 128)
"""The channel counts of wide layers. Some are multiples of a SIMD vector's width, and some are not."""


ALL_OPERANDS = range(1 << 31)
"""The `inexact_operands` of an op that takes any number of operands."""


def same_position(at: int) -> list[int]:
    """The `Reader` of an axis along which each output element reads the input at its own position."""
    return [at]


class Choices(Protocol):
    """The source of all the randomness in a drawn case.

    The first option, and False, are the simplest answers.
    """

    def pick(self, options: Sequence[T]) -> T:
        """Returns one of the options. An option that is listed twice is twice as likely."""

    def chance(self, percent: int) -> bool:
        """Returns True this often in a hundred."""


class Sizes(Enum):
    """The kind of tensor sizes and window geometry that a pattern is drawn with."""

    CORNERS = auto()
    """Small, with every unusual geometry."""
    BLOCK = auto()
    """Small, with sizes that are often equal."""
    WIDE = auto()
    """As in deployed models: enough channels and elements for vectorized and blocked kernels."""


class StepRequest(NamedTuple):
    """What the generator tells an op about the step that it is to draw."""

    opset: int
    inputs: tuple[str, ...]
    """The names of the values that the step must read. Its constants come after them."""
    output: str
    """The name of its first output."""
    x: Tensor
    """The shape and type of its first input."""
    upstream: tuple[Step, ...]
    """The steps that its first input has come through, nearest first."""
    wanted: tuple[str, ...]
    """The output types that the steps after it can take."""
    readers: tuple[str, ...]
    """The ops that may read its output."""
    constants: str = STORAGES[0]
    """How the model is to store its constants."""
    channels_last: bool = False
    """Its input has the channels on the last axis."""
    sizes: Sizes = Sizes.BLOCK
    keeps_shape: bool = False
    """Its output is to have the shape of its input, for a later join."""
    shares_weights_with: Step | None = None
    """An earlier step whose weights it is to share."""
    siblings: tuple[Step, ...] = ()
    """The earlier steps that have the same first input."""
    style: str = ""
    """The name of a form of the op that the pattern asks for. An op ignores one that it does not know."""
    origin: Shape = ()
    """The shape of the graph's first input, whose axes a step may restore."""

    @property
    def last(self) -> bool:
        """Whether no other step reads its output."""
        return not self.readers

    def step(self, op: Op, attrs: Attrs, *operands: Tensor) -> Step:
        """Makes the requested step, with these attributes and these constant operands."""
        return Step(op.name, (*self.inputs, *operands), (self.output,), attrs, self.constants)


class Writer(Protocol):
    """What `Op.write` uses to add constants and helper nodes to the model that is being written."""

    opset: int

    def constant(self, stem: str, values: Any, dtype: str | None = "int64") -> str:
        """Adds a constant whose name starts with `stem`, and returns that name.

        With `dtype=None`, the values keep their type.
        """

    def node(self, op: str, *inputs: str, **attrs: Any) -> str:
        """Adds a node, and returns the name of its output."""


@dataclass(frozen=True)
class ComputedValues:
    """The values of a case that nodes compute, as `Op.read` sees them. A Constant computes nothing."""

    makers: Mapping[str, Node] = field(default_factory=dict)
    """By name, the node that computes each."""
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Every value of the case, computed or not."""

    def __contains__(self, name: object) -> bool:
        return name in self.makers


class Focus(IntEnum):
    """How central an op is to padfuzz. A case's main step is its last step of the highest focus."""

    NEIGHBOUR = 0
    """It is drawn only around another op, as an activation is."""
    BORDER = 1
    """It changes a tensor's extent or shape, as Pad, Slice and Reshape do."""
    WINDOW = 2
    """It computes each output element from a window of input elements."""


def _is_plain_attribute(name: str, value: object) -> bool:
    """Whether a member of a class is public data, and not a method or a property."""
    return (
        not name.startswith("_")
        and not callable(value)
        and not inspect.isdatadescriptor(value)
        and not isinstance(value, classmethod)
    )


@functools.cache  # Each op asks about all its base classes, as padfuzz starts.
def _declared_by(cls: type) -> frozenset[str]:
    """The names of the public data attributes that a class itself assigns or annotates."""
    assigned = [name for name, value in vars(cls).items() if _is_plain_attribute(name, value)]
    return frozenset([*assigned, *inspect.get_annotations(cls)])


def _declared_attributes(classes: Iterable[type]) -> set[str]:
    """The names of the public data attributes that these classes assign or annotate."""
    return set[str]().union(*map(_declared_by, classes))


def _check_declared(op: str, names: Iterable[str], declared: set[str]) -> None:
    """Raises a TypeError, with the nearest spelling, if an op sets an attribute that is not declared."""
    for name in names:
        if name not in declared:
            raise TypeError(f"In the op {op}: {unknown('attribute', name, sorted(declared))}")


class Op:
    """An op that the interpreter covers. It is judged and reduced in a user's model, but never drawn.

    The attributes and methods below are defaults. Override them in a subclass. An attribute can also be set
    by a keyword of the constructor.
    """

    focus = Focus.NEIGHBOUR
    order = 100
    """Its position among the ops of its focus. A fault that several ops have is named after the first."""
    lead_axes = 0
    """The number of axes before the spatial ones: 2 if its input starts with a batch and a channel axis."""
    in_place = False
    """Each output element comes from the input element at the same position."""
    kin = ""
    """The computation of which it is one variant. A target may well run all of those by the same code."""
    inexact_operands: Container[int] = ()
    """The operands, after the first, whose tolerance `evaluate` carries into its result."""
    crops_output = False
    """Its pads are taken off its output, as ConvTranspose's are, and not added to its input."""
    outline = ""
    """What a picture calls the elements that one output reads. Without it, they are not outlined."""
    swappable = False
    """It has two operands, either of which may be the constant. Its step has the data first."""
    traits = Trait(0)
    """The yes-or-no facts about it that the stages go by, joined with `|`."""
    value_range: tuple[float, float] | None = None
    """The least and the largest value that it gives, if those are the same for every node of this op."""
    operand_names: Sequence[str] = ()
    """The stems of the names that its constants get in a model, from its second operand on."""
    operand_roles: Mapping[str, Sequence[int]] = {}
    """The slots of the operands for which arbitrary numbers will not do, by role.

    A "structure" operand decides a shape, an "index" addresses another operand, a "scale" must be positive,
    and "weights" are learnt parameters. "coordinates" say where the op reads: they keep their values, and are
    never taken for a second input's data.
    """
    neutral_operand: float = 0
    """The value of a further operand with which an optimizer may drop that operand, or the whole node."""
    operands_since: int | None = None
    """The opset from which what its step holds as attributes is written as operands: see `write`."""
    features: Sequence[Feature] = ()
    """What triggers, titles and the coverage table can say about its steps."""
    rule = ""
    """What the spec asks of its values, in a sentence for a finding.

    It must cover the whole op at every opset, since it is cited for any wrong value.
    """
    shape_rule = ""
    """The same for the shape of its output. Without one, a finding only refers to the op's definition."""
    evaluate: Callable[..., list[Value]]
    """Its meaning: a function (sem, node, *operands) that returns a `Value` for each output.

    An optional operand that is left out is None.
    """

    coverage_row: str
    """Its row in the coverage table. By default, that is its name."""

    def __init__(
        self, name: str, evaluate: Callable[..., list[Value]] | None = None, **overrides: Any
    ) -> None:
        """Each keyword overrides the class attribute of that name. Any other keyword is a TypeError."""
        _check_declared(name, overrides, _declared_attributes(type(self).__mro__))
        self.name = name
        self.coverage_row = getattr(self, "coverage_row", name)
        if evaluate is not None:
            self.evaluate = evaluate
        vars(self).update(overrides)

    def __init_subclass__(cls) -> None:
        """Catches a misspelt attribute in a subclass. An attribute that is new there must be annotated."""
        assigned = [name for name, value in vars(cls).items() if _is_plain_attribute(name, value)]
        declared = _declared_attributes(cls.__mro__[1:]) | set(inspect.get_annotations(cls))
        _check_declared(cls.__name__, assigned, declared)

    def output_range(self, node: Node, constants: Mapping[str, np.ndarray]) -> tuple[float, float] | None:
        """The bounds that a node of this op sets on its output. `constants` has its constant operands."""
        return self.value_range

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        """Converts a step's attributes to the form of the writer's opset.

        Returns the node's attributes, and the names of the operands that it wrote for the others.
        """
        return step.attrs, []

    def misleading_default(self, slot: int, fed: np.ndarray) -> np.ndarray:
        """A default for an operand that is fed: another value, and if it can be, one that invites a rewrite.

        An operand that decides a shape keeps its value, since onnx's shape inference reads the default.
        """
        roles = self.operand_roles
        if fed.dtype == np.int64 or slot in roles.get("structure", ()) or slot in roles.get("index", ()):
            return fed
        must_not_be_zero = slot in roles.get("scale", ())
        neutral = 1 if must_not_be_zero else self.neutral_operand
        return np.full_like(fed, neutral + 1 if (fed == neutral).all() else neutral)

    def least_outputs(self, step: Step, opset: int) -> int:
        """The number of outputs that a step's node must have. Those that the step lacks are left unread."""
        return 1

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        """Converts a node's attributes and constant operands to a step's attributes: the inverse of `write`.

        `operands` has an array or None for each of the node's inputs.
        """
        return node.attrs

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        """The shapes and types of a step's outputs. `inputs` has a Tensor, or None, for each of its inputs.

        By default the op is evaluated, so the results hold their values too.
        """
        args = [None if x is None else Value(x.array()) for x in inputs]
        results = self.evaluate(sem, Node(step.op, (), step.outputs, step.attrs), *args)
        return [literal(y.array, y.array.dtype.name) for y in results]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Returns the step, made to fit its first input again after an edit. `inputs` is as for `infer`."""
        return step

    def parameters(self, step: Step) -> list[Parameter]:
        """The whole numbers of a step that reduction and triage may change one at a time."""
        return []

    def with_parameter(self, step: Step, parameter: Parameter, value: int) -> Step:
        """Returns the step with another value for one of its `parameters`."""
        return step.edit(**{parameter.name: parameter.put(step.attrs[parameter.name], value)})

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        """Returns the step for an input that has only these of the old input's axes.

        None stands for a new axis, on which the step does nothing.
        """
        return step

    def at_opset(self, step: Step, opset: int) -> Step:
        """Returns the step without what this opset cannot express."""
        return step

    def moved_to_opset(self, step: Step, old: int, new: int) -> Step:
        """Returns a step that computes at the new opset what this one does at the old, where they differ."""
        return step

    def depends_on_sizes(self, step: Step) -> bool:
        """Whether a step, or a rewrite of it, reads its input's sizes. They are then often open."""
        return False

    def for_nonempty_input(self, step: Step) -> Step:
        """Returns the step for an input whose empty axes have been given a size."""
        return step

    def plainer(self, step: Step) -> Iterable[Step]:
        """Simpler steps for the reducer to try, to which no feature or parameter leads.

        Each must have a lower `oddness`, or the reducer will not keep it.
        """
        return ()

    def oddness(self, step: Step) -> int:
        """How far a step is from the simplest that `plainer` can give. Lower is simpler."""
        return 0

    def axes(self, context: StepContext, sem: Semantics) -> list[Axis]:
        """The windows of a step along each spatial axis, if it has any."""
        return []

    def pads(self, context: StepContext) -> list[tuple[int, int]]:
        """A step's (begin, end) pads for each axis that it can pad."""
        return []

    def elements_read(self, context: StepContext, sem: Semantics) -> list[Reader] | None:
        """For pictures: a `Reader` for each axis, or None if the op mixes the axes."""
        if self.in_place:
            return [same_position] * context.x.ndim
        return None

    def elements_behind(self, context: StepContext, sem: Semantics, output: Shape) -> list[list[int]]:
        """For pictures of an op without `elements_read`: along each axis, what one output element reads."""
        return [[] for _ in context.x.shape]

    def is_unusual(self, context: StepContext) -> bool:
        """Whether a step combines values, each usual by itself, in a way that exporters do not write."""
        return False

    def rule_for(self, needs: Collection[str], *, wrong_shape: bool, absorbed: Collection[str]) -> str:
        """The rule that a fault of this op breaks, or "" if the op has none that fits.

        `needs` has the ids of the features that the fault needs, and `absorbed` the ops that a rewrite may
        have folded into this one.
        """
        return self.shape_rule if wrong_shape else self.rule

    def size_problem(self, node: Node, x: Sequence[Any], y: Sequence[Any], known: Mapping[str, Any]) -> str:
        """Says why the sizes that padfuzz chose for a user's model do not suit a node, or returns "".

        It is for what onnx's shape inference lets through. `x` and `y` are the shapes of the input and the
        output, with None for an unknown size, and `known` has the constants. In the text, `{x}` stands for
        the input.
        """
        return ""

    def broken_size_rule(self, node: Node, x: Sequence[int | None]) -> str:
        """The rule of the spec that an input of the shape `x` breaks, or "". An unknown size is None.

        It is for a rule that onnx's shape inference does not enforce, and makes a user's model invalid.
        """
        return ""

    def default_operand(self, node: Node, slot: int, length: int) -> list[int] | None:
        """Values that always suit an operand which decides a shape, for a model that comes without them.

        Returns None if there are no such values.
        """
        return None


class Family(Op, ABC):
    """An op that the generator draws too.

    It cannot be constructed without each of the parts in `REQUIRED`.
    """

    REQUIRED: ClassVar = (
        "evaluate",
        "infer",
        "repair",
        "parameters",
        "elements_read",
        "features",
        "misreadings",
        "rule",
    )
    since: int = 1
    """The first opset at which it is drawn."""
    until: int | None = None
    """The last opset at which it is drawn, if later ones deprecate it."""
    least_size: int = 1
    """It `accepts` no input whose axes are all shorter than this."""
    integers_since: int | None = None
    """The first opset at which it takes 8-bit integers."""
    converts_to: tuple[str, ...] = ()
    """The types of its output, unless that is the type of its input."""
    ranks: Sequence[int] = (3, 4, 4, 5)
    """The input ranks to draw where it is the main op. One that is listed twice is twice as likely."""
    channels: Sequence[int] = (1, 1, 2, 3, 1, 2, 1, 1, 2, 1, 1, 2, 3, 1, 4, 1)
    """The channel counts to draw where it is the main op."""
    misreadings: Sequence[type[Misreading]]
    """The wrong readings of the spec that triage tries as explanations.

    Where two fit, the earlier is named.
    """

    plainest: Any = None
    """A method (like: Step, x: Tensor) -> Step: the simplest step of this op that can replace `like`, whose
    input is `x`.

    Triage uses it to find the other ops that share a fault. A neighbour may have none.
    """

    def __init__(self, name: str, **overrides: Any) -> None:
        super().__init__(name, **overrides)
        # What `Op` provides does not count, so that no part is left at its default by mistake.
        provided = set(vars(self))
        for cls in type(self).__mro__:
            if cls is not Op:
                provided.update(vars(cls))
        required = list(self.REQUIRED)
        if self.focus is not Focus.NEIGHBOUR:
            required.append("plainest")
        missing = [part for part in required if part not in provided or getattr(self, part) is None]
        if missing:
            raise TypeError(f"The op {name} lacks: {', '.join(missing)}. See docs/adding-an-op.md.")

    def is_drawn_at(self, opset: int) -> bool:
        """Whether an opset lies between `since` and `until`."""
        return self.since <= opset and (self.until is None or opset <= self.until)

    def accepts(self, x: Tensor) -> bool:
        """Whether `draw` can make a valid step for this input.

        By default, the input must have one of `ranks`, and no empty axis.

        The generator never gives an op any other input: it picks another op, or draws the graph again.
        """
        return len(x.shape) in self.ranks and 0 not in x.shape

    def accepts_at(self, x: Tensor, opset: int) -> bool:
        """As `accepts`, for an op that takes fewer inputs at an older opset."""
        return self.accepts(x)

    @abstractmethod
    def draw(self, choices: Choices, request: StepRequest) -> Step:
        """Draws a step that is valid by construction, for an input that this op `accepts`."""

    def dtypes(self, opset: int) -> tuple[str, ...]:
        """The types that its first input is drawn with, at this opset."""
        if self.integers_since is not None and opset >= self.integers_since:
            return (*FLOATS, "int8", "uint8")
        return FLOATS

    def draw_shape(self, choices: Choices, rank: int) -> Shape:
        """Draws the input's shape for a graph whose main op this is."""
        if rank < 3:
            return tuple([choices.pick(SPATIAL_SIZES[rank]) for _ in range(rank)])
        batch = choices.pick((1, 1, 1, 2))
        # Vectorized kernels and blocked layouts start at 8 or 16 channels.
        vectorized = rank < 5 and choices.chance(3)
        channels = choices.pick((8, 16) if vectorized else self.channels)
        return (batch, channels, *[choices.pick(SPATIAL_SIZES[rank - 2]) for _ in range(rank - 2)])

    def gain(self, step: Step) -> float:
        """About how much a step enlarges the range, or refines the grid, of its values, with weights of size
        1.

        The generator divides by this to choose inputs for which a whole graph is still exact.
        """
        return 1

    def counterparts(self, context: StepContext) -> Iterable[Plan]:
        """After this op replaced another: the case with its neighbours adapted to this op."""
        return ()
