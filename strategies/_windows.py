"""Drawing one pool or convolution that fits a given input."""

from __future__ import annotations

from typing import Any

from padfuzz.model.case import POOLS
from padfuzz.model.opsets import CEIL_SINCE, DILATIONS_SINCE
from padfuzz.model.plan import Step, Tensor, literal
from padfuzz.strategies._tape import Tape

Shape = tuple[int, ...]
_AUTO_PADS = (*[None] * 8, "NOTSET", "NOTSET", "VALID", "VALID", *["SAME_UPPER", "SAME_LOWER"] * 2)
_KERNELS = (1, 2, 2, 3, 2, 3, 3, 4, 1, 2, 2, 3, 1, 2, 3, 5)
_STRIDES = (1, 2, 2, 3, 1, 2, 3, 4)
_DILATIONS = (1, 2, 2, 3)
_PADS = (0, 1, 1, 2, 0, 1, 2, 3)


def _flag(t: Tape, attrs: dict[str, Any], name: str) -> bool:
    value = t.pick((None, 1, 0, 1, None, 1, None, 1))
    if value is not None:
        attrs[name] = value
    return bool(value)


def _geometry(t: Tape, op: str, sizes: Shape, margins: Shape = ()) -> tuple[dict[str, Any], Shape]:
    """The attributes that place the windows, and the kernel. There is always room for one window.

    `margins` are the spatial pads of a Pad before the node. The kernel then outreaches them and the node's
    own pads together, as where an exporter has split one padded pool in two. No other pool may absorb a Pad.
    """
    attrs: dict[str, Any] = {}
    pool, transposed = op in POOLS, op == "ConvTranspose"
    auto = t.pick(_AUTO_PADS[:11] if margins else _AUTO_PADS)
    explicit, same = auto in (None, "NOTSET"), auto is not None and auto[0] == "S"
    ceil = t.opset >= CEIL_SINCE.get(op, 99) and _flag(t, attrs, "ceil_mode")
    can_dilate = t.opset >= DILATIONS_SINCE.get(op, 1)
    strided, dilated = t.chance(65), can_dilate and t.chance(20 if same or margins else 40)
    padded, even, square = explicit and t.chance(40 if margins else 70), t.chance(25), t.chance(20)
    # onnxruntime refuses a pool whose pads reach its kernel, so few have such pads.
    wide = not pool or t.chance(8)
    rows = []
    for axis, n in enumerate(sizes):
        if axis == 0 or not square:
            drawn = (t.pick(_KERNELS), t.pick(_STRIDES), t.pick(_DILATIONS), t.pick(_PADS), t.pick(_PADS))
        k, s, d, b, e = drawn
        s, d = s if strided else 1, d if dilated else 1
        b, e = (b, b if even else e) if padded else (0, 0)
        if margins:
            before, after = margins[axis :: len(sizes)]
            k = max(k, before + b + 1, after + e + 1)
        if transposed:
            if same:
                k = max(k, -(-(s - 1) // d) + 1)
            b = min(b, s * (n - 1) + (k - 1) * d)
            e = min(e, s * (n - 1) + (k - 1) * d - b)
        elif not same:
            # With ceil_mode, the only window may overhang.
            room = n + (s - 1 if ceil and explicit else 0)
            while (k - 1) * d >= room + (b + e if wide else min(b, k - 1) + min(e, k - 1)):
                k, d = (k, d - 1) if d > k else (k - 1, d)
            if not wide:
                b, e = min(b, k - 1), min(e, k - 1)
            elif pool and (ceil or t.opset >= 22) and (k - 1) * d < room + b + min(e, k - 1):
                e = min(e, (k - 1) * d)
        rows.append((k, s, d, b, e))
    kernel, strides, dilations, begins, ends = zip(*rows, strict=True)
    written = t.pick((0, 0, 0, 7, 7, 1, 2, 4))
    if auto is not None:
        attrs["auto_pad"] = auto
    if strided or written & 1:
        attrs["strides"] = strides
    if dilated or (can_dilate and written & 2):
        attrs["dilations"] = dilations
    if padded or (explicit and written & 4):
        attrs["pads"] = begins + ends
    return attrs, kernel


def pool(
    t: Tape, op: str, x: str, y: str, shape: Shape, *, pad: Step | None = None, last: bool = True
) -> Step:
    margins: Shape = ()
    if pad is not None and t.chance(55):
        pads = pad.attrs["pads"]
        margins = pads[2 : len(shape)] + pads[len(shape) + 2 :]
    attrs, attrs["kernel_shape"] = _geometry(t, op, shape[2:], margins)
    outputs: tuple[str, ...] = (y,)
    if op == "MaxPool" and t.opset >= 8 and last and t.chance(25):
        outputs = (y, f"{y}_indices")
        _flag(t, attrs, "storage_order")
    elif op == "AveragePool" and t.opset >= 7:
        _flag(t, attrs, "count_include_pad")
    elif op == "LpPool" and (p := t.pick((None, 1, 2, 3, 3, None, 1, 4))):
        attrs["p"] = p
    return Step(op, (x,), outputs, attrs)


def _transposed_extras(t: Tape, attrs: dict[str, Any], sizes: Shape, kernel: Shape) -> None:
    if attrs.get("auto_pad", "NOTSET")[0] == "S":
        return
    ones = (1,) * len(sizes)
    strides, dilations = attrs.get("strides", ones), attrs.get("dilations", ones)
    more = tuple([t.byte() % s for s in strides]) if t.chance(35) else None
    if more is not None:
        attrs["output_padding"] = more
    if attrs.get("auto_pad") != "VALID" and t.chance(25):
        attrs.pop("pads", None)
        rows = zip(sizes, kernel, strides, dilations, more or [0] * len(sizes), strict=True)
        full = [s * (n - 1) + m + (k - 1) * d + 1 for n, k, s, d, m in rows]
        # onnx's shape inference wants an output at least as large as the input.
        attrs["output_shape"] = tuple(
            [max(n, f - t.pick((0, 1, 2, 2))) for n, f in zip(sizes, full, strict=True)]
        )


def conv(t: Tape, op: str, x: str, y: str, shape: Shape, dtype: str) -> Step:
    attrs, kernel = _geometry(t, op, shape[2:])
    channels = shape[1]
    group = t.pick([g for g in range(1, channels + 1) if channels % g == 0])
    maps = group * t.pick((1, 2, 1, 3))
    if group > 1 or t.chance(30):
        attrs["group"] = group
    if t.chance(55):
        attrs["kernel_shape"] = kernel
    lead = (maps, channels // group)
    if op == "ConvTranspose":
        lead = (channels, maps // group)
        _transposed_extras(t, attrs, shape[2:], kernel)
    pattern = "weights" if dtype == "uint8" else t.pick(("weights", "signed-weights"))
    inputs: list[str | Tensor] = [x, Tensor(lead + kernel, dtype, pattern)]
    if op == "QLinearConv":
        scales = [literal(scale, "float32") for scale in (0.5, 0.25, t.pick((4, 16, 64)))]
        zeros = [zero_point(t, dtype) for _ in range(3)]
        inputs = [x, scales[0], zeros[0], inputs[1], scales[1], zeros[1], scales[2], zeros[2]]
    elif op == "ConvInteger":
        inputs += [zero_point(t, dtype) for _ in range(t.pick((0, 1, 1, 2)))]
    if op != "ConvInteger" and t.chance(40):
        inputs.append(Tensor((maps,), "int32" if op == "QLinearConv" else dtype, "signed-weights"))
    return Step(op, tuple(inputs), (y,), attrs)


def zero_point(t: Tape, dtype: str) -> Tensor:
    return literal(t.pick((0, 3, 5, 100) if dtype == "uint8" else (0, 3, -5, 20)), dtype)
