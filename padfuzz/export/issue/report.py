"""Puts a bug report together: what goes wrong, the versions, the script, and the expected and actual result.

The functions here return Markdown. Whatever a user or a target wrote goes through `text` on its way in.
"""

from __future__ import annotations

import contextlib
import re
from typing import Any

import numpy as np
from msgspec.structs import replace

from padfuzz.export import text
from padfuzz.export.driver import instruction_set, is_by_a_rewrite, may_need_its_device, module_of, role_of
from padfuzz.export.issue import names, observations, script
from padfuzz.export.issue.actual import actual
from padfuzz.export.issue.conditions import conditions
from padfuzz.export.issue.constant_names import with_numbered_constants
from padfuzz.export.issue.evidence import evidence_for, without_optimizations
from padfuzz.export.issue.expected import expected, reason
from padfuzz.export.issue.summary import crashed_converter, layer, summary
from padfuzz.export.render import name_of, render
from padfuzz.judge.verdict import Kind, Oracle
from padfuzz.judge.witnesses import Witnesses
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.targets import registry
from padfuzz.targets.base import Role
from padfuzz.triage.evidence import AsWritten, ByNames, InBatch, OnlySlow
from padfuzz.triage.source import place_of
from padfuzz.triage.wording.openings import named_passes
from padfuzz.triage.wording.titles import NOT_EXPLAINED, title
from padfuzz.triage.wording.ways import are_telling

_WITHOUT_A_RESULT = (Kind.ERROR, Kind.CRASH, Kind.HANG, Kind.ACCEPTS_INVALID)
_WITH_ONLY_AN_ERROR = (Kind.ERROR, Kind.CRASH, Kind.INVALID_OUTPUT, Kind.BREAKS_RUNTIME)
_ADDRESS = re.compile(r"https?://[\w./#?=&%:+~-]+", re.ASCII)


def report(entry: Entry) -> dict[str, bytes]:
    """Exports an entry as a bug report in Markdown, with a script that shows the fault."""
    with contextlib.closing(Witnesses()) as witnesses:
        return {f"{name_of(entry)}.md": markdown(entry, witnesses).encode()}


def markdown(entry: Entry, witnesses: Witnesses) -> str:
    """The text of an entry's bug report. The witnesses are asked only about what an optimizer did."""
    finding = entry.finding
    ordinary = _larger_example(entry)
    entry, ordinary = with_numbered_constants(entry), ordinary and with_numbered_constants(ordinary)
    example = _example(entry, witnesses)
    return render(
        "issue.md",
        entry,
        project=text.prose(crashed_converter(entry) or names.project(finding.target)),
        title=_title(finding),
        example=example,
        ordinary=ordinary and _example(ordinary, witnesses),
        layer=ordinary and layer(ordinary),
        remarks=_remarks(entry, example["script"]),
        conditions=conditions(entry),
        versions=_versions(finding),
        link=f"<{finding.link}>" if _ADDRESS.fullmatch(finding.link) else text.prose(finding.link),
    )


def _title(finding: Finding) -> str:
    """The finding's title, without what is about padfuzz's work and its other findings."""
    if finding.title.endswith(f" [{finding.id[:8]}]"):  # Earlier releases set titles apart by that.
        return title(replace(finding, title_details=0)).removesuffix(NOT_EXPLAINED)
    return finding.title.removesuffix(NOT_EXPLAINED)


def _larger_example(entry: Entry) -> Entry | None:
    """The example on an ordinary layer, if that answers a doubt which the minimized one leaves.

    Of an error, one may doubt that the model is valid, so a further runtime has to get the layer right. Of a
    wrong output, one may doubt that real layers have it, so the layer has to show several values. One with a
    rounding tie would only distract, since its script must accept both sides of the tie.
    """
    ordinary, finding = entry.with_ordinary_example(), entry.finding
    if ordinary is None or any(value.has_ties for value in ordinary.truth.answers[0].outputs):
        return None
    if finding.kind in _WITH_ONLY_AN_ERROR:
        return ordinary if set(ordinary.finding.right_on) - set(finding.right_on) else None
    shows_values = any(y.size > 1 and not _is_saturated(y) for y in ordinary.expected)
    return ordinary if shows_values else None


def _is_saturated(y: np.ndarray) -> bool:
    """Whether most of an output's integers are at a limit of their type other than 0, and so show little."""
    if y.dtype.kind not in "iu":
        return False
    limits = np.iinfo(y.dtype)
    return bool(2 * np.count_nonzero(y[(y == limits.min) | (y == limits.max)]) > y.size)


def _example(entry: Entry, witnesses: Witnesses) -> dict[str, Any]:
    """The parts of a report that are about one example."""
    finding, role = entry.finding, role_of(entry.finding)
    evidence = None
    if role in (Role.OPTIMIZER, Role.CONVERTER) and finding.kind not in _WITHOUT_A_RESULT:
        evidence = evidence_for(entry, witnesses)
    elif role is Role.RUNTIME and (finding.kind is Kind.CHANGES_READING or finding.oracle is Oracle.ORIGINAL):
        evidence = without_optimizations(entry, witnesses)
    source = script.script(entry, evidence)
    return {
        "summary": summary(entry, evidence, source),
        "script": source,
        "expected": expected(entry, evidence),
        "reason": reason(entry, evidence),
        "actual": actual(entry, evidence),
    }


def _remarks(entry: Entry, source: str) -> list[str]:
    """Sentences on where the fault lies, and on what it takes to see it. `source` is the report's script."""
    finding, remarks = entry.finding, []
    if finding.behaves_as_if:
        hedge = ", though some other models go wrong in other ways" if finding.other_outputs else ""
        # The misreading may call for another shape too, which a target with wrong values does not give.
        what = "The values are" if finding.kind is Kind.WRONG_VALUE else "The output is"
        remarks.append(f"{what} what one would get if {text.prose(finding.behaves_as_if)}{hedge}.")
    if passes := named_passes(finding):
        # These are enough to show it, but others may fail in the same way.
        which = "the pass" if len(passes) == 1 else "the passes"
        remarks.append(f"It was narrowed down to {which} {names.both(map(text.code, passes))}.")
    if finding.misinferred:
        op = text.prose(finding.misinferred)
        remarks.append(
            f"Even with its passes turned off, it infers a wrong shape for the output of the {op}."
        )
    # A rule that can be chosen by a name of its own may still run by default. The script then names none.
    if any(text.python(name) in source for name in finding.run_with):
        remarks.append("It takes a pass that is off by default, which the script turns on.")
    remarks += _place(finding)
    if finding.kind is Kind.ERROR and role_of(finding) is Role.RUNTIME:
        remarks += observations.in_a_function_body(entry.model, entry.truth.values, finding.message)
    if finding.shared_with and finding.target == "onnxruntime-opt":
        remarks.append("It also happens with graph optimizations disabled.")
    elif finding.shared_with:
        base = text.prose(names.with_version(finding.shared_with))
        remarks.append(f"{base}, on which this is built, fails in the same way on this model.")
    match finding.sighting:
        case ByNames(tensors) if not are_telling(tensors):
            remarks.append(
                "Small changes, even to tensor names, hide it, so it may not show in every process."
            )
        case ByNames(tensors):
            listed = names.both(map(text.code, tensors))
            remarks.append(f"It depends on the tensor names: the model works with other names than {listed}.")
        case AsWritten():
            remarks.append("The same graph works with other tensor names and shape declarations.")
        case InBatch(graphs):
            remarks.append(f"The model is {graphs} unconnected graphs, each of which works on its own.")
        case OnlySlow():
            remarks.append("The run was stopped, so it may be very slow and not stuck.")
    has_twins = any(step.is_twin for step in finding.trigger.steps)
    return [*remarks, *observations.duplicate_nodes(entry.model, are_needed=has_twins), *_variation(entry)]


def _place(finding: Finding) -> list[str]:
    """Where to look in the target's source, as far as there is evidence for it.

    Unless a line raises, all that is known of it is that failing cases run it. That is so of much unrelated
    code too, so the report gives only a place that is named after the op, or the file of the blamed pass.
    """
    if not finding.source:
        return []
    line, _, function = finding.source.partition(" in ")
    where = " in ".join(map(text.code, filter(None, [line, function])))
    if finding.kind is Kind.ERROR:
        return [f"The exception comes from {where}."]
    if not is_by_a_rewrite(finding):
        words = [word.lower() for op in finding.trigger.ops for word in re.findall("[A-Z]+[a-z]*", op)]
        if not any(word in finding.source.rpartition("/")[2].lower() for word in words):
            return []
        return [
            f"The variations that fail all run {where}, unlike most of those that work. The mistake may lie "
            "further on."
        ]
    owner = function.partition(".")[0]
    if owner in finding.passes:
        return [f"The code of {text.code(owner)} is in {text.code(place_of(finding.source)[0])}."]
    return []


def _variation(entry: Entry) -> list[str]:
    """What is known of the output changing from run to run."""
    finding, unsteady = entry.finding, entry.finding.unsteady
    if unsteady and unsteady.earlier:
        return [
            "It happens only after another model has run in the same process, so the script runs that first."
        ]
    if unsteady and unsteady.failed == unsteady.calls:
        return [
            f"It failed in all {unsteady.calls} runs, but smaller models fail only sometimes. "
            "So the script repeats the run."
        ]
    if unsteady:
        first = ", and never in the first run of a process" if unsteady.stateful else ""
        return [
            f"The result varies between runs: it failed in {unsteady.failed} of {unsteady.calls}{first}. "
            "So the script repeats the run."
        ]
    if finding.output_varies:
        return ["The output varies between runs, so you may see other values than those below."]
    if any(map(_has_subnormals, finding.wrong_outputs())) and not any(map(_has_subnormals, entry.expected)):
        return ["The tiny values in the output look like uninitialized memory, so you may see others."]
    return []


def _has_subnormals(y: np.ndarray) -> bool:
    """Whether an array has floats so small that they are more likely the bytes of something else."""
    if y.dtype not in (np.float32, np.float64):
        return False
    return bool(((y != 0) & (np.abs(y) < np.finfo(y.dtype).tiny)).any())


def _companions(finding: Finding) -> list[str]:
    """The lines on packages whose release goes with the target's, such as its converter."""
    extras = registry.info_of(module_of(finding)).extras
    lines = []
    for version in names.releases(finding.fails_on)[-1:]:
        parts = {"version": version, "last": version.rpartition(".")[2]}
        if tied := [text.code(extra.format(**parts)) for extra in extras if "{" in extra]:
            lines.append(f"With {text.prose(version)}, install {names.both(tied)}.")
    return lines


def _versions(finding: Finding) -> list[str]:
    """The lines of the report's list of versions."""
    info = registry.info_of(module_of(finding))
    package = text.prose(info.package or names.project(finding.target))
    lines = [f"{package} {text.prose(', '.join(names.public_versions(finding.fails_on)))}"]
    if passing := names.releases(finding.passes_on):
        lines.append(f"Works with {package} {text.prose(', '.join(passing))}")
    for label, version in (("First bad release", finding.first_bad), ("Fixed in", finding.first_fixed)):
        if version:
            lines.append(f"{label}: {text.prose(version)}")
    if finding.dependencies:
        lines.append(text.prose(finding.dependencies_in_words))
    lines += _companions(finding)
    if finding.device:
        hedge = "; not tried on other hardware" if may_need_its_device(finding) else ""
        lines.append(f"Device: {text.prose(finding.device)}{hedge}")
    if limit := instruction_set(finding):
        lines.append(
            f"The script selects the kernels for {limit} through `ONEDNN_MAX_CPU_ISA`, in case those for a "
            "newer processor work."
        )
    if not info.export.has_onnx and "onnx" not in finding.dependencies:
        lines.append("The script also needs the `onnx` package, to build the model.")
    return lines
