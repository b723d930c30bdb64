"""What was made with the release of format 1. `corpus/` here is part of the corpus that it shipped."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from padfuzz.campaign.watchers.coverage import FORMAT_1_COLUMNS as COLUMNS
from padfuzz.interpreter.trial import from_plan
from padfuzz.plans.features import FEATURES
from padfuzz.store.corpus import Corpus
from padfuzz.triage.ids import NAMES, flattened, id_of
from padfuzz.triage.location import locations

HERE = Path(__file__).parent


@pytest.fixture
def corpus(tmp_path):
    """With a note, and with keys of the user's own."""
    shutil.copytree(HERE / "corpus", tmp_path / "corpus")
    for path in tmp_path.glob("corpus/*/finding.json"):
        document = json.loads(path.read_bytes()) | {"note": "mine", "ticket": "X-1"}
        document["trigger"]["checked_by"] = "a colleague"
        path.write_text(json.dumps(document))
    return Corpus(tmp_path / "corpus")


def unordered(trigger):
    return trigger | {key: sorted(trigger[key]) for key in ("needs", "conditions")}


@pytest.mark.parametrize("folder", Corpus(HERE / "corpus").folders(), ids=lambda folder: folder.name)
def test_an_entry_opens_whole_and_is_rewritten_without_loss(corpus, folder):
    path = corpus.folder / folder.name / "finding.json"
    old = json.loads(path.read_bytes())
    entry = corpus.update(corpus.get(old["id"]), lambda finding: None)
    assert json.loads(path.read_bytes()) == old and old["format"] == 1
    corpus.update(entry, lambda finding: setattr(finding, "link", "https://example.org"))
    new, finding = json.loads(path.read_bytes()), corpus.get(old["id"]).finding
    assert new == old | {"format": 2, "link": "https://example.org", "trigger": new["trigger"]}
    assert new["trigger"]["checked_by"] == old["trigger"].pop("checked_by")
    assert unordered(msgspec.to_builtins(flattened(finding.trigger))) == unordered(old["trigger"])
    assert id_of(finding) == old["id"] and any(locations(from_plan(entry.trial.lifted()), finding.trigger))


def test_every_name_of_format_1_is_still_in_the_vocabulary():
    assert set(NAMES) <= {text for feature in FEATURES.values() for text in (feature.id, *feature.values)}
    assert set(COLUMNS[1:]) <= {column for feature in FEATURES.values() for column in feature.counted}


@pytest.mark.pinned
def test_a_released_script_works_unchanged(corpus, tmp_path):
    done = subprocess.run(
        [sys.executable, HERE / "released_script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "done\n", done.stderr


def test_a_released_report_merges(command, tmp_path):
    shutil.copytree(HERE / "corpus", tmp_path / "shard/corpus")
    shutil.copy(HERE / "report.json", tmp_path / "shard")
    old, merged = json.loads((HERE / "report.json").read_bytes()), command("merge shard --json").json
    assert [f["id"] for f in merged["findings"]] == [f["id"] for f in old["findings"]] != []
    assert merged["targets"][0]["coverage"] == old["targets"][0]["coverage"]
