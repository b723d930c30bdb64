"""The types that every target file is made of.

A target file defines two names:

- `INFO`, an `Info`: what padfuzz needs to know of the target without importing it.
- `Adapter`: its subclass of `BaseAdapter`, which drives the target inside a worker.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Literal

from .deliberate import Deliberate
from .hints import earlier_inputs

if TYPE_CHECKING:
    import numpy as np

    Runner = Callable[[dict[str, np.ndarray]], list[np.ndarray]]
    """A loaded model, as a function from its inputs to its outputs."""

NO_REASON = "\n(it gives no reason)"
"""Ends an adapter's own words for a failure that the target does not explain. Many faults may share those."""


class Role(str, Enum):
    """What a target does with a model, which decides how it is judged."""

    RUNTIME = "runtime"
    """Computes the model's outputs."""
    OPTIMIZER = "optimizer"
    """Returns a model that must compute the same."""
    CONVERTER = "converter"
    """Returns the model at another opset."""
    SHAPES = "shapes"
    """Returns the model with its outputs' inferred shapes."""

    __str__ = str.__str__  # As in StrEnum, which Python 3.9 does not have.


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
    """Code that has to run before the target is imported, such as turning off its telemetry."""
    has_onnx: bool = True
    """Whether the target's environment is sure to have the onnx package."""
    facts: Callable[[bytes, list[str]], dict] = lambda model, passes: {}
    """Further values for the template, given the model and the blamed passes."""
    wraps_errors: bool = False
    """Whether the adapter raises the target's errors as RuntimeErrors, a type that an export will not see."""


@dataclass(frozen=True)
class Info:
    """What padfuzz knows of a target without importing it: how to install, run, judge and export it."""

    name: str
    role: Role
    export: Export
    package: str = ""
    """The distribution whose releases `NAME==VERSION` and `bisect` mean. Empty if none is published."""
    source: Literal["pypi", "conda-forge"] = "pypi"
    extras: tuple[str, ...] = ()
    """Further requirements of the adapter in the target's environment.

    In one, `{version}` stands for the target's version, and `{last}` for that version's last part.
    """
    left_out: tuple[str, ...] = ()
    """Requirements of those packages that are not installed: telemetry, and large ones that are not used."""
    built_on: str = ""
    """Another target whose code it contains. A fault that both have is reported once, as that one's."""
    refusals: tuple[tuple[str, str], ...] = ()
    """(pattern, reason) pairs. An error whose "Type: message" matches a pattern is a gap, for that reason.

    A reason may quote a group of its pattern, as the replacement of `re.sub` does.
    """
    large_tiles: tuple[str, ...] = ()
    """Ops that it may compute by Winograd's method in tiles so large that they round beyond the tolerance."""
    graph_dump: str = ""
    """The text at which its error messages start to print the graph. They are cut off there."""
    approximating: tuple[str, ...] = ()
    """Passes that give up accuracy on purpose. A value that is right without them is not held against it."""
    deliberate: tuple[Deliberate, ...] = ()
    """Where it departs from the spec on purpose, as its project documents."""
    unlike_default: str = ""
    """How padfuzz always runs it, where a user's defaults differ. It completes "padfuzz ran it ..."."""
    fixes_sizes: bool = False
    """Whether padfuzz gives it the inputs' own sizes in place of symbolic ones."""
    slow: bool = False
    """Whether a case takes tens of milliseconds or more. Findings are then explained with fewer probes."""
    timeout: float = 5.0
    """Seconds after which one case counts as a hang."""
    fork_per_case: bool = False
    """Whether each case gets a copy of the worker to itself, because the target may corrupt its heap."""
    spawns: bool = False
    """Whether it starts programs of its own, which must be ended with the worker after a hang."""
    shows_paths: bool = False
    """Whether its adapter implements `paths`."""
    batch: int = 1
    """How many cases may share one model, as disjoint subgraphs."""
    turn_off: Callable[[list[str]], str] | None = None
    """Given some passes, makes a line of Python that calls the target's own API with those turned off."""
    why_not_offered: Callable[[str], str] = lambda name: ""
    """Given a pass that is off by default, says why none of its results could be called wrong, if so."""

    @property
    def compiles(self) -> bool:
        """Whether loading a model costs far more than running it."""
        return self.slow and self.batch > 1


class BaseAdapter:
    """Drives one target inside a worker process. A subclass imports the target in `__init__`.

    A runtime overrides `prepare` or `run`, and any other target `optimize`. In each of them, raising
    `NotImplementedError` means that the case is unsupported.
    """

    version: str
    device: str = ""
    """The hardware or driver that it runs on, for a target whose faults depend on that."""
    max_opset: int | None = None
    """The newest opset that this release reads, where it has a limit."""
    max_ir: int | None = None
    """The newest IR version that this release reads, where it has a limit."""
    passes: tuple[str, ...] = ()
    """The passes that run by default, where they can be chosen."""
    optional_passes: tuple[str, ...] = ()
    """The passes that run only if they are named."""
    pass_parts: tuple[str, ...] = ()
    """Parts of the default passes that can also be chosen alone, by names of their own."""
    own_code: tuple[str, ...] = ()
    """The folders, from its package on, in which it handles ops in Python. Findings point at lines there."""
    pass_code: tuple[str, ...] = ()
    """The folders among those that hold its passes. A finding that is blamed on a pass points there."""

    def run(self, model: bytes, inputs: dict[str, np.ndarray], passes: list[str] | None) -> list[np.ndarray]:
        """Runs a model and returns its outputs, in graph order. `inputs` is in graph order too."""
        function = self.prepare(model, passes)
        for earlier in earlier_inputs(model, inputs):
            with contextlib.suppress(Exception):  # Only the state that this run leaves behind is under test.
                function(earlier)
        return function(inputs)

    def prepare(self, model: bytes, passes: list[str] | None) -> Runner:
        """Loads a model, and returns a function that runs it. A runtime that cannot overrides `run`."""
        raise NotImplementedError("this target does not run models")

    def paths(self, model: bytes) -> list[str]:
        """The kernels or fused ops that the target picks for a model, where it shows them."""
        return []

    def accept(self, model: bytes) -> None:
        """Loads a model without running it, and raises if the runtime refuses it."""
        raise NotImplementedError("this target does not load models apart from running them")

    def optimize(self, model: bytes, passes: list[str] | None) -> bytes:
        """Returns the model after these passes, or after the default ones if `passes` is None."""
        raise NotImplementedError("this target does not rewrite models")
