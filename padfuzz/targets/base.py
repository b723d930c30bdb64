"""What a target file provides: `INFO`, readable without the target, and an `Adapter` that drives it."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Literal

from .hints import earlier_inputs

if TYPE_CHECKING:
    import numpy as np

    Runner = Callable[[dict[str, np.ndarray]], list[np.ndarray]]


class Role(str, Enum):
    RUNTIME = "runtime"
    OPTIMIZER = "optimizer"
    CONVERTER = "converter"
    SHAPES = "shapes"

    __str__ = str.__str__


@dataclass(frozen=True)
class Export:
    """How an exported test drives the target without padfuzz."""

    code: str
    """A Jinja template that defines `attempt()`, which returns the outputs or the rewritten model.

    It finds the case in `INPUTS` and in `make_model()`, or in the bytes `MODEL` if `has_onnx` is off.
    If `earlier` is set, the loaded model is first to be run on `EARLIER_INPUTS`.
    """
    imports: tuple[str, ...] = ()
    """Modules, or whole `from` statements."""
    before_imports: str = ""
    has_onnx: bool = True
    facts: Callable[[bytes, list[str]], dict] = lambda model, passes: {}
    """Further values for the template, given the model and the blamed passes."""


def source_of(*functions: Callable) -> str:
    """For an export that drives the target by the adapter's own functions."""
    return "\n\n".join(map(inspect.getsource, functions))


@dataclass(frozen=True)
class Info:
    name: str
    role: Role
    export: Export
    package: str = ""
    """The distribution whose releases `NAME==VERSION` and `bisect` mean. Empty if none is published."""
    source: Literal["pypi", "conda-forge"] = "pypi"
    extras: tuple[str, ...] = ()
    """Further packages that the adapter needs in the target's environment. One that is released with the
    target can be tied to its `{version}`, or to that version's `{last}` part."""
    left_out: tuple[str, ...] = ()
    """Requirements of those packages that are not installed: telemetry, and large ones that are not used."""
    built_on: str = ""
    """A target whose code it has. A fault that both have is that one's, and is shown once."""
    refusals: tuple[tuple[str, str], ...] = ()
    """(pattern, reason): an error whose "Type: message" matches is a gap, put in its own words."""
    large_tiles: tuple[str, ...] = ()
    """Ops that it may compute by Winograd's method in tiles so large that they round beyond the tolerance."""
    graph_dump: str = ""
    """The words with which its errors go on to print the graph. That part is cut: it is no symptom."""
    approximating: tuple[str, ...] = ()
    """Passes that give up accuracy on purpose. A value that is right without them is not held against it."""
    unlike_default: str = ""
    """How padfuzz always runs it, where a user's defaults differ. It completes "padfuzz ran it ..."."""
    fixes_sizes: bool = False
    """padfuzz gives it the inputs' own sizes in place of symbolic ones."""
    slow: bool = False
    """Tens of milliseconds a case or more: findings are explained with fewer probes."""
    timeout: float = 5.0
    """Seconds after which one case counts as a hang."""
    fork_per_case: bool = False
    """The target corrupts its heap, so each case gets a copy of the worker to itself."""
    spawns: bool = False
    """It starts programs of its own, which must be ended with the worker after a hang."""
    shows_paths: bool = False
    """Its adapter has `paths`."""
    batch: int = 1
    """How many cases may share one model, as disjoint subgraphs."""
    turn_off: Callable[[list[str]], str] | None = None
    """A line of Python for the target's own API that runs its default passes but these."""

    @property
    def compiles(self) -> bool:
        """Whether loading a model costs far more than running it."""
        return self.slow and self.batch > 1


class BaseAdapter:
    """Lives in the worker. `__init__` imports the target; `NotImplementedError` means unsupported."""

    version: str
    device: str = ""
    """What it runs on, where that is not always the same."""
    max_opset: int | None = None
    """The newest opset and IR version that this release reads, where it has a limit."""
    max_ir: int | None = None
    passes: tuple[str, ...] = ()
    """The passes that run by default, where they can be chosen."""
    optional_passes: tuple[str, ...] = ()
    own_code: tuple[str, ...] = ()
    """The folders, from its package on, in which it handles ops in Python. Findings point at lines there."""
    pass_code: tuple[str, ...] = ()
    """The folders among those that hold its passes. A finding that is blamed on a pass points there."""

    def run(self, model: bytes, inputs: dict[str, np.ndarray], passes: list[str] | None) -> list[np.ndarray]:
        """A runtime's outputs, in graph order. `inputs` is in graph order too."""
        function = self.prepare(model, passes)
        for earlier in earlier_inputs(model, inputs):
            with contextlib.suppress(Exception):  # Only what it leaves behind is under test.
                function(earlier)
        return function(inputs)

    def prepare(self, model: bytes, passes: list[str] | None) -> Runner:
        """Loads a model, for a runtime that can run it more than once. Any other overrides `run`."""
        raise NotImplementedError("this target does not run models")

    def paths(self, model: bytes) -> list[str]:
        """The kernels or fused ops that the target picks for a model, where it shows them."""
        return []

    def accept(self, model: bytes) -> None:
        """Loads a model without running it, and raises if the runtime refuses it."""
        raise NotImplementedError("this target does not load models apart from running them")

    def optimize(self, model: bytes, passes: list[str] | None) -> bytes:
        """The model after `passes`, or after the default ones for None."""
        raise NotImplementedError("this target does not rewrite models")
