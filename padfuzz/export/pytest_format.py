"""Exports a finding as a pytest file that needs only the target.

Most are plain tests of at most `MOST_LINES` lines. Two things make one longer. A crash, a hang or a fault
that comes and goes needs a child process. A rewrite whose fault no runtime shows needs the second interpreter
in `evaluator`.
"""

from __future__ import annotations

import ast
import inspect
import re
import sys
from typing import Any

from padfuzz.export import case_source, evaluator, rewrite_checks, text
from padfuzz.export.case_source import Layout
from padfuzz.export.driver import driver, passes_to_run
from padfuzz.export.expected import permitted_answers
from padfuzz.export.imports import preamble
from padfuzz.export.issue.assertions import of_the_nodes
from padfuzz.export.render import name_of, open_elements, render, summary, tolerance
from padfuzz.export.repeats import earlier_entry, hang_seconds, repeats_for
from padfuzz.export.text import names_in
from padfuzz.interpreter import Value
from padfuzz.judge.outputs import open_questions
from padfuzz.judge.verdict import Kind, Oracle
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.store.entry import Entry
from padfuzz.targets import registry
from padfuzz.targets.hints import is_threaded

MOST_LINES = 70
"""A reviewer sees a test of this length on about one screen."""
_AMPLE_SECONDS = 120  # for a case that is not known to hang


def pytest_file(entry: Entry) -> dict[str, bytes]:
    """Exports an entry as a pytest file, which fails until the fault is fixed."""
    values = driver(entry)
    values |= _judging(entry, values)
    for layout in Layout:
        source = _source(entry, values, layout)
        if len(source.splitlines()) <= MOST_LINES or values["own_process"] or values["semantics"]:
            break
    return {f"test_{name_of(entry)}.py": source.encode()}


def _judging(entry: Entry, driver: dict[str, Any]) -> dict[str, Any]:
    """The template's values that say how the target's result is judged. The template explains each."""
    finding, role = entry.finding, driver["role"]
    info = registry.info_of(driver["module"])
    rewrites = role in ("optimizer", "converter") and not entry.trial.must_refuse
    check = rewrite_checks.choose(entry) if rewrites else rewrite_checks.RewriteCheck(full_check=False)
    runtime = check.runtime
    semantics = None
    graph_check = _graph_check(entry) if role == "converter" and not check.shows_fault else ""
    optimizes_as_it_runs = role == "runtime" and finding.oracle is Oracle.ORIGINAL
    by_original = finding.kind is Kind.CHANGES_READING or optimizes_as_it_runs
    is_shown = check.shows_fault or bool(graph_check)
    if by_original or (not is_shown and finding.measured):
        runtime = rewrite_checks.ONNXRUNTIME
    elif not is_shown:
        semantics = _semantics(entry)
    # onnxruntime need only load such a result: it may not get even the original right.
    only_loads = finding.kind is Kind.BREAKS_RUNTIME and not finding.measured
    computes = not rewrites or semantics or (runtime and not only_loads)
    compares = computes and role != "shapes" and not entry.trial.must_refuse
    answers = permitted_answers(entry, rewritten=rewrites) if compares else []
    # An output that comes and goes is often a sign of damaged memory, which may end in a crash as well.
    may_end_the_process = finding.kind in (Kind.CRASH, Kind.HANG) or finding.unsteady is not None
    return {
        "answers": answers,
        "by_original": by_original,
        "earlier_case": _earlier_case(entry),
        "full_check": check.full_check,
        "graph_check": graph_check,
        "only_loads": only_loads,
        "own_process": may_end_the_process or driver.get("own_process", False),
        "questions": sorted(open_questions(entry.truth)),
        "repeats": repeats_for(finding),
        "runtime": runtime,
        "seconds": hang_seconds(finding) if finding.kind is Kind.HANG else _AMPLE_SECONDS,
        "semantics": semantics,
        "spawns": info.spawns,
        "undefined_op": UNDEFINED_OP,
    }


def _graph_check(entry: Entry) -> str:
    """Statements that reject the graph which a converter has taken to an opset that does not allow it.

    Empty for any other fault, and unless the finding is of one conversion, since it suits other opsets.
    """
    finding, result = entry.finding, rewrite_checks.recorded_result(entry)
    if finding.kind is not Kind.INVALID_OUTPUT or result is None or len(passes_to_run(entry)) != 1:
        return ""
    if rewrite_checks.offending_node(entry, result) is None:
        return ""
    return re.sub(r"\n+", "\n", of_the_nodes(entry.model, result, finding.kind, "make_model()"))


def _source(entry: Entry, values: dict[str, Any], layout: Layout) -> str:
    """The whole file in one layout."""
    written = {"example": _example(entry, values, layout), **_expected(entry, values, layout)}
    body = render("pytest.py", entry, **values, **written).strip()
    advice = f" {values['advice']}" if "advice" in values else ""
    head = [
        f'"""A regression test, exported by padfuzz.{advice}"""',
        "",
        text.comment(summary(entry, brief=layout is not Layout.ROOMY)),
    ]
    if values["semantics"]:
        head += ["", "from __future__ import annotations"]
    top = [*head, "", *preamble(entry.finding, body).split("\n")]
    if layout is Layout.LONG_LINES:
        top = [line for line in top if line]
    source = "\n".join([*top, "", body, ""])
    # PEP 8 asks for two blank lines around a function, which a tight layout cannot spare.
    blank_lines = "\n\n\n" if layout is Layout.ROOMY else "\n\n"
    return re.sub(r"\n{3,}|\n\n(?=def |@)", blank_lines, source)


def _example(entry: Entry, values: dict[str, Any], layout: Layout) -> str:
    """The source of `make_model()` or the bytes `MODEL`, and of `INPUTS`."""
    export = values["export"]
    # An adapter that edits each model gives the bytes of the edited one.
    model = bytes.fromhex("".join(values["model_hex"])) or entry.trial.model
    if export.has_onnx and layout is not Layout.LONG_LINES:
        statements = case_source.model_statements(entry.model, layout)
        statements = re.sub(r"(?m)^model = ", "return ", statements)
        if values["module"] == "user_file" and is_threaded(model):  # The file may read the hint.
            statements = f"{statements[:-1]}, doc_string={text.python(entry.model.doc_string)})"
        lines = ["def make_model():", "    " + statements.replace("\n", "\n    "), "", ""]
    else:
        lines = [case_source.model_comment(model, layout)]
        if export.has_onnx:
            loading = f"onnx.load_from_string({case_source.model_bytes(model, layout)})"
            lines += ["def make_model():", f"    return {loading}", "", ""]
        elif values["by_original"] or "MODEL" in names_in(values["attempt"]):
            lines.append(f"MODEL = {case_source.model_bytes(model, layout)}")
    lines.append(f"INPUTS = {case_source.named_arrays(entry.inputs, layout)}")
    if values["earlier"]:
        lines.append(f"EARLIER_INPUTS = {case_source.named_arrays(values['earlier'], layout)}")
    return "\n".join(lines)


def _expected(entry: Entry, values: dict[str, Any], layout: Layout) -> dict[str, Any]:
    """The template's values that spell the right outputs."""
    answers: list[list[Value]] = values["answers"]
    outputs = [value for answer in answers for value in answer]
    has_ties = any(value.ties is not None for value in outputs) and not values["by_original"]

    def written_tolerance(value: Value) -> str:
        if value.tolerance is None:
            return "0"
        # The original's outputs may have another permitted shape than the answer's.
        if values["by_original"] and not entry.finding.measured:
            return text.python(tolerance(value))
        if value.tolerance.ndim == 0:
            return text.python(float(value.tolerance))
        return case_source.array(value.tolerance, layout)

    def written(value: Value) -> str:
        parts = [case_source.array(value.array, layout), written_tolerance(value)]
        if has_ties:
            parts.append("None" if value.ties is None else case_source.array(value.ties, layout))
        return f"({', '.join(parts)})"

    is_single = len(outputs) == 1 and open_elements(outputs[0]) is None
    miscounts = values["role"] == "runtime" and entry.finding.kind is Kind.INVALID_OUTPUT
    is_single = is_single and not (values["by_original"] or values["semantics"] or miscounts)
    if is_single:
        expected = case_source.array(outputs[0].array, layout)
    else:
        rows = [case_source.listing([written(value) for value in answer], layout) for answer in answers]
        expected = case_source.listing(rows, layout)
    return {
        "is_single": is_single,
        "has_ties": has_ties,
        "expected": expected,
        "tolerances": [written_tolerance(value) for value in (answers[0] if answers else [])],
        "inferred": inferred_types(entry) if values["role"] == "shapes" else "",
    }


def inferred_types(entry: Entry) -> str:
    """An expression for the element type of each output, with the shapes that the spec permits for it."""
    rows = []
    for values in zip(*(answer.outputs for answer in entry.truth.answers), strict=True):
        shapes = list(dict.fromkeys(value.array.shape for value in values))
        rows.append(f'(np.dtype("{values[0].array.dtype}"), {shapes})')
    return f"[{', '.join(rows)}]"


def _earlier_case(entry: Entry) -> str:
    """Statements that give the target the model which has to run before an entry's own. Empty if none has."""
    earlier = earlier_entry(entry)
    if earlier is None:
        return ""
    values = driver(earlier) | {"by_original": False}
    if values["role"] == "converter":  # Its `attempt` needs a conversion.
        return ""
    definitions = f"{_example(earlier, values, Layout.DENSE)}\n\n{values['attempt']}"
    return f"{definitions}\n\nwith contextlib.suppress(Exception):\n    attempt()"


def _semantics(entry: Entry) -> dict[str, Any]:
    """The part of the second interpreter that computes the ops of the model and of its rewrite."""
    ops = {node.op for node in entry.trial.case.nodes}
    ops.update(re.findall(r"= (\w+)", entry.finding.graph_after or ""))
    functions = evaluator.functions_for(ops)
    sources: dict[str, str] = {}
    for function in (evaluator.NoShape, evaluator.meanings, *functions.values()):
        _collect_sources(function, sources)
    table = ", ".join(f'"{op}": {function.__name__}' for op, function in functions.items())
    return {"source": "\n\n".join(sources.values()), "table": f"{{{table}}}"}


def _collect_sources(function: Any, sources: dict[str, str]) -> None:
    """Adds to `sources` the source of a function, and of those of padfuzz's definitions that it names."""
    if function.__name__ in sources:
        return
    source = inspect.getsource(function)
    sources[function.__name__] = source
    module = vars(sys.modules[function.__module__])
    for node in ast.walk(ast.parse(source)):
        named = module.get(node.id) if isinstance(node, ast.Name) else None
        if callable(named) and named.__module__.startswith("padfuzz."):
            _collect_sources(named, sources)
