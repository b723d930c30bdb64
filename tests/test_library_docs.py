"""The examples in docs/library.md pass on a correct rewrite, and catch a faulty one."""

import re
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from padfuzz.store.corpus import Corpus

DOCS = Path(__file__).parent.parent / "docs" / "library.md"
EXAMPLE = """<ir_version: 8, opset_import: ["" : 17]>
g (float[1,1,6] x) => (float[1,1,5] y) <int64[6] pads = {0, 0, 0, 0, 0, 0}>
{ t = Pad(x, pads)  y = AveragePool <kernel_shape = [2]> (t) }"""
PASS = '''
from onnx import numpy_helper

def optimize(model):
    """Removes a Pad that adds nothing."""
    graph = model.graph
    fed = {info.name for info in (*graph.input, *graph.output)}
    constants = {t.name: numpy_helper.to_array(t) for t in graph.initializer if t.name not in fed}
    for pad in [node for node in graph.node if node.op_type == "Pad" and len(node.input) > 1]:
        pads = constants.get(pad.input[1])
        if pads is not None and pad.output[0] not in fed and not pads.any():
            for node in graph.node:
                node.input[:] = [pad.input[0] if x == pad.output[0] else x for x in node.input]
            graph.node.remove(pad)
    return model
'''
FAULTY_PASS = PASS.replace("pads.any()", "(pads > 0).any()")  # It takes a crop for no Pad at all.
CONFTEST = """
from hypothesis import HealthCheck, Phase, settings
quick = settings(derandomize=True, database=None, suppress_health_check=[HealthCheck.too_slow])
settings.register_profile("docs", quick, max_examples={count}, phases=[Phase.generate])
settings.load_profile("docs")
"""


def run_examples(folder, source, count, *options):
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.S)):
        (folder / f"test_{number}.py").write_text(code)
    (folder / "my_pass.py").write_text(source)
    (folder / "conftest.py").write_text(CONFTEST.format(count=count))
    onnx.save(onnx.parser.parse_model(EXAMPLE), folder / "example.onnx")
    flags = re.search(r"^pytest (--padfuzz-save .*)$", DOCS.read_text(), re.M)[1].split()
    command = [sys.executable, "-m", "pytest", *flags, *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.campaign
def test_the_examples_pass_on_a_correct_rewrite(tmp_path):
    printed = run_examples(tmp_path, PASS, 15)
    assert " 3 passed" in printed and "rewritten: yes" in printed and "rewritten: no" in printed, printed
    assert not (tmp_path / "corpus").exists()


@pytest.mark.campaign
def test_the_first_example_saves_a_fault(tmp_path):
    printed = run_examples(tmp_path, FAULTY_PASS, 3000, "test_0.py")
    assert " 1 failed" in printed, printed
    (entry,) = Corpus(tmp_path / "corpus").entries()
    assert f"Finding {entry.finding.id} (new) of my_pass.py" in printed and "Pad" in entry.finding.title
