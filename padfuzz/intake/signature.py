"""What a model asks of its inputs, and whether given values and `--shape` options agree with it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from padfuzz.errors import InputError, unknown
from padfuzz.graphs.declarations import Feeds as Feeds
from padfuzz.graphs.declarations import size_of as size_of
from padfuzz.graphs.declarations import symbol_of as symbol_of
from padfuzz.intake import limits

Shape = tuple[int, ...]


class Slot(NamedTuple):
    name: str
    dtype: np.dtype
    dims: tuple[int | str, ...] | None
    """Sizes and symbols; an unnamed dimension gets a symbol such as `x[2]`. None if the rank is open."""
    required: bool
    """False if an initializer gives it a default."""


def spell(dims: Iterable[object]) -> str:
    return f"[{', '.join('?' if dim is None else str(dim) for dim in dims)}]"


def spell_sizes(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{symbol}={size}" for symbol, size in sizes.items())


def slots_of(graph: onnx.GraphProto) -> dict[str, Slot]:
    defaults = {tensor.name for tensor in graph.initializer} | {
        s.values.name for s in graph.sparse_initializer
    }
    slots = {}
    for info in graph.input:
        declared = info.type.tensor_type
        if declared.elem_type not in helper.get_all_tensor_dtypes():
            raise InputError(
                f"The input {info.name!r} is not a tensor of a known type; padfuzz feeds only those."
            )
        limits.at_most(limits.RANK, len(declared.shape.dim), f"The input {info.name!r}", "axes")
        dims = tuple(
            (symbol_of(dim) or f"{info.name}[{axis}]") if size_of(dim) is None else dim.dim_value
            for axis, dim in enumerate(declared.shape.dim)
        )
        dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type)
        slots[info.name] = Slot(
            info.name, dtype, dims if declared.HasField("shape") else None, info.name not in defaults
        )
    return slots


def required(slots: Mapping[str, Slot]) -> list[str]:
    return [name for name, slot in slots.items() if slot.required]


def slot_named(slots: Mapping[str, Slot], name: str) -> Slot:
    if name not in slots:
        raise unknown("input", str(name), required(slots) or slots or ["(the model has no inputs)"])
    return slots[name]


def bind(slot: Slot, shape: Shape, sizes: dict[str, int], source: str) -> None:
    """Checks a shape against the declaration, and adds what it says of each symbol to `sizes`."""
    if slot.dims is None:
        return
    wrong = f"{source} for {slot.name!r} has the shape {spell(shape)}, but the model wants {spell(slot.dims)}"
    if len(shape) != len(slot.dims):
        raise InputError(f"{wrong}.")
    for dim, size in zip(slot.dims, shape, strict=True):
        if isinstance(dim, int) and dim != size:
            raise InputError(f"{wrong}.")
        if isinstance(dim, str) and sizes.setdefault(dim, size) != size:
            raise InputError(f"{wrong}, and {dim} is already {sizes[dim]}.")


def sizes_in(slots: Mapping[str, Slot], feeds: Feeds) -> dict[str, int]:
    """The size that each symbol has in these inputs."""
    sizes: dict[str, int] = {}
    for name, array in feeds.items():
        bind(slots[name], array.shape, sizes, "The value")
    return sizes


def conform(slot: Slot, array: np.ndarray, sizes: dict[str, int]) -> np.ndarray:
    """A private copy in native byte order. Values are never converted: that could hide the fault."""
    found = np.dtype(object) if array.dtype.kind == "U" else array.dtype
    if (found if found.isnative else found.newbyteorder()) != slot.dtype:
        raise InputError(
            f"The value for {slot.name!r} has the dtype {array.dtype.name}, but the model wants "
            f"{slot.dtype.name}. Convert it with .astype({slot.dtype.name!r})."
        )
    bind(slot, array.shape, sizes, "The value")
    return np.array(array, slot.dtype, order="C")


def apply_shapes(slots: dict[str, Slot], options: Sequence[str]) -> dict[str, int]:
    """The sizes that `--shape` sets. An input of open rank is given its shape in `slots`."""
    symbols = [dim for slot in slots.values() for dim in slot.dims or () if isinstance(dim, str)]
    sizes: dict[str, int] = {}
    for option in options:
        name, _, text = option.rpartition("=")
        parts = re.split(r"[xX,]", text.strip(" []()").removesuffix(","))
        if not name or not all(re.fullmatch(r"\s*[0-9]{1,18}\s*", part) for part in parts):
            raise InputError(f"Cannot read --shape {option!r}. Write NAME=1x3x8x8 for an input, or DIM=4.")
        shape = tuple(map(int, parts))
        limits.at_most(limits.RANK, len(shape), f"--shape for {name!r}", "axes")
        if name in symbols and len(shape) == 1:
            if sizes.setdefault(name, shape[0]) != shape[0]:
                raise InputError(f"--shape sets {name} to both {sizes[name]} and {shape[0]}.")
        elif name in slots:
            if slots[name].dims is None:
                slots[name] = slots[name]._replace(dims=shape)
            bind(slots[name], shape, sizes, "--shape")
        elif name in symbols:
            raise InputError(f"{name} is one dimension, so --shape {option!r} must give one number.")
        else:
            raise unknown("input or dimension", name, dict.fromkeys([*required(slots), *symbols]))
    return sizes
