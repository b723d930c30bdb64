"""The pytest plug-in's entry point and options.

pytest loads this at every start, so the tests themselves, in `pytest_corpus`, are imported only on demand.
"""

from __future__ import annotations

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    """Adds `--padfuzz-target` and `--padfuzz-corpus`."""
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
    """Adds the corpus to the tests, if a target was named."""
    targets = config.getoption("padfuzz_target")
    if targets:
        from padfuzz.pytest_corpus import CorpusTests

        config.pluginmanager.register(CorpusTests(targets, config.getoption("padfuzz_corpus")))
