"""A serialized model, for targets whose environment need not have the onnx package.

The field numbers are those of onnx.proto.
"""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

_DTYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8"}


@contextlib.contextmanager
def on_disk(model: bytes) -> Iterator[str]:
    """A path for a target that loads only files. The file has no name, so a crash leaves nothing behind."""
    with tempfile.TemporaryFile() as file:
        file.write(model)
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"


def without_symbols(data: bytes, message: str = "model") -> bytes:
    """A serialized model in which every symbolic size is an unknown one, in subgraphs too.

    A symbol would contradict the numbers that a target is given for its inputs. Exported tests carry this
    function, so it uses no other.
    """
    # For each message on the way to a dimension, the fields that lead there.
    nested = {
        "model": {7: "graph", 25: "function"},
        "function": {7: "node", 12: "value_info"},
        "graph": {1: "node", 11: "value_info", 12: "value_info", 13: "value_info"},
        "node": {5: "attribute"},
        "attribute": {6: "graph", 11: "graph"},
        "value_info": {2: "type"},
        "type": {1: "tensor_type"},
        "tensor_type": {2: "shape"},
        "shape": {1: "dimension"},
        "dimension": {},
    }[message]

    def read_varint(at: int) -> tuple[int, int]:
        end = next(i for i in range(at, len(data)) if data[i] < 0x80) + 1
        return sum((byte & 0x7F) << 7 * i for i, byte in enumerate(data[at:end])), end

    def varint(value: int) -> bytes:
        return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)

    fields, end = [], 0
    while end < len(data):
        start = end
        key, body = read_varint(start)
        number, wire_type = key >> 3, key & 7
        if wire_type == 0:
            end = read_varint(body)[1]
        elif wire_type == 2:
            size, body = read_varint(body)
            end = body + size
        else:
            end = body + {1: 8, 5: 4}[wire_type]
        if number in nested:
            inner = without_symbols(data[body:end], nested[number])
            fields += [varint(key), varint(len(inner)), inner]
        elif (message, number) != ("dimension", 2):  # That field is dim_param.
            fields.append(data[start:end])
    return b"".join(fields)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value - (value >> 63 << 64), at


class _Message:
    def __init__(self, data: bytes) -> None:
        self.fields: dict[int, list[Any]] = {}
        at = 0
        while at < len(data):
            value: int | bytes
            key, at = _varint(data, at)
            if key & 7 == 0:
                value, at = _varint(data, at)
            else:
                size, at = _varint(data, at) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], at)
                value, at = data[at : at + size], at + size
            self.fields.setdefault(key >> 3, []).append(value)

    def all(self, number: int) -> list[Any]:
        return self.fields.get(number, [])

    def one(self, number: int, default: Any = b"") -> Any:
        return self.fields.get(number, [default])[-1]

    def child(self, number: int) -> _Message:
        return _Message(self.one(number))

    def children(self, number: int) -> list[_Message]:
        return [_Message(data) for data in self.all(number)]

    def integers(self, number: int) -> list[int]:
        """A repeated field, whether packed or not."""
        values = []
        for item in self.all(number):
            at = 0
            if isinstance(item, int):
                values.append(item)
            while isinstance(item, bytes) and at < len(item):
                value, at = _varint(item, at)
                values.append(value)
        return values


def _dtype(code: int) -> np.dtype:
    if code not in _DTYPES:
        raise NotImplementedError(f"ONNX element type {code} is not passed to this target")
    return np.dtype(_DTYPES[code])


def _tensor(message: _Message) -> np.ndarray:
    dtype = _dtype(message.one(2, 0))
    if message.one(14, 0):
        raise NotImplementedError("external tensor data is not passed to this target")
    if data := b"".join(message.all(9) + message.all(4) + message.all(10)):
        flat = np.frombuffer(data, dtype)
    else:
        # A float16 is listed by its bits.
        flat = np.array(message.integers(5) + message.integers(7), "u2" if dtype == "f2" else dtype).view(
            dtype
        )
    return flat.reshape(message.integers(1))


def _attribute(message: _Message) -> Any:
    kind = message.one(20, 0)
    if kind == 1:
        return float(np.frombuffer(message.one(2, bytes(4)), "f4")[0])
    if kind == 2:
        return message.one(3, 0)
    if kind == 3:
        return message.one(4).decode()
    if kind == 4:
        return _tensor(message.child(5))
    if kind == 6:
        return np.frombuffer(b"".join(message.all(7)), "f4").tolist()
    if kind == 7:
        return message.integers(8)
    raise NotImplementedError(f"ONNX attribute type {kind} is not passed to this target")


class Value(NamedTuple):
    name: str
    dtype: np.dtype
    shape: tuple[int | None, ...] | None
    """None where the rank or a dimension is not a number."""

    @property
    def is_static(self) -> bool:
        return self.shape is not None and None not in self.shape


class Node(NamedTuple):
    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    domain: str = ""


def _value(message: _Message) -> Value:
    tensor = message.child(2).child(1)
    shape = tuple(dim.one(1, None) for dim in tensor.child(2).children(1)) if tensor.all(2) else None
    return Value(message.one(1).decode(), _dtype(tensor.one(1, 0)), shape)


class Graph:
    def __init__(self, model: bytes) -> None:
        self._graph = _Message(model).child(7)

    def inputs(self) -> list[Value]:
        return [_value(message) for message in self._graph.children(11)]

    def outputs(self) -> list[Value]:
        return [_value(message) for message in self._graph.children(12)]

    def initializers(self) -> dict[str, np.ndarray]:
        return {message.one(8).decode(): _tensor(message) for message in self._graph.children(5)}

    def nodes(self) -> list[Node]:
        return [
            Node(
                node.one(4).decode(),
                [name.decode() for name in node.all(1)],
                [name.decode() for name in node.all(2)],
                {attribute.one(1).decode(): _attribute(attribute) for attribute in node.children(5)},
                node.one(7).decode(),
            )
            for node in self._graph.children(1)
        ]
