"""The targets and witnesses of `padfuzz.check`, which are kept from call to call."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from padfuzz.environments.spec import Spec, parse
from padfuzz.judge.function import FunctionTarget
from padfuzz.judge.target import Target
from padfuzz.judge.witnesses import Witnesses


@cache
def _started(spec: Spec, contents: bytes) -> Target:
    """Starts a target, and keeps it until the process exits.

    `contents` are those of a user's target file. They are only a key, so that an edited file is started anew.
    """
    target = Target(spec, witnesses=shared_witnesses())
    atexit.register(target.close)
    return target.start()


@cache
def shared_witnesses() -> Witnesses:
    """Returns the two reference runtimes, which all calls of `check` share."""
    witnesses = Witnesses()
    atexit.register(witnesses.close)
    return witnesses


def started_target(target: str | os.PathLike[str] | Callable[..., Any]) -> Target:
    """Returns the started target that an argument of `check` stands for."""
    if not isinstance(target, str | os.PathLike):
        return FunctionTarget(target, shared_witnesses()).start()
    spec = parse(os.fspath(target))
    contents = b""
    if spec.module == "user_file":
        contents = Path(spec.arguments[0]).read_bytes()
    return _started(spec, contents)
