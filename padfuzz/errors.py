"""The exceptions that padfuzz raises. What a target gets wrong is a verdict, and never an exception."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class PadfuzzError(Exception):
    """The base class of padfuzz's errors: it could not do its job. The message is for the user."""

    exit_status = 3


class InputError(PadfuzzError):
    """An error in what the user gave: an option, a setting or a file."""

    exit_status = 2


class InputsNeeded(InputError):
    """A model's inputs cannot be made up. The advice is for `repro`, and other callers give their own."""

    def __init__(self, problem: str, advice: str) -> None:
        super().__init__(problem, advice)
        self.problem = problem
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}"


class TargetUnavailable(PadfuzzError):
    """A target is missing, cannot be installed, or fails its known-good case."""


def unknown(what: str, value: str, choices: Iterable[str]) -> InputError:
    """Returns the error for a misspelt name, with the nearest spelling and the choices."""
    names = list(choices)
    in_another_case = [name for name in names if name.lower() == value.lower()]
    near = in_another_case or difflib.get_close_matches(value, names, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    return InputError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(names)}.")
