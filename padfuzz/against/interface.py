"""Comparing what two models declare of their inputs and outputs."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import onnx
from onnx import helper

from padfuzz.graphs.declarations import size_of, symbol_of
from padfuzz.intake.signature import spell
from padfuzz.model.walk import initializer_names


class InterfaceChange(NamedTuple):
    """One way in which the rewritten model's inputs or outputs are not the original's."""

    name: str
    """The input or output."""
    text: str
    is_harmless: bool = False
    """No call of the original is affected."""


def _spelled(info: onnx.ValueInfoProto) -> str:
    """A declaration as a message shows it, such as `float32[N, 3]`."""
    if not info.type.HasField("tensor_type"):
        return (info.type.WhichOneof("value") or "no_type").replace("_", " ")
    tensor = info.type.tensor_type
    name = "no type"
    if tensor.elem_type in helper.get_all_tensor_dtypes():
        name = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    if not tensor.HasField("shape"):
        return f"{name} of any shape"
    return name + spell(symbol_of(dim) or size_of(dim) for dim in tensor.shape.dim)


def _sizes(info: onnx.ValueInfoProto) -> list[int | None] | None:
    """The fixed size of each axis that has one, or None if not even the rank is declared."""
    tensor = info.type.tensor_type
    return list(map(size_of, tensor.shape.dim)) if tensor.HasField("shape") else None


def _inputs_differ(old: onnx.ValueInfoProto, new: onnx.ValueInfoProto) -> bool:
    """Whether two inputs accept different values. What a symbol is called does not matter."""
    return old.type.tensor_type.elem_type != new.type.tensor_type.elem_type or _sizes(old) != _sizes(new)


def _outputs_differ(old: onnx.ValueInfoProto, new: onnx.ValueInfoProto) -> bool:
    """Whether two outputs contradict each other. One may say more, since optimizers infer shapes."""
    if len({old.type.WhichOneof("value"), new.type.WhichOneof("value")} - {None}) > 1:
        return True
    old_type, new_type = old.type.tensor_type.elem_type, new.type.tensor_type.elem_type
    if old_type and new_type and old_type != new_type:
        return True
    old_sizes, new_sizes = _sizes(old), _sizes(new)
    if old_sizes is None or new_sizes is None:
        return False
    if len(old_sizes) != len(new_sizes):
        return True
    return any(a is not None and b is not None and a != b for a, b in zip(old_sizes, new_sizes, strict=True))


def _input_changes(old: onnx.GraphProto, new: onnx.GraphProto, fed: Collection[str]) -> list[InterfaceChange]:
    before = {info.name: info for info in old.input}
    after = {info.name: info for info in new.input}
    old_defaults, new_defaults = initializer_names(old), initializer_names(new)
    changes = []
    for name, info in before.items():
        if name not in after and name in old_defaults:
            # Old exporters list every weight as an input, and optimizers take those off the list.
            text = f"the input {name!r}, which has a default, can no longer be set"
            changes.append(InterfaceChange(name, text, is_harmless=name not in fed))
        elif name not in after:
            changes.append(InterfaceChange(name, f"the input {name!r} is missing"))
        elif _inputs_differ(info, after[name]):
            text = f"the input {name!r} is {_spelled(after[name])} instead of {_spelled(info)}"
            changes.append(InterfaceChange(name, text))
        elif name in old_defaults and name not in new_defaults:
            changes.append(InterfaceChange(name, f"the input {name!r} has lost its default"))
    for name in after:
        if name not in before and name in new_defaults:
            text = f"the input {name!r} is new, and has a default"
            changes.append(InterfaceChange(name, text, is_harmless=True))
        elif name not in before:
            changes.append(InterfaceChange(name, f"the input {name!r} is new"))
    return changes


def _output_changes(old: onnx.GraphProto, new: onnx.GraphProto) -> list[InterfaceChange]:
    before = {info.name: info for info in old.output}
    after = {info.name: info for info in new.output}
    changes = []
    for name, info in before.items():
        if name not in after:
            changes.append(InterfaceChange(name, f"the output {name!r} is missing"))
        elif _outputs_differ(info, after[name]):
            text = f"the output {name!r} is {_spelled(after[name])} instead of {_spelled(info)}"
            changes.append(InterfaceChange(name, text))
    changes += [InterfaceChange(name, f"the output {name!r} is new") for name in after if name not in before]
    if before.keys() == after.keys() and list(before) != list(after):  # Runtimes return them by position.
        moved = next(a for a, b in zip(before, after, strict=True) if a != b)
        changes.append(InterfaceChange(moved, f"the outputs are {list(after)} instead of {list(before)}"))
    return changes


def interface_changes(
    original: onnx.ModelProto, rewritten: onnx.ModelProto, fed: Collection[str]
) -> list[InterfaceChange]:
    """How the rewritten model's inputs and outputs differ. `fed` names the inputs that get a value."""
    old, new = original.graph, rewritten.graph
    return [*_input_changes(old, new, fed), *_output_changes(old, new)]
