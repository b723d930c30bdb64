"""How a finding's target is driven without padfuzz: what the pytest file and the bug report share."""

from __future__ import annotations

from typing import Any

from padfuzz.errors import InputError
from padfuzz.export.render import render_text
from padfuzz.export.rewrite_checks import recorded_result
from padfuzz.judge.verdict import Kind
from padfuzz.model.decode import opset_of
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.targets import registry
from padfuzz.targets.base import Role
from padfuzz.targets.hints import earlier_inputs, is_threaded
from padfuzz.triage.wording.phrases import CONVERSION_STEPS

_INSTRUCTION_SETS = {
    "CPU (AVX2)": "AVX2",
    "CPU (AVX2 with VNNI)": "AVX2_VNNI",
    "CPU (AVX-512)": "AVX512_CORE",
}
"""By OpenVINO's device, the value of ONEDNN_MAX_CPU_ISA that makes a newer processor use its kernels.

https://uxlfoundation.github.io/oneDNN/dev_guide_cpu_dispatcher_control.html
"""


def instruction_set(finding: Finding) -> str:
    """The instruction set to which an export limits OpenVINO, or "" if it need not or cannot."""
    return _INSTRUCTION_SETS.get(finding.device, "") if may_need_its_device(finding) else ""


def may_need_its_device(finding: Finding) -> bool:
    """Whether a fault may lie in the kernels of one device, and not in reading the model or in its shapes."""
    in_a_frontend = finding.kind is Kind.ERROR and "frontend" in finding.message.lower()
    of_shapes = finding.kind in (Kind.WRONG_SHAPE, Kind.WRONG_DTYPE, Kind.ACCEPTS_INVALID)
    return bool(finding.device) and not (in_a_frontend or of_shapes)


def settings_for(finding: Finding) -> list[str]:
    """The statements that must run before a finding's target is imported."""
    settings = registry.info_of(module_of(finding)).export.before_imports.splitlines()
    if limit := instruction_set(finding):
        settings.append(f'os.environ["ONEDNN_MAX_CPU_ISA"] = "{limit}"')
    return settings


def module_of(finding: Finding) -> str:
    """The name of the adapter module that drives a finding's target."""
    if registry.is_built_in(finding.target):
        return registry.module_of(finding.target)
    if finding.target.startswith("cmd:"):
        return "command"
    if finding.target.lower().endswith(".py"):
        return "user_file"
    raise InputError(f"The finding {finding.id} is of {finding.target!r}, which is not a target.")


def role_of(finding: Finding) -> Role | None:
    """The target's role. It is None for a user's file whose error or crash does not show what it does."""
    module = module_of(finding)
    if module != "user_file":
        return registry.info_of(module).role
    if finding.graph_after:
        return Role.OPTIMIZER
    return Role.RUNTIME if finding.actual else None


def is_by_a_rewrite(finding: Finding) -> bool:
    """Whether the fault is that of an optimizer, of a converter, or of a runtime's own passes."""
    return role_of(finding) in (Role.OPTIMIZER, Role.CONVERTER) or bool(finding.passes)


def passes_to_run(entry: Entry) -> list[str]:
    """The blamed passes. Several conversions may show a fault, so it is the one whose result is stored."""
    result = recorded_result(entry) if role_of(entry.finding) is Role.CONVERTER else None
    step = opset_of(result) - opset_of(entry.model) if result else None
    return [name for name in CONVERSION_STEPS if CONVERSION_STEPS[name] == step] or entry.finding.passes


def driver(entry: Entry) -> dict[str, Any]:
    """What the templates need to build the model and hand it to the target."""
    finding, model = entry.finding, entry.trial.model
    module, role = module_of(finding), role_of(finding)
    export = registry.info_of(module).export
    facts = {
        "module": module,
        "role": role.value if role else "either",
        "export": export,
        "settings": settings_for(finding),
        "model_hex": [model[at : at + 48].hex() for at in range(0, len(model), 48)],
        "outputs": list(entry.trial.case.outputs),
        "threaded": is_threaded(model),
        "earlier": next(iter(earlier_inputs(model, entry.inputs)), None),
    } | export.facts(model, passes_to_run(entry))
    return facts | {"attempt": render_text(export.code, entry, **facts).strip()}
