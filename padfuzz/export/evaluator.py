"""A small second interpreter, whose source is copied into the exported tests of an optimizer.

An exported test must judge a rewritten model without padfuzz. So it carries `meanings`, the functions in
`FUNCTIONS` that its ops need, and the functions and classes that those name. All of these may use only NumPy,
onnx, `itertools` and `typing`, no constant of their module, and must run on Python 3.9.
tests/export/test_meaning.py holds them to the main interpreter.
"""

from __future__ import annotations

import itertools
import typing

import numpy as np
import onnx

from padfuzz.export.evaluator_pixels import center_crop_pad, max_unpool, upsample
from padfuzz.export.evaluator_resize import resize
from padfuzz.export.evaluator_sampling import grid_sample, roi_align


class Call(typing.NamedTuple):
    """A node's op and attributes, with the opset and the name of the reading to evaluate it by."""

    op: str
    attrs: dict
    opset: int
    reading: str


class NoShape(Exception):
    """The spec gives a node no output shape."""


def meanings(model: onnx.ModelProto, inputs: dict, ops: dict, strict: bool) -> list[list[np.ndarray]]:
    """The model's outputs under each reading of the points that the spec leaves open."""
    readings = ["plain", "overhang counts", "SAME crops", "pad, then crop", "SAME grows", "odd crop moves"]
    if not strict:
        readings += ["last window stays", "VALID rounds up", "Slice as in NumPy"]
    found = []
    errors = []
    for reading in readings:
        try:
            with np.errstate(all="ignore"):
                found.append(compute(model, inputs, ops, reading))
        except (AssertionError, ValueError, IndexError, KeyError, TypeError) as error:
            errors.append(error)  # A later node may fit only the shape that another reading gives.
    if not found:
        raise ValueError(str(errors[0]).partition("\n")[0])
    return found


def compute(model: onnx.ModelProto, inputs: dict, ops: dict, reading: str) -> list[np.ndarray]:
    """The model's outputs under one reading. The ops that `ops` lacks are left to onnx.reference."""
    from onnx.reference import ReferenceEvaluator

    opset = max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    values: dict = {"": None, **{t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}}
    input_names = [info.name for info in model.graph.input]
    if inputs.keys() & input_names:  # What is fed overrides an initializer only if that is a graph input.
        values.update({name: inputs[name] for name in input_names if name in inputs})
    else:  # The rewrite has renamed the graph inputs, so they are matched by position.
        values.update(zip(input_names, inputs.values()))
    for node in model.graph.node:
        node = without_trailing_blanks(node)
        if node.op_type in ops:
            attrs = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            results = ops[node.op_type](
                Call(node.op_type, attrs, opset, reading), *(values[x] for x in node.input)
            )
        else:
            graph = onnx.helper.make_graph(
                [node], "node", [], [onnx.ValueInfoProto(name=y) for y in node.output]
            )
            alone = onnx.helper.make_model(graph, opset_imports=model.opset_import)
            results = ReferenceEvaluator(alone).run(None, {x: values[x] for x in node.input})
        values.update((name, np.asarray(y)) for name, y in zip(node.output, results) if name)
    return [values[info.name] for info in model.graph.output]


def without_trailing_blanks(node: onnx.NodeProto) -> onnx.NodeProto:
    """A copy of a node without the empty names after its last operand."""
    copy = onnx.NodeProto()
    copy.CopyFrom(node)
    while copy.input and not copy.input[-1]:
        copy.input.pop()
    return copy


def along(v: typing.Any, axis: int, x: np.ndarray) -> np.ndarray:
    """An optional scalar or vector, shaped to run along an axis of `x`."""
    if v is None or v.size == 1:
        return np.full([1] * x.ndim, 0 if v is None else v.item(), "float64")
    return v.astype("float64").reshape([-1 if i == axis % x.ndim else 1 for i in range(x.ndim)])


def identity(call: Call, x: np.ndarray) -> list:
    """Identity."""
    return [x]


def relu(call: Call, x: np.ndarray) -> list:
    """Relu."""
    return [np.maximum(x, x.dtype.type(0))]


def batch_normalization(call: Call, x: np.ndarray, *statistics: np.ndarray) -> list:
    """BatchNormalization."""
    scale, bias, mean, variance = (along(v, 1, x) for v in statistics)
    running = []
    if call.attrs.get("training_mode"):
        axes = tuple(axis for axis in range(x.ndim) if axis != 1)
        mean = x.mean(axes, "float64", keepdims=True)
        variance = ((x - mean) ** 2).mean(axes, keepdims=True)
        momentum = call.attrs.get("momentum", 0.9)
        for old, current in zip(statistics[2:], (mean, variance)):
            blended = old.astype("float64") * momentum + current.ravel() * (1 - momentum)
            running.append(blended.astype(old.dtype))
    y = (x - mean) / np.sqrt(variance + call.attrs.get("epsilon", 1e-5)) * scale + bias
    return [y.astype(x.dtype), *running]


def softmax(call: Call, x: np.ndarray) -> list:
    """Softmax, LogSoftmax and Hardmax, which before opset 13 span every axis from `axis` on."""
    axis = call.attrs.get("axis", -1 if call.opset >= 13 else 1)
    assert -x.ndim <= axis < x.ndim, "axis must be in range"
    if not x.size:
        return [x]
    rows = x.astype("float64")
    if call.opset < 13:
        rows, axis = rows.reshape(*x.shape[:axis], -1), -1
    shifted = rows - rows.max(axis, keepdims=True)
    y = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    if call.op == "Softmax":
        y = np.exp(y)
    elif call.op == "Hardmax":
        y = np.indices(rows.shape)[axis] == np.expand_dims(rows.argmax(axis), axis)
    return [y.reshape(x.shape).astype(x.dtype)]


def gemm(call: Call, a: np.ndarray, b: np.ndarray, c: typing.Any = None) -> list:
    """Gemm."""
    assert b.ndim == 2 and (a.ndim == 2 or call.opset >= 29), "Gemm's operands are matrices"
    left = a.swapaxes(-1, -2) if call.attrs.get("transA") and a.ndim > 1 else a
    y = call.attrs.get("alpha", 1) * (left.astype("float64") @ (b.T if call.attrs.get("transB") else b))
    if c is not None and call.attrs.get("beta", 1):
        y = y + call.attrs.get("beta", 1) * np.broadcast_to(c, y.shape).astype("float64")
    return [y.astype(a.dtype)]


def extremum(call: Call, *operands: np.ndarray) -> list:
    """Min and Max."""
    stacked = np.stack(np.broadcast_arrays(*operands))
    return [stacked.min(0) if call.op == "Min" else stacked.max(0)]


def dropout(call: Call, x: np.ndarray, ratio: typing.Any = None, training: typing.Any = None) -> list:
    """Dropout, in inference mode."""
    assert training is None or not training.any(), "Dropout is random in training"
    return [x, np.ones(x.shape, bool if call.opset >= 10 else x.dtype)]


def quantize(call: Call, x: np.ndarray, scale: np.ndarray, zero: typing.Any = None) -> list:
    """QuantizeLinear."""
    axis = call.attrs.get("axis", 1)
    limits = np.iinfo("uint8" if zero is None else zero.dtype)
    y = np.rint(x / along(scale, axis, x)) + along(zero, axis, x)
    return [y.clip(limits.min, limits.max).astype(limits.dtype)]


def dequantize(call: Call, x: np.ndarray, scale: np.ndarray, zero: typing.Any = None) -> list:
    """DequantizeLinear."""
    axis = call.attrs.get("axis", 1)
    return [((x - along(zero, axis, x)) * along(scale, axis, x)).astype(scale.dtype)]


def reshape(call: Call, x: np.ndarray, shape: typing.Any = None) -> list:
    """Reshape."""
    sizes = call.attrs["shape"] if shape is None else shape.tolist()
    assert min(sizes, default=0) >= -1, "a size may not be below -1"
    if not call.attrs.get("allowzero"):
        sizes = [x.shape[i] if size == 0 else size for i, size in enumerate(sizes)]
    return [x.reshape(sizes)]


def sliced(call: Call, x: np.ndarray, *operands: typing.Any) -> list:
    """Slice."""
    attrs = dict(call.attrs)
    for name, operand in zip(("starts", "ends", "axes", "steps"), operands):
        if operand is not None:
            attrs[name] = operand.tolist()
    as_numpy = call.reading == "Slice as in NumPy" and call.opset < 13
    index = [slice(None)] * x.ndim
    for i, axis in enumerate(attrs.get("axes", range(len(attrs["starts"])))):
        start = attrs["starts"][i] if as_numpy else max(attrs["starts"][i], -x.shape[axis])
        index[axis] = slice(start, attrs["ends"][i], attrs["steps"][i] if "steps" in attrs else 1)
    return [x[tuple(index)]]


def lrn(call: Call, x: np.ndarray) -> list:
    """LRN."""
    size = call.attrs["size"]
    squares = np.zeros(x.shape)
    for channel in range(x.shape[1]):
        region = x[:, max(0, channel - (size - 1) // 2) : channel + size // 2 + 1]
        squares[:, channel] = (region.astype("float64") ** 2).sum(1)
    base = call.attrs.get("bias", 1) + call.attrs.get("alpha", 1e-4) / size * squares
    return [(x / base ** call.attrs.get("beta", 0.75)).astype(x.dtype)]


def pad(
    call: Call, x: np.ndarray, pads: typing.Any = None, value: typing.Any = None, axes: typing.Any = None
) -> list:
    """Pad."""
    _, attrs, opset, reading = call
    mode = attrs.get("mode", b"constant").decode()
    assert (pads is None) == (opset < 11), "Pad's pads are an attribute before opset 11, then an input"
    assert mode in ("constant", "reflect", "edge") or (mode == "wrap" and opset >= 19), "unknown Pad mode"
    amounts = attrs["pads"] if pads is None else pads
    widths = np.zeros((x.ndim, 2), int)
    widths[slice(None) if axes is None else axes] = np.reshape(amounts, (2, -1)).T
    assert (widths.sum(1) + x.shape >= 0).all(), "Pad may not crop more than there is"

    def crop(y: np.ndarray) -> np.ndarray:
        kept = [slice(max(-begin, 0), max(n + min(end, 0), 0)) for n, (begin, end) in zip(y.shape, widths)]
        return y[tuple(kept)]

    if not x.ndim:
        return [x]
    if mode == "constant":
        assert value is None or value.dtype == x.dtype, "constant_value must have the data's type"
        fill = attrs.get("value", 0) if value is None else value.item()
        return [crop(np.pad(x, widths.clip(0), constant_values=fill))]
    if reading == "pad, then crop":
        return [crop(np.pad(x, widths.clip(0), mode))]
    return [np.pad(crop(x), widths.clip(0), mode)]


def axis_windows(
    call: Call, size: int, kernel: int, stride: int, dilation: int, begin: int, end: int
) -> list:
    """The windows along one axis.

    Each has the (kernel index, input index) of its taps in the input, and its number of taps in the padded
    input.
    """
    op, attrs, opset, reading = call
    auto_pad = attrs.get("auto_pad", b"NOTSET").decode()
    ceil = attrs.get("ceil_mode", 0)
    extent = (kernel - 1) * dilation + 1
    last_stays = reading == "last window stays" and (opset < 22 or op == "LpPool")
    if auto_pad.startswith("SAME"):
        count = -(-size // stride)
        total = (count - 1) * stride + extent - size
        begin = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        if total < 0:
            begin = total // 2 if reading == "SAME crops" and ("Pool" in op or total < -1) else 0
            if ceil and last_stays and opset < 22:
                count += 1
        end = max(total - begin, 0)
    else:
        rounds_up = ceil and (auto_pad == "NOTSET" or reading == "VALID rounds up")
        span = size + begin + end - extent
        count = (-(-span // stride) if rounds_up else span // stride) + 1
        past_input = [i for i in range(count) if "Pool" in op and i * stride >= size + begin]
        if rounds_up:
            is_undefined = len(past_input) > 1
        else:
            is_undefined = bool(past_input) and opset >= 22 and op != "LpPool"
        if count < 1 or is_undefined:
            raise NoShape(f"the spec gives the result's {op} no output shape")
        if rounds_up and past_input and not last_stays:
            count -= 1
    found = []
    for i in range(count):
        positions = [i * stride - begin + tap * dilation for tap in range(kernel)]
        in_input = [(tap, at) for tap, at in enumerate(positions) if 0 <= at < size]
        found.append((in_input, len([at for at in positions if at < size + end])))
    return found


def windows(call: Call, sizes: tuple, kernel: tuple) -> tuple[tuple, list]:
    """The output's spatial sizes, and for each window its index there and what `axis_windows` gives."""
    attrs = call.attrs
    rank = len(sizes)
    strides = attrs.get("strides", [1] * rank)
    dilations = attrs.get("dilations", [1] * rank)
    pads = attrs.get("pads", [0, 0] * rank)
    is_explicit = attrs.get("auto_pad", b"NOTSET") == b"NOTSET"
    assert is_explicit or "pads" not in attrs, "pads and auto_pad may not be used together"
    assert rank == len(kernel) == len(strides) == len(dilations) == len(pads) / 2, "attributes miss an axis"
    assert min(pads) >= 0, "the pads of a pool or a convolution may not be negative"
    axes = [axis_windows(call, *row) for row in zip(sizes, kernel, strides, dilations, pads, pads[rank:])]
    shape = tuple(map(len, axes))
    found = []
    for at in np.ndindex(shape):
        inside, padded = zip(*(axis[i] for axis, i in zip(axes, at)))
        taps = [tuple(zip(*tap)) for tap in itertools.product(*inside)]
        found.append((at, taps, np.prod(padded)))
    return shape, found


def pool(call: Call, x: np.ndarray) -> list:
    """MaxPool, AveragePool, LpPool and their global forms."""
    op = call.op.replace("Global", "")
    attrs = {"kernel_shape": x.shape[2:], **call.attrs}
    shape, elements = windows(call, x.shape[2:], attrs["kernel_shape"])
    # A window of only padding has no maximum and no mean. Its element keeps a value that is never right.
    y = np.full(x.shape[:2] + shape, np.nan if x.dtype.kind == "f" else np.iinfo(x.dtype).max - 1, "float64")
    indices = np.full(y.shape, -2, "int64")
    planes = np.arange(np.prod(x.shape[:2])).reshape(x.shape[:2]) * np.prod(x.shape[2:])
    for at, taps, padded in elements:
        seen = np.zeros((len(taps), *x.shape[:2]))
        for i, (_, position) in enumerate(taps):
            seen[i] = x[(..., *position)]
        if op == "LpPool":
            p = attrs.get("p", 2)
            y[(..., *at)] = (np.abs(seen) ** p).sum(0) ** (1 / p)
        elif op == "AveragePool" and attrs.get("count_include_pad"):
            divisor = np.prod(attrs["kernel_shape"]) if call.reading == "overhang counts" else padded
            y[(..., *at)] = seen.sum(0) / divisor
        elif taps:
            y[(..., *at)] = seen.max(0) if op == "MaxPool" else seen.mean(0)
            order: typing.Any = "F" if attrs.get("storage_order") else "C"
            flat = np.array(
                [np.ravel_multi_index(position, x.shape[2:], order=order) for _, position in taps]
            )
            indices[(..., *at)] = planes + flat[seen.argmax(0)]
    return [y.astype(x.dtype), indices]


def correlate(call: Call, x: np.ndarray, w: np.ndarray) -> np.ndarray:
    """The sums of a convolution, in float64 and without a bias."""
    shape, elements = windows(call, x.shape[2:], w.shape[2:])
    group = call.attrs.get("group", 1)
    y = np.zeros((len(x), len(w), *shape))
    for at, taps, _ in elements:
        for tap, position in taps:
            data = x[(..., *position)].reshape(len(x), group, w.shape[1]).astype("float64")
            weights = w[(..., *tap)].reshape(group, -1, w.shape[1])
            y[(..., *at)] += np.einsum("ngc,gmc->ngm", data, weights).reshape(y.shape[:2])
    return y


def conv(call: Call, x: np.ndarray, w: np.ndarray, bias: typing.Any = None) -> list:
    """Conv."""
    return [(correlate(call, x, w) + along(bias, 1, x)).astype(x.dtype)]


def conv_integer(
    call: Call, x: np.ndarray, w: np.ndarray, x_zero: typing.Any = None, w_zero: typing.Any = None
) -> list:
    """ConvInteger."""
    return [correlate(call, x - along(x_zero, 1, x), w - along(w_zero, 0, w)).astype("int32")]


def qlinear_conv(call: Call, x: np.ndarray, *operands: typing.Any) -> list:
    """QLinearConv."""
    x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero = operands[:7]
    bias = operands[7] if len(operands) > 7 else None
    y = conv_integer(call, x, w, x_zero, w_zero)[0] + along(bias, 1, x)
    return quantize(call, y * x_scale.item() * along(w_scale, 1, y), y_scale, y_zero)


def conv_transpose(call: Call, x: np.ndarray, w: np.ndarray, bias: typing.Any = None) -> list:
    """ConvTranspose."""
    attrs = call.attrs
    rank = x.ndim - 2
    group = attrs.get("group", 1)
    auto_pad = attrs.get("auto_pad", b"NOTSET").decode()
    strides = np.array(attrs.get("strides", [1] * rank))
    dilations = np.array(attrs.get("dilations", [1] * rank))
    begin, end = np.reshape(attrs.get("pads", [0, 0] * rank), (2, rank))
    assert auto_pad == "NOTSET" or "pads" not in attrs, "pads and auto_pad may not be used together"
    assert min(*begin, *end) >= 0, "the pads of a convolution may not be negative"
    full = strides * (np.array(x.shape[2:]) - 1) + dilations * (np.array(w.shape[2:]) - 1) + 1
    full += attrs.get("output_padding", 0)
    shape = full - begin - end
    if "output_shape" in attrs or auto_pad.startswith("SAME"):
        same_shape = strides * x.shape[2:]
        if call.reading == "SAME grows":
            same_shape += attrs.get("output_padding", 0)
        shape = np.array(attrs.get("output_shape", same_shape))
        odd_at_begin = auto_pad != "SAME_UPPER"
        if call.reading == "odd crop moves" and call.opset < 11:
            odd_at_begin = not odd_at_begin
        begin = (full - shape + 1) // 2 if odd_at_begin else (full - shape) // 2
    y = np.zeros((len(x), w.shape[1] * group, *shape))
    for position in np.ndindex(x.shape[2:]):
        data = x[(..., *position)].reshape(len(x), group, len(w) // group).astype("float64")
        for tap in np.ndindex(w.shape[2:]):
            at = strides * position + dilations * tap - begin
            if ((at >= 0) & (at < shape)).all():
                weights = w[(..., *tap)].reshape(group, -1, w.shape[1])
                y[(..., *at)] += np.einsum("ngc,gcm->ngm", data, weights).reshape(y.shape[:2])
    return [(y + along(bias, 1, x)).astype(x.dtype)]


FUNCTIONS: dict[str, typing.Callable[..., list]] = {
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool"), pool),
    **dict.fromkeys(("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"), pool),
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "ConvInteger": conv_integer,
    "QLinearConv": qlinear_conv,
    "Resize": resize,
    "Upsample": upsample,
    "MaxUnpool": max_unpool,
    "CenterCropPad": center_crop_pad,
    "GridSample": grid_sample,
    "RoiAlign": roi_align,
    "LRN": lrn,
    "Pad": pad,
    "Reshape": reshape,
    "Slice": sliced,
    "Relu": relu,
    "BatchNormalization": batch_normalization,
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), softmax),
    "Gemm": gemm,
    **dict.fromkeys(("Min", "Max"), extremum),
    "Dropout": dropout,
    "Identity": identity,
    "DequantizeLinear": dequantize,
    "QuantizeLinear": quantize,
}
"""The function for each op. Exported tests leave any other op to onnx.reference."""


def functions_for(ops: typing.Collection[str]) -> dict[str, typing.Callable[..., list]]:
    """The part of `FUNCTIONS` for a model of these ops. It has Identity too, which any rewrite may leave."""
    return {op: function for op, function in FUNCTIONS.items() if op in ops or op == "Identity"}
