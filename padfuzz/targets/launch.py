"""Starts a worker in any Python: `python -c <this file> TARGETS_FOLDER MODULE [ARGUMENT...]`.

The folder becomes a package of its own instead of joining `sys.path`, where its file names would
shadow the very packages that they drive.
"""

import importlib
import sys
import types

if __name__ == "__main__":
    # `python -c` puts the current folder on the path as "", and a file there could shadow the target.
    sys.path[:] = [entry for entry in sys.path if entry]
    package = types.ModuleType("padfuzz_targets")
    package.__path__ = [sys.argv[1]]
    sys.modules[package.__name__] = package
    importlib.import_module("padfuzz_targets.worker").main(*sys.argv[2:])
