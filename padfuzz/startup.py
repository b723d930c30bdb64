"""The start of the `padfuzz` program, and of `python -m padfuzz`. The commands are in `cli`.

This module must import nothing heavy, since a campaign's Python is started a second time from here.
"""

import gc
import os
import sys

_CAMPAIGNS = ("run", "compare", "sweep", "replay")
"""The commands that start many workers, and whose own arrays are too small to gain from threads."""


def _can_use_templates() -> bool:
    """Whether this is a campaign on Linux, in a Python that was started with no options of its own."""
    is_plain = sys.orig_argv[1:3] == ["-m", "padfuzz"] or sys.orig_argv[1:] == sys.argv
    is_campaign = len(sys.argv) > 1 and sys.argv[1] in _CAMPAIGNS and {"-h", "--help"}.isdisjoint(sys.argv)
    return sys.platform == "linux" and is_plain and is_campaign


def main() -> None:
    """Runs the command line. For a campaign, it first makes the processes of which workers are copies."""
    if _can_use_templates():
        if "PYTHONHASHSEED" not in os.environ:
            # A worker's hashes must be the same in every run, and Python reads their seed only as it starts.
            os.execve(
                sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONHASHSEED": "0"}
            )
        from padfuzz.isolation.templates import WORKER_ENVIRONMENT, make_templates

        os.environ.update(WORKER_ENVIRONMENT)
        gc.disable()  # Imports make no garbage.
        make_templates()
        gc.enable()
    from padfuzz import cli

    cli.main(prog_name="padfuzz")
