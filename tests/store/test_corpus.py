"""Reading and writing entries, damaged ones and the shipped ones included."""

import errno
import json
import shutil

import msgspec
import pytest

from padfuzz.errors import InputError, PadfuzzError
from padfuzz.judge.compare import all_match
from padfuzz.judge.validity import checker_error
from padfuzz.store.corpus import SHIPPED, Corpus
from padfuzz.store.entry import Entry
from padfuzz.store.files import write_folder
from padfuzz.store.layout import case_files
from padfuzz.targets.registry import DEFAULT
from padfuzz.triage.evidence import StoredCase

SAMPLE = next(SHIPPED.glob("onnxoptimizer-pad-maxpool-wrong-value-*"), None)


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus").mkdir()
    write_folder(tmp_path / "corpus" / SAMPLE.name, Entry(SAMPLE).files())
    return Corpus(tmp_path / "corpus")


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.pinned
@pytest.mark.parametrize("folder", Corpus(SHIPPED).folders(), ids=lambda folder: folder.name)
def test_a_shipped_entry_is_valid_and_holds_the_right_answer(folder):
    entry = Entry(folder)
    assert bool(checker_error(entry.trial.model, full=True)) == entry.trial.must_refuse
    assert all_match(entry.trial.truth.answers[0].outputs, entry.expected)
    assert entry.finding.fails_on and not entry.finding.provisional


@pytest.mark.campaign
@pytest.mark.pinned
def test_the_shipped_corpus_replays_as_recorded(command, tmp_path):
    entries = [entry for entry in Corpus(SHIPPED).entries() if entry.finding.target in DEFAULT]
    for entry in entries:
        folder = tmp_path / "corpus" / entry.folder.relative_to(SHIPPED)
        shutil.copytree(entry.folder, folder, ignore=shutil.ignore_patterns("shared"))
    before, result = snapshot(tmp_path), command("replay --json")
    replayed = [line["id"] for finding in result.findings for line in (finding, *finding["shared_by"])]
    assert result.status == 0 and len(replayed) == len(entries) > 20
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("finding.json", lambda data: data[:40]),
        ("finding.json", lambda data: b"[]"),
        ("finding.json", lambda data: data.replace(b'"format": 2', b'"format": 3')),
        ("finding.json", lambda data: data.replace(b"pad_mode", b"pad_mood")),
        ("model.onnx", lambda data: b""),
        ("model.onnx", lambda data: data[:30]),
        ("test_data_set_0/input_0.pb", lambda data: data[:-1]),
        ("test_data_set_0/output_0.pb", None),
    ],
)
def test_a_damaged_entry_is_named(corpus, name, damage):
    path = corpus.folders()[0] / name
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(InputError, match=f"{SAMPLE.name} is damaged: {name}"):
        corpus.entries()


def with_a_way(corpus):
    """The path and the JSON of the corpus's entry, which is given a further way that repeats it."""
    (entry,) = corpus.entries()
    example = msgspec.to_builtins(StoredCase.of(entry.model, entry.inputs))
    way = json.loads(json.dumps(entry.document | {"example": example, "ways": []}))
    path, document = entry.folder / "finding.json", entry.document | {"ways": [way]}
    path.write_text(json.dumps(document))
    assert len(corpus.entries()[0].finding.ways) == 1
    return path, document


@pytest.mark.parametrize("of_the_way", [False, True])
@pytest.mark.parametrize(
    "damage",
    [
        {"misreading": "no-such-misreading"},
        {"limits": {"no_such_feature": ["1"]}},
        {"trigger": {"steps": [{"ops": ["NoSuchOp"]}]}},
        {"trigger": {"steps": [{"ops": ["Pad"]}], "main": 1}},
        {"trigger": {"steps": [{"ops": ["Pad"], "features": {"pad_mode": {"fails": []}}}]}},
        {
            "trigger": {
                "steps": [{"ops": ["Pad"], "features": {"pad_mode": {"fails": ["edge"], "needed": True}}}]
            }
        },
    ],
)
def test_a_finding_and_its_ways_are_checked_by_one_rule(corpus, damage, of_the_way):
    path, document = with_a_way(corpus)
    damaged = document["ways"][0] if of_the_way else document
    damaged.update(damage)
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"is damaged: finding\.json"):
        corpus.entries()


@pytest.mark.parametrize("damage", [{"model": ""}, {"model": "/w=="}, {"inputs": [""]}])
def test_a_way_with_a_damaged_example_is_named(corpus, damage):
    path, document = with_a_way(corpus)
    document["ways"][0]["example"].update(damage)
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"is damaged: finding\.json"):
        corpus.entries()


def test_an_entry_that_a_user_edited_keeps_what_they_added(corpus):
    path = corpus.folders()[0] / "finding.json"
    text = json.dumps(json.loads(path.read_bytes()) | {"owner": "Zoë"}, indent=1, ensure_ascii=False)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    corpus.update(corpus.entries()[0], lambda finding: setattr(finding, "note", "seen again"))
    assert (corpus.entries()[0].document["owner"], corpus.entries()[0].finding.note) == ("Zoë", "seen again")


def test_note_prints_the_entry_as_it_has_become(command, corpus):
    assert command(f"note {SAMPLE.name} --note mine --json").json["note"] == "mine"


def test_a_full_disk_damages_nothing(corpus, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (entry,), before = corpus.entries(), snapshot(corpus.folder)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(PadfuzzError, match="No space left"):
        corpus.update(entry, lambda finding: setattr(finding, "note", "x"))
    entry.finding.id = "00000000"
    with pytest.raises(PadfuzzError, match="No space left"):
        corpus.add(entry.finding, case_files(entry.trial))
    assert snapshot(corpus.folder) == before and len(list(corpus.folder.iterdir())) == 1


@pytest.mark.campaign
@pytest.mark.pinned
@pytest.mark.parametrize("target", DEFAULT)
def test_the_whole_shipped_corpus_replays_on_a_named_target(command, target):
    result = command(f"replay --target {target} --json")
    rows = result.json["targets"]  # Entries that need optional passes have rows of their own.
    assert result.status in (0, 1) and not any(row["faults"] or row["unexplained"] for row in rows)
    assert sum(row["cases"] for row in rows) == len(Corpus(SHIPPED).folders()) and rows[0]["passed"] > 50
