"""A run's report lists the unreached lines, over all its jobs and shards."""

import json

import pytest

SOURCE = """
import os

def mark(name):
    open(os.path.join(os.path.dirname(__file__), f"{name}.ran"), "w").close()

def optimize(model):
    node = model.graph.node[-1]
    if node.op_type != "MaxPool" or any(a.name == "storage_order" for a in node.attribute):
        return model
    if len(node.input) > 1:
        raise ValueError("<script> | *never*")
    remainder = model.ByteSize() % 97
"""
SOURCE += "".join(f"    if remainder == {i}:\n        mark({i})\n" for i in range(97))
SOURCE += '    node.attribute.add(name="storage_order", i=0, type=2)\n    return model\n'


@pytest.mark.campaign
def test_merged_shards_list_just_the_lines_that_never_ran(command, tmp_path):
    target = tmp_path / "target.py"
    target.write_text(SOURCE)
    for shard in ("1", "2"):
        (tmp_path / shard).mkdir()
        line = (
            f"run --op MaxPool --opset 19 --cases 120 --seed 1 --jobs 2 --shard {shard}/2 --target {target}"
        )
        assert "Lines that no case reached" in command(line, cwd=tmp_path / shard).out
    assert "more ranges" in command("merge 1 2").out

    (report,) = json.loads((tmp_path / "reports/report.json").read_text())["targets"]
    ran = {int(path.stem) for path in tmp_path.glob("*.ran")}
    expected = ['raise ValueError("<script> | *never*")', *(f"mark({i})" for i in range(97) if i not in ran)]
    assert 10 < len(ran) < 90 and [lines["source"] for lines in report["unreached"]] == expected
    assert r"\<script\> \| \*never\*" in (tmp_path / "reports/summary.md").read_text()
    assert "&lt;script&gt; | *never*" in (tmp_path / "reports/report.html").read_text()
