"""What a target does not support is a gap, and what it supports and gets wrong is a bug."""

import pytest

from padfuzz.judge.gaps import stated_reason

RUN = "run --target target.py --jobs 1 --json --seed 1 --cases 300"


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (
            "AssertionError: ceil_mode is not supported with auto_pad",
            "ceil_mode is not supported with auto_pad",
        ),
        ("RuntimeError: unimplemented: dim is not constant", "unimplemented"),
        ("ValueError: Only 2 spatial axes are supported", "Only N spatial axes are supported"),
        ("TypeError: unsupported operand type(s) for +: 'int' and 'NoneType'", ""),
        ("TypeError: '<' not supported between instances of 'str' and 'int'", ""),
        ("TypeError: 'tuple' object does not support item assignment", ""),
        ("IndexError: tuple index out of range", ""),
    ],
)
def test_only_a_deliberate_refusal_is_a_gap(message, reason):
    assert stated_reason(message, ()) == reason


@pytest.mark.parametrize(
    ("op", "body", "reason"),
    [
        ("Reshape", "if len(model.graph.node[-1].input) < 2: raise KeyError('shape')", "Reshape-1"),
        (
            "MaxPool",
            "if len(model.graph.node[-1].output) > 1: raise IndexError('1')",
            "the second output of MaxPool",
        ),
        (
            "Pad",
            "if len(inputs) > 1: raise AttributeError('value')",
            "Pad with an operand that is a graph input",
        ),
    ],
)
@pytest.mark.campaign
def test_a_form_that_always_raises_is_listed_and_fails_no_run(command, with_body, op, body, reason):
    with_body(body)
    result = command(f"{RUN} --op {op} --pattern {'pool' if op == 'MaxPool' else op.lower()}")
    assert (result.status, result.findings) == (0, [])
    assert any(gap["reason"].startswith(reason) for gap in result.json["gaps"])


@pytest.mark.parametrize(("error", "findings"), [("NotImplementedError", 0), ("KeyError", 1)])
@pytest.mark.campaign
def test_an_op_that_never_runs_is_a_gap_only_if_the_target_says_so(command, with_body, error, findings):
    with_body(f"""
        if ops == ["LpPool"]:
            raise ({error} if inputs["x"].ndim == 4 else KeyError)("p")
    """)
    assert len(command(f"{RUN} --op LpPool --pattern pool").findings) == findings


@pytest.mark.campaign
def test_a_form_that_raises_only_in_part_is_a_bug(command, with_body):
    with_body("if len(model.graph.node[-1].output) > 1 and inputs['x'].ndim == 3: raise IndexError('1')")
    (finding,) = command(f"{RUN} --op MaxPool --pattern pool").findings
    assert finding["title"].startswith("MaxPool can fail with 1 spatial axis and the Indices output")


@pytest.mark.campaign
def test_gaps_that_exporters_meet_come_first(command, with_body):
    with_body("""
        if inputs["x"].dtype == "float64" or model.opset_import[0].version < 7 or len(inputs) > 1:
            raise NotImplementedError("rare forms")
        if ops == ["LpPool"]:
            raise NotImplementedError("no LpPool")
    """)
    gaps = command(f"{RUN} --pattern pool --pattern conv").json["gaps"]
    assert [(gap["reason"], gap["ops"]) for gap in gaps] == [("no LpPool", ["LpPool"]), ("rare forms", [])]
    assert gaps[1]["cases"] > gaps[0]["cases"] >= gaps[0]["usual_cases"] > 0
