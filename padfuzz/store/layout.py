"""The names and contents of an entry's folder and files.

TARGET-OPS-SYMPTOM-ID/
    finding.json
    model.onnx, model.onnxtxt
    test_data_set_0/input_N.pb, output_N.pb    the inputs and the right outputs
    tolerance_N.pb                             only if the tolerances were measured
    shared/                                    entries of other targets that have this fault from this one
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from onnx import numpy_helper

from padfuzz.interpreter import Value
from padfuzz.interpreter.trial import Trial
from padfuzz.store.finding import Finding, as_text
from padfuzz.triage.ids import flattened

FINDING_FILE = "finding.json"
MODEL_FILE = "model.onnx"
DATA = "test_data_set_0"
"""The subfolder for the inputs and the right outputs, named as ONNX's backend tests name it."""
SHARED = "shared"
"""The subfolder for the entries of other targets that have the same fault from this one."""
_MODEL_TEXT_FILE = "model.onnxtxt"
_LONGEST_TARGET_NAME = 40
"""A `cmd:` target's name is a whole command line, and file systems limit the length of a name."""


def input_file(index: int) -> str:
    """The path, within an entry, of the graph input with this index."""
    return f"{DATA}/input_{index}.pb"


def output_file(index: int) -> str:
    """The path, within an entry, of the right value of the output with this index."""
    return f"{DATA}/output_{index}.pb"


def tolerance_file(index: int) -> str:
    """The path, within an entry, of the measured tolerances of the output with this index."""
    return f"tolerance_{index}.pb"


def is_written_by_padfuzz(path: str) -> bool:
    """Whether this path within an entry is one of padfuzz's own files, and so not a user's."""
    if path in (FINDING_FILE, MODEL_FILE, _MODEL_TEXT_FILE):
        return True
    numbered = re.search(r"_(\d+)\.pb$", path)
    if numbered is None:
        return False
    index = int(numbered[1])
    return path in (input_file(index), output_file(index), tolerance_file(index))


def folder_name(finding: Finding) -> str:
    """The name of a finding's entry. It ends in the id, and has only a-z, digits and hyphens."""
    trigger = flattened(finding.trigger)
    words = [
        finding.target[:_LONGEST_TARGET_NAME],
        trigger.lead,
        trigger.ops[0],
        finding.misreading or finding.kind,
        finding.id,
    ]
    return re.sub(r"[^a-z0-9]+", "-", " ".join(words).lower()).strip("-")


def owner_of(folder: Path) -> Path | None:
    """The folder of the entry under which this one is filed as shared, or None if it stands alone."""
    owner = folder.parent.parent
    if folder.parent.name == SHARED and (owner / FINDING_FILE).exists():
        return owner
    return None


def corpus_of(folder: Path) -> Path:
    """The folder of the corpus that holds this entry."""
    return (owner_of(folder) or folder).parent


def as_json(document: Any) -> bytes:
    """Encodes a document as indented JSON, so that a change to it makes a small diff."""
    return msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n"


def case_files(trial: Trial, measured: list[Value] | None = None) -> dict[str, bytes]:
    """The files of an entry other than `finding.json`, by their paths.

    Right outputs that were `measured` are stored instead of the interpreter's, with their tolerances.
    """
    expected = [value.array for value in measured] if measured else trial.expected
    files = {MODEL_FILE: trial.model, _MODEL_TEXT_FILE: (as_text(trial.model) + "\n").encode()}
    for index, (name, array) in enumerate(trial.case.inputs.items()):
        files[input_file(index)] = numpy_helper.from_array(array, name).SerializeToString()
    for index, (name, array) in enumerate(zip(trial.case.outputs, expected, strict=True)):
        files[output_file(index)] = numpy_helper.from_array(array, name).SerializeToString()
    for index, value in enumerate(measured or ()):
        tolerance = np.zeros(value.array.shape) if value.tolerance is None else np.asarray(value.tolerance)
        files[tolerance_file(index)] = numpy_helper.from_array(tolerance).SerializeToString()
    return files
