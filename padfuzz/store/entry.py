"""Reads one entry of a corpus: its finding, its model, the inputs and the right outputs.

An entry may have been edited by hand, cut short or written by a newer release. Its files are checked when it
is opened, so that the rest of padfuzz can rely on them. Whether its model has an answer shows at first use.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from padfuzz.errors import InputError
from padfuzz.interpreter import Answer, Invalid, Truth, Undefined, Unknown, Value
from padfuzz.interpreter.trial import Trial
from padfuzz.ops import CONSTANT, MISREADINGS, OPS
from padfuzz.plans.features import FEATURES
from padfuzz.store import migration
from padfuzz.store.finding import Finding
from padfuzz.store.layout import (
    FINDING_FILE,
    MODEL_FILE,
    SHARED,
    as_json,
    case_files,
    folder_name,
    input_file,
    output_file,
    tolerance_file,
)
from padfuzz.triage.cause import Cause
from padfuzz.triage.evidence import StoredCase

_Parsed = TypeVar("_Parsed")
_NO_ANSWER = (Invalid, Undefined, Unknown)
"""What the interpreter raises for a case that has no right answer."""
_UNREADABLE = (
    ValueError,
    TypeError,
    KeyError,
    RecursionError,
    DecodeError,
    msgspec.MsgspecError,
    *_NO_ANSWER,
)
"""What parsing a damaged file can raise."""


class Entry:
    """One finding with its example, read from its folder.

    Raises InputError, naming the folder and the file, if it is damaged.

    Attributes:
        folder: Where it is, or would be if it were saved.
        unsaved: The files of an entry that is only in memory. None for one on disk.
        document: `finding.json` in the current format, with whatever keys a user has added.
        finding: The same, as a record.
        model: The example's model.
        inputs: The example's graph inputs, by name.
        expected: The example's right outputs.
    """

    def __init__(self, folder: Path, unsaved: Mapping[str, bytes] | None = None) -> None:
        self.folder = folder
        self.unsaved = unsaved
        self.document, self.finding = self._read(FINDING_FILE, _parse_finding)
        self.model = self._read(MODEL_FILE, _parse_model)
        self.inputs = {
            name: self._read(input_file(index), _parse_tensor)
            for index, name in enumerate(self._input_names())
        }
        self.expected = [
            self._read(output_file(index), _parse_tensor) for index in range(len(self.model.graph.output))
        ]

    @classmethod
    def in_memory(cls, corpus: Path, finding: Finding, case: Mapping[str, bytes]) -> Entry:
        """Makes an entry of the corpus in this folder, without writing it. `case` is from `case_files`."""
        return cls(corpus / folder_name(finding), {FINDING_FILE: as_json(finding), **case})

    def files(self) -> Mapping[str, bytes]:
        """Its files by path, with any that a user has added, but without links and shared entries."""
        if self.unsaved:
            return self.unsaved
        shared_folders = [entry.folder for entry in self.shared()]
        files = {}
        for path in self.folder.rglob("*"):
            is_shared = any(path.is_relative_to(folder) for folder in shared_folders)
            if path.is_file() and not path.is_symlink() and not is_shared:
                files[str(path.relative_to(self.folder))] = path.read_bytes()
        return files

    def shared(self) -> list[Entry]:
        """The entries filed under this one: of targets that are built on its target, and have its fault."""
        return [Entry(path.parent) for path in sorted(self.folder.glob(f"{SHARED}/[!.]*/{FINDING_FILE}"))]

    @cached_property
    def trial(self) -> Trial:
        """Its example, ready to be judged."""
        try:
            return self.finding.trial_of(self.model, self.inputs)
        except _NO_ANSWER as error:
            raise self._damaged(MODEL_FILE, f"it has no answer for these inputs ({error})") from error

    @cached_property
    def truth(self) -> Truth:
        """The permitted answers: the interpreter's, or the one that was measured and stored."""
        trial = self.trial
        if not self.finding.measured:
            return trial.truth
        right = [
            Value(array, self._read(tolerance_file(index), _parse_tensor))
            for index, array in enumerate(self.expected)
        ]
        constants = {
            node.outputs[0]: node.attrs["value"]
            for node in trial.case.nodes
            if node.op == CONSTANT and "value" in node.attrs
        }
        outputs = dict(zip(trial.case.outputs, self.expected, strict=True))
        values = trial.case.initializers | constants | trial.truth.values | outputs
        return Truth([Answer(right, {})], ambiguities=frozenset(), values=values)

    def with_ordinary_example(self) -> Entry | None:
        """The entry as it would be if its ordinary example were its only one. None if it has none."""
        ordinary = self.finding.ordinary
        if ordinary is None or self.finding.measured:  # Measured outputs are stored only for the first.
            return None
        finding = msgspec.structs.replace(
            self.finding,
            fails_on=[ordinary.version],
            passes_on=[],
            message=ordinary.message,
            right_on=ordinary.right_on,
            actual=ordinary.actual,
            graph_after=ordinary.graph_after,
            agreement=None,
            wrong_alike_on=[],
            varies=False,
            ordinary=None,
        )
        try:
            trial = ordinary.case.trial(strict=finding.strict)
        except _NO_ANSWER as error:
            raise self._damaged(FINDING_FILE, f"its ordinary example has no answer ({error})") from error
        return Entry(self.folder, {FINDING_FILE: as_json(finding), **case_files(trial)})

    def _input_names(self) -> list[str]:
        """The names of the graph inputs that are stored, in the order of their files."""
        initializers = {tensor.name for tensor in self.model.graph.initializer}
        required = [info.name for info in self.model.graph.input if info.name not in initializers]
        if not self._has(input_file(len(required))):
            return required
        # Some files override initializers, so only the files themselves say which input is which.
        names: list[str] = []
        while self._has(input_file(len(names))):
            names.append(self._read(input_file(len(names)), onnx.load_tensor_from_string).name)
        return names

    def _has(self, name: str) -> bool:
        if self.unsaved:
            return name in self.unsaved
        return (self.folder / name).exists()

    def _read(self, name: str, parse: Callable[[bytes], _Parsed]) -> _Parsed:
        """Parses one of its files, and turns any failure into an error that names the file."""
        try:
            data = self.unsaved[name] if self.unsaved else (self.folder / name).read_bytes()
            return parse(data)
        except OSError as error:
            raise self._damaged(name, error.strerror) from error
        except _UNREADABLE as error:
            raise self._damaged(name, error) from error

    def _damaged(self, name: str, why: object) -> InputError:
        return InputError(
            f"The corpus entry {self.folder} is damaged: {name}: {why}. Restore or remove the folder."
        )


def open_titles(target: str, entries: Iterable[Entry]) -> set[str]:
    """The titles of a target's findings that are not fixed. A new finding's title must differ from these."""
    findings = (entry.finding for entry in entries)
    return {finding.title for finding in findings if finding.target == target and finding.state != "fixed"}


def _parse_finding(data: bytes) -> tuple[dict[str, Any], Finding]:
    """Reads `finding.json`, both as plain JSON in the current format and as a checked record."""
    # Some editors add a byte order mark, which JSON does not allow.
    document = migration.current_document(msgspec.json.decode(data.decode("utf-8-sig"), type=dict))
    finding = msgspec.convert(document, Finding)
    _check_cause(finding, any_op=finding.measured)
    finding.wrong_outputs()  # This raises now if they are damaged, and not later when they are shown.
    if finding.ordinary:
        _check_case(finding.ordinary.case)
        for output in finding.ordinary.actual or ():
            output.array()
    migration.fill_in_newer_fields(finding, document)
    return document, finding


def _check_cause(cause: Cause, *, any_op: bool) -> None:
    """Raises if a finding, or a further way to it, is malformed or names what this padfuzz does not know.

    With `any_op`, the trigger may name ops that the interpreter lacks.
    """
    known_misreading = cause.misreading is None or cause.misreading in MISREADINGS
    known_limits = all(feature in FEATURES for feature in cause.limits)
    if not (known_misreading and known_limits and _is_valid_trigger(cause, any_op)):
        raise ValueError("its misreading or trigger is not one that this padfuzz knows")
    if cause.unsteady and cause.unsteady.earlier:
        _parse_model(cause.unsteady.earlier.model)
        cause.unsteady.earlier.trial()
    for way in cause.ways:
        _check_cause(way, any_op=any_op)
        _check_case(way.example)


def _check_case(case: StoredCase) -> None:
    _parse_model(case.model)
    for tensor in case.inputs:
        _parse_tensor(tensor)


def _is_valid_trigger(cause: Cause, any_op: bool) -> bool:
    if not cause.trigger.is_understood():
        return False
    for step in cause.trigger.steps:
        if not any_op and any(op not in OPS for op in step.ops):
            return False
        for constraint in step.features.values():
            # A feature fails with some value, and is needed only if some other value is harmless.
            if not constraint.fails or (constraint.needed and not constraint.harmless):
                return False
    return True


def _parse_model(data: bytes) -> onnx.ModelProto:
    model = onnx.load_model_from_string(data)
    if not model.graph.output or not model.opset_import:
        raise ValueError("it is empty or cut short")
    if any(tensor.external_data for tensor in model.graph.initializer):
        raise ValueError("it refers to data outside itself")
    return model


def _parse_tensor(data: bytes) -> np.ndarray:
    tensor = onnx.load_tensor_from_string(data)
    if not tensor.data_type or tensor.external_data:
        raise ValueError("it holds no tensor")
    return numpy_helper.to_array(tensor)
