"""A user's program, written against the release that made the corpus beside it. It must never need an edit.

It runs in a folder with a copy of that corpus, and prints "done" if all is well.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from hypothesis import event, given, settings

import padfuzz
from padfuzz.environments import find, install, releases
from padfuzz.reports.figure import picture
from padfuzz.store.corpus import Corpus
from padfuzz.strategies import OPS, Example, cases, chains, single_nodes


def command(line):
    done = subprocess.run([sys.executable, "-m", "padfuzz", *line.split(), "--json"], capture_output=True)
    return done.returncode, json.loads(done.stdout)


@settings(deadline=None, max_examples=15, database=None, derandomize=True)
@given(chains(ops=["MaxPool"], opsets=range(11, 20)), single_nodes(ops=["Conv"]), cases())
def test_my_pass(chain, single, any_case):
    assert {"Pad", "MaxPool"} <= {node.op_type for node in chain.model.graph.node}
    assert isinstance(any_case, Example) and isinstance(single.inputs["x"], np.ndarray)
    event(padfuzz.check(chain.model, chain.inputs, lambda model: model, strict=False))


test_my_pass()
assert {"Pad", "MaxPool", "Reshape", "QLinearConv", "BatchNormalization"} <= set(OPS)
assert issubclass(padfuzz.PadfuzzError, Exception) and padfuzz.__version__
assert all(map(callable, (find, install, releases)))

Path("finding.svg").write_text(picture(Corpus(Path("corpus")).get("3db83854")), "utf-8")
assert "What MaxPool reads" in Path("finding.svg").read_text("utf-8")

_, shown = command("show 3db83854")
assert ([step["ops"] for step in shown["trigger"]["steps"]], shown["ticket"]) == (
    [["Pad"], ["MaxPool"]],
    "X-1",
)
assert shown["trigger"]["steps"][0]["features"]["pad_mode"]["harmless"] == ["edge", "reflect"]

_, report = command("run --target onnxoptimizer --op MaxPool --opset 13 --cases 150 --seed 1 --jobs 1")
(known,) = [finding for finding in report["findings"] if finding["id"] == "3db83854"]
assert (report["format"], known["status"], known["note"]) == (1, "known", "mine") and known["hits"]
coverage = report["targets"][0]["coverage"]["MaxPool"]
assert coverage["opset 11-21"] == coverage["any"] and coverage["after a Pad"]
assert report["targets"][0]["pairs"]["2-D + ceil_mode"]

assert command("note 3db83854 --link https://example.org/1")[1]["ticket"] == "X-1"
assert command("export 3db83854 --format pytest --out out")[1]["files"]
print("done")
