"""The causes in the shipped corpus, and those that git still has under their former ids."""

from __future__ import annotations

import io
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from labelled.explaining import save
from padfuzz.errors import InputError
from padfuzz.store.corpus import SHIPPED, Corpus
from padfuzz.store.entry import Entry


def _git(*arguments: str) -> bytes:
    done = subprocess.run(["git", *arguments], cwd=SHIPPED.parent, capture_output=True)
    if done.returncode:
        raise SystemExit(f"The source 'history' needs a git clone. git says: {done.stderr.decode().strip()}")
    return done.stdout


def _removed_entries(ids: set[str]) -> Iterator[Entry]:
    """The entries with these ids, as they were just before a commit removed them."""
    log = _git("log", "--no-renames", "--diff-filter=D", "--name-only", "--format=%H", "--", "corpus")
    commit, wanted = "", set(ids)
    for line in log.decode().split():
        if "/" not in line:
            commit = line
            continue
        path = Path(line)
        id = path.parent.name.rpartition("-")[2]
        if path.name != "finding.json" or id not in wanted:
            continue
        wanted.remove(id)
        archive = io.BytesIO(_git("archive", f"{commit}^:{path.parent}"))
        with tempfile.TemporaryDirectory() as scratch, tarfile.open(fileobj=archive) as tar:
            tar.extractall(scratch, filter="data")
            try:
                yield Entry(Path(scratch), Entry(Path(scratch)).files())
            except InputError as error:
                print(f"Left out {id}: {error}")


def collect(folder: Path) -> None:
    """Saves each shipped entry and each of its former selves, labelled with the id that they now share."""
    entries = Corpus(SHIPPED).entries()
    heirs = {id: entry.finding for entry in entries for id in (entry.finding.id, *entry.finding.former_ids)}
    former = heirs.keys() - {entry.finding.id for entry in entries}
    for entry in [*entries, *_removed_entries(former)]:
        finding = entry.finding
        if finding.learnt and finding.explains_others:
            heir = heirs[finding.id]
            versions = {"fails_on": heir.fails_on, "passes_on": heir.passes_on}
            save(folder / f"history-{finding.id}", entry, source="history", faults=[heir.id], **versions)
