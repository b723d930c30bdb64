"""The names that a target's own maintainers know: of the target, its versions and passes, and the spec."""

from __future__ import annotations

import re
from collections.abc import Iterable

import onnx

from padfuzz.export import text
from padfuzz.store.finding import Finding
from padfuzz.targets import registry
from padfuzz.targets.base import Role

_OWN_NAMES = {
    "onnx-reference": "onnx.reference",
    "onnx-shape-inference": "onnx.shape_inference",
    "onnx-version-converter": "onnx.version_converter",
    "onnxruntime-opt": "onnxruntime",
    "onnxruntime+webgpu": "onnxruntime WebGPU EP",
    "opencv": "OpenCV",
    "openvino": "OpenVINO",
    "burn": "burn-python",
    **{name: name.upper() for name in ("tvm", "mnn", "iree", "sofie")},
}
_BUILD_HASH = re.compile(r"(?:\+|(\+.*)\.)[0-9a-f]{8}$")
"""What padfuzz appends to the version of code that is not a release. It means nothing to anyone else.

It is in the local part, after a plus sign. So the date in a release such as 1.0.20250503 is no hash.
"""


def project(target: str) -> str:
    """What a target's own maintainers call it."""
    if provider := registry.provider_of(target):
        return f"onnxruntime {provider} EP"
    return _OWN_NAMES.get(target, target.removeprefix("cmd:"))


def releases(versions: Iterable[str]) -> list[str]:
    """The versions that anyone can install."""
    return [version for version in versions if not _BUILD_HASH.search(version)]


def public_versions(versions: list[str]) -> list[str]:
    """The releases among some versions. If there is none, the versions that the local builds started from."""
    builds = (_BUILD_HASH.sub(r"\1", version) + " (local build)" for version in versions)
    return releases(versions) or list(dict.fromkeys(builds))


def with_version(recorded: str) -> str:
    """A target as a finding records it, such as "onnx-reference 1.20.0", in its own name."""
    target, _, version = recorded.rpartition(" ")
    return " ".join([project(target), *public_versions([version])]).strip()


def runtimes_that_are_right(finding: Finding) -> list[str]:
    """The other runtimes that get the example right. An optimizer that leaves it alone proves nothing."""
    by_target = {recorded.partition(" ")[0]: recorded for recorded in finding.right_on}
    names = []
    for target, recorded in by_target.items():
        if not registry.is_built_in(target):
            continue
        if registry.info_of(registry.module_of(target)).role is not Role.RUNTIME:
            continue
        name = with_version(recorded)
        if project(target) == project(finding.target):
            optimized = target == "onnxruntime-opt"
            name = f"onnxruntime with graph optimizations {'enabled' if optimized else 'disabled'}"
        elif target == "onnxruntime" and finding.target.startswith("onnxruntime+"):
            name = "onnxruntime's CPU EP with graph optimizations disabled"
        elif target == "onnxruntime" and "onnxruntime-opt" not in by_target:
            name += " with graph optimizations disabled"  # A default session has them on, and may differ.
        names.append(name)
    return sorted(set(names))


def spec_link(op: str, opset: int) -> str:
    """A Markdown link to the version of an op that is in force at an opset. An unknown op gets no link."""
    try:
        version = onnx.defs.get_schema(op, opset).since_version
    except onnx.defs.SchemaError:
        return text.prose(op)
    return f"[{op}-{version}](https://onnx.ai/onnx/operators/onnx__{op}.html#{op.lower()}-{version})"


def both(names: Iterable[str]) -> str:
    """Some names, as in "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
