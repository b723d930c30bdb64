"""A plan: a case described by meaning, so that it can be edited and then written for any opset.

Constants sit inside the step that uses them. Where an op's operands were attributes in older opsets, its
step always holds them as attributes.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from padfuzz.model.spelling import Spelling

Shape = tuple[int, ...]
SIGNS = ("positive", "negative", "mixed")
"""The patterns of values for an input."""
WEIGHTS = ("weights", "signed-weights")
"""The patterns for a constant. They have fewer distinct values, so that sums stay exact."""
FLOATS = ("float32", "float64", "float16")
DTYPES = (*FLOATS, "int8", "uint8")
STORAGES = ("initializer", "node", "computed", "input", "default")
"""The ways in which a model can hold a constant, the plainest first.

A "node" is a Constant node, and a "computed" one is what another node makes of an initializer. An "input" is
a graph input. So is a "default", which has an initializer too, whose value the one that is fed overrides.
"""
_MOST_CACHED = 5000  # elements of a pattern. Larger ones are rare, and would fill the memory.
SWAPPED = "swapped"
"""An attribute of a step with two operands: the node has them in the other order."""


class Quantization(NamedTuple):
    """How a constant is stored as integers, behind a DequantizeLinear."""

    dtype: str
    scales: tuple[float, ...]
    zeros: tuple[int, ...]
    """Both are repeated along the axis, if either has more than one."""
    axis: int = 0

    @property
    def per_channel(self) -> bool:
        """Whether the scale or the zero point differs along the axis."""
        return len(self.scales) > 1 or len(self.zeros) > 1


class Tensor(NamedTuple):
    """An input or a constant of a plan: its type, and its values or the pattern that they follow."""

    shape: Shape
    dtype: str
    data: str | np.ndarray = "positive"
    """The name of a pattern (one of `SIGNS` or `WEIGHTS`), or the values themselves."""
    most: int = 0
    """The largest size of a pattern's values. By default, as large as keeps them distinct."""
    shared: bool = False
    """Equal constants that say so are one tensor in the model."""
    quantized: Quantization | None = None
    """How the model stores it. Its values then count steps from the zero point."""

    @property
    def identity(self) -> object:
        """What two constants have in common if they are one tensor in the model."""
        return self.shape, self.dtype, self.quantized, self.array().tobytes()

    def array(self) -> np.ndarray:
        """Its values. If it has been resized, they are cut off or repeated."""
        data = self.data
        if isinstance(data, str):
            size = math.prod(self.shape)
            period = min(_period(self.dtype, data, self.most), size or 1)
            fill = _small_pattern if size < _MOST_CACHED else _pattern
            return fill(size, self.dtype, data, period).reshape(self.shape)
        if data.shape != self.shape:
            if data.ndim == len(self.shape):
                data = data[tuple(slice(size) for size in self.shape)]
            data = np.resize(data, self.shape)
        if data.dtype == self.dtype:
            return data
        with np.errstate(all="ignore"):
            return data.astype(self.dtype)


class Step(NamedTuple):
    """One op of a plan. It may be written as several nodes, where its operands are constants or computed."""

    op: str
    inputs: tuple[str | Tensor, ...]
    """Each is the name of a value, a constant, or "" for an absent operand."""
    outputs: tuple[str, ...]
    attrs: dict[str, Any]
    constants: str = STORAGES[0]
    """How the model stores this step's constants, apart from those in `stored_apart`."""
    stored_apart: tuple[tuple[int, str], ...] = ()
    """The operands that are stored in another way, each as its slot and that way.

    The operands that the step holds as attributes have the slots after those of `inputs`.
    """

    def storage(self, slot: int) -> str:
        """How the model stores the constant in a slot."""
        for other_slot, storage in self.stored_apart:
            if other_slot == slot:
                return storage
        return self.constants

    def with_storages(self, storages: Mapping[int, str]) -> Step:
        """A copy whose constants are stored in these ways. `storages` has the slot of each."""
        ways = set(storages.values())
        if len(ways) == 1:
            return self._replace(constants=ways.pop(), stored_apart=())
        apart = tuple((slot, way) for slot, way in storages.items() if way != STORAGES[0])
        return self._replace(constants=STORAGES[0], stored_apart=apart)

    @property
    def names_read(self) -> list[str]:
        """The names of the inputs and results that it reads."""
        return [x for x in self.inputs if isinstance(x, str) and x]

    def operand(self, slot: int) -> str | Tensor:
        """The operand in a slot, or "" if there is none."""
        return self.inputs[slot] if slot < len(self.inputs) else ""

    def with_input(self, slot: int, operand: str | Tensor) -> Step:
        """A copy with another operand in one slot."""
        return self._replace(inputs=(*self.inputs[:slot], operand, *self.inputs[slot + 1 :]))

    def with_tensor(self, slot: int, **fields: Any) -> Step:
        """A copy in which this operand, if it is a constant, has another shape, type or data."""
        operand = self.operand(slot)
        return self.with_input(slot, operand._replace(**fields)) if isinstance(operand, Tensor) else self

    def edit(self, **attrs: Any) -> Step:
        """A copy with these attributes set, or removed where None."""
        return self._replace(attrs={k: v for k, v in (self.attrs | attrs).items() if v is not None})


class Plan(NamedTuple):
    """A graph of steps, with its inputs and the choices about how it is written and run."""

    opset: int
    feeds: dict[str, Tensor]
    """The graph inputs that hold data, by name."""
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]
    symbolic: bool = False
    """The first input leaves some of its sizes open. `spelling` says which, and how."""
    declared: bool = False
    """Outputs and intermediate values declare their sizes."""
    rerun: bool = False
    """With symbolic sizes: the loaded model is first run at another size."""
    threaded: bool = False
    """A runtime is to use the settings of a user's session, not the leanest."""
    pattern: str = ""
    """The name of the pattern that it was drawn from."""
    spelling: Spelling = Spelling()

    def readers(self, name: str) -> list[Step]:
        """The steps that read a value."""
        return [step for step in self.steps if name in step.names_read]

    def upstream(self, index: int) -> list[int]:
        """The indices of the steps whose results reach this one."""
        needed, found = set(self.steps[index].names_read), []
        for earlier in reversed(range(index)):
            if needed.intersection(self.steps[earlier].outputs):
                needed.update(self.steps[earlier].names_read)
                found.append(earlier)
        return found[::-1]


def literal(values: Any, dtype: str) -> Tensor:
    """A tensor with exactly these values."""
    array = np.asarray(values, dtype)
    return Tensor(array.shape, dtype, array)


def lowest(dtype: str) -> float:
    """The lowest finite value of a type."""
    if dtype in FLOATS:
        return float(np.finfo(dtype).min)
    return 0 if dtype == "bool" else int(np.iinfo(dtype).min)


_SHUFFLER = np.random.RandomState()  # Making one takes as long as a case, and seeding one anew does not.
_SHUFFLER_LOCK = threading.Lock()  # A Dask worker runs several tasks at once.


@lru_cache(maxsize=1024)
def _small_shuffle(size: int, seed: int) -> np.ndarray:
    with _SHUFFLER_LOCK:
        _SHUFFLER.seed(seed)
        return _SHUFFLER.permutation(size)


def _shuffled(size: int, weights: bool) -> np.ndarray:
    """A fixed shuffle of so many positions. Small ones are cached."""
    shuffle = _small_shuffle if size < _MOST_CACHED else _small_shuffle.__wrapped__
    return shuffle(size, size + 1 if weights else size)  # Weights must not be in the order of their input.


def _period(dtype: str, name: str, most: int) -> int:
    """After how many elements a pattern's values repeat."""
    if name in WEIGHTS:
        period = 7 if dtype == "float16" else 31
    else:
        period = 2039 if dtype in ("float32", "float64") else 113
    return min(period, most | 1) if most else period  # Odd, so that each size comes with both signs.


def _pattern(size: int, dtype: str, name: str, period: int) -> np.ndarray:
    """Small whole numbers in a fixed shuffle, distinct as far as the type allows.

    They identify their elements, so a wrong window cannot hide, and their sums are exact.
    """
    order = _shuffled(size, name in WEIGHTS) if size > 2 else np.arange(size)
    values = order % period + 1
    if name == "negative":
        values = -values
    elif name in ("mixed", "signed-weights"):
        values = np.where(order % 2, values, -values)
    result = values.astype(dtype)  # In an unsigned type the negative ones become the large ones.
    result.flags.writeable = False
    return result


_small_pattern = lru_cache(maxsize=2048)(_pattern)
