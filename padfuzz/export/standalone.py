"""The formats that belong to no upstream suite: a pytest file, a bug report and a data folder."""

from __future__ import annotations

import ast
import inspect
import re
import sys
from typing import Any

import numpy as np

from padfuzz.errors import InputError
from padfuzz.export import text
from padfuzz.export.render import name_of, one_answer, open_cells, render, render_text, rounded_up
from padfuzz.interpreter import Value
from padfuzz.judge.compare import all_match
from padfuzz.judge.gaps import SAYS_SO
from padfuzz.judge.outputs import open_questions
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.ops import OPS
from padfuzz.ops.core import exported
from padfuzz.store.entry import DATA, Entry, Finding, as_text, case_files
from padfuzz.targets import registry
from padfuzz.targets.base import Info
from padfuzz.targets.hints import earlier_inputs, is_threaded

_AMPLE_SECONDS = 120  # for a case that is not known to hang


def _module(finding: Finding) -> str:
    if registry.is_built_in(finding.target):
        return registry.module_of(finding.target)
    if finding.target.startswith("cmd:"):
        return "command"
    if finding.target.lower().endswith(".py"):
        return "user_file"
    raise InputError(f"The finding {finding.id} is of {finding.target!r}, which is not a target.")


def _role(finding: Finding, module: str) -> str:
    """A user's file may run or optimize, and an error or a crash does not show which."""
    if module != "user_file":
        return registry.info_of(module).role.value
    return "optimizer" if finding.graph_after else "runtime" if finding.actual else "either"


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
        "symbolic": entry.trial.case.symbolic,
    } | export.facts(model, finding.passes)
    return facts | {"attempt": render_text(export.code, entry, **facts).strip()}


def _sources(function: Any, found: dict[str, str]) -> dict[str, str]:
    """Adds the source of a function, and of the functions and classes of padfuzz that it names."""
    if function.__name__ not in found:
        found[function.__name__] = inspect.getsource(function)
        module = vars(sys.modules[function.__module__])
        for node in ast.walk(ast.parse(found[function.__name__])):
            named = module.get(node.id) if isinstance(node, ast.Name) else None
            if callable(named) and named.__module__.startswith("padfuzz."):
                _sources(named, found)
    return found


def _meaning(entry: Entry) -> dict[str, Any]:
    """The source that computes the ops of the model and of its rewrite."""
    ops = {node.op for node in entry.trial.case.nodes} | set(
        re.findall(r"= (\w+)", entry.finding.graph_after or "")
    )
    functions = {
        name: op.exported for name, op in OPS.items() if op.exported and (name in ops or op.keeps_ties)
    }
    sources: dict[str, str] = {}
    for function in (exported.NoShape, exported.meanings, *functions.values()):
        _sources(function, sources)
    return {
        "meaning": "\n\n".join(sources.values()),
        "functions": {name: f.__name__ for name, f in functions.items()},
    }


def _with_short_tolerances(answer: list[Value], finding: Finding, rewritten: bool) -> list[Value]:
    """A rewritten graph rounds too, in its own way. No tolerance is shortened so that the fault passes."""
    short = [
        value
        if value.tolerance is None
        else value._replace(tolerance=rounded_up(value.tolerance * (1 + rewritten)))
        for value in answer
    ]
    return answer if all_match(short, [output.array() for output in finding.actual or ()]) else short


def _right(value: Value) -> dict[str, Any]:
    right: dict[str, Any] = {"value": value.array}
    if (slack := value.tolerance) is not None and slack.any():
        right["slack"] = slack if np.unique(slack).size > 1 else float(slack.max())
    if value.ties is not None:
        right["ties"] = value.ties
    return right


def _seconds(finding: Finding, info: Info) -> int:
    """A slow target gets twice the time, unless its case may be only slow, and so would end within that."""
    if finding.kind != "hang":
        return _AMPLE_SECONDS
    return int(info.timeout * (2 if info.slow and finding.learnt else 1))


def pytest_file(entry: Entry) -> dict[str, bytes]:
    finding, truth, driver = entry.finding, entry.truth, _driver(entry)
    info, rewrites = registry.info_of(driver["module"]), driver["role"] not in ("runtime", "shapes")
    answers = [
        list(map(_right, _with_short_tolerances(answer.outputs, finding, rewrites)))
        for answer in truth.answers
    ]
    source = render(
        "pytest.py",
        entry,
        **driver,
        answers=list({repr([list(map(text.python, r.values())) for r in a]): a for a in answers}.values()),
        questions=sorted(open_questions(truth)),
        refusals=[*info.refusals, (SAYS_SO, "it says so")],
        seconds=_seconds(finding, info),
        rewrites=rewrites,
        **_meaning(entry),
        undefined_op=UNDEFINED_OP,
    )
    return {f"test_{name_of(entry)}.py": source.encode()}


def _listed(names: list[str], arrays: list[np.ndarray]) -> str:
    return "\n".join(
        f"{text.python(name)}, shape {list(y.shape)}:\n{text.python(y)}"
        for name, y in zip(names, arrays, strict=False)
    )


def issue(entry: Entry) -> dict[str, bytes]:
    finding, truth, driver = entry.finding, entry.truth, _driver(entry)
    unsettled = len(truth.answers) > 1 or any(open_cells(v) is not None for v in truth.answers[0].outputs)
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
    truth, answer = entry.truth, one_answer(entry, "backend-test")
    files = {
        name: data
        for name, data in case_files(entry.trial, answer).items()
        if name == "model.onnx" or name.startswith(DATA)
    }
    if len(truth.answers) > 1 or any(open_cells(value) is not None for value in answer):
        names = ", ".join(sorted(truth.ambiguities))
        files["README.txt"] = f"The ONNX spec permits other outputs than these too ({names}).\n".encode()
    return {f"test_{name_of(entry)}/{name}": data for name, data in files.items()}
