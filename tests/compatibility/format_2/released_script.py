"""A user's program, written from the docs of the release that made the files beside it.

It must never need an edit. It runs in a copy of this folder, and prints "done" if all is well.
"""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
from hypothesis import given, settings

import padfuzz
from padfuzz.environments import find, install, releases
from padfuzz.reports.figure import picture
from padfuzz.store.corpus import Corpus
from padfuzz.strategies import OPS, Example, cases, chains, single_nodes

REPORT_KEYS = """format command seed ops opsets patterns cases scope scope_size statement shards strict
    interrupted seconds versions targets findings fail_on gaps divergences notices"""
TARGET_KEYS = """name spec version device role problem cases passed mismatched unsupported ambiguous skipped
    unexplained seconds explaining_seconds refusals usual_refusals faults flaky watched changed paths
    passes_fired readings folds coverage pairs"""
FINDING_KEYS = """id target spec version kind severity ops source status title explanation rule
    passes misreading hits first_case path link note follows shared_with shared_by remark verified
    rewrite_lost failed calls"""
COMPARISON_KEYS = "broken still_wrong fixed rewrites_lost corners_changed graphs keep_rewrites"
AUDIT_KEYS = "model nodes judged_nodes affected unjudged accounts blocks repair latent timed_out unfinished"
AFFECTED_KEYS = """nodes places target finding title kind message evidence error ruled_out_by workaround
    workaround_target repaired"""
ENTRY_KEYS = """id target kind severity title former_ids explanation rule message trigger passes graph_after
    misreading behaves_as_if signature limits learnt_on only_within actual state fails_on passes_on
    first_bad first_fixed found_in elsewhere follows unsteady rewrote right_on shared_with device strict
    provisional learnt link note"""


def command(line):
    done = subprocess.run([sys.executable, "-m", "padfuzz", *line.split(), "--json"], capture_output=True)
    return done.returncode, json.loads(done.stdout)


def assert_has(record, keys):
    assert not set(keys.split()) - set(record), set(keys.split()) - set(record)


def finding(report, id):
    (found,) = [each for each in report["findings"] if each["id"] == id]
    return found


# The library.
@settings(deadline=None, max_examples=5, database=None, derandomize=True)
@given(
    chains(ops=["MaxPool"], opsets=range(11, 20)),
    single_nodes(dtypes=["float32"], ranks=[4], max_size=6),
    cases(),
)
def test_my_pass(chain, single, any_case):
    assert isinstance(any_case, Example)
    first = next(iter(single.inputs.values()))
    assert first.ndim == 4 and max(first.shape) <= 6
    assert padfuzz.check(chain.model, chain.inputs, lambda model: model) in ("passed", "ambiguous")


test_my_pass()
assert {"Pad", "MaxPool", "Resize"} <= set(OPS) and all(map(callable, (find, install, releases)))
assert issubclass(padfuzz.PadfuzzError, Exception) and padfuzz.__version__
assert "What MaxPool reads" in picture(Corpus(Path("corpus")).get("3db83854"))

# One entry.
status, shown = command("show 3db8")
assert_has(shown, ENTRY_KEYS)
assert (status, shown["severity"], shown["passes"]) == (0, "critical", ["fuse_pad_into_pool"])
assert [step["ops"] for step in shown["trigger"]["steps"]] == [["Pad"], ["MaxPool"]]
assert command("show a7feb554")[1]["unsteady"]["calls"] == 200
assert command("show 683d42f1")[1]["state"] == "withdrawn"
assert command("note 3db83854 --link https://example.org/1 --note mine")[0] == 0
assert command("show 3db83854")[1]["note"] == "mine"
assert "https://example.org/1" in command("export 3db83854 --format issue")[1]["text"]
status, refused = command("show ffffffff")
assert (status, refused["exit_status"], refused["format"]) == (2, 2, 1) and refused["error"]

# A nightly run, as padfuzz.toml describes it.
_, report = command("run")
assert_has(report, REPORT_KEYS)
assert_has(report["targets"][0], TARGET_KEYS)
assert (report["format"], report["seed"], report["cases"], report["fail_on"]) == (1, 1, 300, "high")
known = finding(report, "3db83854")
assert_has(known, FINDING_KEYS)
assert (known["status"], known["note"]) == ("known", "mine") and known["hits"]
assert ElementTree.parse("nightly/junit.xml").find(".//testcase[@name='3db83854']/skipped") is not None
assert all("3db83854" in Path("nightly", name).read_text("utf-8") for name in ("summary.md", "report.html"))

# Saved entries, on the targets that they were found in.
_, replayed = command("replay --target onnx-reference --own --no-write")
assert [finding(replayed, id)["status"] for id in ("20f67adc", "57fe8715")] == ["known", "known"]

# Shards, and the user's own target file that they ran on.
status, merged = command("merge shards/1 shards/2 --corpus merged")
assert (status, merged["shards"], merged["cases"]) == (1, ["1/2", "2/2"], 80)
status, replayed = command("replay --target runtime.py --corpus merged")
assert (status, finding(replayed, "8a8dc715")["status"]) == (0, "known")

status, compared = command("compare onnxruntime onnxruntime --cases 5")
assert_has(compared, COMPARISON_KEYS)
assert (status, compared["broken"]) == (0, [])

# A model of the user's own.
model = """<ir_version: 7, opset_import: ["" : 13]>
g (float[1,1,4] x) => (float[1,1,4] y) <int64[6] pads = {0,0,0,0,0,1}> {
    t = Pad (x, pads)
    y = MaxPool <kernel_shape = [2]> (t)
}"""
onnx.save(onnx.parser.parse_model(model), "model.onnx")
np.save("x.npy", np.array([[[-1, -2, -3, -4]]], "float32"))
status, audited = command("audit model.onnx --input x=x.npy --target onnxoptimizer")
assert_has(audited, AUDIT_KEYS)
row = audited["affected"][0]
assert_has(row, AFFECTED_KEYS)
assert (status, row["evidence"], row["finding"]) == (1, "reproduced", "3db83854")
assert (row["error"]["wrong_cells"], row["error"]["cells"]) == (1, 4)
print("done")
