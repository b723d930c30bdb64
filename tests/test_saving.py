"""A failure of `padfuzz.check` becomes one corpus entry for each cause."""

import functools
import importlib.util
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings, strategies

import padfuzz
from padfuzz.errors import InputError
from padfuzz.judge.function import FunctionTarget
from padfuzz.judge.witnesses import Witnesses
from padfuzz.saving import filer
from padfuzz.saving.ledger import LEDGERS, Ledger
from padfuzz.saving.target_file import target_file_of
from padfuzz.store.corpus import Corpus

PASSES = """
DROPPED = {"count_include_pad"}

def optimize(model):
    for node in model.graph.node:
        kept = [a for a in node.attribute if a.name not in DROPPED]
        del node.attribute[:]
        node.attribute.extend(kept)
    return model
"""


@pytest.fixture(autouse=True)
def own_ledger():
    """Keeps these entries out of the summary of this very session."""
    LEDGERS.append(Ledger())
    yield
    LEDGERS.pop()


def model(nodes, size=4, dtype="float"):
    header = f'<ir_version: 7, opset_import: ["" : 13]> g ({dtype}[1,1,{size}] x) => ({dtype}[?,?,?] y)'
    return onnx.parser.parse_model(f"{header} {{ {nodes} }}")


def padded_pool(size=4, kernel=2):
    return model(
        f"y = AveragePool <kernel_shape = [{kernel}], pads = [1, 1], count_include_pad = 1> (x)", size
    )


def raises_on_reflect(proto):
    if any(a.s == b"reflect" for node in proto.graph.node for a in node.attribute):
        raise KeyError("there is no rule for this kind of mode")
    return proto


def reflecting(size=4):
    return model('p = Constant <value = int64[6] {0,0,1,0,0,1}> () y = Pad <mode = "reflect"> (x, p)', size)


def failure(proto, target, corpus):
    with pytest.raises(AssertionError) as caught:
        padfuzz.check(proto, None, target, corpus=corpus)
    return str(caught.value)


def saved(proto, target, corpus):
    """The id and the status that a failure's message gives."""
    message = failure(proto, target, corpus)
    found = re.search(r"Finding (\w{8}) \((\w+)\)", message)
    assert found, message
    return found.groups()


def findings(corpus):
    return {entry.finding.id: entry.finding for entry in Corpus(corpus).entries()}


def load(path, source=PASSES):
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def run(folder, *arguments):
    done = subprocess.run([sys.executable, "-m", *arguments], cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.campaign
def test_each_cause_has_one_entry_and_a_known_one_is_cheap(tmp_path):
    drop, calls = load(tmp_path / "passes.py").optimize, []

    def both(proto):
        calls.append(proto)
        return drop(raises_on_reflect(proto))

    corpus = tmp_path / "corpus"
    pool, _ = saved(padded_pool(), both, corpus)
    pad, _ = saved(reflecting(), both, corpus)
    calls.clear()
    assert saved(padded_pool(9, 3), both, corpus) == (pool, "new")
    assert saved(reflecting(7), both, corpus) == (pad, "new")
    assert len(calls) < 60
    found = findings(corpus)
    assert found.keys() == {pool, pad}
    assert "count_include_pad" in found[pool].title and "reflect" in found[pad].title
    assert (
        found[pad].target.endswith(".both(optimize) in test_saving.py")
        and "raises_on_reflect" in found[pad].source
    )
    assert Corpus(corpus).get(pool).inputs["x"].size <= 2

    assert run(tmp_path, "padfuzz", "show", pad)[0] == 0
    status, printed = run(tmp_path, "padfuzz", "export", pool, "--format", "pytest")
    assert status == 0 and "TARGET_FILE" in printed


@pytest.mark.campaign
def test_a_function_is_its_file_and_a_fixed_entry_is_reopened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "passes.py"
    optimize = load(path).optimize
    id, _ = saved(padded_pool(), optimize, "corpus")
    assert saved(padded_pool(5), "passes.py", "corpus")[0] == id
    assert findings(tmp_path / "corpus")[id].target == "passes.py"

    path.write_text(PASSES.replace('"count_include_pad"', ""))
    assert run(tmp_path, "padfuzz", "replay", "--target", "passes.py", "--jobs", "1")[0] == 0
    assert findings(tmp_path / "corpus")[id].state == "fixed"
    path.write_text(PASSES)
    assert saved(padded_pool(), optimize, "corpus") == (id, "regressed")
    assert [finding.state for finding in findings(tmp_path / "corpus").values()] == ["regressed"]


@pytest.mark.campaign
def test_a_patched_function_is_not_held_against_its_file(tmp_path):
    module = load(tmp_path / "passes.py", PASSES.replace('{"count_include_pad"}', "set()"))
    module.DROPPED.add("count_include_pad")
    id, _ = saved(padded_pool(), module.optimize, tmp_path / "corpus")
    assert findings(tmp_path / "corpus")[id].target == "optimize in passes.py"


class Passes:
    def __call__(self, proto): ...

    def apply(self, name, proto, level=0): ...


def bound_to(name, level):
    return lambda proto: Passes().apply(name, proto, level)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (Passes(), "Passes"),
        (functools.partial(Passes().apply, "fuse_pads", level=2), "Passes.apply(fuse_pads)"),
        (bound_to("fuse_pads", 1), "bound_to.lambda(fuse_pads)"),
        (bound_to("fold", 2), "bound_to.lambda(fold)"),
        (functools.cache(raises_on_reflect), "raises_on_reflect"),
    ],
)
def test_a_callable_is_named_by_what_is_the_same_in_every_session(function, name):
    assert FunctionTarget.for_corpus(function, Witnesses()).spec.name == f"{name} in test_saving.py"


def test_only_a_file_that_offers_the_function_and_can_be_run_again_is_its_target(tmp_path):
    module = load(tmp_path / "passes.py", PASSES + "def other(model): ...\n")
    assert target_file_of(module.optimize) == tmp_path / "passes.py"
    assert target_file_of(module.other) is target_file_of(functools.partial(module.optimize)) is None

    asks = f"from {target_file_of.__module__} import target_file_of\n{PASSES}\n"
    assert load(tmp_path / "script.py", asks + "file = target_file_of(optimize)").file is None
    guarded = "__name__ = '__main__'\nif __name__ == '__main__':\n    file = target_file_of(optimize)"
    assert load(tmp_path / "guarded.py", asks + guarded).file == tmp_path / "guarded.py"


@pytest.mark.campaign
@pytest.mark.lacking("Softsign")
def test_a_runtime_and_a_model_without_a_plan(tmp_path):
    def runtime(proto, inputs):
        from onnx.reference import ReferenceEvaluator

        for node in proto.graph.node:
            node.op_type = node.op_type.replace("Softsign", "Tanh")
        return ReferenceEvaluator(proto).run(None, inputs)

    models = [model("t = Relu(x) y = Softsign(t)"), model("t = Relu(x) y = Softsign(t)", 7)]
    models += [model("y = Softsign(x)", 2), model("y = Softsign(x)", 2, "float16")]
    ids = {saved(proto, runtime, tmp_path)[0] for proto in models}
    assert len(ids) == 1 and findings(tmp_path).keys() == ids
    assert [node.op_type for node in Corpus(tmp_path).get(*ids).model.graph.node] == ["Softsign"]


@pytest.mark.campaign
def test_a_failure_that_padfuzz_cannot_explain_is_saved_once_and_finished_later(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(filer, "cause_of", lambda *arguments: 1 / 0)
        id, _ = saved(reflecting(), raises_on_reflect, tmp_path / "first")
        assert saved(reflecting(6), raises_on_reflect, tmp_path / "first")[0] == id
        for copy in ("second", "third"):  # A new folder is met as by a later session.
            shutil.copytree(tmp_path / "first", tmp_path / copy)
        assert saved(reflecting(7), raises_on_reflect, tmp_path / "second") == (id, "known")
    assert "ZeroDivisionError" in findings(tmp_path / "first")[id].explanation

    heir, _ = saved(reflecting(), raises_on_reflect, tmp_path / "third")
    (finding,) = findings(tmp_path / "third").values()
    assert finding.id == heir and not finding.provisional and id in finding.former_ids


def test_nothing_that_goes_wrong_while_saving_hides_the_failure(tmp_path):
    (tmp_path / "file").touch()
    message = failure(reflecting(), raises_on_reflect, tmp_path / "file" / "corpus")
    assert "KeyError" in message and "not saved. Cannot write to the corpus folder" in message

    def exits_on_other_models(proto):
        return raises_on_reflect(proto) if proto.graph.name == "g" else sys.exit(1)

    message = failure(reflecting(), exits_on_other_models, tmp_path / "corpus")
    assert "KeyError" in message and "not saved. Saving it raised SystemExit" in message


def test_a_pass_makes_no_corpus_and_a_bad_folder_is_named(tmp_path):
    inputs = {"x": np.ones((1, 1, 4), "float32")}
    assert padfuzz.check(padded_pool(), inputs, raises_on_reflect, corpus=tmp_path / "corpus") == "passed"
    assert not (tmp_path / "corpus").exists()
    with pytest.raises(InputError, match="path of a folder, not True"):
        padfuzz.check(padded_pool(), inputs, raises_on_reflect, corpus=True)


@pytest.mark.campaign
def test_hypothesis_saves_what_it_reports_and_the_other_bugs_that_it_met(tmp_path):
    drop = load(tmp_path / "passes.py").optimize
    models = [padded_pool(size, kernel) for size in (4, 5, 6) for kernel in (2, 3)]
    met = set()

    @settings(derandomize=True, database=None, report_multiple_bugs=False, deadline=None)
    @given(strategies.sampled_from(range(len(models))))
    def fails(index):
        if not met:  # So the Pad's bug is met, and is not the one to be reported.
            met.add(failure(reflecting(), both, tmp_path / "corpus"))
        assert not (tmp_path / "corpus").exists()
        padfuzz.check(models[index], None, both, corpus=tmp_path / "corpus")

    def both(proto):
        return drop(raises_on_reflect(proto))

    with pytest.raises(AssertionError, match=r"Finding \w{8} \(new\).*count_include_pad"):
        fails()
    kinds = sorted(finding.kind for finding in findings(tmp_path / "corpus").values())
    assert kinds == ["error", "wrong-value"]


@pytest.mark.campaign
def test_a_failure_that_its_test_has_caught_is_saved_afterwards(tmp_path):
    @settings(database=None, deadline=None)
    @given(strategies.sampled_from([4, 5]))
    def catches(size):
        failure(reflecting(size), raises_on_reflect, tmp_path)

    catches()
    assert not findings(tmp_path)
    LEDGERS[-1].save_waiting()
    assert len(findings(tmp_path)) == 1


GIVEN = """
import os
import pytest
from hypothesis import Phase, given, settings, strategies
import padfuzz
from padfuzz.strategies import chain, node
import passes

@pytest.mark.parametrize("rank", [3, 4])
@settings(derandomize=True, database=None, deadline=None, phases=[Phase.generate])
@given(data=strategies.data())
def test_it(rank, data, tmp_path_factory):
    os.chdir(tmp_path_factory.getbasetemp())
    example = data.draw(POOLS[rank])
    padfuzz.check(*example, lambda model: passes.optimize(model), corpus=os.environ.get("OWN_CORPUS"))

POOLS = {n: chain(node("AveragePool", auto_pad=None, ceil_mode=None), ranks=[n], opsets=[13]) for n in (3, 4)}
"""


@pytest.mark.campaign
def test_parallel_and_later_sessions_share_one_entry(tmp_path, monkeypatch):
    (tmp_path / "passes.py").write_text(PASSES)
    (tmp_path / "test_it.py").write_text(GIVEN)
    status, printed = run(tmp_path, "pytest", "--padfuzz-save", "found", "-n", "2")
    (entry,) = (tmp_path / "found").iterdir()
    id = json.loads((entry / "finding.json").read_text())["id"]
    assert status == 1 and "2 failed" in printed and "Flaky" not in printed
    assert f"padfuzz show {id} --corpus {tmp_path / 'found'}" in printed
    assert printed.partition("padfuzz findings")[2].count(f"{id} new test_it.lambda in test_it.py: ") == 1

    monkeypatch.setenv("OWN_CORPUS", str(tmp_path / "found"))
    options = ("--padfuzz-save", "unused", "--hypothesis-show-statistics", "-k", "3")
    status, printed = run(tmp_path, "pytest", *options)
    assert status == 1 and f"{id} known" in printed and "rewritten: yes" in printed
    assert list((tmp_path / "found").iterdir()) == [entry] and not (tmp_path / "unused").exists()
