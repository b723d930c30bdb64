"""Conditions: facts about a step that follow from several numbers at once, and cannot be set directly."""

from __future__ import annotations

from collections.abc import Callable

from padfuzz.interpreter.semantics import Axis
from padfuzz.reduce.site import Site


def _extent(axis: Axis) -> int:
    return (axis.kernel - 1) * axis.dilation + 1


def _span(axis: Axis) -> int:
    return axis.size + axis.begin + axis.end - _extent(axis)


def _on_an_axis(test: Callable[[Axis], object]) -> Callable[[Site], bool]:
    return lambda site: any(map(test, site.axes))


def _differ(name: str) -> Callable[[Site], bool]:
    return lambda site: len({getattr(axis, name) for axis in site.axes}) > 1


def _wider_than_input(site: Site) -> bool:
    sizes = site.x.shape[-len(site.pads) :]
    return any(max(b, e) > n + min(b, 0) + min(e, 0) for (b, e), n in zip(site.pads, sizes, strict=False))


def _starts_past_input(site: Site) -> bool:
    starts = (-(-_span(a) // a.stride) * a.stride - a.begin - a.size for a in site.axes)
    return bool(site.attrs.get("ceil_mode")) and max(starts, default=-1) >= 0


def _pads_add_up(site: Site) -> bool:
    """Whether folding the Pad before a pool would give it a pad that reaches its kernel."""
    before = [Site(site.trial, i).pads[2:] for i in range(site.index) if site.plan.steps[i].op == "Pad"]
    rows = zip(site.axes, before[-1] if before else (), strict=False)
    return any(max(axis.begin + b, axis.end + e) >= axis.kernel for axis, (b, e) in rows)


# Where two conditions explain the same cases, the earlier one is named.
CONDITIONS: dict[str, Callable[[Site], bool]] = {
    "a rounded-up last window that starts past the input": _starts_past_input,
    "a stride that does not divide the padded input": _on_an_axis(lambda a: _span(a) % a.stride),
    "uneven pads": lambda site: any(b != e for b, e in site.pads),
    "a stride larger than the kernel": _on_an_axis(lambda a: a.stride > a.kernel),
    "a pad at least as large as the kernel": _on_an_axis(lambda a: max(a.begin, a.end) >= a.kernel),
    "a dilated kernel of more than one tap": _on_an_axis(lambda a: a.kernel > 1 and a.dilation > 1),
    "a pad wider than the input": _wider_than_input,
    "a crop and a pad on one axis": lambda site: any(b * e < 0 for b, e in site.pads),
    "pads that differ between axes": lambda site: len(set(site.pads)) > 1,
    "kernel sizes that differ between axes": _differ("kernel"),
    "strides that differ between axes": _differ("stride"),
    "dilations that differ between axes": _differ("dilation"),
    "the Pad's and its own pads adding up to the kernel's size": _pads_add_up,
}
INCIDENTAL: dict[str, Callable[[Site], bool]] = {
    "a pad at the beginning": lambda site: any(b > 0 for b, _ in site.pads),
    "a pad at the end": lambda site: any(e > 0 for _, e in site.pads),
    "a crop at the beginning": lambda site: any(b < 0 for b, _ in site.pads),
    "a crop at the end": lambda site: any(e < 0 for _, e in site.pads),
    "a window larger than the input": _on_an_axis(lambda a: _extent(a) > a.size),
    "more than one window": _on_an_axis(lambda a: a.windows > 1),
    "overlapping windows": _on_an_axis(lambda a: a.windows > 1 and _extent(a) > a.stride),
}
"""Conditions that often only decide how a fault shows. They do not tell two causes apart."""
CONDITIONS |= INCIDENTAL
