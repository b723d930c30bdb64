"""The differences between two cases with the same nodes, each short enough to be told in a few words."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest
from typing import Literal

import msgspec
import numpy as np

from padfuzz.model.case import Case, Node

_MOST_SPELLED_OUT = 8  # The elements of a tensor that fit into a line of a report.


class CaseDifference(msgspec.Struct, frozen=True, omit_defaults=True):
    """One thing that a case has otherwise than another, whose names it uses. It is stored in the corpus."""

    part: Literal["attribute", "operand", "storage", "shape", "values", "declared shape", "type", "types"]
    name: str
    """Of the attribute or the tensor. For the "types" of all tensors that have one type, it is that type."""
    value: str = ""
    """What the case has instead. It is empty for an attribute or an operand that is left out."""
    node: str = ""
    """For an attribute or an operand, the first output of its node."""

    @property
    def subject(self) -> tuple[str, ...]:
        """What it is about. A tensor's shape and its values are one subject."""
        return "values" if self.part == "shape" else self.part, self.name, self.node

    @property
    def brings_new_numbers(self) -> bool:
        """Whether it changes sizes, values or types. Otherwise it leaves something out, or only respells."""
        return bool(self.value) and self.part not in ("storage", "declared shape")


class _NotInAFewWords(Exception):
    """Two cases differ in a way that no `CaseDifference` describes."""


def differences(old: Case, new: Case) -> list[CaseDifference] | None:
    """All that a new case has otherwise than an old one. None if some of that cannot be told briefly.

    Names do not count. The first input, which is the data, may have other values only with another shape.
    """
    if (old.opset, old.declared, old.value_info) != (new.opset, new.declared, new.value_info):
        return None
    try:
        new_names = _corresponding_names(old, new)
        found = [each for pair in zip(old.nodes, new.nodes, strict=True) for each in _of_a_node(*pair)]
        tensors = {name: new_names[name] for name in old.inputs | old.initializers if name in new_names}
        for name, new_name in tensors.items():
            found += _of_a_tensor(old, name, new, new_name)
    except _NotInAFewWords:
        return None
    return found + _of_types(old, new, tensors)


def _corresponding_names(old: Case, new: Case) -> dict[str, str]:
    """By the name of each tensor that both cases have, its name in the new one.

    Both must have the same ops, wired alike. The new one may only leave operands out.
    """
    if [(node.op, len(node.outputs)) for node in old.nodes] != [(n.op, len(n.outputs)) for n in new.nodes]:
        raise _NotInAFewWords
    pairs = set(zip_longest(old.outputs, new.outputs, fillvalue=""))
    for ours, theirs in zip(old.nodes, new.nodes, strict=True):
        pairs.update(zip(ours.outputs, theirs.outputs, strict=True))
        pairs.update(pair for pair in zip_longest(ours.inputs, theirs.inputs, fillvalue="") if pair[1])
    pairs.add(("", ""))
    names = dict(pairs)
    if not len(pairs) == len(names) == len(set(names.values())):
        raise _NotInAFewWords
    return names


def _of_a_node(old: Node, new: Node) -> Iterator[CaseDifference]:
    """The attributes that differ, and the operands that the new node leaves out."""
    for name in old.attrs | new.attrs:
        if name not in new.attrs:
            yield CaseDifference("attribute", name, node=old.outputs[0])
        elif _literal(old.attrs.get(name)) != _literal(new.attrs[name]):
            yield CaseDifference("attribute", name, _literal(new.attrs[name]), old.outputs[0])
    if _ends_in_an_empty_name(old) != _ends_in_an_empty_name(new):
        raise _NotInAFewWords
    for name, new_name in zip_longest(old.inputs, new.inputs, fillvalue=""):
        if name and not new_name:
            yield CaseDifference("operand", name, node=old.outputs[0])


def _ends_in_an_empty_name(node: Node) -> bool:
    return node.inputs[-1:] == ("",)


def _of_a_tensor(old: Case, name: str, new: Case, new_name: str) -> Iterator[CaseDifference]:
    """How an input or an initializer differs, other than in its type."""
    ours, theirs = _array(old, name), _array(new, new_name)
    if not _same_values(_default(old, name), _default(new, new_name)):
        raise _NotInAFewWords
    if (name in old.inputs) != (new_name in new.inputs):
        yield CaseDifference("storage", name, "input" if new_name in new.inputs else "initializer")
    if not _same_values(ours, theirs):
        if name != next(iter(old.inputs), None) and 0 < theirs.size <= _MOST_SPELLED_OUT:
            yield CaseDifference("values", name, _literal(theirs))
        elif ours.shape != theirs.shape:
            yield CaseDifference("shape", name, _literal(theirs.shape))
        else:
            raise _NotInAFewWords
    if old.open_shapes.get(name) != new.open_shapes.get(new_name):
        yield CaseDifference("declared shape", name, _literal(new.open_shapes.get(new_name, theirs.shape)))


def _of_types(old: Case, new: Case, tensors: dict[str, str]) -> list[CaseDifference]:
    """The element types that differ. One that changes alike in all of its tensors is one difference."""
    new_types: dict[str, dict[str, str]] = {}
    for name, new_name in tensors.items():
        new_types.setdefault(_array(old, name).dtype.name, {})[name] = _array(new, new_name).dtype.name
    found = []
    for old_type, by_tensor in new_types.items():
        changed = {name: dtype for name, dtype in by_tensor.items() if dtype != old_type}
        if changed == by_tensor and len(set(changed.values())) == 1:
            found.append(CaseDifference("types", old_type, *set(changed.values())))
        else:
            found += [CaseDifference("type", name, dtype) for name, dtype in changed.items()]
    return found


def _array(case: Case, name: str) -> np.ndarray:
    """The value that is fed or stored under a name."""
    if name in case.inputs:
        return case.inputs[name]
    if name in case.initializers:
        return case.initializers[name]
    raise _NotInAFewWords  # A node computes it.


def _default(case: Case, name: str) -> np.ndarray | None:
    """The initializer of a graph input that overrides one."""
    return case.initializers.get(name) if name in case.inputs else None


def _same_values(a: np.ndarray | None, b: np.ndarray | None) -> bool:
    if a is None or b is None:
        return a is b
    return np.array_equal(a, b, equal_nan=True)


def _literal(value: object) -> str:
    """A value as Python would write it, with lists for arrays and tuples."""
    if isinstance(value, tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, str):
        return f'"{value}"'
    return str(np.float32(value) if type(value) is float else value)  # An attribute holds a float32.
