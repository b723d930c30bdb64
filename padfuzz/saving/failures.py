"""Which failures of `check` are saved, when, and under which target.

Hypothesis meets one bug in hundreds of forms while it shrinks, and reports one of them. To explain each would
give a bug whose trigger padfuzz cannot put into words an entry for every form. So a failure waits until its
test reports one. That one is saved, and then those of the others that do not resemble what has been saved.
No bug is hidden by that: once the reported one is fixed, the test fails by the next.
"""

from __future__ import annotations

import atexit
import shlex
import sys
import threading
from collections.abc import Collection, Hashable
from functools import cache
from pathlib import Path

from padfuzz.environments.spec import Spec
from padfuzz.errors import PadfuzzError, TargetUnavailable
from padfuzz.judge.function import FunctionTarget
from padfuzz.judge.kept import shared_witnesses, started_target
from padfuzz.judge.target import Target
from padfuzz.saving.filer import FailureFiler, outline_of
from padfuzz.saving.ledger import LEDGERS, SavedEntry
from padfuzz.saving.target_file import target_file_of
from padfuzz.triage.probe import Mismatch, same_failure

_SAVING = threading.Lock()  # It is held while a failure is saved.
_UNLOADABLE: set[Path] = set()  # The files of functions that did not start as targets.
_WAITING: dict[tuple[Path, Spec], dict[Hashable, tuple[Target, Mismatch]]] = {}
"""For each corpus and target, the failures that Hypothesis has not reported: the latest of each outline."""


def save_failure(target: Target, mismatch: Mismatch, corpus: Path) -> str:
    """Saves a failure, now or later, and returns what its message is to say of that.

    Nothing but an interrupt is raised.
    """
    if _SAVING.locked():  # The function that is being explained has itself called `check`.
        return ""
    if _is_hypothesis_searching():
        _WAITING.setdefault((corpus, target.spec), {})[outline_of(mismatch)] = (target, mismatch)
        LEDGERS[-1].save_waiting = save_waiting
        _save_waiting_at_exit()
        return f"If Hypothesis reports this example, it is saved in {corpus}."
    entry = _saved(target, mismatch, corpus)
    if isinstance(entry, str):
        return entry
    _save_others(corpus, target.spec, {entry.id})
    command = shlex.join(["padfuzz", "show", entry.id, "--corpus", str(corpus)])
    return f"Finding {entry.id} ({entry.status}) of {entry.target}: {entry.title}\nTo see it: {command}"


def save_waiting() -> None:
    """Saves the failures that are still waiting, as when their test has caught them."""
    for corpus, spec in list(_WAITING):
        _save_others(corpus, spec, set())


@cache
def _save_waiting_at_exit() -> None:
    atexit.register(save_waiting)


def _is_hypothesis_searching() -> bool:
    """Whether Hypothesis is generating or shrinking, and so will run the test again to report a failure."""
    hypothesis = sys.modules.get("hypothesis")
    if hypothesis is None or not hypothesis.currently_in_test_context():
        return False
    # This attribute is not documented. Without it, each failure is saved at once.
    return not getattr(hypothesis.control.current_build_context(), "is_final", True)


def _save_others(corpus: Path, spec: Spec, ids: set[str]) -> None:
    """Saves a target's waiting failures, the smallest first, unless they resemble one of these entries."""
    waiting = _WAITING.pop((corpus, spec), {}).values()
    for target, mismatch in sorted(waiting, key=lambda failure: len(failure[1].trial.case.nodes)):
        entry = _saved(target, mismatch, corpus, ids)
        if isinstance(entry, SavedEntry):
            ids.add(entry.id)


def _saved(target: Target, mismatch: Mismatch, corpus: Path, ids: Collection[str] = ()) -> SavedEntry | str:
    """The entry of a failure, or else why it has none. `ids` are as for `FailureFiler.file`."""
    ledger = LEDGERS[-1]
    try:
        with _SAVING:
            filed, mismatch = _as_filed(target, mismatch)
            filer = _filer(corpus, filed.spec, filed.version)
            entry = filer.file(filed, mismatch, ids)
            for other in filer.new_and_regressed():
                ledger.note(other)
            return ledger.note(entry)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # On triage's cases, a function may call `sys.exit` or `pytest.skip`.
        why = str(error) if isinstance(error, PadfuzzError) else f"Saving it raised {error!r}."
        ledger.problems.add(why)
        return f"The failure was not saved. {why}"


@cache
def _filer(corpus: Path, spec: Spec, version: str) -> FailureFiler:
    """The filer for a corpus and a version of a target. The other arguments are only its key."""
    return FailureFiler(corpus)


def _as_filed(target: Target, mismatch: Mismatch) -> tuple[Target, Mismatch]:
    """The target under which a failure is filed, with its own verdict.

    A function is filed as its file if that, loaded as `--target` loads it, fails in the same way.
    """
    if not isinstance(target, FunctionTarget):
        return target, mismatch
    function = target.caller.function
    trial, verdict = mismatch
    if (path := target_file_of(function)) and path not in _UNLOADABLE:
        try:
            loaded = started_target(path)
        except TargetUnavailable:
            _UNLOADABLE.add(path)
        else:
            its_verdict = loaded.judge(trial)
            if same_failure(its_verdict, verdict):
                return loaded, Mismatch(trial, its_verdict)
    named = FunctionTarget.for_corpus(function, shared_witnesses())
    again = named.judge(trial)  # This verdict has the line of an error.
    return named, Mismatch(trial, again if again.failed else verdict)
