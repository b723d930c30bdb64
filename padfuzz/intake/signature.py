"""What a model asks of its inputs, and whether given values and `--shape` options agree with it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from padfuzz.errors import InputError, unknown
from padfuzz.graphs.declarations import Feeds, size_of, symbol_of
from padfuzz.intake import limits

Shape = tuple[int, ...]


class GraphInput(NamedTuple):
    """One input of a graph, as it is declared."""

    name: str
    dtype: np.dtype
    dims: tuple[int | str, ...] | None
    """Sizes and symbols; an unnamed dimension gets a symbol such as `x[2]`. None if the rank is open."""
    required: bool
    """False if an initializer gives it a default."""


def spell(dims: Iterable[object]) -> str:
    """A shape as messages show it, such as `[N, 3, ?]`."""
    return f"[{', '.join('?' if dim is None else str(dim) for dim in dims)}]"


def spell_sizes(sizes: Mapping[str, int]) -> str:
    """The sizes of some symbols as messages show them, such as `N=1, H=224`."""
    return ", ".join(f"{symbol}={size}" for symbol, size in sizes.items())


def graph_inputs_of(graph: onnx.GraphProto) -> dict[str, GraphInput]:
    """The graph's inputs, by name. Raises InputError for one that is not a tensor."""
    defaults = {tensor.name for tensor in graph.initializer}
    defaults.update(sparse.values.name for sparse in graph.sparse_initializer)
    graph_inputs = {}
    for info in graph.input:
        declared = info.type.tensor_type
        if declared.elem_type not in helper.get_all_tensor_dtypes():
            raise InputError(
                f"The input {info.name!r} is not a tensor of a known type, and padfuzz takes no other."
            )
        limits.at_most(limits.RANK, len(declared.shape.dim), f"The input {info.name!r}", "axes")
        dims = tuple(
            (symbol_of(dim) or f"{info.name}[{axis}]") if size_of(dim) is None else dim.dim_value
            for axis, dim in enumerate(declared.shape.dim)
        )
        dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type)
        graph_inputs[info.name] = GraphInput(
            info.name, dtype, dims if declared.HasField("shape") else None, info.name not in defaults
        )
    return graph_inputs


def required(graph_inputs: Mapping[str, GraphInput]) -> list[str]:
    """The names of the inputs that must be given a value."""
    return [name for name, graph_input in graph_inputs.items() if graph_input.required]


def input_named(graph_inputs: Mapping[str, GraphInput], name: str) -> GraphInput:
    """The input of this name. If there is none, the error lists those that there are."""
    if name not in graph_inputs:
        raise unknown(
            "input", str(name), required(graph_inputs) or graph_inputs or ["(the model has no inputs)"]
        )
    return graph_inputs[name]


def bind(graph_input: GraphInput, shape: Shape, sizes: dict[str, int], source: str) -> None:
    """Checks a shape against the declaration, and adds what it says of each symbol to `sizes`."""
    if graph_input.dims is None:
        return
    wanted = spell(graph_input.dims)
    wrong = f"{source} for {graph_input.name!r} has the shape {spell(shape)}, but the model wants {wanted}"
    if len(shape) != len(graph_input.dims):
        raise InputError(f"{wrong}.")
    for dim, size in zip(graph_input.dims, shape, strict=True):
        if isinstance(dim, int) and dim != size:
            raise InputError(f"{wrong}.")
        if isinstance(dim, str) and sizes.setdefault(dim, size) != size:
            raise InputError(f"{wrong}, and {dim} is already {sizes[dim]}.")


def sizes_in(graph_inputs: Mapping[str, GraphInput], feeds: Feeds) -> dict[str, int]:
    """The size that each symbol has in these inputs."""
    sizes: dict[str, int] = {}
    for name, array in feeds.items():
        bind(graph_inputs[name], array.shape, sizes, "The value")
    return sizes


def conform(graph_input: GraphInput, array: np.ndarray, sizes: dict[str, int]) -> np.ndarray:
    """A private copy of an input's value, in native byte order, after checking its type and shape.

    Values are never converted: that could hide the fault. The sizes of its symbols are added to `sizes`.
    """
    found = np.dtype(object) if array.dtype.kind == "U" else array.dtype
    if (found if found.isnative else found.newbyteorder()) != graph_input.dtype:
        raise InputError(
            f"The value for {graph_input.name!r} has the dtype {array.dtype.name}, but the model wants "
            f"{graph_input.dtype.name}. Convert it with .astype({graph_input.dtype.name!r})."
        )
    bind(graph_input, array.shape, sizes, "The value")
    return np.array(array, graph_input.dtype, order="C")


def apply_shapes(graph_inputs: dict[str, GraphInput], options: Sequence[str]) -> dict[str, int]:
    """The sizes that the `--shape` options set, by symbol.

    An input that declares no rank is given its shape in `graph_inputs`.
    """
    symbols = [
        dim for graph_input in graph_inputs.values() for dim in graph_input.dims or () if isinstance(dim, str)
    ]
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
        elif name in graph_inputs:
            if graph_inputs[name].dims is None:
                graph_inputs[name] = graph_inputs[name]._replace(dims=shape)
            bind(graph_inputs[name], shape, sizes, "--shape")
        elif name in symbols:
            raise InputError(f"{name} is one dimension, so --shape {option!r} must give one number.")
        else:
            raise unknown("input or dimension", name, dict.fromkeys([*required(graph_inputs), *symbols]))
    return sizes
