import shutil

import pytest

from padfuzz.commands import bisect
from padfuzz.environments.spec import parse
from padfuzz.errors import TargetUnavailable
from padfuzz.store.corpus import SHIPPED, Corpus


@pytest.mark.parametrize(
    ("history", "spans"),
    [
        ("." * 11 + "x" * 9 + "." * 20, [("1.11", "1.20")]),
        ("." * 39 + "x", [("1.39", None)]),
        ("." * 17 + "x" + "." * 22, [("1.17", "1.18")]),
        ("xxxxxx" + "." * 12 + "x" * 10 + "." * 12, [("1.0", "1.6"), ("1.18", "1.28")]),
        ("??...?xxx?....", [("1.6", "1.10")]),
        ("........", []),
    ],
)
def test_the_search_over_releases(history, spans, tmp_path, monkeypatch):
    """x fails, and ? cannot be installed."""
    releases = {f"1.{i}": mark for i, mark in enumerate(history)}

    def fails(entry, spec):
        if releases[spec.release] == "?":
            raise TargetUnavailable("no wheel")
        return releases[spec.release] == "x"

    sample = next(SHIPPED.glob("onnxoptimizer-*"))
    corpus = Corpus(shutil.copytree(sample, tmp_path / sample.name).parent)
    monkeypatch.setattr("padfuzz.environments.releases", lambda name: list(releases))
    monkeypatch.setattr(bisect, "_fails", fails)
    *tried, result = bisect.bisect(corpus, corpus.entries()[0], parse("onnxoptimizer"))
    assert result.spans == spans and len(tried) == len(set(tried))
    assert set(result.skipped) == {release for release in tried if releases[release] == "?"}
    finding = corpus.entries()[0].finding
    assert (finding.first_bad, finding.first_fixed) == (
        (spans[0][0], spans[-1][1]) if spans else (None, None)
    )


@pytest.mark.installs
def test_an_old_release_shows_its_fault_by_generation_and_a_new_one_does_not(command):
    old = command("run --target onnxruntime-opt==1.20.1 --op MaxPool --cases 1500 --seed 1 --json")
    fold, *_ = [
        f
        for f in old.findings
        if f["passes"] == ["Pad_Fusion"] and "the result of Pad→MaxPool with negative" in f["title"]
    ]
    statuses = {f["id"]: f["status"] for f in command("replay --target onnxruntime-opt --json").findings}
    assert statuses[fold["id"]] == "fixed"
