"""What a user has added to an entry outlives the entry."""

import json

import pytest
from msgspec.structs import replace

from padfuzz.store.belongings import user_files
from padfuzz.store.corpus import SHIPPED, Corpus
from padfuzz.store.entry import Entry
from padfuzz.store.layout import case_files


@pytest.fixture
def corpus(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    corpus.prepare()
    return corpus


def saved(corpus, id, files=(), **keys):
    sample = Entry(next(SHIPPED.glob("onnxoptimizer-pad-maxpool-wrong-value-*")))
    entry = corpus.add(replace(sample.finding, id=id, link="", note=""), case_files(sample.trial))
    (entry.folder / "finding.json").write_text(json.dumps(entry.document | keys))
    for name, text in dict(files).items():
        (entry.folder / name).parent.mkdir(exist_ok=True)
        (entry.folder / name).write_text(text)
    return entry


def texts(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.txt")}


def test_files_keys_and_shared_entries_move_to_the_heir_and_a_clash_loses_neither(corpus):
    files = {"a.txt": "old", "same.txt": "both", "logs/1.txt": "log", "test_data_set_0/why.txt": "why"}
    old = saved(corpus, "00000001", files, ticket=1, owner="ann", note="first", link="https://a.example")
    files = {"a.txt": "heir", "same.txt": "both", "logs": "a file"}
    heir = saved(corpus, "00000002", files, ticket=2, note="second", link="https://b.example")
    corpus.file_under(old, saved(corpus, "00000003", {"inner.txt": "inner"}))
    (old.folder / "patch").symlink_to("../../fix.patch")
    corpus.hand_over(old, heir)
    heir = corpus.replace(old, heir)  # Handing over a second time adds nothing.
    (inner,) = heir.shared()
    assert not old.folder.exists() and inner.finding.id == "00000003"
    assert texts(heir.folder) == {
        "a.txt": "heir",
        "a.00000001.txt": "old",
        "same.txt": "both",
        "logs.00000001/1.txt": "log",
        "test_data_set_0/why.txt": "why",
        f"shared/{inner.folder.name}/inner.txt": "inner",
    }
    assert str((heir.folder / "patch").readlink()) == "../../fix.patch"
    assert [heir.document[key] for key in ("ticket", "ticket.00000001", "owner")] == [2, 1, "ann"]
    assert (heir.finding.link, heir.finding.note) == ("https://b.example", "second\nfirst\nhttps://a.example")


def test_an_entry_without_an_heir_is_kept_only_if_a_user_has_added_to_it(corpus):
    plain, annotated = saved(corpus, "00000001"), saved(corpus, "00000002", {"mine.txt": "mine"})
    corpus.file_under(plain, saved(corpus, "00000003"))
    for entry in (plain, annotated):
        corpus.withdraw(entry, "it did not repeat")
    assert [entry.finding.id for entry in corpus.entries()] == ["00000003"]
    (folder,) = corpus.withdrawn()
    assert texts(folder) == {"mine.txt": "mine"} and Entry(folder).finding.withdrawn == "it did not repeat"


def test_measured_tolerances_are_padfuzzs_own_files_and_stay_behind(corpus):
    heir = saved(corpus, "00000002")
    files = case_files(heir.trial, heir.truth.answers[0].outputs)
    old = corpus.add(replace(heir.finding, id="00000001", measured=True), files)
    assert (old.folder / "tolerance_0.pb").exists() and user_files(old) == []
    (old.folder / "tolerance_notes.pb").write_text("mine")
    heir = corpus.replace(old, heir)
    assert [path.name for path in heir.folder.glob("tolerance*")] == ["tolerance_notes.pb"]


def test_an_entry_stays_if_its_heir_is_gone(corpus):
    old, heir = saved(corpus, "00000001", {"mine.txt": "mine"}), saved(corpus, "00000002")
    corpus.remove(heir)
    corpus.replace(old, heir)
    assert texts(old.folder) == {"mine.txt": "mine"}
