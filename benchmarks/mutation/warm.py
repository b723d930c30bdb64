"""An optimizer in a padfuzz worker, whose rule files can be exchanged without a cold start."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from mutation.subjects import Subject
from padfuzz.environments.spec import parse
from padfuzz.judge.target import Target
from padfuzz.judge.witnesses import Witnesses


class WarmCopy:
    """A copy of an optimizer in `folder`, and the `target` that runs it: see `hosted.py`."""

    def __init__(self, subject: Subject, folder: Path, runtimes: Witnesses | None) -> None:
        self.subject = subject
        self.folder = folder
        subject.copy_to(folder, {})
        file = shutil.copy(Path(__file__).with_name("hosted.py"), folder / f"{subject.name}_copy.py")
        self.target = Target(parse(str(file))._replace(python=subject.python), witnesses=runtimes)
        self.target.launch()

    def edit(self, edited: Mapping[str, str]) -> None:
        """Makes the target the original optimizer but for these files, which are given as text by path."""
        # Any answer shows that the worker has finished importing, and writes no more bytecode in the copy.
        self.target.ask("paths", b"", {})
        self.subject.copy_to(self.folder, edited)
        self.target.worker.renew()


@contextmanager
def warm_copy(subject: Subject, runtimes: Witnesses | None = None) -> Iterator[WarmCopy]:
    """Starts a copy of an optimizer, and removes it afterwards."""
    with tempfile.TemporaryDirectory(prefix="padfuzz-mutant-") as folder:
        copy = WarmCopy(subject, Path(folder), runtimes)
        with closing(copy.target):
            yield copy
