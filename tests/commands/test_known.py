"""A known finding excuses only itself, though the target's file and version stay the same."""

import json
from collections import deque

import pytest
from msgspec.structs import replace

from padfuzz.campaign import filing
from padfuzz.campaign.conclusions import close
from padfuzz.campaign.duplicates import MOST_ADDED_WAYS
from padfuzz.campaign.engine import Campaign, Options, setup_for
from padfuzz.campaign.report import Report
from padfuzz.campaign.schedule.queue import TargetQueue
from padfuzz.campaign.session import close_sessions
from padfuzz.campaign.sources import Listed
from padfuzz.campaign.stored_ways import save_way
from padfuzz.campaign.tasks import Discovery, start_target
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.environments.spec import parse
from padfuzz.errors import InputError
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.store.corpus import Corpus
from padfuzz.store.layout import case_files
from padfuzz.triage.trigger import StepTrigger

pytestmark = pytest.mark.campaign

# The faults come from the environment, as they would from a library that the file imports.
REBUILT = """
    x = inputs["x"]
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "mode":
                mode = attribute.s.decode()
                facts = {"mode": mode, "x": x, "random": random}
                if eval(os.environ.get("RAISES", "False"), facts):
                    raise ValueError(os.environ.get("MESSAGE", "no kernel fits this kind of border"))
                if eval(os.environ.get("IGNORES", "False"), facts):
                    attribute.s = b"constant"
                if shift := eval(os.environ.get("SHIFTS", "0"), facts):
                    return [(y + shift).astype(y.dtype) for y in right(model, inputs)]
"""


def pad(mode="edge", dtype="float32", shape=(3,)):
    pads = (0,) * (2 * len(shape) - 1) + (2,)
    step = Step("Pad", ("x",), ("y",), {"pads": pads, "mode": mode})
    return Plan(13 if mode != "wrap" else 19, {"x": Tensor(shape, dtype)}, (step,), ("y",))


@pytest.fixture
def night(with_body, tmp_path, monkeypatch):
    """Runs these cases on a build with these faults, always with the same corpus."""
    spec, corpus = parse(str(with_body(REBUILT, "import random"))), Corpus(tmp_path / "corpus")
    corpus.prepare()

    def run(*plans, **faults):
        with monkeypatch.context() as patch:
            for name, condition in faults.items():
                patch.setenv(name.upper(), condition)
            tracker = FindingTracker(corpus, corpus.entries(), spec)
            indices = range(len(plans))
            queue = TargetQueue(tracker, Listed(plans), indices, skips_known=False, skips_refused=False)
            (report,) = deque(Campaign(Report(command="run"), [queue], Options()), maxlen=1)
        return close(report)

    return run


def summary(report):
    return [(line.status, line.severity.value, line.hits) for line in report.findings]


@pytest.mark.parametrize(
    ("fault", "first", "before", "after", "beyond", "severity"),
    [
        ("ignores", pad(dtype="float64"), "x.dtype == 'float64'", "True", pad(), "critical"),
        ("raises", pad(dtype="float64"), "x.dtype == 'float64'", "True", pad(), "medium"),
        ("ignores", pad(shape=(9,)), "max(x.shape) > 7", "True", pad(), "critical"),
        # The example is as right as ever at rank 2, so only the recorded bound can tell.
        ("ignores", pad(), "x.ndim == 1", "x.ndim == 1 or x.size > 8", pad(shape=(3, 3)), "critical"),
    ],
    ids=["dtype", "error", "size", "rank"],
)
def test_a_fault_that_spreads_is_new_once(night, fault, first, before, after, beyond, severity):
    (narrow,) = night(first, **{fault: f"mode == 'edge' and ({before})"}).findings
    wider = {fault: f"mode == 'edge' and ({after})"}
    report = night(first, beyond, **wider)
    assert summary(report) == [("new", severity, 1), ("known", narrow.severity.value, 1)]
    assert report.exit_status == 1 and report.findings[1].title == narrow.title
    assert night(beyond, first, **wider).exit_status == 0


def test_a_misreading_that_spreads_to_a_mode_that_was_never_tried_is_new(night):
    night(pad(), ignores="mode == 'edge'")
    report = night(pad("wrap"), ignores="mode in ('edge', 'wrap')")
    assert summary(report) == [("new", "critical", 1), ("known", "critical", 0)]


@pytest.mark.parametrize(
    ("modes", "ignored"),
    [(("edge", "reflect"), "edge"), (("reflect", "edge"), "edge"), (("reflect", "wrap"), "wrap")],
)
def test_faults_in_two_modes_are_two_findings_in_either_order(night, modes, ignored):
    cases = [pad(mode)._replace(opset=19) for mode in modes]
    report = night(*cases, ignores=f"mode == {ignored!r}", shifts="mode == 'reflect'")
    assert summary(report) == [("new", "critical", 1)] * 2


def test_a_second_way_to_a_cause_is_kept_with_it(night, tmp_path):
    cases = pad(), pad(dtype="float16", shape=(3, 3))
    fault = "mode == 'edge' and (x.ndim, x.dtype.name) in [(1, 'float32'), (2, 'float16')]"
    assert summary(night(*cases, ignores=fault)) == [("new", "critical", 2)]
    assert summary(night(*cases, ignores=fault)) == [("known", "critical", 2)]
    (entry,) = Corpus(tmp_path / "corpus").entries()
    entry.document["ways"][0]["trigger"]["main"] = 7
    (entry.folder / "finding.json").write_text(json.dumps(entry.document))
    with pytest.raises(InputError, match="is damaged"):
        Corpus(tmp_path / "corpus").entries()


def test_another_wrong_output_is_new_unless_it_is_rounding_or_varies(night):
    case = pad("reflect")
    (old,) = night(case, shifts="mode == 'reflect'").findings
    for shift in ("1.000001", "1 + random.random()"):
        assert night(case, shifts=f"(mode == 'reflect') * ({shift})").exit_status == 0
    (new,) = night(case, shifts="(mode == 'reflect') * 7").findings
    assert (new.status, new.follows) == ("new", old.id)
    assert night(case, shifts="(mode == 'reflect') * 7").exit_status == 0


def test_another_error_is_new(night):
    (old,) = night(pad(), raises="mode == 'edge'").findings
    (new,) = night(pad(), raises="mode == 'edge'", message="the table of offsets is corrupt").findings
    assert (new.status, new.follows) == ("new", old.id)


def test_a_known_fault_beside_a_node_that_its_misreading_is_untrue_of_is_not_new(night, with_faults):
    with_faults("average-undilated")
    feeds = {"x": Tensor((1, 1, 5), "float32")}
    pool = Step("AveragePool", ("x",), ("y",), {"kernel_shape": (2,), "dilations": (2,)})
    conv = Step("Conv", ("x", Tensor((1, 1, 2), "float32", "weights")), ("z",), {"dilations": (2,)})
    night(Plan(19, feeds, (pool,), ("y",)))
    assert summary(night(Plan(19, feeds, (conv, pool), ("z", "y")))) == [("known", "low", 1)]


def test_a_way_that_a_later_run_finds_is_saved_and_hides_no_spread(night, tmp_path, monkeypatch):
    def saved():
        (entry,) = Corpus(tmp_path / "corpus").entries()
        return entry

    night(pad(), ignores="mode == 'edge' and x.ndim == 1")
    before = saved()
    way = replace(before.finding, trigger=replace(before.finding.trigger, steps=[StepTrigger(ops=["Pad"])]))
    corpus = Corpus(tmp_path / "corpus")
    tracker = FindingTracker(corpus, corpus.entries(), parse(str(tmp_path / "target.py")))
    monkeypatch.setenv("IGNORES", "mode == 'edge' and x.ndim == 1")
    tracker.open(start_target(setup_for([tracker.spec], Options()), tracker.spec, tracker.stored()))
    close_sessions()
    for _ in range(2):
        filing.add(tracker, Discovery(0, way, case_files(before.trial)))
    after = saved()
    assert [way.added_later for way in after.finding.ways] == [True]
    assert after.document | {"ways": []} == before.document
    # The added trigger has no bound, but holds only inside the first, since the file may have changed.
    report = night(pad(shape=(3, 3)), ignores="mode == 'edge'")
    assert summary(report) == [("new", "critical", 1), ("known", "critical", 0)]


def test_later_runs_add_only_so_many_ways(night, tmp_path):
    night(pad(), ignores="mode == 'edge'")
    (entry,) = Corpus(tmp_path / "corpus").entries()
    finding = replace(entry.finding)
    for number in range(MOST_ADDED_WAYS + 1):
        entry.finding.signature = str(number)
        save_way(finding, entry)
    assert len(finding.ways) == MOST_ADDED_WAYS
