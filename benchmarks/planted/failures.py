"""Faults that raise on a valid model, crash on one, or accept an invalid one."""

from __future__ import annotations

from padfuzz.model.case import UNDEFINED_OP
from padfuzz.ops.core.semantics import POOLS
from planted.fault import Segfault, fault
from planted.runtime import Call


@fault("Reshape", origin="Burn")
def zero_with_inferred_panics(c: Call) -> None:
    """Reshape infers -1 before it resolves a 0, and divides by it."""
    shape = list(c.attrs["shape"] if c.opset < 5 else c.args[1])
    if 0 in shape and -1 in shape:
        raise ZeroDivisionError("attempt to divide by zero")


@fault(UNDEFINED_OP, origin="Burn")
def unknown_op_skipped(c: Call) -> None:
    """An op that nobody defines is passed over."""
    c.op = "Identity"


@fault("AveragePool", "LpPool", origin="onnx.reference")
def ceil_with_auto_pad_asserts(c: Call) -> None:
    """ceil_mode and auto_pad are thought to exclude each other."""
    if c.attrs.get("ceil_mode") and c.attrs.get("auto_pad", "NOTSET") != "NOTSET":
        raise AssertionError("ceil_mode needs explicit pads")


@fault("MaxPool", origin="onnx.reference")
def same_needs_two_axes(c: Call) -> None:
    """MaxPool's SAME pads are worked out for a height and a width."""
    if c.same and c.rank == 1:
        raise IndexError(f"axis 3 is out of range for the shape {c.x.shape}")


@fault("Conv", origin="onnxruntime")
def dilated_same_conv_raises(c: Call) -> None:
    """Conv with SAME and dilations fails."""
    if c.same and max(c.each("dilations")) > 1:
        raise RuntimeError(f"bad window for the dilations {c.each('dilations')}")


@fault("MaxPool", "Conv", origin="onnxruntime")
def negative_same_raises(c: Call) -> None:
    """A negative total of SAME pads is not clamped, and trips a later check."""
    if c.same:
        for n, k, s, d in zip(c.x.shape[2:], c.kernel, c.each("strides"), c.each("dilations"), strict=True):
            if (total := (k - 1) * d + 1 - (n % s or s)) < 0:
                raise ValueError(f"padding of {total} on an axis of size {n}")


@fault("Pad")
def omitted_value_dereferenced(c: Call) -> None:
    """A Pad with axes takes its value for granted, even where the name is empty."""
    if len(c.args) == 4 and c.args[2] is None:
        raise KeyError("")


@fault(*POOLS)
def kernel_beyond_input_crashes(c: Call) -> None:
    """A 3-D pool with explicit pads reads out of bounds when its kernel is deeper than its input."""
    if c.rank == 3 and any(c.attrs.get("pads", ())) and c.kernel[0] > c.x.shape[2]:
        raise Segfault
