"""The export formats that belong to no upstream test suite: a pytest file, a bug report and a data folder.

Each takes a corpus entry, and returns the contents of its files by their paths.
"""

from __future__ import annotations

import ast
import inspect
import re
import sys
from typing import Any

import numpy as np

from padfuzz.errors import InputError
from padfuzz.export import evaluator, text
from padfuzz.export.render import name_of, one_answer, open_elements, render, render_text, rounded_up
from padfuzz.interpreter import Value
from padfuzz.judge.compare import all_match
from padfuzz.judge.gaps import REFUSAL_WORDS
from padfuzz.judge.outputs import open_questions
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding, as_text
from padfuzz.store.layout import DATA, case_files
from padfuzz.targets import registry
from padfuzz.targets.base import Info
from padfuzz.targets.hints import earlier_inputs, is_threaded

_AMPLE_SECONDS = 120  # for a case that is not known to hang


def _module(finding: Finding) -> str:
    """The name of the adapter module that drives a finding's target."""
    if registry.is_built_in(finding.target):
        return registry.module_of(finding.target)
    if finding.target.startswith("cmd:"):
        return "command"
    if finding.target.lower().endswith(".py"):
        return "user_file"
    raise InputError(f"The finding {finding.id} is of {finding.target!r}, which is not a target.")


def _role(finding: Finding, module: str) -> str:
    """The target's role. It is "either" for a user's file whose error or crash does not show what it does."""
    if module != "user_file":
        return registry.info_of(module).role.value
    if finding.graph_after:
        return "optimizer"
    return "runtime" if finding.actual else "either"


def _driver(entry: Entry) -> dict[str, Any]:
    """What the templates need to build the model and hand it to the target."""
    finding, model = entry.finding, entry.trial.model
    module = _module(finding)
    export = registry.info_of(module).export
    facts = {
        "module": module,
        "role": _role(finding, module),
        "export": export,
        "stdlib": sys.stdlib_module_names,
        "model_text": as_text(model),
        "model_hex": [model[at : at + 48].hex() for at in range(0, len(model), 48)],
        "outputs": list(entry.trial.case.outputs),
        "threaded": is_threaded(model),
        "earlier": next(iter(earlier_inputs(model, entry.inputs)), None),
    } | export.facts(model, finding.passes)
    return facts | {"attempt": render_text(export.code, entry, **facts).strip()}


def _collect_sources(function: Any, sources: dict[str, str]) -> None:
    """Adds to `sources` the source of a function, and of the functions and classes of padfuzz that
    it names.
    """
    if function.__name__ in sources:
        return
    source = inspect.getsource(function)
    sources[function.__name__] = source
    module = vars(sys.modules[function.__module__])
    for node in ast.walk(ast.parse(source)):
        named = module.get(node.id) if isinstance(node, ast.Name) else None
        if callable(named) and named.__module__.startswith("padfuzz."):
            _collect_sources(named, sources)


def _meaning(entry: Entry) -> dict[str, Any]:
    """The part of the second interpreter that computes the ops of the model and of its rewrite."""
    ops = {node.op for node in entry.trial.case.nodes}
    ops.update(re.findall(r"= (\w+)", entry.finding.graph_after or ""))
    functions = evaluator.functions_for(ops)
    sources: dict[str, str] = {}
    for function in (evaluator.NoShape, evaluator.meanings, *functions.values()):
        _collect_sources(function, sources)
    return {
        "meaning": "\n\n".join(sources.values()),
        "functions": {op: function.__name__ for op, function in functions.items()},
    }


def _with_short_tolerances(answer: list[Value], finding: Finding, rewritten: bool) -> list[Value]:
    """The answer with its tolerances rounded up to few digits, unless the wrong output would then pass.

    They are doubled for a rewritten graph, which rounds too, in its own way.
    """
    factor = 2 if rewritten else 1
    short = []
    for value in answer:
        if value.tolerance is not None:
            value = value._replace(tolerance=rounded_up(value.tolerance * factor))
        short.append(value)
    actual = [output.array() for output in finding.actual or ()]
    return answer if all_match(short, actual) else short


def _expected_output(value: Value) -> dict[str, Any]:
    """One expected output as the exported test holds it: its value, and any tolerance and ties."""
    expected: dict[str, Any] = {"value": value.array}
    tolerance = value.tolerance
    if tolerance is not None and tolerance.any():
        expected["slack"] = tolerance if np.unique(tolerance).size > 1 else float(tolerance.max())
    if value.ties is not None:
        expected["ties"] = value.ties
    return expected


def _distinct_answers(entry: Entry, rewritten: bool) -> list[list[dict[str, Any]]]:
    """The permitted answers as the exported test holds them. Answers that print alike are listed once."""
    by_text = {}
    for answer in entry.truth.answers:
        values = _with_short_tolerances(answer.outputs, entry.finding, rewritten)
        outputs = [_expected_output(value) for value in values]
        printed = tuple(tuple(map(text.python, output.values())) for output in outputs)
        by_text[printed] = outputs
    return list(by_text.values())


def _has_other_answers(entry: Entry, answer: list[Value]) -> bool:
    """Whether the spec permits outputs other than this answer."""
    return len(entry.truth.answers) > 1 or any(open_elements(value) is not None for value in answer)


def _seconds(finding: Finding, info: Info) -> int:
    """The time limit of an exported test.

    For a hang it is the target's own timeout. A slow target gets twice that, but only if the hang has a
    learnt trigger: otherwise the case may be merely slow, and would end within the longer limit.
    """
    if finding.kind != "hang":
        return _AMPLE_SECONDS
    return int(info.timeout * (2 if info.slow and finding.learnt else 1))


def pytest_file(entry: Entry) -> dict[str, bytes]:
    """Exports an entry as a pytest file, which fails until the fault is fixed."""
    finding, truth = entry.finding, entry.truth
    driver = _driver(entry)
    info = registry.info_of(driver["module"])
    rewrites = driver["role"] not in ("runtime", "shapes")
    source = render(
        "pytest.py",
        entry,
        **driver,
        answers=_distinct_answers(entry, rewrites),
        questions=sorted(open_questions(truth)),
        refusals=[*info.refusals, (REFUSAL_WORDS, "it says so")],
        seconds=_seconds(finding, info),
        rewrites=rewrites,
        **_meaning(entry),
        undefined_op=UNDEFINED_OP,
    )
    return {f"test_{name_of(entry)}.py": source.encode()}


def _listed(names: list[str], arrays: list[np.ndarray]) -> str:
    """Outputs as text for a bug report, each with its name and shape."""
    return "\n".join(
        f"{text.python(name)}, shape {list(y.shape)}:\n{text.python(y)}"
        for name, y in zip(names, arrays, strict=False)
    )


def issue(entry: Entry) -> dict[str, bytes]:
    """Exports an entry as a bug report in Markdown, with a script that shows the fault."""
    finding, truth = entry.finding, entry.truth
    driver = _driver(entry)
    unsettled = _has_other_answers(entry, truth.answers[0].outputs)
    report = render(
        "issue.md",
        entry,
        **driver,
        script=render("script.py", entry, **driver),
        expected=_listed(driver["outputs"], [value.array for value in truth.answers[0].outputs]),
        actual=_listed(driver["outputs"], [output.array() for output in finding.actual or ()]),
        unsettled=sorted(truth.ambiguities) if unsettled else [],
        is_address=re.fullmatch(r"https?://[\w./#?=&%:+~-]+", finding.link, re.ASCII),
    )
    return {f"{name_of(entry)}.md": report.encode()}


def backend_test(entry: Entry) -> dict[str, bytes]:
    """Exports an entry as a folder in the layout of ONNX's backend tests."""
    answer = one_answer(entry, "backend-test")
    files = {
        name: data
        for name, data in case_files(entry.trial, answer).items()
        if name == "model.onnx" or name.startswith(DATA)
    }
    if _has_other_answers(entry, answer):
        names = ", ".join(sorted(entry.truth.ambiguities))
        files["README.txt"] = f"The ONNX spec permits other outputs than these too ({names}).\n".encode()
    return {f"test_{name_of(entry)}/{name}": data for name, data in files.items()}
