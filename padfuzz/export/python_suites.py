"""Tests in the house style of onnxoptimizer, onnxscript and TVM."""

from __future__ import annotations

from typing import Any

import onnx

from padfuzz.export.render import cannot, caveats, name_of, one_answer, open_cells, render, tolerance
from padfuzz.judge.validity import checker_error
from padfuzz.store.entry import Entry
from padfuzz.targets.onnxscript import PAD_RULE_OPS, PAD_RULES


def _expected(entry: Entry, form: str) -> list[dict[str, Any]]:
    return [
        {"value": value.array, "tolerance": tolerance(value), "open": open_cells(value)}
        for value in one_answer(entry, form)
    ]


def _checker_rejects(graph: str | None) -> bool:
    try:
        return bool(checker_error(onnx.parser.parse_model(graph or "").SerializeToString(), full=True))
    except onnx.parser.ParseError:
        return False


def _evidence(entry: Entry, form: str) -> dict[str, Any]:
    """How a suite can tell a wrong rewrite from a right one, without taking a runtime's fault for it."""
    finding = entry.finding
    expected, right = _expected(entry, form), {name.partition(" ")[0] for name in finding.right_on}
    witness = next((name for name in ("onnxruntime", "onnx-reference") if name in right), None)
    own, kind = finding.target == form, finding.kind
    if not own and not witness:
        raise cannot(entry, form, "it is another target's, and no runtime in that suite gets it right")
    checked = not checker_error(entry.trial.model, full=True)
    # Of a result that leaves the answer open, a runtime may happen to give the right one.
    hidden = own and (
        (kind.startswith("wrong") and not (witness and finding.message.startswith("output ")))
        or kind in ("makes-ambiguous", "changes-reading")
        or (kind == "invalid-output" and not (checked and _checker_rejects(finding.graph_after)))
    )
    return {
        "expected": expected,
        "witness": witness,
        "unchanged": hidden,
        "loads": own and kind == "breaks-runtime" and witness != "onnxruntime",
        "full_check": checked,
        "passes": finding.passes if own else [],
        "caveats": caveats(entry),
    }


def onnxoptimizer(entry: Entry) -> dict[str, bytes]:
    source = render("onnxoptimizer.py", entry, **_evidence(entry, "onnxoptimizer"))
    return {f"{name_of(entry)}_for_onnxoptimizer.py": source.encode()}


def onnxscript(entry: Entry) -> dict[str, bytes]:
    evidence, ops = _evidence(entry, "onnxscript"), {node.op for node in entry.trial.case.nodes}
    # With any other op, the rules may match only once constants are folded.
    rules = bool(evidence["passes"]) and set(evidence["passes"]) <= PAD_RULES and ops <= PAD_RULE_OPS
    source = render("onnxscript.py", entry, **evidence, rules=rules)
    return {f"{name_of(entry)}_for_onnxscript.py": source.encode()}


def tvm(entry: Entry) -> dict[str, bytes]:
    expected = [] if entry.trial.must_refuse else _expected(entry, "tvm")
    source = render("tvm.py", entry, expected=expected, caveats=caveats(entry))
    return {f"{name_of(entry)}_for_tvm.py": source.encode()}
