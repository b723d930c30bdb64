"""The record that an entry's `finding.json` holds: a cause, with its history and the wrong result."""

from __future__ import annotations

import math
from typing import Literal

import msgspec
import numpy as np
import onnx

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.measured import trial_for
from padfuzz.judge.verdict import Oracle, Verdict
from padfuzz.triage.cause import Cause
from padfuzz.triage.evidence import StoredCase
from padfuzz.triage.probe import Mismatch

FORMAT = 2
"""The format of `finding.json` that this release writes. `migration` reads the earlier ones."""
State = Literal["open", "fixed", "regressed", "withdrawn"]
_MOST_STORED_ELEMENTS = 10_000
"""Larger wrong outputs are left out, so that `finding.json` stays small enough to read and to commit."""


class Output(msgspec.Struct):
    """An array as JSON. Infinities and NaN are strings, because JSON has no numbers for them."""

    dtype: str
    shape: list[int]
    values: list[int | float | str]

    @classmethod
    def of(cls, array: np.ndarray) -> Output:
        """Converts an array. Booleans and complex numbers, which JSON would not take here, become bytes."""
        numbers = array.real.astype(np.uint8) if array.dtype.kind in "bc" else array
        values = [value if math.isfinite(value) else str(value) for value in numbers.ravel().tolist()]
        return cls(array.dtype.name, list(array.shape), values)

    def array(self) -> np.ndarray:
        """Converts it back. Raises ValueError or TypeError if the fields do not make an array."""
        numbers = [float(value) if isinstance(value, str) else value for value in self.values]
        return np.array(numbers, self.dtype).reshape(self.shape)


class Agreement(msgspec.Struct):
    """How plain onnxruntime and onnx.reference agree on an example, if not on the output that is shown."""

    witnesses: list[str]
    """The two, each with its version."""
    with_target: bool = False
    """Their output is also the target's."""
    readings: dict[str, str] = {}
    """If their output is permitted: the side that both take in each ambiguity where the shown one differs."""
    opset: int | None = None
    """The opset at which they agree, if that is not the example's own."""

    def __str__(self) -> str:
        both = " and ".join(self.witnesses)
        if self.opset:
            both = f"at opset {self.opset}, {both}"
        if self.readings:
            sides = ", ".join(f'{name} as "{side}"' for name, side in self.readings.items())
            return f"{both} agree on another output, which is permitted too: they read {sides}"
        output = "this wrong output" if self.with_target else "another wrong output"
        return f"{both} agree on {output}, against the text of the spec"


class OrdinaryExample(msgspec.Struct):
    """A second example of a finding, with the sizes of an ordinary layer. Its fields are as in `Finding`."""

    case: StoredCase
    version: str
    """The version of the target on which it failed."""
    message: str
    right_on: list[str] = []
    actual: list[Output] | None = None
    graph_after: str | None = None

    @classmethod
    def of(cls, example: Mismatch, version: str, right_on: list[str]) -> OrdinaryExample:
        """The record of a case that fails on this version, and that the targets in `right_on` get right."""
        trial, verdict = example
        case = StoredCase.of(onnx.load_model_from_string(trial.model), trial.case.inputs)
        graph_after = as_text(verdict.after) if verdict.after else None
        return cls(case, version, verdict.message, right_on, _stored_outputs(verdict), graph_after)


class Finding(Cause, kw_only=True):
    """A cause as it is saved: with the versions that it was seen on, its example's result, and user notes."""

    format: int = FORMAT
    state: State = "open"
    """Its state in the target's releases, or in the user's file or build that it was found in."""
    found_in: str | None = None
    """A hash of the path of that file or build. None for a release."""
    elsewhere: dict[str, State] = {}
    """Its state in other files and builds, by the same kind of hash."""
    run_with: list[str] = []
    """The passes to run in order to see the fault, if it takes one that is off by default. Else empty."""
    rewrote: list[str] | None = None
    """Changes to the example after which an optimizer rewrote it correctly."""
    fails_on: list[str] = []
    """The versions of the target on which its example has ever failed."""
    passes_on: list[str] = []
    """The versions on which its example passed when it was last tried."""
    first_bad: str | None = None
    """The release in which it appeared, as found by `bisect`."""
    first_fixed: str | None = None
    """The release in which it was fixed, as found by `bisect`."""
    right_on: list[str] = []
    """Other targets, each with its version, that got the example right when it was found."""
    agreement: Agreement | None = None
    """Set if the two usual references agree against the right output, so that a reader is not surprised."""
    wrong_alike_on: list[str] = []
    """Other runtimes, each with its version, that gave the same wrong outputs for the example."""
    printed: str = ""
    """For a crash, the last lines that the process printed. They decide nothing."""
    shared_with: str = ""
    """The target that this one is built on, with its version, if that fails the example in the same way."""
    dependencies: dict[str, str] = {}
    """The versions of the packages that the target used when this was found."""
    former_ids: list[str] = []
    """The ids of entries that turned out to be duplicates of this one. Commands still accept them."""
    withdrawn: str = ""
    """Why it is no longer held to be a fault."""
    device: str = ""
    """What the target ran on, for a target that can run on several devices."""
    oracle: Oracle = Oracle.INTERPRETER
    """Where the right outputs come from."""
    measured: bool = False
    """The right outputs have measured tolerances, stored beside them. The interpreter may lack its ops."""
    actual: list[Output] | None = None
    """The wrong outputs. None if there were none, or they were too large to store."""
    graph_after: str | None = None
    """What an optimizer made of the example, as ONNX text."""
    varies: bool = False
    """The example's outputs differed between two runs."""
    ordinary: OrdinaryExample | None = None
    """A further example, if the reduced one is too small to convince and a larger one failed alike."""
    link: str = ""
    """The upstream issue or fix, as attached by `padfuzz note`."""
    note: str = ""
    """The user's own text, as attached by `padfuzz note`."""

    @property
    def is_planless(self) -> bool:
        """Whether it was reduced as a model, with no plan to learn a trigger from."""
        return self.measured and not self.learnt

    @property
    def explains_others(self) -> bool:
        """Whether a mismatch that meets its trigger may be counted as a hit of it."""
        return not (self.provisional or self.unsteady or self.batched or self.is_planless)

    @property
    def output_varies(self) -> bool:
        """Whether its example gave other outputs in a second run, in a campaign or in an audit."""
        return self.varies or self.message.startswith("its output varies")

    @property
    def dependencies_in_words(self) -> str:
        """Its dependencies on one line, such as "numpy 2.3.0, onnx 1.20.0"."""
        return ", ".join(f"{name} {version}" for name, version in self.dependencies.items())

    def trial_of(self, model: onnx.ModelProto, inputs: dict[str, np.ndarray]) -> Trial:
        """Makes the trial of its example. Raises Invalid, Undefined or Unknown if that has no answer."""
        if self.measured:
            return trial_for(model, inputs, strict=self.strict)
        return Trial.of(model, inputs, strict=self.strict)

    def wrong_outputs(self) -> list[np.ndarray]:
        """The outputs that the target gave for the example. Empty if none are stored."""
        return [output.array() for output in self.actual or ()]


def as_text(model: bytes) -> str:
    """Prints a serialized model in ONNX's text format."""
    proto = onnx.load_model_from_string(model)
    # Some tools declare the type of each initializer again, and it would be printed twice.
    initializers = {tensor.name for tensor in proto.graph.initializer}
    repeated = [info for info in proto.graph.value_info if info.name in initializers]
    for info in repeated:
        proto.graph.value_info.remove(info)
    return onnx.printer.to_text(proto)


def _stored_outputs(verdict: Verdict) -> list[Output] | None:
    """The outputs that were judged, unless there are none or they are too large to store."""
    if verdict.actual is None or sum(y.size for y in verdict.actual) > _MOST_STORED_ELEMENTS:
        return None
    return [Output.of(y) for y in verdict.actual]


def finding_of(
    cause: Cause, example: Mismatch, version: str, right_on: list[str], after: bytes | None
) -> Finding:
    """Makes the record of a new cause, whose example fails on this version of the target.

    `right_on` names the targets that get the example right. `after` is an optimizer's serialized result.
    """
    verdict = example.verdict
    return Finding(
        **msgspec.structs.asdict(cause),
        fails_on=[version],
        right_on=right_on,
        oracle=verdict.oracle,
        measured=verdict.expected is not None,
        actual=_stored_outputs(verdict),
        graph_after=as_text(after) if after else None,
    )
