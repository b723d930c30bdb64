"""Misreadings: the interpreter with one decision made wrongly.

Each op lists the mistakes that implementers make with it. If one of them predicts a target's wrong output,
triage names it as the cause.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from padfuzz.model.case import Node
from padfuzz.ops.core.semantics import Semantics

SPECIAL_CASES = {
    "same-shape-copied": "same-length-copied",
    "same-lower-as-upper": "same-sides-swapped",
    "softmax-default-last": "softmax-as-13",
    "ignored-output-shape": "output-shape-without-pads",
}
"""By the name of a misreading, a wider one that gives the same answer wherever the first gives a wrong one.

Which of the two a finding is named after depends on the case that was met first.
"""


class Misreading(Semantics):
    """A reading of the spec with one decision made wrongly.

    A subclass overrides `attributes`, `operands` or a method of `Semantics`. Several misreadings combine by
    inheritance. A subclass's docstring is shown to users: it completes the sentence "it behaves as if".
    """

    name: ClassVar[str]
    """Its id, which the corpus stores and which therefore never changes."""
    rule: ClassVar[str]
    """What the spec asks instead, in one sentence for a finding."""
    predicate: ClassVar[str] = ""
    """What a title says that its op does, such as "ignore dilations". It starts with a verb in its base form.

    Without this or `one_mode`, a title has "behaves as if" and the docstring.
    """
    one_mode: ClassVar[tuple[str, str] | None] = None
    """In place of a predicate: the id of a feature with several modes, and the mode that is used instead.

    A target may well know some of the other modes, so a title names those that it was seen to mistake.
    """
    implies: ClassVar[tuple[str, ...]] = ()
    """The ids of the features that only let it make a difference, and so go without saying."""
    mentions: ClassVar[tuple[str, ...]] = ()
    """The ids of the features whose failing values its predicate names."""
    ops: ClassVar[frozenset[str]] = frozenset()
    """The ops that list it. `padfuzz.ops` fills this in on import."""

    def read(self, node: Node, args: list[Any]) -> tuple[Node, list[Any]]:
        """Applies `attributes` and `operands` of each misreading in this class that the node's op lists."""
        for cls in type(self).__mro__:
            if "name" in vars(cls) and issubclass(cls, Misreading) and node.op in cls.ops:
                attrs = node.attrs | cls.attributes(node.attrs, args)
                node = node._replace(attrs={k: v for k, v in attrs.items() if v is not None})
                args = cls.operands(node, args)
        return node, args

    @staticmethod
    def attributes(attrs: dict[str, Any], args: list[Any]) -> dict[str, Any]:
        """The attributes that this misreading replaces. A value of None removes one."""
        return {}

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        """The node's operands as this misreading takes them."""
        return args


def misread(
    name: str, as_if: str, rule: str, change: dict | Callable[[dict], dict], **more: Any
) -> type[Misreading]:
    """Makes a misreading that only replaces attributes.

    `as_if` becomes its docstring. `change` has the replacements, or computes them from the node's attributes.
    `more` has further attributes of the class, such as its `predicate`.
    """

    def attributes(attrs: dict[str, Any], args: list[Any]) -> dict[str, Any]:
        return change(attrs) if callable(change) else change

    members = {"name": name, "__doc__": as_if, "rule": rule, "attributes": staticmethod(attributes)}
    return type(name, (Misreading,), members | more)
