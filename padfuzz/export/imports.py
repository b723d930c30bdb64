"""Writes the imports at the top of an exported script or test."""

from __future__ import annotations

import sys

from padfuzz.export.driver import module_of, role_of, settings_for
from padfuzz.export.text import names_in
from padfuzz.store.finding import Finding
from padfuzz.targets import registry
from padfuzz.targets.base import Role

_COMMON = (
    *("contextlib", "faulthandler", "glob", "itertools", "os", "re", "resource", "signal", "subprocess"),
    *("sys", "tempfile", "traceback", "typing"),
    *("numpy as np", "onnx", "onnxruntime", "onnxruntime_ep_webgpu", "pytest"),
    *("from onnx import TensorProto, helper", "from onnx.reference import ReferenceEvaluator"),
)
"""What an export may need beside the adapter's own imports. An adapter's code may use these unlisted."""


def preamble(finding: Finding, body: str) -> str:
    """The imports that some code uses, around the settings that must be made before the target's."""
    info = registry.info_of(module_of(finding))
    used = names_in(body)
    settings = settings_for(finding)
    # An optimizer may fold constants with onnxruntime, and a user's file or a program may load anything.
    may_load_it = (
        role_of(finding) is Role.OPTIMIZER or info.spawns or not registry.is_built_in(finding.target)
    )
    if "onnxruntime" in used or may_load_it:
        settings.append('os.environ["ORT_DISABLE_TELEMETRY"] = "1"')
    used |= names_in("\n".join(settings))

    wanted = {*_COMMON, *info.export.imports}
    # Of a package and a module in it, one is enough: importing the module binds the package's name too.
    for module in [module for module in wanted if "." in module and not module.startswith("from ")]:
        package = module.partition(".")[0]
        if package in wanted:
            wanted.remove(package if f"{module}." in body else module)
    own_lines = {line.strip() for line in body.splitlines()}  # A function may import for itself.
    standard: list[str] = []
    others: list[str] = []
    for each in sorted(wanted, key=lambda each: (each.startswith("from "), each.lower())):
        statement = _statement(each, used)
        if statement and statement not in own_lines:
            is_standard = statement.split()[1].partition(".")[0] in sys.stdlib_module_names
            (standard if is_standard else others).append(statement)
    return "\n\n".join("\n".join(lines) for lines in (standard, settings, others) if lines)


def _statement(wanted: str, used: set[str]) -> str:
    """The statement that imports what is used of a module or of a "from" line. Empty if nothing is."""
    if not wanted.startswith("from "):
        return f"import {wanted}" if wanted.rpartition(" as ")[2].partition(".")[0] in used else ""
    start, _, listed = wanted.partition(" import ")
    needed = [name for name in listed.split(", ") if name.rpartition(" as ")[2] in used]
    return f"{start} import {', '.join(needed)}" if needed else ""
