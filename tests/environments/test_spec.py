import sys

import pytest

from padfuzz.environments.spec import parse
from padfuzz.errors import InputError


def test_the_forms_of_a_built_in_target():
    assert parse("onnxruntime-opt==1.20.1")[1:7] == (
        "onnxruntime-opt",
        "onnxruntime_opt",
        (),
        None,
        "1.20.1",
        None,
    )
    assert parse(f"burn@{sys.executable}").interpreter() == sys.executable
    assert parse("onnxoptimizer:nop,eliminate_deadend").passes == ("nop", "eliminate_deadend")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("onnxruntim", "Did you mean 'onnxruntime'"),
        ("tvm==", "lacks a version"),
        ("tvm=0.25", "Unknown target"),
        ("tvm@/no/such/python", "is not a Python"),
        ("nowhere.py", "does not exist"),
        ("cmd:", "no program"),
        ("cmd:no-such-program --flag", "no program"),
        ("cmd:sh 'unclosed", "Cannot read the command"),
    ],
)
def test_a_bad_target_is_named(text, said):
    with pytest.raises(InputError, match=said):
        parse(text)


def test_a_base_in_padfuzz_s_own_environment_is_the_plain_target_so_that_one_worker_serves_both():
    assert parse("onnxruntime-opt").base() == parse("onnxruntime")
