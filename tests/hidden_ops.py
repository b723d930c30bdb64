"""Hides ops from the interpreter, so that a test can use a simple op as one that padfuzz lacks.

Tests ask for it by the marker `lacking`. As a script, it runs the padfuzz command without some ops:

    python tests/hidden_ops.py Softsign,Erf run --target target.py
"""

import importlib
import pkgutil
import runpy
import sys
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest.mock import patch

import padfuzz
from padfuzz.ops import DRAWN, OPS, ops_with
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.foreign import traits as foreign
from padfuzz.store.corpus import SHIPPED, Corpus


@cache
def _fill_tables():
    """Builds the tables that are derived from the ops, which would otherwise lack a hidden op for good."""
    for module in pkgutil.walk_packages(padfuzz.__path__, "padfuzz."):
        if not module.name.startswith(("padfuzz.targets.", "padfuzz.__main__", "padfuzz.pytest_plugin")):
            importlib.import_module(module.name)
    for trait in Trait:
        ops_with(trait)


def _folders_without(names):
    """A `Corpus.folders` without the shipped entries that name these ops, and so could not be read."""
    folders = Corpus.folders

    def names_one(folder):
        text = (folder / "finding.json").read_text("utf-8")
        return any(f'"{name}"' in text for name in names)

    return lambda corpus: [f for f in folders(corpus) if not (corpus.folder == SHIPPED and names_one(f))]


@contextmanager
def hidden(names):
    """Makes these ops foreign: they keep their traits, operand roles and ranges, and lose their meaning.

    Job processes are forked, and so lack them too. A pattern cannot be drawn without its ops, so a test that
    draws cases may hide only ops that are never drawn.
    """
    _fill_tables()
    with ExitStack() as stack:
        stack.enter_context(patch.object(Corpus, "folders", _folders_without(names)))
        for table in (OPS, DRAWN, foreign.OPERAND_ROLES, foreign.OUTPUT_RANGES):
            stack.enter_context(patch.dict(table))
        for name in OPS.keys() & names:
            op = OPS.pop(name)
            DRAWN.pop(name, None)
            foreign.OPERAND_ROLES[name] = op.operand_roles
            if op.value_range:
                foreign.OUTPUT_RANGES[name] = op.value_range
        yield


if __name__ == "__main__":
    with hidden(sys.argv.pop(1).split(",")):
        runpy.run_module("padfuzz", run_name="__main__")
