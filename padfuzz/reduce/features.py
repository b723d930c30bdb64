"""Features: the properties of a step that can be read, and set to each of a few values.

The reducer moves them towards their first value. Triage tries all values, to learn what a fault needs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from padfuzz.model.case import CONVS, GLOBAL_POOLS, POOLS, WINDOWED
from padfuzz.model.opsets import NEWEST
from padfuzz.model.plan import DTYPES, FLOATS, SIGNS, Plan, Tensor, literal, lowest
from padfuzz.reduce.edits import (
    pruned,
    reindexed,
    retyped,
    with_attrs,
    with_feeds,
    with_input,
    with_kernel,
    with_op,
    with_step,
    with_weights,
)
from padfuzz.reduce.site import Site


class Feature(NamedTuple):
    name: str
    values: tuple[str, ...]
    """Simplest first."""
    read: Callable[[Site], str]
    write: Callable[[Site, str], Iterable[Plan]]
    """Ways to give it a value. Those that change the least else come first."""
    ops: tuple[str, ...] = ()
    """The ops that have it, or all."""

    def of(self, site: Site) -> str:
        return self.read(site) if not self.ops or site.op in self.ops else self.values[0]

    def place(self, value: str) -> int:
        return self.values.index(value) if value in self.values else len(self.values)


def _set(site: Site, **attrs: Any) -> Plan:
    return with_attrs(site.plan, site.index, **attrs)


def _yes(condition: object) -> str:
    return "yes" if condition else "no"


def _number(name: str, ops: tuple[str, ...], values: tuple[str, ...] = ("0", "1")) -> Feature:
    return Feature(
        name,
        ("absent", *values),
        lambda site: str(site.attrs.get(name, "absent")),
        lambda site, value: [_set(site, **{name: None if value == "absent" else int(value)})],
        ops,
    )


def _per_axis(name: str, neutral: int, ops: tuple[str, ...]) -> Feature:
    values = ("absent", f"all {neutral}", f"above {neutral}")

    def read(site: Site) -> str:
        return (
            values[0] if name not in site.attrs else values[1 + any(v != neutral for v in site.attrs[name])]
        )

    def write(site: Site, value: str) -> list[Plan]:
        plain = (neutral,) * len(site.kernel)
        raised = [(*plain[1:], neutral + 1), (neutral + 1, *plain[1:]), (neutral + 2,) * len(plain)]
        options: list[Any] = [None] if value == values[0] else [plain] if value == values[1] else raised
        return [_set(site, **{name: option}) for option in dict.fromkeys(options)]

    return Feature(name, values, read, write, ops)


def _sized(plan: Plan, axis: int, size: int) -> Plan:
    return with_feeds(
        plan, lambda x: x._replace(shape=tuple(size if i == axis else n for i, n in enumerate(x.shape)))
    )


def _write_rank(site: Site, value: str) -> Iterator[Plan]:
    rank, wanted = site.x.ndim, int(value)
    lead = [0, 1] if site.op in WINDOWED + GLOBAL_POOLS else []
    own, count = list(range(len(lead), rank)), wanted - len(lead)
    options: list[list[Any]] = []
    if wanted > rank:
        new = [None] * (wanted - rank)
        options = [new + own, own + new, own + own[-1:] * len(new)]
    elif count > 0:
        options = [own[-count:], own[:count], own[::2][:count]]
    yield from (reindexed(site.plan, lead + axes) for axes in options if len(axes) == count)


def _read_data(site: Site) -> str:
    if not site.x.size:
        return "empty"
    low, high = float(site.x.min()), float(site.x.max())
    if not math.isfinite(low) or not math.isfinite(high):
        return "not finite"
    return "positive" if low >= 0 else "negative" if high <= 0 else "mixed"


def _write_data(site: Site, value: str) -> Iterator[Plan]:
    if value in SIGNS:
        plan = with_feeds(site.plan, lambda x: Tensor(tuple(n or 1 for n in x.shape), x.dtype, value))
        if not site.x.size:
            yield with_feeds(site.plan, lambda x: Tensor(tuple(n or 2 for n in x.shape), x.dtype, value))
        for index, step in enumerate(plan.steps):
            if step.op == "Reshape" and "shape" in step.attrs and not site.x.size:
                plan = with_attrs(plan, index, shape=tuple(n or 1 for n in step.attrs["shape"]))
        yield plan
        yield with_feeds(
            plan, lambda x: x._replace(shape=(*x.shape[:-1], x.shape[-1] + 1) if x.shape else ())
        )


def _write_auto_pad(site: Site, value: str) -> Iterator[Plan]:
    auto = None if value == "absent" else value
    if value in ("absent", "NOTSET"):
        pads = tuple(pair[side] for side in (0, 1) for pair in site.pads)
        yield _set(site, auto_pad=auto, pads=pads if any(pads) else site.attrs.get("pads"))
    yield _set(site, auto_pad=auto, pads=None)


def _read_padding(site: Site) -> str:
    return "some" if any(map(any, site.pads)) else "all 0" if "pads" in site.attrs else "absent"


def _write_padding(site: Site, value: str) -> Iterator[Plan]:
    rank, same = len(site.kernel), site.attrs.get("auto_pad", "")[:1] == "S"
    if value != "some":
        auto = None if same else site.attrs.get("auto_pad")
        yield _set(site, auto_pad=auto, pads=None if value == "absent" else (0, 0) * rank)
        return
    step = with_kernel(site.step, tuple(max(k, 2) for k in site.kernel))
    for begin, end in ((1, 1),) if same else ((1, 1), (1, 0), (0, 1)):
        yield with_step(
            site.plan, site.index, step if same else step.edit(pads=(begin,) * rank + (end,) * rank)
        )


def _write_kernel(site: Site, value: str) -> list[Plan]:
    sizes = (1,) if value == "1" else (2, 3)
    return [with_step(site.plan, site.index, with_kernel(site.step, (k,) * len(site.kernel))) for k in sizes]


def _write_indices(site: Site, value: str) -> list[Plan]:
    step, plan = site.step, site.plan
    outputs = tuple(y for y in plan.outputs if y not in step.outputs[1:])
    if value == "no":
        step = step._replace(outputs=step.outputs[:1]).edit(storage_order=None)
        return [with_step(plan._replace(outputs=outputs or step.outputs), site.index, step)]
    step = step._replace(outputs=(step.outputs[0], step.outputs[0] + "_indices"))
    return [with_step(plan._replace(outputs=(*outputs, step.outputs[1])), site.index, step)]


def _group(site: Site) -> int:
    return site.attrs.get("group", 1)


def _with_maps(plan: Plan, site: Site, per_group: int, group: int) -> Plan:
    transposed = site.op == "ConvTranspose"
    step = with_weights(
        plan.steps[site.index],
        lambda w: (w[0], per_group, *w[2:]) if transposed else (per_group * group, *w[1:]),
    )
    return with_step(plan, site.index, step)


def _write_group(site: Site, value: str) -> Iterator[Plan]:
    for group in (2, 3) if value == "above 1" else (1,):
        plan = _set(site, group=None if value == "absent" else group)
        per_group = site.y.shape[1] // _group(site)
        yield _with_maps(_sized(plan, 1, site.x.shape[1] // _group(site) * group), site, per_group, group)
        yield plan


def _bias_slot(site: Site) -> int:
    return 8 if site.op == "QLinearConv" else 2


def _write_bias(site: Site, value: str) -> list[Plan]:
    dtype = "int32" if site.op == "QLinearConv" else site.x.dtype.name
    bias = (Tensor(site.y.shape[1:2], dtype, "weights"),) if value == "yes" else ()
    return [
        with_step(
            site.plan, site.index, site.step._replace(inputs=site.step.inputs[: _bias_slot(site)] + bias)
        )
    ]


def _zero_point(name: str, slots: dict[str, int]) -> Feature:
    def read(site: Site) -> str:
        operand = (*site.step.inputs, "", "")[slots[site.op]]
        return "absent" if not operand else "not 0" if site.value(operand).any() else "0"

    def write(site: Site, value: str) -> list[Plan]:
        slot, zero = slots[site.op], literal(0, site.x.dtype.name)
        step = site.step._replace(inputs=(*site.step.inputs, zero)[: max(slot, len(site.step.inputs))])
        step = with_input(step, slot, zero if value == "0" else literal(3, zero.dtype))
        step = step._replace(inputs=step.inputs[:slot]) if value == "absent" else step
        return [with_step(site.plan, site.index, step)] * (value != "absent" or site.op == "ConvInteger")

    return Feature(name, ("absent", "0", "not 0"), read, write, tuple(slots))


def _read_pad_value(site: Site) -> str:
    value = site.attrs.get("value")
    if value is None or value == 0:
        return "absent" if value is None else "-0" if np.signbit(value) else "0"
    if not np.isfinite(value):
        return str(float(value))
    return "lowest" if site.x.dtype.name in DTYPES and value == lowest(site.x.dtype.name) else "other"


def _write_pad_value(site: Site, value: str) -> list[Plan]:
    dtype = site.x.dtype
    if value == "absent":
        return [_set(site, value=None)]
    if dtype.name not in (FLOATS if value in ("-0", "-inf", "inf") else DTYPES):
        return []
    numbers = (
        [7, -7, 2.5] if value == "other" else [lowest(dtype.name) if value == "lowest" else float(value)]
    )
    return [_set(site, value=np.array(number).astype(dtype)[()]) for number in numbers]


_DIRECTIONS = ("all 0", "positive", "negative", "of both signs")


def _read_direction(site: Site) -> str:
    pads = site.attrs.get("pads") or (0,)
    return _DIRECTIONS[(max(pads) > 0) + 2 * (min(pads) < 0)]


def _write_direction(site: Site, value: str) -> Iterator[Plan]:
    pads = site.attrs.get("pads") or (0, 0)
    last = len(pads) // 2 - 1
    if value == "all 0":
        yield _set(site, pads=(0,) * len(pads))
        return
    if value != "of both signs" and any(pads):
        sign = 1 if value == "positive" else -1
        yield _set(site, pads=tuple(sign * max(sign * p, 0) for p in pads))
        yield _set(site, pads=tuple(sign * abs(p) for p in pads))
    ends = {"positive": [(1, 1)], "negative": [(-1, 0)], "of both signs": [(-1, 1), (1, -1)]}[value]
    for begin, end in ends:
        yield _set(site, pads=(*pads[:last], begin, *pads[last + 1 : -1], end))


def _read_pad_place(site: Site) -> str:
    windows = any(step.op in WINDOWED + GLOBAL_POOLS for step in site.plan.steps)
    return _yes(windows and any(map(any, site.pads[:2])))


def _write_pad_place(site: Site, value: str) -> Iterator[Plan]:
    for lead in [[(0, 0), (0, 0)]] if value == "no" else [[(0, 0), (0, 1)], [(1, 0), (0, 0)]]:
        yield _set(site, pads=tuple(pair[side] for side in (0, 1) for pair in lead + site.pads[2:]))


def _read_pad_axes(site: Site) -> str:
    axes = site.attrs.get("axes")
    if axes is None or site.plan.opset < 18:
        return "absent"
    return (
        "int32"
        if site.attrs.get("axes_type") == "int32"
        else "negative"
        if min(axes, default=0) < 0
        else "given"
    )


def _write_pad_axes(site: Site, value: str) -> Iterator[Plan]:
    if value == "absent":
        yield _set(site, axes=None, axes_type=None)
        return
    rank = len(site.pads)
    listed = [a % rank for a in site.attrs.get("axes", ())] or [a for a in range(rank) if any(site.pads[a])]
    axes = tuple(axis - rank * (value == "negative") for axis in listed or [rank - 1])
    yield _set(site, axes=axes, axes_type="int32" if value == "int32" else "int64")


def _read_pad_use(site: Site) -> str:
    name = site.step.outputs[0]
    readers = sum(name in [x for x in step.inputs if isinstance(x, str)] for step in site.plan.steps)
    return (
        "shared"
        if readers > 1
        else "also a graph output"
        if readers and name in site.plan.outputs
        else "used once"
    )


def _write_pad_use(site: Site, value: str) -> Iterator[Plan]:
    plan = site.plan
    if value == "also a graph output":
        yield plan._replace(outputs=tuple(dict.fromkeys((*plan.outputs, site.step.outputs[0]))))
    elif value == "used once":
        yield from (pruned(plan._replace(outputs=(y,))) for y in plan.outputs if y != site.step.outputs[0])


def _shape_holds(special: int) -> Feature:
    def write(site: Site, value: str) -> Iterator[Plan]:
        shape = site.attrs.get("shape", ())
        if value == "no":
            for zero in (-1, 1):
                sizes = zip(shape, site.y.shape, strict=False)
                yield _set(site, shape=tuple((size or zero) if n == special else n for n, size in sizes))
        else:
            yield from (_set(site, shape=(*shape[:i], special, *shape[i + 1 :])) for i in range(len(shape)))

    def read(site: Site) -> str:
        return _yes(special in site.attrs.get("shape", ()))

    return Feature(f"{special} in the shape", ("no", "yes"), read, write, ("Reshape",))


def _read_constants(site: Site) -> str:
    case = site.trial.case
    present = len(case.inputs) > len(site.plan.feeds) or any(node.op == "Constant" for node in case.nodes)
    return site.plan.constants if present else "initializer"


def _write_opset(site: Site, value: str) -> list[Plan]:
    """What the old opset could not express must not come to life at the new one."""
    plan, old = site.plan._replace(opset=int(value), constants=_read_constants(site)), site.plan.opset
    dormant = ["computed"] * (old < 11) + ["axes", "axes_type"] * (old < 18)
    steps = (step.edit(**dict.fromkeys(dormant)) if step.op == "Pad" else step for step in plan.steps)
    return [plan._replace(steps=tuple(steps))]


def _capped(plan: Plan, most: int) -> Plan:
    return with_feeds(plan, lambda x: x._replace(shape=tuple(min(n, most) for n in x.shape)))


def _write_length(site: Site, value: str) -> Iterator[Plan]:
    if value == "below 8":
        yield from (_capped(site.plan, most) for most in (4, 2))
    else:
        yield from (_sized(site.plan, site.x.ndim - 1, size) for size in (9, 17))


def _switch(name: str, field: str) -> Feature:
    def write(site: Site, value: str) -> list[Plan]:
        change: dict[str, Any] = {field: value == "yes"}
        return [site.plan._replace(**change)]

    return Feature(name, ("no", "yes"), lambda site: _yes(getattr(site.plan, field)), write)


def _count(
    name: str, read: Callable[[Site], int], write: Callable[[Site, int], Plan], ops: tuple[str, ...]
) -> Feature:
    return Feature(
        name,
        ("1", "above 1"),
        lambda site: "above 1" if read(site) > 1 else "1",
        lambda site, value: [write(site, n) for n in ((1,) if value == "1" else (2, 3))],
        ops,
    )


def _spelt(name: str, value: Callable[[Site], Any], ops: tuple[str, ...]) -> Feature:
    return Feature(
        name,
        ("absent", "given"),
        lambda site: "given" if name in site.attrs else "absent",
        lambda site, how: [_set(site, **{name: value(site) if how == "given" else None})],
        ops,
    )


# Opset 13 comes first because nearly every release of every target reads it.
_OPSETS = tuple(
    map(str, dict.fromkeys(v for v in (13, 19, 22, 18, 14, 11, 10, *range(NEWEST, 0, -1)) if v <= NEWEST))
)
_IMAGES = WINDOWED + GLOBAL_POOLS
_PAD = ("Pad",)

OP: Feature = Feature(
    "op",
    (*WINDOWED, *GLOBAL_POOLS, "Pad", "Reshape"),
    lambda site: site.op,
    lambda site, op: [with_op(site.plan, site.index, op, site.x)] if site.op in OP.values else [],
)
OPSET = Feature(
    "opset",
    _OPSETS,
    lambda site: str(site.plan.opset),
    _write_opset,
)
OF_THE_CASE = (
    OPSET,
    Feature("rank", ("1", "2", "3", "4", "5"), lambda site: str(site.x.ndim), _write_rank),
    Feature(
        "constants",
        ("initializer", "node", "input"),
        _read_constants,
        lambda site, value: [site.plan._replace(constants=value)],
    ),
    # Vectorized and blocked kernels only start at such sizes.
    Feature(
        "longest axis",
        ("below 8", "8 or more"),
        lambda site: "8 or more" if max((0, *site.x.shape, *site.y.shape)) >= 8 else "below 8",
        _write_length,
    ),
    _switch("symbolic dimensions", "symbolic"),
    _switch("declared shapes", "declared"),
)
OF_THE_INPUT = (
    Feature(
        "dtype",
        DTYPES,
        lambda site: site.x.dtype.name,
        lambda site, new: [retyped(site.plan, site.x.dtype.name, new)],
    ),
    Feature("data", (*SIGNS, "empty", "not finite"), _read_data, _write_data),
)
OF_A_STEP = (
    Feature(
        "auto_pad",
        ("absent", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
        lambda site: site.attrs.get("auto_pad", "absent"),
        _write_auto_pad,
        WINDOWED,
    ),
    _number("ceil_mode", POOLS),
    _number("count_include_pad", ("AveragePool",)),
    _per_axis("dilations", 1, WINDOWED),
    Feature(
        "group",
        ("absent", "1", "above 1"),
        lambda site: "absent" if "group" not in site.attrs else "above 1" if _group(site) > 1 else "1",
        _write_group,
        CONVS,
    ),
    _number("storage_order", ("MaxPool",)),
    Feature(
        "Indices", ("no", "yes"), lambda site: _yes(any(site.step.outputs[1:])), _write_indices, ("MaxPool",)
    ),
    _number("p", ("LpPool", "GlobalLpPool"), ("2", "1", "3", "4")),
    Feature(
        "bias",
        ("no", "yes"),
        lambda site: _yes(any(site.step.inputs[_bias_slot(site) :])),
        _write_bias,
        ("Conv", "ConvTranspose", "QLinearConv"),
    ),
    _zero_point("zero point", {"ConvInteger": 2, "QLinearConv": 2}),
    _zero_point("weight zero point", {"ConvInteger": 3, "QLinearConv": 5}),
    _per_axis("output_padding", 0, ("ConvTranspose",)),
    _spelt("output_shape", lambda site: site.y.shape[2:], ("ConvTranspose",)),
    _spelt("kernel_shape", lambda site: site.kernel, CONVS),
    Feature("padding", ("absent", "all 0", "some"), _read_padding, _write_padding, WINDOWED),
    _per_axis("strides", 1, WINDOWED),
    Feature(
        "kernel", ("1", "above 1"), lambda s: "above 1" if max(s.kernel) > 1 else "1", _write_kernel, WINDOWED
    ),
    _count("batch", lambda site: site.x.shape[0], lambda site, n: _sized(site.plan, 0, n), _IMAGES),
    _count(
        "input channels",
        lambda site: site.x.shape[1] // _group(site),
        lambda site, n: _sized(site.plan, 1, n * _group(site)),
        _IMAGES,
    ),
    _count(
        "output channels",
        lambda site: site.y.shape[1] // _group(site),
        lambda site, n: _with_maps(site.plan, site, n, _group(site)),
        CONVS,
    ),
    Feature(
        "Pad mode",
        ("absent", "constant", "edge", "reflect", "wrap"),
        lambda site: site.attrs.get("mode", "absent"),
        lambda site, mode: [_set(site, mode=None if mode == "absent" else mode)],
        _PAD,
    ),
    Feature(
        "Pad value",
        ("absent", "0", "-0", "other", "lowest", "-inf", "inf"),
        _read_pad_value,
        _write_pad_value,
        _PAD,
    ),
    Feature("Pad axes", ("absent", "given", "negative", "int32"), _read_pad_axes, _write_pad_axes, _PAD),
    Feature("Pad amounts", _DIRECTIONS, _read_direction, _write_direction, _PAD),
    Feature("Pad on batch or channels", ("no", "yes"), _read_pad_place, _write_pad_place, _PAD),
    Feature(
        "computed pads",
        ("no", "yes"),
        lambda site: _yes(site.attrs.get("computed") and site.plan.opset >= 11),
        lambda site, value: [_set(site, computed=value == "yes" or None)],
        _PAD,
    ),
    Feature(
        "Pad output", ("used once", "also a graph output", "shared"), _read_pad_use, _write_pad_use, _PAD
    ),
    _number("allowzero", ("Reshape",)),
    _shape_holds(0),
    _shape_holds(-1),
)


def features_of(op: str) -> list[Feature]:
    return [feature for feature in OF_A_STEP if op in feature.ops]
