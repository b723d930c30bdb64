import functools
import itertools
import threading

import numpy as np
import onnx
import pytest

from padfuzz.campaign.engine import Options
from padfuzz.commands import scopes
from padfuzz.commands.run import Shard
from padfuzz.commands.sweep import sweep
from padfuzz.environments.spec import parse
from padfuzz.store.corpus import Corpus


def scope_1d():
    """The scope again, from onnx's schemas and plain loops."""
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.name in ("MaxPool", "AveragePool", "LpPool", "Conv") and schema.since_version <= 22:
            optional = {"dilations": [(1,), (2,)], "ceil_mode": [0, 1], "count_include_pad": [0, 1]}
            choices = {name: values for name, values in optional.items() if name in schema.attributes}
            choices |= {name: [(1,), (2,), (3,)] for name in ("kernel_shape", "strides")}
            paddings = [("pads", (b, e)) for b in range(3) for e in range(3)]
            paddings += [("auto_pad", name) for name in ("VALID", "SAME_UPPER", "SAME_LOWER")]
            for size, padding, *values in itertools.product(range(1, 7), paddings, *choices.values()):
                yield (
                    schema.name,
                    schema.since_version,
                    size,
                    frozenset([padding, *zip(choices, values, strict=True)]),
                )


def test_the_1d_scope_is_what_it_says_with_no_case_twice():
    source = scopes.Swept("1d")
    plans = [source.plan(i, 99) for i in range(source.size)]
    swept = [
        (p.steps[0].op, p.opset, p.feeds["x"].shape[2], frozenset(p.steps[0].attrs.items())) for p in plans
    ]
    assert set(swept) == set(scope_1d()) and len(set(swept)) == len(swept)


@functools.cache
def schemas(op, first=1):
    every = onnx.defs.get_all_schemas_with_history()
    return [s.since_version for s in every if s.name == op and first <= s.since_version <= 22]


def distinct(scope, describe):
    source = scopes.Swept(scope)
    swept = [describe(source.plan(i, 99)) for i in range(source.size)]
    assert len(set(swept)) == len(swept)
    return set(swept)


def test_the_conv_transpose_scope_is_what_it_says():
    crops = [("pads", (b, e)) for b in range(3) for e in range(3)]
    crops += [("auto_pad", name) for name in ("VALID", "SAME_UPPER", "SAME_LOWER")]
    crops += [("output_shape", (n,)) for n in range(1, 7)]
    numbers = itertools.product(range(1, 5), range(1, 4), range(1, 4), (1, 2), range(3), (1, 2))
    wanted = {
        (
            opset,
            size,
            kernel,
            frozenset([crop, ("strides", (s,)), ("dilations", (d,)), ("output_padding", (p,)), ("group", g)]),
        )
        for size, kernel, s, d, p, g in numbers
        for crop in crops
        for opset in schemas("ConvTranspose")
        if p < s or p < d
    }

    def describe(p):
        return (
            p.opset,
            p.feeds["x"].shape[2],
            p.steps[0].inputs[1].shape[2],
            frozenset(p.steps[0].attrs.items()),
        )

    assert distinct("conv-transpose", describe) == wanted and len(wanted) == 16_848


def test_the_pad_scope_is_what_it_says():
    wanted = {
        (opset, mode, (1, 1, h, w), (0, 0, top, left, 0, 0, bottom, right))
        for opset in schemas("Pad", 2)
        for mode in ("constant", "edge", "reflect", "wrap")
        if f"`{mode}`" in onnx.defs.get_schema("Pad", opset).attributes["mode"].description or mode != "wrap"
        for h, w in itertools.product((1, 2, 3), repeat=2)
        for top, left, bottom, right in itertools.product(range(-1, 4), repeat=4)
        if h + top + bottom >= 0 and w + left + right >= 0
    }

    def describe(p):
        return p.opset, p.steps[0].attrs["mode"], p.feeds["x"].shape, p.steps[0].attrs["pads"]

    assert distinct("pad-modes", describe) == wanted and len(wanted) == 109_520


def test_the_broadcast_scope_has_every_constant_that_numpy_broadcasts():
    def fits(constant, x, after):
        try:
            return np.broadcast_shapes(constant, x) in (x, (1, *x) if after else x)
        except ValueError:
            return False

    constants = [shape for rank in range(6) for shape in itertools.product((1, 2, 3), repeat=rank)]
    wanted = {
        (after, x, constant, op, *settings)
        for after in (False, True)
        for x in itertools.product((1, 2), (2, 3), (2, 3), (2, 3))
        for constant in constants
        if fits(constant, x, after)
        for op in ("Add", "Sub", "Mul", "Div")
        for settings in itertools.product((False, True), (1, 3), (2, 3), (1, x[1]))
    }

    def describe(p):
        after = p.steps[0].op == "Conv"
        conv, other = p.steps if after else p.steps[::-1]
        settings = "swapped" in other.attrs, conv.inputs[1].shape[2], len(conv.inputs), conv.attrs["group"]
        return after, p.feeds["x"].shape, other.inputs[1].shape, other.op, *settings

    assert distinct("broadcast", describe) == wanted and len(wanted) == 67_584


@pytest.mark.parametrize("scope", scopes.SCOPES)
@pytest.mark.campaign
def test_a_correct_runtime_passes_each_scope(command, with_faults, scope):
    with_faults()
    result = command(f"sweep --target target.py --scope {scope} --shard 3/101 --json")
    (target,) = result.json["targets"]
    assert not result.findings and target["passed"] > target["cases"] / 2


@pytest.mark.parametrize("scope", ["fusions", "2d"])
@pytest.mark.campaign
def test_the_other_scopes(command, with_faults, scope):
    with_faults("fold-zero-into-maxpool" if scope == "fusions" else "pads-interleaved")
    result = command(f"sweep --target target.py --scope {scope} --shard 5/97 --json")
    size = result.json["scope_size"]
    assert (
        len(result.findings) == 1
        and f"{len(range(4, size, 97))} swept of the {size} cases" in result.json["statement"]
    )


@pytest.mark.campaign
def test_a_stopped_sweep_carries_on_to_the_same_result(with_faults, tmp_path):
    spec = parse(str(with_faults("ceil-ignored")))

    def run(name, stop_at=None):
        stop = threading.Event()
        for report in sweep(
            [spec], Corpus(tmp_path / name), "1d", Shard(1, 11), tmp_path, Options(stop=stop)
        ):
            if stop_at and report.findings and report.cases > stop_at:
                stop.set()
        return report

    part = run("a", 100)
    assert part.interrupted and list(tmp_path.glob("*.progress"))
    seen = next(
        r.cases
        for r in sweep([spec], Corpus(tmp_path / "a"), "1d", Shard(1, 11), tmp_path, Options())
        if r.cases
    )
    assert seen >= part.cases
    resumed, whole = run("a"), run("b")
    assert part.cases < whole.cases and not list(tmp_path.glob("*.progress"))
    assert resumed.statement == whole.statement and resumed.targets[0].coverage == whole.targets[0].coverage
    assert [(f.id, f.hits, f.status) for f in resumed.findings] == [
        (f.id, f.hits, f.status) for f in whole.findings
    ]
