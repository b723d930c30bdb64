"""A small second reading of the spec, which the exported tests of an optimizer carry with them.

An export holds the source of `meanings`, of its ops' functions, and of what those name. So they use only
NumPy and onnx, and run on Python 3.9. The tests hold them to the interpreter.
"""

from __future__ import annotations

import itertools
import typing

import numpy as np
import onnx


class Call(typing.NamedTuple):
    op: str
    attrs: dict
    opset: int
    reading: str


class NoShape(Exception):
    """The spec gives a node no output shape."""


def meanings(model: onnx.ModelProto, inputs: dict, ops: dict, strict: bool) -> list[list[np.ndarray]]:
    """The model's outputs by each reading of the places where the spec is unclear."""
    older = [] if strict else ["last window stays", "VALID rounds up", "Slice as in NumPy"]
    transposed, found, errors = ["SAME grows", "odd crop moves"], [], []
    for reading in ["plain", "overhang counts", "SAME crops", "pad, then crop", *transposed, *older]:
        try:
            with np.errstate(all="ignore"):
                found.append(compute(model, inputs, ops, reading))
        except (AssertionError, ValueError, IndexError, KeyError, TypeError) as error:
            errors.append(error)  # A later node may fit only the shape that another reading gives.
    if not found:
        raise ValueError(str(errors[0]).partition("\n")[0])
    return found


def compute(model: onnx.ModelProto, inputs: dict, ops: dict, reading: str) -> list[np.ndarray]:
    """The ops that `ops` lacks are left to onnx.reference."""
    from onnx.reference import ReferenceEvaluator

    opset = max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    values: dict = {"": None, **{t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}}
    fed = [info.name for info in model.graph.input if info.name not in values]
    values.update(inputs if inputs.keys() & fed else zip(fed, inputs.values()))  # They may be renamed.
    for node in model.graph.node:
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


def along(v: typing.Any, axis: int, x: np.ndarray) -> np.ndarray:
    """An optional scalar or vector, shaped to run along an axis of `x`."""
    if v is None or v.size == 1:
        return np.full([1] * x.ndim, 0 if v is None else v.item(), "float64")
    return v.astype("float64").reshape([-1 if i == axis % x.ndim else 1 for i in range(x.ndim)])


def identity(call: Call, x: np.ndarray) -> list:
    return [x]


def relu(call: Call, x: np.ndarray) -> list:
    return [np.maximum(x, x.dtype.type(0))]


def batch_normalization(call: Call, x: np.ndarray, *statistics: np.ndarray) -> list:
    scale, bias, mean, variance = (along(v, 1, x) for v in statistics)
    return [((x - mean) / np.sqrt(variance + call.attrs.get("epsilon", 1e-5)) * scale + bias).astype(x.dtype)]


def quantize(call: Call, x: np.ndarray, scale: np.ndarray, zero: typing.Any = None) -> list:
    axis, limits = call.attrs.get("axis", 1), np.iinfo("uint8" if zero is None else zero.dtype)
    y = np.rint(x / along(scale, axis, x)) + along(zero, axis, x)
    return [y.clip(limits.min, limits.max).astype(limits.dtype)]


def dequantize(call: Call, x: np.ndarray, scale: np.ndarray, zero: typing.Any = None) -> list:
    axis = call.attrs.get("axis", 1)
    return [((x - along(zero, axis, x)) * along(scale, axis, x)).astype(scale.dtype)]


def reshape(call: Call, x: np.ndarray, shape: typing.Any = None) -> list:
    sizes = call.attrs["shape"] if shape is None else shape.tolist()
    assert min(sizes, default=0) >= -1, "a size may not be below -1"
    return [x.reshape([n if n or call.attrs.get("allowzero") else x.shape[i] for i, n in enumerate(sizes)])]


def pad(
    call: Call, x: np.ndarray, pads: typing.Any = None, value: typing.Any = None, axes: typing.Any = None
) -> list:
    _, a, opset, reading = call
    mode = a.get("mode", b"constant").decode()
    assert (pads is None) == (opset < 11), "Pad's pads are an attribute before opset 11, then an input"
    assert mode in ("constant", "reflect", "edge") or (mode == "wrap" and opset >= 19), "unknown Pad mode"
    widths = np.zeros((x.ndim, 2), int)
    widths[slice(None) if axes is None else axes] = np.reshape(a["pads"] if pads is None else pads, (2, -1)).T
    assert (widths.sum(1) + x.shape >= 0).all(), "Pad may not crop more than there is"

    def crop(y: np.ndarray) -> np.ndarray:
        return y[tuple(slice(max(-b, 0), max(n + min(e, 0), 0)) for n, (b, e) in zip(y.shape, widths))]

    if not x.ndim:
        return [x]
    if mode == "constant":
        assert value is None or value.dtype == x.dtype, "constant_value must have the data's type"
        fill = a.get("value", 0) if value is None else value.item()
        return [crop(np.pad(x, widths.clip(0), constant_values=fill))]
    if reading == "pad, then crop":
        return [crop(np.pad(x, widths.clip(0), mode))]
    return [np.pad(crop(x), widths.clip(0), mode)]


def windows(call: Call, sizes: tuple, kernel: tuple) -> tuple[tuple, list]:
    """The output's sizes, and for each window: its place, its taps in the input, and its padded size."""
    op, a, opset, reading = call
    rank, auto = len(sizes), a.get("auto_pad", b"NOTSET").decode()
    strides, dilations = a.get("strides", [1] * rank), a.get("dilations", [1] * rank)
    pads, is_pool = a.get("pads", [0, 0] * rank), "Pool" in op
    assert auto == "NOTSET" or "pads" not in a, "pads and auto_pad may not be used together"
    assert rank == len(kernel) == len(strides) == len(dilations) == len(pads) / 2, "attributes miss an axis"
    assert min(pads) >= 0, "the pads of a pool or a convolution may not be negative"
    axes = []
    for n, k, s, d, begin, end in zip(sizes, kernel, strides, dilations, pads, pads[rank:]):
        reach, ceil = (k - 1) * d + 1, a.get("ceil_mode", 0)
        stays = reading == "last window stays" and (opset < 22 or op == "LpPool")
        if auto.startswith("SAME"):
            count = -(-n // s)
            total = (count - 1) * s + reach - n
            begin = total // 2 if auto == "SAME_UPPER" else total - total // 2
            if total < 0:
                begin = total // 2 if reading == "SAME crops" and (is_pool or total < -1) else 0
                count += bool(ceil and stays and opset < 22)
            end = max(total - begin, 0)
        else:
            ceil = ceil and (auto == "NOTSET" or reading == "VALID rounds up")
            span = n + begin + end - reach
            count = (-(-span // s) if ceil else span // s) + 1
            late = sum(is_pool and i * s >= n + begin for i in range(count))
            if count < 1 or (late > 1 if ceil else late and opset >= 22 and op != "LpPool"):
                raise NoShape(f"the spec gives the result's {op} no output shape")
            count -= bool(ceil and late and not stays)
        places = [[i * s - begin + t * d for t in range(k)] for i in range(count)]
        axes.append(
            [([(t, p) for t, p in enumerate(w) if 0 <= p < n], sum(p < n + end for p in w)) for w in places]
        )
    shape, cells = tuple(map(len, axes)), []
    for at in np.ndindex(shape):
        inside, padded = zip(*(axis[i] for axis, i in zip(axes, at)))
        cells.append((at, [tuple(zip(*tap)) for tap in itertools.product(*inside)], np.prod(padded)))
    return shape, cells


def pool(call: Call, x: np.ndarray) -> list:
    op, a, reading = call.op.replace("Global", ""), {"kernel_shape": x.shape[2:], **call.attrs}, call.reading
    shape, cells = windows(call, x.shape[2:], a["kernel_shape"])
    # A window of only padding has no maximum and no mean. Its cell keeps a value that is never right.
    y = np.full(x.shape[:2] + shape, np.nan if x.dtype.kind == "f" else np.iinfo(x.dtype).max - 1, "float64")
    indices = np.full(y.shape, -2, "int64")
    planes = np.arange(np.prod(x.shape[:2])).reshape(x.shape[:2]) * np.prod(x.shape[2:])
    for at, taps, padded in cells:
        seen = np.zeros((len(taps), *x.shape[:2]))
        for i, (_, place) in enumerate(taps):
            seen[i] = x[(..., *place)]
        if op == "LpPool":
            y[(..., *at)] = (np.abs(seen) ** a.get("p", 2)).sum(0) ** (1 / a.get("p", 2))
        elif op == "AveragePool" and a.get("count_include_pad"):
            y[(..., *at)] = seen.sum(0) / (
                np.prod(a["kernel_shape"]) if reading == "overhang counts" else padded
            )
        elif taps:
            y[(..., *at)] = seen.max(0) if op == "MaxPool" else seen.mean(0)
            order: typing.Any = "F" if a.get("storage_order") else "C"
            flat = np.array([np.ravel_multi_index(place, x.shape[2:], order=order) for _, place in taps])
            indices[(..., *at)] = planes + flat[seen.argmax(0)]
    return [y.astype(x.dtype), indices]


def correlate(call: Call, x: np.ndarray, w: np.ndarray) -> np.ndarray:
    shape, cells = windows(call, x.shape[2:], w.shape[2:])
    group, y = call.attrs.get("group", 1), np.zeros((len(x), len(w), *shape))
    for at, taps, _ in cells:
        for tap, place in taps:
            data = x[(..., *place)].reshape(len(x), group, w.shape[1]).astype("float64")
            weights = w[(..., *tap)].reshape(group, -1, w.shape[1])
            y[(..., *at)] += np.einsum("ngc,gmc->ngm", data, weights).reshape(y.shape[:2])
    return y


def conv(call: Call, x: np.ndarray, w: np.ndarray, bias: typing.Any = None) -> list:
    return [(correlate(call, x, w) + along(bias, 1, x)).astype(x.dtype)]


def conv_integer(call: Call, x: np.ndarray, w: np.ndarray, *zeros: typing.Any) -> list:
    x_zero, w_zero = (*zeros, None, None)[:2]
    return [correlate(call, x - along(x_zero, 1, x), w - along(w_zero, 0, w)).astype("int32")]


def qlinear_conv(call: Call, x: np.ndarray, *operands: typing.Any) -> list:
    x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero = operands[:7]
    y = conv_integer(call, x, w, x_zero, w_zero)[0] + along((*operands, None)[7], 1, x)
    return quantize(call, y * x_scale.item() * along(w_scale, 1, y), y_scale, y_zero)


def conv_transpose(call: Call, x: np.ndarray, w: np.ndarray, bias: typing.Any = None) -> list:
    a = call.attrs
    rank, group, auto = x.ndim - 2, a.get("group", 1), a.get("auto_pad", b"NOTSET").decode()
    strides, dilations = np.array(a.get("strides", [1] * rank)), np.array(a.get("dilations", [1] * rank))
    begin, end = np.reshape(a.get("pads", [0, 0] * rank), (2, rank))
    assert auto == "NOTSET" or "pads" not in a, "pads and auto_pad may not be used together"
    assert min(*begin, *end) >= 0, "the pads of a convolution may not be negative"
    full = strides * (np.array(x.shape[2:]) - 1) + dilations * (np.array(w.shape[2:]) - 1) + 1
    full += a.get("output_padding", 0)
    shape = full - begin - end
    if "output_shape" in a or auto.startswith("SAME"):
        more = np.array(a.get("output_padding", 0)) * (call.reading == "SAME grows")
        shape = np.array(a.get("output_shape", strides * x.shape[2:] + more))
        other_end = call.reading == "odd crop moves" and call.opset < 11
        begin = (full - shape + ((auto != "SAME_UPPER") != other_end)) // 2
    y = np.zeros((len(x), w.shape[1] * group, *shape))
    for place in np.ndindex(x.shape[2:]):
        data = x[(..., *place)].reshape(len(x), group, len(w) // group).astype("float64")
        for tap in np.ndindex(w.shape[2:]):
            at = strides * place + dilations * tap - begin
            if ((at >= 0) & (at < shape)).all():
                weights = w[(..., *tap)].reshape(group, -1, w.shape[1])
                y[(..., *at)] += np.einsum("ngc,gcm->ngm", data, weights).reshape(y.shape[:2])
    return [(y + along(bias, 1, x)).astype(x.dtype)]
