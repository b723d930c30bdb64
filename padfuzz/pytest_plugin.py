"""The options of the plug-in. pytest loads this at every start, so the rest is imported only on demand."""

from __future__ import annotations

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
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


def pytest_configure(config: pytest.Config) -> None:
    targets, corpus = config.getoption("padfuzz_target"), config.getoption("padfuzz_corpus")
    if targets:
        from padfuzz.pytest_corpus import CorpusTests

        config.pluginmanager.register(CorpusTests(targets, corpus))
