"""Writes the script of a bug report. It fails while the target has the fault, and passes once it is fixed.

The script builds `model` and `inputs`, and calls the target, which gives a runtime's `outputs` or an
optimizer's `result`. For the targets in `templates/calls.py.jinja` that call is the plainest that their API
allows. For any other it is the adapter's own `Export.code`.
"""

from __future__ import annotations

import ast
import io
import re
import textwrap
import tokenize

import numpy as np
import onnx

from padfuzz.export.case_source import Layout, model_statements, named_arrays
from padfuzz.export.driver import driver, role_of
from padfuzz.export.imports import preamble
from padfuzz.export.issue import assertions
from padfuzz.export.issue.evidence import ResultCheck
from padfuzz.export.render import render
from padfuzz.export.repeats import earlier_entry, hang_seconds, repeats_for
from padfuzz.export.rewrite_checks import recorded_result
from padfuzz.judge.outputs import open_questions
from padfuzz.judge.validity import checker_error, inputs_for
from padfuzz.judge.verdict import Kind
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.model.decode import opset_of
from padfuzz.store.entry import Entry
from padfuzz.targets.base import Role
from padfuzz.targets.hints import earlier_inputs
from padfuzz.triage.wording.phrases import CONVERSION_STEPS

_RENAMED = {"MODEL": "model.SerializeToString()", "INPUTS": "inputs", "EARLIER_INPUTS": "earlier_inputs"}
"""What an adapter's code calls the parts of the case, and what stands for them in a script."""


def may_refuse(entry: Entry) -> bool:
    """Whether an error would be a right fix of a runtime's crash, since the spec does not settle the case."""
    finding = entry.finding
    is_stopped = finding.kind in (Kind.CRASH, Kind.HANG) and role_of(finding) is Role.RUNTIME
    return is_stopped and not entry.trial.must_refuse and bool(open_questions(entry.truth))


def target_opset(entry: Entry) -> int | None:
    """The opset to which a converter was asked to convert. None stands for the newest."""
    opset = entry.trial.case.opset
    if result := recorded_result(entry):
        return opset_of(result)
    steps = (CONVERSION_STEPS[name] for name in entry.finding.passes if name in CONVERSION_STEPS)
    return next((opset + step for step in steps), None)


def script(entry: Entry, evidence: ResultCheck | None) -> str:
    """The script for an entry's example. `evidence` says how to check it against the original, if it is."""
    finding = entry.finding
    role, result = role_of(finding), recorded_result(entry)
    earlier = earlier_entry(entry)
    runs_both = evidence is not None and evidence.check in ("onnxruntime", "onnx-reference")
    takes_inputs = runs_both or role in (Role.RUNTIME, None)
    helpers, call = _call(entry)
    body = render(
        "script.py",
        entry,
        role=role,
        helpers=helpers,
        call=call,
        evidence=evidence,
        checks=_checks(entry, evidence),
        case=_case(entry.model, entry.inputs if takes_inputs else None),
        earlier_case=earlier and f"{_case(earlier.model, earlier.inputs)}\n{_call(earlier)[1]}",
        runs_both=runs_both,
        may_refuse=may_refuse(entry),
        drops_an_input=result is not None and inputs_for(result, entry.inputs).keys() < entry.inputs.keys(),
        repeats=repeats_for(finding),
        is_checked=not checker_error(entry.trial.model, full=True),
        seconds=hang_seconds(finding),
        undefined_op=UNDEFINED_OP,
    ).strip()
    return f"{preamble(finding, body)}\n\n{body}\n"


def _case(model: onnx.ModelProto, inputs: dict[str, np.ndarray] | None) -> str:
    """The statements that make `model`, and `inputs` with any `earlier_inputs` unless they are None."""
    lines = [model_statements(model, Layout.ROOMY, prefix="graph_")]
    if inputs is not None:
        lines.append(f"inputs = {named_arrays(inputs)}")
        for earlier in earlier_inputs(model.SerializeToString(), inputs):
            lines.append(f"earlier_inputs = {named_arrays(earlier)}")
    return "\n".join(lines)


def _checks(entry: Entry, evidence: ResultCheck | None) -> str:
    """The statements that check `outputs`, or else `result`."""
    finding = entry.finding
    if entry.trial.must_refuse or (evidence and evidence.check == "checker"):
        return ""
    if finding.kind is Kind.BREAKS_RUNTIME and not finding.measured:
        return ""  # It is enough that onnxruntime takes the result.
    if evidence and evidence.check == "inputs":
        return assertions.OF_THE_INPUTS
    if evidence and evidence.check == "node" and (result := recorded_result(entry)):
        return assertions.of_the_nodes(entry.model, result, finding.kind)
    answers = [answer.outputs for answer in entry.truth.answers]
    if role_of(finding) is Role.SHAPES:
        return assertions.of_inferred_types(answers, finding.kind)
    if evidence and evidence.is_wrong_before:
        return assertions.unless_unchanged(
            assertions.against_answers(answers, evidence.after or [], finding.kind)
        )
    if evidence:
        before, after = evidence.before or [], evidence.after or finding.wrong_outputs()
        return assertions.against_original(answers[0], before, after, finding.kind)
    return assertions.against_answers(answers, finding.wrong_outputs(), finding.kind)


def _call(entry: Entry) -> tuple[str, str]:
    """The definitions that calling the target needs, and the statements that call it."""
    finding, facts = entry.finding, driver(entry)
    plain = render(
        "calls.py",
        entry,
        **facts,
        target_opset=target_opset(entry),
        oldest=min(map(_numbers, finding.fails_on + finding.passes_on), default=()),
        is_all_float32=all(x.dtype == np.float32 for x in [*entry.inputs.values(), *entry.expected]),
        lacks_an_output=finding.kind is Kind.WRONG_SHAPE
        and any(y.shape == (0,) for y in finding.wrong_outputs()),
    ).strip()
    if plain:
        helpers, _, call = plain.rpartition("\n\n\n")
        return helpers, call
    variable = "outputs" if role_of(finding) in (Role.RUNTIME, None) else "result"
    return _inlined(_renamed(facts["attempt"]), variable)


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _renamed(code: str) -> str:
    """An adapter's code with the script's names for the case. Strings and comments stay as they are."""
    lines = code.split("\n")
    for token in reversed(list(tokenize.generate_tokens(io.StringIO(code).readline))):
        (row, start), (_, end) = token.start, token.end
        if token.type != tokenize.NAME:
            continue
        line = lines[row - 1]
        if token.string == "make_model":
            lines[row - 1] = f"{line[:start]}model{line[end:].removeprefix('()')}"
        elif token.string in _RENAMED:
            lines[row - 1] = f"{line[:start]}{_RENAMED[token.string]}{line[end:]}"
    return "\n".join(lines)


def _inlined(code: str, variable: str) -> tuple[str, str]:
    """Splits an adapter's code into what precedes `attempt`, and statements that put its value in a variable.

    They are the function's own body if that returns only at its end, and otherwise a call of it.
    """
    attempt = ast.parse(code).body[-1]
    returns = [node for node in ast.walk(attempt) if isinstance(node, ast.Return)]
    if not isinstance(attempt, ast.FunctionDef) or len(returns) != 1:
        return code, f"{variable} = attempt()"
    lines = code.split("\n")
    row = returns[0].lineno - 1
    lines[row] = lines[row].replace("return ", f"{variable} = ", 1)
    if lines[row].strip() == f"{variable} = {variable}":
        del lines[row]
    return "\n".join(lines[: attempt.lineno - 1]).strip(), textwrap.dedent("\n".join(lines[attempt.lineno :]))
