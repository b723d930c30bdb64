"""The families of graphs. Each draws its input and its steps, and is given the op that it ends in."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from onnx import helper

from padfuzz.model.case import CONVS, GLOBAL_POOLS, POOLS, UNDEFINED_OP
from padfuzz.model.opsets import INTEGERS_SINCE
from padfuzz.model.plan import Step, Tensor, literal
from padfuzz.strategies._pads import pad
from padfuzz.strategies._reshapes import reshape
from padfuzz.strategies._tape import Tape
from padfuzz.strategies._windows import conv, pool, zero_point

Shape = tuple[int, ...]
_SIGNS = ("positive", "negative", "mixed", "mixed", "negative")
_FLOATS = (*["float32"] * 13, "float16", "float16", "float64")
_ANY_TYPE = (*["float32"] * 10, "float16", "float16", "float64", "float64", "int8", "uint8")
_SIZES = {
    1: (1, 2, 3, 4, 5, 6, 7, 8, 3, 4, 5, 6, 9, 10, 13, 17),
    2: (1, 2, 3, 4, 5, 6, 7, 4),
    3: (1, 2, 3, 4, 5, 3),
}


class Graph(NamedTuple):
    x: Tensor
    steps: list[Step]
    also_output: tuple[str, ...] = ()


def _dtype(t: Tape, op: str) -> str:
    if op in ("ConvInteger", "QLinearConv"):
        return t.pick(("uint8", "uint8", "int8"))
    return t.pick(_ANY_TYPE if t.opset >= INTEGERS_SINCE.get(op, 99) else _FLOATS)


def _image(t: Tape, op: str, dtype: str = "") -> Tensor:
    rank = t.pick((1, 2, 2, 3, 1, 2, 2, 3))
    channels = (1, 2, 2, 4, 1, 3, 4, 6) if op in CONVS else (1, 1, 2, 3, 1, 2, 1, 1, 2, 1, 1, 2, 3, 1, 4, 1)
    # Vectorized kernels and blocked layouts start at 8 or 16 channels.
    lead = (t.pick((1, 1, 1, 2)), t.pick((8, 16)) if rank < 3 and t.chance(3) else t.pick(channels))
    sizes = _SIZES[rank]
    return Tensor((*lead, *[t.pick(sizes) for _ in range(rank)]), dtype or _dtype(t, op), t.pick(_SIGNS))


def _consumer(
    t: Tape, op: str, x: str, y: str, shape: Shape, dtype: str, pad: Step | None = None, *, last: bool = True
) -> Step:
    if op in GLOBAL_POOLS:
        return Step(op, (x,), (y,), {"p": t.pick((1, 2, 3))} if op == "GlobalLpPool" and t.chance(50) else {})
    return pool(t, op, x, y, shape, pad=pad, last=last) if op in POOLS else conv(t, op, x, y, shape, dtype)


def single(t: Tape, op: str) -> Graph:
    x = _image(t, op)
    return Graph(x, [_consumer(t, op, "x", "y", x.shape, x.dtype)])


def lone_pad(t: Tape, op: str) -> Graph:
    x = _image(t, op)
    if t.chance(25):
        x = x._replace(shape=x.shape[2:])
    return Graph(x, [pad(t, "x", "y", x.shape, x.dtype, alone=True)[0]])


def reshapes(t: Tape, op: str, count: int = 1) -> Graph:
    sizes = [t.pick((1, 2, 3, 4, 2, 3, 5, 6)) for _ in range(t.pick((1, 2, 3, 2, 3, 4)))]
    if t.chance(25 * count):
        sizes[t.byte() % len(sizes)] = 0
    x, steps = Tensor(tuple(sizes), _dtype(t, op), t.pick(_SIGNS)), []
    names, shape = ("x", "t", "y") if count == 2 else ("x", "y"), x.shape
    for i in range(count):
        step, shape = reshape(t, names[i], names[i + 1], shape)
        steps.append(step)
    return Graph(x, steps)


def two_reshapes(t: Tape, op: str) -> Graph:
    return reshapes(t, op, 2)


def padded(t: Tape, op: str) -> Graph:
    x = _image(t, op)
    first, shape = pad(t, "x", "t", x.shape, x.dtype)
    return Graph(x, [first, _consumer(t, op, "t", "y", shape, x.dtype, first)])


def padded_twice(t: Tape, op: str) -> Graph:
    x = _image(t, op)
    first, shape = pad(t, "x", "t", x.shape, x.dtype)
    second, shape = pad(t, "t", "u", shape, x.dtype)
    return Graph(x, [first, second, _consumer(t, op, "u", "y", shape, x.dtype, second)])


def padded_and_cast(t: Tape, op: str) -> Graph:
    to = t.pick(_FLOATS)
    x = _image(t, op, t.pick(("float32", "float16", "float64", "int8", "uint8")[: 5 if t.opset >= 11 else 3]))
    first, shape = pad(t, "x", "t", x.shape, x.dtype)
    cast = Step("Cast", ("t",), ("u",), {"to": helper.np_dtype_to_tensor_dtype(np.dtype(to))})
    return Graph(x, [first, cast, _consumer(t, op, "u", "y", shape, to, first)])


def shared_pad(t: Tape, op: str) -> Graph:
    x = _image(t, op, t.pick(_FLOATS))
    first, shape = pad(t, "x", "t", x.shape, x.dtype)
    other = t.pick((op, op, "Conv", "MaxPool", "AveragePool"))
    consumers = [_consumer(t, kind, "t", y, shape, x.dtype, first) for kind, y in ((op, "y"), (other, "z"))]
    return Graph(x, [first, *consumers])


def pad_as_output(t: Tape, op: str) -> Graph:
    return padded(t, op)._replace(also_output=("t",))


def channels_last(t: Tape, op: str) -> Graph:
    """TensorFlow's exports: the Pad works on channels-last data, with Transposes around it."""
    x = _image(t, op)
    first, shape = pad(t, "x", "t", x.shape, x.dtype)
    rank, pads = len(shape), first.attrs["pads"]
    to_last, to_first = (0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))
    moved = tuple([pads[side + axis] for side in (0, rank) for axis in to_last])
    steps = [
        first.edit(pads=moved, axes=None, axes_type=None),
        Step("Transpose", ("t",), ("u",), {"perm": to_first}),
    ]
    if t.chance(50):
        steps[:1] = [Step("Transpose", ("x",), ("s",), {"perm": to_last}), steps[0]._replace(inputs=("s",))]
    else:
        x = x._replace(shape=tuple([x.shape[axis] for axis in to_last]))
    return Graph(x, [*steps, _consumer(t, op, "u", "y", shape, x.dtype, first)])


def _neighbour(t: Tape, op: str, x: str, y: str, channels: int, dtype: str) -> Step:
    if op == "Relu":
        return Step(op, (x,), (y,), {})
    patterns = ("signed-weights", "mixed", "positive", "weights")
    return Step(op, (x, *[Tensor((channels,), dtype, pattern) for pattern in patterns]), (y,), {})


def with_neighbour(t: Tape, op: str, neighbour: str) -> Graph:
    """The neighbour stands before the Pad, after it, or after its consumer."""
    x, place = _image(t, op, t.pick(_FLOATS)), t.byte() % 3
    names = ["x", "t", "u", "y"]
    wires = [(names[i], names[i + 1]) for i in range(3)]
    wire = wires.pop(place)
    first, shape = pad(t, *wires[0], x.shape, x.dtype)
    second = _consumer(t, op, *wires[1], shape, x.dtype, first, last=False)
    weights = second.inputs[-1 if op in POOLS else 1]
    channels = (x.shape[1], shape[1], weights.shape[0] if isinstance(weights, Tensor) else shape[1])[place]
    steps = [first, second]
    steps.insert(place, _neighbour(t, neighbour, *wire, channels, x.dtype))
    return Graph(x, steps)


def with_relu(t: Tape, op: str) -> Graph:
    return with_neighbour(t, op, "Relu")


def with_normalization(t: Tape, op: str) -> Graph:
    return with_neighbour(t, op, "BatchNormalization")


def padded_integers(t: Tape, op: str) -> Graph:
    graph = padded(t, op)
    first, second = graph.steps
    zero = second.inputs[2] if len(second.inputs) > 2 else None
    if isinstance(zero, Tensor) and t.chance(40):
        graph.steps[0] = first.edit(value=zero.array()[()])
    return graph


def dequantized(t: Tape, op: str) -> Graph:
    x = _image(t, op, t.pick(("uint8", "int8")))
    parameters = (literal(t.pick((1, 0.5, 2)), "float32"), zero_point(t, x.dtype))
    middle, shape = pad(t, "t", "u", x.shape, "float32")
    steps = [Step("DequantizeLinear", ("x", *parameters), ("t",), {}), middle]
    if op != "Pad":
        steps.append(_consumer(t, op, "u", "v", shape, "float32", middle, last=False))
    return Graph(x, [*steps, Step("QuantizeLinear", (steps[-1].outputs[0], *parameters), ("y",), {})])


def undefined_op(t: Tape, op: str) -> Graph:
    """A model that every runtime must refuse: the undefined op feeds a pool, or stands beside it."""
    x = Tensor((1, 1, 2, 2), "float32", "positive")
    beside = t.chance(50)
    second = Step("MaxPool", ("x" if beside else "t",), ("y",), {"kernel_shape": (1, 1)})
    return Graph(x, [Step(op, ("x",), ("t",), {}), second])


class Family(NamedTuple):
    draw: Callable[[Tape, str], Graph]
    op: str
    beside: tuple[str, ...]
    """The other ops that it always holds."""


def _rows(draw: Callable[[Tape, str], Graph], *beside: str, **weights: int) -> list[Family]:
    return [Family(draw, op, beside) for op, weight in weights.items() for _ in range(weight)]


FAMILIES = (
    *_rows(single, MaxPool=27, AveragePool=27, LpPool=14, Conv=24, ConvTranspose=15),
    *_rows(single, ConvInteger=1, QLinearConv=1),
    *_rows(single, GlobalMaxPool=1, GlobalAveragePool=1, GlobalLpPool=1),
    *_rows(lone_pad, Pad=22),
    *_rows(reshapes, Reshape=14),
    *_rows(two_reshapes, Reshape=13),
    *_rows(padded, "Pad", MaxPool=20, AveragePool=24, LpPool=6, Conv=24, ConvTranspose=2),
    *_rows(padded, "Pad", GlobalMaxPool=2, GlobalAveragePool=2, GlobalLpPool=1),
    *_rows(padded_twice, "Pad", MaxPool=2, AveragePool=2, Conv=2),
    *_rows(padded_and_cast, "Pad", "Cast", MaxPool=2, AveragePool=2, Conv=2),
    *_rows(shared_pad, "Pad", MaxPool=2, AveragePool=1, Conv=4),
    *_rows(pad_as_output, "Pad", MaxPool=1, AveragePool=1, Conv=2),
    *_rows(channels_last, "Pad", "Transpose", MaxPool=1, AveragePool=1, Conv=2),
    *_rows(with_relu, "Pad", "Relu", MaxPool=2, AveragePool=1, Conv=1),
    *_rows(with_normalization, "Pad", "BatchNormalization", MaxPool=1, Conv=2),
    *_rows(padded_integers, "Pad", ConvInteger=7, QLinearConv=2),
    *_rows(dequantized, "Pad", "DequantizeLinear", "QuantizeLinear", Pad=2, MaxPool=1, AveragePool=1),
)
UNDEFINED = _rows(undefined_op, **{UNDEFINED_OP: 2})
