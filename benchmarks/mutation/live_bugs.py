"""The corpus of an unmutated optimizer's own bugs, beside which a mutant has to give a new finding."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from mutation.subjects import Subject
from padfuzz.environments.spec import Spec


def plain_run(spec: Spec, folder: Path, seed: int, cases: int) -> dict[str, Any]:
    """Runs `padfuzz run` in a folder, on the corpus there, and returns its report."""
    command = [sys.executable, "-m", "padfuzz", "run", "--target", spec.text, "--jobs", "1", "--json"]
    command += ["--cases", str(cases), "--seed", str(seed), "--corpus", "corpus"]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if not finished.stdout:
        raise RuntimeError(f"padfuzz run gave status {finished.returncode}:\n{finished.stderr}")
    return json.loads(finished.stdout)


def make_corpus(subject: Subject, corpus: Path, seed: int, cases: int) -> None:
    """Saves what a run finds in the unmutated optimizer, unless this corpus exists already."""
    if corpus.exists():
        return
    with tempfile.TemporaryDirectory(dir=corpus.parent) as scratch:
        folder = Path(scratch)
        subject.copy_to(folder, {})
        (folder / "work" / "corpus").mkdir(parents=True)
        plain_run(subject.spec_of_copy(folder), folder / "work", seed, cases)
        shutil.move(folder / "work" / "corpus", corpus)
