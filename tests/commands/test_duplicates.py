"""One cause gives one finding, in whichever order its forms are met."""

from collections import deque

import pytest
from msgspec.structs import replace

from padfuzz.campaign.duplicates import place_new, place_way
from padfuzz.campaign.engine import Campaign, Options
from padfuzz.campaign.queue import TargetQueue
from padfuzz.campaign.report import Report
from padfuzz.campaign.sources import Listed
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.environments.spec import parse
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry, as_json

CEIL_IGNORED = "wrong = plant('runtime', ['ceil-ignored'])"
NOTICED_IN_FLOAT16 = """
    y = wrong(model, inputs)
    if inputs["x"].dtype == "float16" and y[0].shape != right(model, inputs)[0].shape:
        raise ValueError("the buffer is too short for this many windows")
    return y
"""


def pool(dtype):
    attrs = {"kernel_shape": (2,), "strides": (2,), "ceil_mode": 1}
    return Plan(19, {"x": Tensor((1, 1, 5), dtype)}, (Step("MaxPool", ("x",), ("y",), attrs),), ("y",))


@pytest.fixture
def run(with_body, tmp_path):
    spec, corpus = parse(str(with_body(NOTICED_IN_FLOAT16, CEIL_IGNORED))), Corpus(tmp_path / "corpus")
    corpus.prepare()

    def findings(*dtypes):
        tracker, source = FindingTracker(corpus, corpus.entries(), spec), Listed(tuple(map(pool, dtypes)))
        queue = TargetQueue(tracker, source, range(len(dtypes)), skips_known=False, skips_refused=False)
        (report,) = deque(Campaign(Report(command="run"), [queue], Options()), maxlen=1)
        return report.findings

    return findings


def test_a_general_cause_takes_the_place_of_a_narrower_one_of_the_same_run(run, tmp_path):
    (finding,) = run("float16", "float32")
    assert finding.title.endswith("ceil_mode were always 0, or raises")
    assert (finding.status, finding.hits, finding.first_case) == ("new", 2, 1)
    corpus = Corpus(tmp_path / "corpus")
    (entry,) = corpus.entries()
    (former,) = entry.finding.former_ids
    assert corpus.get(former).finding.id == finding.id


def test_an_entry_of_an_earlier_run_stays_and_a_worse_symptom_is_new(run, tmp_path):
    (narrow,) = run("float16")
    (entry,) = Corpus(tmp_path / "corpus").entries()
    model = (entry.folder / "model.onnx").read_bytes()
    new, known = run("float32")
    assert (known.id, known.status, known.title) == (narrow.id, "known", narrow.title)
    assert (new.status, new.severity) == ("new", "critical")
    assert (entry.folder / "model.onnx").read_bytes() == model


def test_of_two_that_are_one_cause_the_one_with_a_misreading_is_kept(run, tmp_path):
    run("float32")
    (sharp,) = Corpus(tmp_path / "corpus").entries()
    plain = replace(sharp.finding, id="0123abcd", misreading=None, behaves_as_if=None)
    vague = Entry.in_memory(tmp_path, plain, {**sharp.files(), "finding.json": as_json(plain)})
    finding, absorbed = place_new(vague.finding, [sharp])
    assert (finding.id, absorbed) == (sharp.finding.id, [])
    finding, absorbed = place_way(replace(sharp.finding, id=plain.id), vague, [vague])
    assert (finding.id, absorbed) == (sharp.finding.id, [vague])
