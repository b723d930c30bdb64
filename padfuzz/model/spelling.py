"""The choices about how a plan is written that do not change what it computes."""

from __future__ import annotations

from typing import NamedTuple

OPEN_AXES = ("all_but_channels", "batch", "last", "channels", "all", "rank")
"""Which sizes of a symbolic input are left open. With "rank", not even the number of its axes is known."""
VALUE_INFOS = ("as_outputs", "absent", "symbolic")
"""What is declared of the inner values: their sizes if those of the outputs are, nothing, or only symbols."""


class Decoy(NamedTuple):
    """A further initializer, whose name is one that an optimizer may make up for a tensor of its own."""

    base: str
    """The name of another tensor, with which its own starts. It may be empty."""
    ending: str


class Spelling(NamedTuple):
    """How a plan is written, beyond the way in which each step stores its constants."""

    open_axes: str = OPEN_AXES[0]
    """It counts only in a plan that is symbolic."""
    unnamed_sizes: bool = False
    """An open size has no name either."""
    value_info: str = VALUE_INFOS[0]
    empty_names: bool = False
    """The optional operands that a node lacks are written as "", also after its last one."""
    explicit_defaults: bool = False
    """Attributes that no feature of their op sets, such as a momentum, are written with their defaults."""
    decoys: tuple[Decoy, ...] = ()
