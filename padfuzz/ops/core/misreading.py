"""A misreading is the interpreter with one decision made wrongly. Each family lists those that it invites."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from padfuzz.model.case import Node
from padfuzz.ops.core.semantics import Semantics


class Misreading(Semantics):
    """A subclass overrides a hook of `Semantics`, or `attributes` or `operands`. They combine by inheritance.

    Its docstring completes "it behaves as if". The corpus stores its name.
    """

    name: ClassVar[str]
    rule: ClassVar[str]
    ops: ClassVar[frozenset[str]] = frozenset()
    """The ops that list it."""

    def read(self, node: Node, args: list[Any]) -> tuple[Node, list[Any]]:
        for cls in type(self).__mro__:
            if "name" in vars(cls) and issubclass(cls, Misreading) and node.op in cls.ops:
                attrs = node.attrs | cls.attributes(node.attrs, args)
                node = node._replace(attrs={k: v for k, v in attrs.items() if v is not None})
                args = cls.operands(node, args)
        return node, args

    @staticmethod
    def attributes(attrs: dict[str, Any], args: list[Any]) -> dict[str, Any]:
        """The attributes to replace; None removes one."""
        return {}

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return args


def misread(name: str, as_if: str, rule: str, change: dict | Callable[[dict], dict]) -> type[Misreading]:
    """A misreading that only replaces attributes: with these, or with what this function makes of them."""
    attributes = staticmethod(lambda attrs, _: change(attrs) if callable(change) else change)
    return type(name, (Misreading,), {"name": name, "__doc__": as_if, "rule": rule, "attributes": attributes})
