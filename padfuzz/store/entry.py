"""One corpus entry: `finding.json`, the model, its inputs and the right outputs."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from padfuzz.errors import InputError
from padfuzz.interpreter import Answer, Invalid, Truth, Undefined, Unknown, Value
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.measured import trial_for
from padfuzz.judge.verdict import Kind, Oracle
from padfuzz.ops import CONSTANT, MISREADINGS, OPS
from padfuzz.plans.features import FEATURES
from padfuzz.store.format1 import upgraded
from padfuzz.triage.cause import Cause
from padfuzz.triage.id_spelling import FlatTrigger, flattened
from padfuzz.triage.probe import Mismatch

FORMAT = 2
DATA = "test_data_set_0"
SHARED = "shared"
"""The subfolder for the entries of other targets that have the same fault from this one."""
State = Literal["open", "fixed", "regressed", "withdrawn"]
_LEFT_OPEN = ("the result leaves the answer open", "the original has one right answer")
"""How the message of an ambiguous result starts. Format 1 gave those the kind of a wrong one."""
_UNREADABLE = (
    *(ValueError, TypeError, KeyError, RecursionError, DecodeError, msgspec.MsgspecError),
    *(Invalid, Undefined, Unknown),
)


class Output(msgspec.Struct):
    """An array in JSON, which has no number for an infinity or a NaN: those are strings."""

    dtype: str
    shape: list[int]
    values: list[int | float | str]

    @classmethod
    def of(cls, y: np.ndarray) -> Output:
        flat = y.real.astype(np.uint8) if y.dtype.kind in "bc" else y
        return cls(
            y.dtype.name, list(y.shape), [v if math.isfinite(v) else str(v) for v in flat.ravel().tolist()]
        )

    def array(self) -> np.ndarray:
        numbers = [float(v) if isinstance(v, str) else v for v in self.values]
        return np.array(numbers, self.dtype).reshape(self.shape)


class Finding(Cause, kw_only=True):
    format: int = FORMAT
    state: State = "open"
    """In the releases, or in the file or build that it was found in."""
    found_in: str | None = None
    """A hash of where that file or build lies."""
    elsewhere: dict[str, State] = {}
    """The state in other files and builds, by the same kind of hash."""
    rewrote: list[str] | None = None
    """Changes to the example after which an optimizer rewrote it rightly."""
    fails_on: list[str] = []
    passes_on: list[str] = []
    """Versions of the target, as are `first_bad` and `first_fixed`, which `bisect` fills in."""
    first_bad: str | None = None
    first_fixed: str | None = None
    right_on: list[str] = []
    """Other targets, each with its version, that got this case right when it was found."""
    shared_with: str = ""
    """The target that this one is built on, with its version, if that fails the case in the same way."""
    dependencies: dict[str, str] = {}
    """The versions of the packages that the target used when this was found."""
    former_ids: list[str] = []
    """The ids of entries that turned out to be of this cause. They still lead here."""
    withdrawn: str = ""
    """Why it is no longer held to be a fault."""
    device: str = ""
    """What the target ran on, where that is not always the same."""
    oracle: Oracle = Oracle.INTERPRETER
    """Where the right outputs come from."""
    measured: bool = False
    """Their tolerances were measured, and are stored beside them. The interpreter need not cover the case."""
    actual: list[Output] | None = None
    graph_after: str | None = None
    link: str = ""
    note: str = ""

    @property
    def is_planless(self) -> bool:
        """Whether it was reduced as a model, with no plan to learn from: see `triage/measured.py`."""
        return self.measured and not self.learnt

    @property
    def explains_others(self) -> bool:
        """Whether a mismatch that meets its trigger can be a hit of it."""
        return not (self.provisional or self.unsteady or self.batched or self.is_planless)

    def trial_of(self, model: onnx.ModelProto, inputs: dict[str, np.ndarray]) -> Trial:
        """The trial of its case. Raises Invalid, Undefined or Unknown if that has no answer."""
        if self.measured:
            return trial_for(model, inputs, strict=self.strict)
        return Trial.of(model, inputs, strict=self.strict)

    @property
    def dependencies_in_words(self) -> str:
        return ", ".join(f"{name} {version}" for name, version in self.dependencies.items())


def as_json(document: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n"


def as_text(model: bytes) -> str:
    proto = onnx.load_model_from_string(model)
    # Some tools declare the type of each initializer again, and it would be printed twice.
    constants = {tensor.name for tensor in proto.graph.initializer}
    for info in [info for info in proto.graph.value_info if info.name in constants]:
        proto.graph.value_info.remove(info)
    return onnx.printer.to_text(proto)


def folder_name(finding: Finding) -> str:
    trigger = flattened(finding.trigger)
    words = [
        finding.target[:40],
        trigger.lead,
        trigger.ops[0],
        finding.misreading or finding.kind,
        finding.id,
    ]
    return re.sub(r"[^a-z0-9]+", "-", " ".join(words).lower()).strip("-")


def owner_of(folder: Path) -> Path | None:
    """The folder of the entry under which this one is filed as shared."""
    shared = folder.parent.name == SHARED and (folder.parent.parent / "finding.json").exists()
    return folder.parent.parent if shared else None


def corpus_of(folder: Path) -> Path:
    return (owner_of(folder) or folder).parent


def case_files(trial: Trial, measured: list[Value] | None = None) -> dict[str, bytes]:
    """The backend-test layout. Right outputs that were `measured` take the place of the interpreter's."""
    expected = [value.array for value in measured] if measured else trial.expected
    files = {"model.onnx": trial.model, "model.onnxtxt": (as_text(trial.model) + "\n").encode()}
    tensors = {
        "input": trial.case.inputs,
        "output": dict(zip(trial.case.outputs, expected, strict=True)),
    }
    for role, named in tensors.items():
        for i, (name, array) in enumerate(named.items()):
            files[f"{DATA}/{role}_{i}.pb"] = numpy_helper.from_array(array, name).SerializeToString()
    for i, value in enumerate(measured or ()):
        tolerance = np.zeros(value.array.shape) if value.tolerance is None else np.asarray(value.tolerance)
        files[f"tolerance_{i}.pb"] = numpy_helper.from_array(tolerance).SerializeToString()
    return files


def finding_of(
    cause: Cause, example: Mismatch, version: str, right_on: list[str], after: bytes | None
) -> Finding:
    actual = example.verdict.actual
    return Finding(
        **msgspec.structs.asdict(cause),
        fails_on=[version],
        right_on=right_on,
        oracle=example.verdict.oracle,
        measured=example.verdict.expected is not None,
        actual=None
        if actual is None or sum(y.size for y in actual) > 10_000
        else list(map(Output.of, actual)),
        graph_after=as_text(after) if after else None,
    )


class Entry:
    """Raises InputError, naming the folder and the file, if it is damaged."""

    def __init__(self, folder: Path, unsaved: Mapping[str, bytes] | None = None) -> None:
        self.folder, self.unsaved = folder, unsaved
        """`unsaved` has the files of an entry that is only in memory."""
        self.document: dict[str, Any] = self._read("finding.json", _document)
        """In the current format, with whatever keys a user has added."""
        self.finding: Finding = self._read("finding.json", _finding)
        self.model: onnx.ModelProto = self._read("model.onnx", _model)
        constants = {tensor.name for tensor in self.model.graph.initializer}
        names = [info.name for info in self.model.graph.input if info.name not in constants]
        if self._has(f"{DATA}/input_{len(names)}.pb"):  # An input with a default is fed too.
            files = takewhile(self._has, (f"{DATA}/input_{i}.pb" for i in count()))
            names = [self._read(name, onnx.load_tensor_from_string).name for name in files]
        self.inputs = {name: self._read(f"{DATA}/input_{i}.pb", _tensor) for i, name in enumerate(names)}
        self.expected = [
            self._read(f"{DATA}/output_{i}.pb", _tensor) for i in range(len(self.model.graph.output))
        ]

    @classmethod
    def in_memory(cls, corpus: Path, finding: Finding, case: Mapping[str, bytes]) -> Entry:
        return cls(corpus / folder_name(finding), {"finding.json": as_json(finding), **case})

    def _damaged(self, name: str, why: object) -> InputError:
        return InputError(
            f"The corpus entry {self.folder} is damaged: {name}: {why}. Restore or remove the folder."
        )

    def _has(self, name: str) -> bool:
        return name in self.unsaved if self.unsaved else (self.folder / name).exists()

    def _read(self, name: str, parse: Any) -> Any:
        try:
            return parse(self.unsaved[name] if self.unsaved else (self.folder / name).read_bytes())
        except OSError as error:
            raise self._damaged(name, error.strerror) from error
        except _UNREADABLE as error:
            raise self._damaged(name, error) from error

    def files(self) -> Mapping[str, bytes]:
        """All its own, with any that a user has added."""
        paths = (path for path in self.folder.rglob("*") if path.is_file() and not path.is_symlink())
        shared = [entry.folder for entry in self.shared()]
        own = (path for path in paths if not any(map(path.is_relative_to, shared)))
        return self.unsaved or {str(path.relative_to(self.folder)): path.read_bytes() for path in own}

    def shared(self) -> list[Entry]:
        return [Entry(path.parent) for path in sorted(self.folder.glob(f"{SHARED}/[!.]*/finding.json"))]

    @cached_property
    def trial(self) -> Trial:
        try:
            return self.finding.trial_of(self.model, self.inputs)
        except (Invalid, Undefined, Unknown) as error:
            raise self._damaged("model.onnx", f"it has no answer for these inputs ({error})") from error

    @cached_property
    def truth(self) -> Truth:
        """The permitted answers: the interpreter's, or the one that was measured and stored."""
        trial = self.trial
        if not self.finding.measured:
            return trial.truth
        right = [Value(y, self._read(f"tolerance_{i}.pb", _tensor)) for i, y in enumerate(self.expected)]
        constants = {
            n.outputs[0]: n.attrs["value"]
            for n in trial.case.nodes
            if n.op == CONSTANT and "value" in n.attrs
        }
        outputs = dict(zip(trial.case.outputs, self.expected, strict=True))
        values = trial.case.initializers | constants | trial.truth.values | outputs
        return Truth([Answer(right, {})], frozenset(), values)


def _document(data: bytes) -> dict[str, Any]:
    """In the current format."""
    document = msgspec.json.decode(data.decode("utf-8-sig"), type=dict)
    if document.get("format") == 1:
        old = document["trigger"]
        trigger = msgspec.to_builtins(upgraded(msgspec.convert(old, FlatTrigger)))
        own = {key: value for key, value in old.items() if key not in FlatTrigger.__struct_fields__}
        document |= {"format": FORMAT, "trigger": trigger | own}
    if document.get("format") != FORMAT:
        raise ValueError(f"it has format {document.get('format')!r}, and this padfuzz reads 1 to {FORMAT}")
    if str(document.get("message")).startswith(_LEFT_OPEN):
        return document | {"kind": Kind.MAKES_AMBIGUOUS.value, "actual": None}
    return document


def _is_understood(finding: Finding) -> bool:
    return finding.trigger.is_understood() and all(
        (finding.measured or OPS.keys() >= set(step.ops))
        and all(c.fails and (c.harmless or not c.needed) for c in step.features.values())
        for step in finding.trigger.steps
    )


def _finding(data: bytes) -> Finding:
    document = _document(data)
    finding = msgspec.convert(document, Finding)
    known = finding.misreading in (None, *MISREADINGS) and FEATURES.keys() >= finding.limits.keys()
    if not known or not _is_understood(finding):
        raise ValueError("its misreading or trigger is not one that this padfuzz knows")
    finding.learnt &= not (finding.provisional or finding.unsteady)
    if "other_outputs" not in document:  # Earlier releases recorded this only in the title.
        finding.other_outputs = "or fails in other ways" in finding.title
    if "severity" not in document:
        finding.severity = finding.graded()
    for output in finding.actual or ():
        output.array()
    if finding.unsteady and finding.unsteady.earlier:
        finding.unsteady.earlier.trial()
    return finding


def _model(data: bytes) -> onnx.ModelProto:
    model = onnx.load_model_from_string(data)
    if not model.graph.output or not model.opset_import:
        raise ValueError("it is empty or cut short")
    if any(tensor.external_data for tensor in model.graph.initializer):
        raise ValueError("it refers to data outside itself")
    return model


def _tensor(data: bytes) -> np.ndarray:
    tensor = onnx.load_tensor_from_string(data)
    if not tensor.data_type or tensor.external_data:
        raise ValueError("it holds no tensor")
    return numpy_helper.to_array(tensor)


def open_titles(target: str, entries: Iterable[Entry]) -> set[str]:
    return {e.finding.title for e in entries if e.finding.target == target and e.finding.state != "fixed"}
