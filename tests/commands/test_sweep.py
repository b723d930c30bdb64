import itertools
import threading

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


@pytest.mark.parametrize("scope", ["fusions", "2d"])
def test_the_other_scopes(command, with_faults, scope):
    with_faults("fold-zero-into-maxpool" if scope == "fusions" else "pads-interleaved")
    result = command(f"sweep --target target.py --scope {scope} --shard 5/97 --json")
    size = result.json["scope_size"]
    assert (
        len(result.findings) == 1
        and f"{len(range(4, size, 97))} swept of the {size} cases" in result.json["statement"]
    )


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
