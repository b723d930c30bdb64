"""Regenerating the corpus: where the id of an old entry ends up, and what is read."""

import importlib
import shutil
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

from padfuzz.environments.spec import parse
from padfuzz.judge.severity import Severity
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.store.corpus import SHIPPED, Corpus
from padfuzz.triage.evidence import ByNames, Unsteady
from padfuzz.triage.probe import Prober
from padfuzz.triage.trigger import StepTrigger, Trigger

SCRIPTS = Path(__file__).parents[2] / "scripts"
# Entries of the shipped corpus.
MAX_POOL = "57fe8715"
RESIZE = "6f5e6c73"
UNDILATED_SAME = "4855f999"  # onnxruntime's
SAME_IN_OPT = "b646bf0d"  # It is filed under that one.
WRONG = "if {'MaxPool', 'Resize'} & set(ops): return [y + 1 for y in right(model, inputs)]"


@pytest.fixture
def script(monkeypatch):
    """Imports a script by its name."""
    monkeypatch.syspath_prepend(SCRIPTS)
    return importlib.import_module


def as_own(id):
    """A shipped entry, as one of the test's own target file."""
    entry = Corpus(SHIPPED).get(id)
    entry.finding = replace(entry.finding, target="target.py", misreading=None, ways=[], former_ids=[])
    entry.finding.kind, entry.finding.signature, entry.finding.also = Kind.WRONG_VALUE, "", []
    return entry


@pytest.mark.parametrize(
    ("of_the_cause", "inherits"),
    [
        ({}, True),
        ({"kind": Kind.ERROR}, False),
        ({"trigger": Trigger(steps=[StepTrigger(ops=["Resize"])])}, False),
    ],
    ids=["its-own-fault", "another-symptom", "another-trigger"],
)
def test_an_old_id_goes_only_to_a_cause_that_accounts_for_its_example(
    script, with_body, tmp_path, monkeypatch, of_the_cause, inherits
):
    reexplain, entry, heirs = script("reexplain"), as_own(MAX_POOL), []
    cause = replace(entry.finding, id="00000000", **of_the_cause)
    monkeypatch.setattr(reexplain, "cause_of", lambda *_: cause)
    monkeypatch.setattr(reexplain.filing, "inherit_from", lambda tracker, id, old: heirs.append(id))
    made = Corpus(tmp_path / "made")
    made.prepare()
    copied = reexplain.reexplain(parse(str(with_body(WRONG))), [entry], made)
    assert (heirs, copied) == ([cause.id if inherits else MAX_POOL], [])


def test_an_example_whose_fault_reduction_loses_is_learnt_from_as_it_is(
    script, with_body, tmp_path, monkeypatch
):
    reexplain, entry, made = script("reexplain"), as_own(MAX_POOL), Corpus(tmp_path / "made")
    entry.finding.trigger.ops.append("Relu")  # It is stale.
    made.prepare()
    monkeypatch.setattr(reexplain, "cause_of", lambda *_: replace(entry.finding, kind=Kind.ERROR))
    reexplain.reexplain(parse(str(with_body(WRONG))), [entry], made)
    finding = made.get(MAX_POOL).finding
    assert finding.learnt and "Relu" not in finding.trigger.ops


def test_a_fault_in_names_accounts_only_for_an_example_that_other_names_cure(script, started, with_body):
    reexplain, entry, prober = script("reexplain"), as_own(MAX_POOL), Prober(started(with_body(WRONG)), [])
    in_names = replace(entry.finding, learnt=False, sighting=ByNames(["x"]))
    assert not reexplain._is_hit_of(prober, in_names, prober.mismatch(entry.trial))


def test_an_example_is_no_hit_of_a_cause_whose_condition_it_lacks(script, started, with_body, monkeypatch):
    reexplain, entry, prober = script("reexplain"), as_own(MAX_POOL), Prober(started(with_body(WRONG)), [])
    example = reexplain.example_of(entry.finding, entry.trial)
    monkeypatch.setattr(reexplain, "locations_inside", lambda *_: iter([example]))
    known = replace(entry.finding, trigger=Trigger(steps=[StepTrigger(ops=["MaxPool"])]))
    assert reexplain._is_hit_of(prober, known, prober.mismatch(example.trial))
    known.trigger.steps[0].conditions = ["slice_crossed"]
    assert not reexplain._is_hit_of(prober, known, prober.mismatch(example.trial))


def test_an_entry_that_comes_and_goes_is_not_withdrawn_for_passing(script, started, with_body, tmp_path):
    entry, made, target = as_own(MAX_POOL), Corpus(tmp_path / "made"), with_body("")
    entry.finding.unsteady, entry.finding.fails_on = Unsteady(failed=1, calls=10), [started(target).version]
    script("reexplain").reexplain(parse(str(target)), [entry], made)
    assert [entry.finding.state for entry in made.entries()] == ["open"]


@pytest.mark.parametrize(("as_saved", "is_used"), [(Kind.WRONG_VALUE, True), (Kind.ERROR, False)])
def test_a_plan_stands_for_an_example_only_if_both_fail_alike(script, started, with_body, as_saved, is_used):
    entry, prober = as_own(MAX_POOL), Prober(started(with_body(WRONG)), [])
    entry.finding.kind = Kind.ERROR
    found = script("reexplain")._mismatch_of_its_kind(prober, entry, Verdict(Status.MISMATCHED, as_saved))
    assert (found is not None) == is_used


def test_a_restored_entry_takes_its_id_back(script, with_body, tmp_path):
    restored, wrong_heir, made = as_own(MAX_POOL), as_own(RESIZE), Corpus(tmp_path / "made")
    wrong_heir.finding.former_ids = ["00000000", MAX_POOL]
    for entry in (restored, wrong_heir):
        entry.finding.fails_on = ["an earlier release"]
    script("reexplain").reexplain(parse(str(with_body(""))), [restored, wrong_heir], made)
    former_ids = {entry.finding.id: entry.finding.former_ids for entry in made.entries()}
    assert former_ids == {MAX_POOL: [], RESIZE: ["00000000"]}


def test_refiling_reads_the_corpus_as_often_for_several_targets_as_for_one(script, tmp_path, monkeypatch):
    regenerate, corpus, reads = script("regenerate"), Corpus(tmp_path / "corpus"), []
    for entry in map(Corpus(SHIPPED).get, (UNDILATED_SAME, MAX_POOL)):
        shutil.copytree(entry.folder, corpus.folder / entry.folder.name)
    ids = {entry.finding.id for entry in corpus.entries()}
    folders = Corpus.folders

    def counted(self):
        if self.folder == corpus.folder:
            reads[-1] += 1
        return folders(self)

    monkeypatch.setattr(Corpus, "folders", counted)
    monkeypatch.setattr(regenerate, "CORPUS", corpus)
    monkeypatch.setattr(regenerate, "summarize", lambda: None)
    for targets in (["onnxruntime"], ["onnxruntime", "onnxruntime-opt", "onnx-reference"]):
        reads.append(0)
        monkeypatch.setattr(regenerate, "saved_runs", targets.copy)
        regenerate.refile()
    assert reads[0] == reads[1]
    assert SAME_IN_OPT in ids and {entry.finding.id for entry in corpus.entries()} == ids


@pytest.mark.parametrize(("kind", "id"), [(Kind.WRONG_VALUE, MAX_POOL), (Kind.ERROR, "00000001")])
def test_a_new_cause_takes_the_id_of_an_old_entry_of_its_kind_that_has_joined_it(script, tmp_path, kind, id):
    refiling, made, old = script("refiling"), Corpus(tmp_path / "made"), as_own(MAX_POOL)
    refiling.copy_entry(old, replace(old.finding, id="00000001", kind=kind, former_ids=[MAX_POOL]), made)
    refiling.restore_ids(made, [old])
    (entry,) = made.entries()
    assert (entry.finding.id, entry.finding.former_ids) == (id, sorted({MAX_POOL, "00000001"} - {id}))


def test_of_several_remainders_one_gets_the_old_id(script, tmp_path):
    refiling, made, old = script("refiling"), Corpus(tmp_path / "made"), as_own(MAX_POOL)
    refiling.copy_entry(old, old.finding, made)
    for id in ("00000001", "00000002"):
        refiling.copy_entry(old, replace(old.finding, id=id, follows=MAX_POOL), made)
    refiling.absorb_remainders(made)
    assert sorted(entry.finding.former_ids for entry in made.entries()) == [[], [MAX_POOL]]


def test_a_remainder_of_the_old_kind_gets_the_old_id(script, tmp_path):
    refiling, made, old = script("refiling"), Corpus(tmp_path / "made"), as_own(MAX_POOL)
    refiling.copy_entry(old, replace(old.finding, kind=Kind.ERROR), made)
    for id, kind in (("00000001", Kind.WRONG_VALUE), ("00000002", Kind.ERROR)):
        refiling.copy_entry(old, replace(old.finding, id=id, kind=kind, follows=MAX_POOL), made)
    refiling.absorb_remainders(made)
    assert made.get("00000002").finding.former_ids == [MAX_POOL]


def test_a_case_of_another_entry_is_explained_after_that(script, started, with_body, monkeypatch):
    reexplain, special, general = script("reexplain"), as_own(MAX_POOL), as_own(RESIZE)
    general.finding.severity = Severity.LOW
    monkeypatch.setattr(
        reexplain, "recognize", lambda prober, case: general.finding if prober.known[0].id == RESIZE else case
    )
    assert reexplain._in_order(started(str(with_body(WRONG))), [special, general]) == [general, special]
    special.finding.misreading = "ignored-ceil-mode"
    monkeypatch.setattr(reexplain, "recognize", lambda prober, case: next(iter(prober.known), case))
    assert reexplain._in_order(started(str(with_body(WRONG))), [general, special]) == [special, general]


def test_an_entry_that_comes_and_goes_is_filed_under_the_steady_one_that_it_repeats(script):
    filing, steady, lucky = script("reexplain").filing, as_own(UNDILATED_SAME), as_own(UNDILATED_SAME)
    assert not filing.is_lucky_case_of(steady.finding, lucky)
    lucky.finding.unsteady = Unsteady(failed=2, calls=10)
    assert filing.is_lucky_case_of(steady.finding, lucky)


def test_each_id_of_the_shipped_corpus_leads_to_one_entry():
    findings = [entry.finding for entry in Corpus(SHIPPED).entries()]
    ids = Counter(id for finding in findings for id in (finding.id, *finding.former_ids))
    assert [id for id, count in ids.items() if count > 1] == []
