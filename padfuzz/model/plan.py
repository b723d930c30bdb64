"""A plan: a case described by meaning, so that it can be edited and then written for any opset.

Constants sit inside the step that uses them. A Pad step has the attributes `pads` (every axis), `mode`,
`value`, `axes` and `computed`, and a Reshape step has `shape`, whatever form the opset gives them.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

SIGNS = ("positive", "negative", "mixed")
FLOATS = ("float32", "float64", "float16")
DTYPES = (*FLOATS, "int8", "uint8")


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    data: str | np.ndarray
    """The name of a pattern (one of `SIGNS`, "weights" or "signed-weights"), or the values themselves."""

    def array(self) -> np.ndarray:
        data = self.data
        if isinstance(data, str):
            size = math.prod(self.shape)
            return (_small_pattern if size < 5000 else _pattern)(size, self.dtype, data).reshape(self.shape)
        if data.shape != self.shape:
            if data.ndim == len(self.shape):
                data = data[tuple(slice(size) for size in self.shape)]
            data = np.resize(data, self.shape)
        return data.astype(self.dtype, copy=False)


class Step(NamedTuple):
    op: str
    inputs: tuple[str | Tensor, ...]
    outputs: tuple[str, ...]
    attrs: dict[str, Any]

    def edit(self, **attrs: Any) -> Step:
        """A copy with these attributes set, or removed where None."""
        return self._replace(attrs={k: v for k, v in (self.attrs | attrs).items() if v is not None})

    @property
    def weight_slot(self) -> int:
        return 3 if self.op == "QLinearConv" else 1

    @property
    def kernel(self) -> tuple[int, ...]:
        """The window's size; empty if the weights that give it are not a constant."""
        if "kernel_shape" in self.attrs:
            return self.attrs["kernel_shape"]
        weights = (*self.inputs, "", "", "")[self.weight_slot]
        return weights.shape[2:] if isinstance(weights, Tensor) else ()


class Plan(NamedTuple):
    opset: int
    feeds: dict[str, Tensor]
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]
    constants: str = "initializer"  # or "node", or "input"
    symbolic: bool = False
    declared: bool = False


def literal(values: Any, dtype: str) -> Tensor:
    array = np.asarray(values, dtype)
    return Tensor(array.shape, dtype, array)


def lowest(dtype: str) -> float:
    return float(np.finfo(dtype).min) if dtype in FLOATS else int(np.iinfo(dtype).min)


def _pattern(size: int, dtype: str, name: str) -> np.ndarray:
    """Small whole numbers in a fixed shuffle, distinct as far as the type allows.

    They identify their cells, so a wrong window cannot hide, and their sums are exact.
    """
    weights = name.endswith("weights")
    period = (
        (7 if dtype == "float16" else 31) if weights else {"float32": 2039, "float64": 2039}.get(dtype, 113)
    )
    order = np.random.RandomState(size + weights).permutation(size) if size > 2 else np.arange(size)
    values = order % period + 1
    if name != "positive" and name != "weights":
        flipped = np.ones(size, bool) if name == "negative" else order % 2 == 0
        values = np.where(flipped, -values, values)
    result = values.astype(dtype)  # In an unsigned type the negative ones become the large ones.
    result.flags.writeable = False
    return result


_small_pattern = lru_cache(maxsize=8192)(_pattern)
