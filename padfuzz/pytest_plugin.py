"""The pytest plug-in's entry point, its options, and its summary of the failures that were saved.

pytest loads this at every start, so the tests themselves, in `pytest_corpus`, are imported only on demand.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import pytest

from padfuzz.saving.ledger import LEDGERS, Ledger, SavedEntry


def pytest_addoption(parser: pytest.Parser) -> None:
    """Adds `--padfuzz-target`, `--padfuzz-corpus` and `--padfuzz-save`."""
    group = parser.getgroup("padfuzz")
    group.addoption(
        "--padfuzz-target",
        action="append",
        default=[],
        metavar="T",
        help="Run padfuzz's corpus on this target, as one test per entry. May be repeated.",
    )
    group.addoption(
        "--padfuzz-corpus",
        type=Path,
        metavar="DIR",
        help="The corpus to run. Default: ./corpus, or else the one that ships with padfuzz.",
    )
    group.addoption(
        "--padfuzz-save",
        metavar="DIR",
        help="Minimize and explain each failure of padfuzz.check, and save it in this corpus.",
    )


class SavedFailures:
    """The pytest hooks that collect what `check` has saved, from pytest-xdist's workers too, and list it."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._ledger = Ledger()
        if folder := config.getoption("padfuzz_save"):
            # It is made absolute now, since a test may change the current folder.
            self._ledger.corpus = str(config.invocation_params.dir / os.path.expanduser(folder))
        LEDGERS.append(self._ledger)

    def pytest_unconfigure(self) -> None:
        """Ends the session's ledger."""
        LEDGERS.pop()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        """Saves the failures that a test has met and not reported, while its fixtures are still in place."""
        if self._ledger.save_waiting:
            self._ledger.save_waiting()

    def pytest_sessionfinish(self) -> None:
        """In a worker of pytest-xdist, hands the ledger to the main process."""
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output["padfuzz_entries"] = [tuple(entry) for entry in self._ledger.entries.values()]
            output["padfuzz_problems"] = sorted(self._ledger.problems)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Takes in the ledger of a worker of pytest-xdist. One that has crashed sends none."""
        output = getattr(node, "workeroutput", {})
        for fields in output.get("padfuzz_entries", ()):
            self._ledger.note(SavedEntry(*fields))
        self._ledger.problems.update(output.get("padfuzz_problems", ()))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Lists the entries of this session's failures, and why any has none."""
        lines = []
        for folder, entry in sorted(self._ledger.entries.items()):
            if os.path.isdir(folder):  # A later failure may have shown that two entries were one.
                lines += [f"{entry.id} {entry.status} {entry.target}: {entry.title}", f"    {folder}"]
        lines += [f"A failure was not saved. {why}" for why in sorted(self._ledger.problems)]
        if lines:
            terminalreporter.section("padfuzz findings")
            for line in lines:
                terminalreporter.line(line)


def pytest_configure(config: pytest.Config) -> None:
    """Starts to collect the saved failures, and adds the corpus to the tests if a target was named."""
    config.pluginmanager.register(SavedFailures(config))
    targets = config.getoption("padfuzz_target")
    if targets:
        from padfuzz.pytest_corpus import CorpusTests

        config.pluginmanager.register(CorpusTests(targets, config.getoption("padfuzz_corpus")))
