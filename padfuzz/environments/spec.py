"""Parsing the value of `--target`, and finding the Python that hosts that target."""

from __future__ import annotations

import importlib.metadata
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from padfuzz.environments import installer
from padfuzz.errors import InputError, unknown
from padfuzz.targets import registry
from padfuzz.targets.base import Info

# NAME, then optionally :PASSES, then optionally ==RELEASE or @PYTHON.
_BUILT_IN = re.compile(r"(?P<name>[^:=@]*)(:(?P<passes>[^=@]*))?(==(?P<release>.*)|@(?P<python>.*))?", re.S)


class Spec(NamedTuple):
    """A parsed `--target`: which adapter to use, with which passes, from which release or build."""

    text: str
    """The value as the user typed it."""
    name: str
    """What findings are filed under: the same for every release and build of a target."""
    module: str
    """The file in `padfuzz/targets` that has the adapter."""
    arguments: tuple[str, ...] = ()
    """The arguments of the adapter's constructor: a user's file, a command or an execution provider."""
    passes: tuple[str, ...] | None = None
    """The only passes to run. If each starts with a minus sign, the default passes to leave out."""
    release: str | None = None
    """The version after `==`."""
    python: str | None = None
    """The interpreter after `@`, as an absolute path."""
    may_lack_passes: bool = False
    """`passes` are an entry's and not the user's, so it is no error if this release lacks one."""

    @property
    def info(self) -> Info:
        """What padfuzz knows of this target without starting it."""
        return registry.info_of(self.module)

    @property
    def left_out(self) -> tuple[str, ...]:
        """The default passes that were turned off with a minus sign."""
        return tuple(name.removeprefix("-") for name in self.passes or () if name.startswith("-"))

    def without(self, passes: Sequence[str]) -> str:
        """The `--target` value for the same release or build, with these default passes turned off."""
        return self._text_with([f"-{name}" for name in passes])

    def with_only(self, passes: Sequence[str]) -> Spec:
        """The same release or build, running only those of these passes that it has."""
        return self._replace(text=self._text_with(passes), passes=tuple(passes), may_lack_passes=True)

    def is_same_build(self, other: Spec) -> bool:
        """Whether both are the same release or build of one target, whatever passes they run."""
        same_adapter = self.module == other.module and self.arguments == other.arguments
        return same_adapter and self.release == other.release and self.python == other.python

    def _text_with(self, passes: Sequence[str]) -> str:
        text = f"{self.name}:{','.join(passes)}"
        if self.release:
            return f"{text}=={self.release}"
        if self.python:
            return f"{text}@{self.python}"
        return text

    def base(self) -> Spec | None:
        """The target that this one is built on, if any. It is from the same environment if that has it."""
        name = self.info.built_on
        if not name:
            return None
        base = Spec(name, name, registry.module_of(name))
        # A plug-in's package, such as onnxruntime-ep-webgpu, is named after the one that it comes with.
        if self.info.package.startswith(base.info.package) and self.interpreter() != base.interpreter():
            return base._replace(python=self.interpreter())
        return base

    def interpreter(self) -> str:
        """The path of the Python that hosts the target. It installs a release named with `==`, no other."""
        if self.python:
            return self.python
        if self.release:
            return str(installer.install(self.name, self.release))
        if self.info.package and not self.is_beside_padfuzz():
            return str(installer.find(self.name) or sys.executable)
        return sys.executable

    def is_beside_padfuzz(self) -> bool:
        """Whether the target's package is installed in padfuzz's own environment."""
        if not self.info.package:
            return False
        distributions = importlib.metadata.distributions(name=self.info.package)
        return next(iter(distributions), None) is not None

    def is_installed(self) -> bool:
        """Whether the target's package is in padfuzz's own environment or in a cached one."""
        if not self.info.package:
            return False
        return self.is_beside_padfuzz() or installer.find(self.name) is not None

    def how_to_get(self) -> str:
        """Advice for a user who does not have this target."""
        if self.info.package and not registry.provider_of(self.name):
            return f"padfuzz targets install {self.name}"
        return f"build it, and pass --target {self.name}@PYTHON"


def parse(text: str) -> Spec:
    """Parses the value of `--target`. Raises InputError if it names no target that could run."""
    if text.startswith("cmd:"):
        return _parse_command(text)
    if text.lower().endswith(".py"):
        return _parse_file(text)
    return _parse_built_in(text)


def _parse_command(text: str) -> Spec:
    try:
        words = shlex.split(text.removeprefix("cmd:"))
    except ValueError as error:
        raise InputError(f"Cannot read the command in {text!r}: {error}.") from error
    if not words or not shutil.which(words[0]):
        raise InputError(f"The target {text!r} names no program that can be run.")
    return Spec(text, text, "command", (shlex.join(words),))


def _parse_file(text: str) -> Spec:
    path = Path(text).expanduser()
    if not path.is_file():
        raise InputError(f"The target file {text!r} does not exist.")
    return Spec(text, path.name, "user_file", (str(path.absolute()),))


def _parse_built_in(text: str) -> Spec:
    parts = _BUILT_IN.fullmatch(text.strip())
    if parts is None:
        raise unknown("target", text, registry.NAMES)
    name = registry.canonical(parts["name"].strip())
    if not registry.is_built_in(name):
        raise unknown("target", parts["name"], registry.NAMES)

    release = parts["release"]
    if release is not None:
        release = release.strip()
        if not release:
            raise InputError(f"The target {text!r} lacks a version after '=='.")

    python = parts["python"]
    if python is not None:
        found = shutil.which(os.path.expanduser(python))
        if not found:
            raise InputError(f"In the target {text!r}, {python!r} is not a Python that can be run.")
        python = os.path.abspath(found)

    passes = None
    if parts["passes"] is not None:
        passes = tuple(listed.strip() for listed in parts["passes"].split(","))
        has_minus = [listed.startswith("-") for listed in passes]
        if any(has_minus) and not all(has_minus):
            raise InputError(
                f"The target {text!r} must name either the passes to run, or with - those to leave out."
            )

    provider = registry.provider_of(name)
    arguments = (provider,) if provider else ()
    return Spec(text, name, registry.module_of(name), arguments, passes, release, python)
