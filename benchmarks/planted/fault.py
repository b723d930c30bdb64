"""What a planted fault is, and the register that the fault modules fill."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

Stage = Literal["model", "before", "axis", "divisor", "after", "indices", "optimizer"]
F = TypeVar("F", bound=Callable[..., Any])


class Fault(NamedTuple):
    name: str
    summary: str
    ops: tuple[str, ...]
    """It can show only in a model that holds one of these."""
    stage: Stage
    catalogued: bool
    """One of padfuzz's named misreadings describes it, at least on the cases where it shows."""
    origin: str
    """The project in which it was seen, if any."""
    hook: Callable[..., Any] | None = None

    @property
    def role(self) -> str:
        return "optimizer" if self.stage == "optimizer" else "runtime"


class Segfault(BaseException):
    """Stands for a crash. A target file dies of it; a direct check only counts it."""


FAULTS: dict[str, Fault] = {}


def fault(*ops: str, stage: Stage = "before", catalogued: bool = False, origin: str = "") -> Callable[[F], F]:
    """Registers a runtime's fault under its function's name. `runtime.Call` describes the stages."""

    def register(hook: F) -> F:
        name = hook.__name__.replace("_", "-")
        FAULTS[name] = Fault(name, hook.__doc__ or "", ops, stage, catalogued, origin, hook)
        return hook

    return register
