"""What `--target` names, and the Python that hosts it."""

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

_BUILT_IN = re.compile(r"(?P<name>[^:=@]*)(:(?P<passes>[^=@]*))?(==(?P<release>.*)|@(?P<python>.*))?", re.S)


class Spec(NamedTuple):
    text: str
    name: str
    """What findings are filed under: the same for every release and build of a target."""
    module: str
    arguments: tuple[str, ...] = ()
    passes: tuple[str, ...] | None = None
    """As typed: the only ones to run, or each after a minus sign, the default ones to leave out."""
    release: str | None = None
    python: str | None = None

    @property
    def info(self) -> Info:
        return registry.info_of(self.module)

    @property
    def left_out(self) -> tuple[str, ...]:
        return tuple(name[1:] for name in self.passes or () if name.startswith("-"))

    def without(self, passes: Sequence[str]) -> str:
        """What `--target` takes for the same release or build, with its default passes but these."""
        which = f"=={self.release}" if self.release else f"@{self.python}" if self.python else ""
        return f"{self.name}:{','.join(f'-{name}' for name in passes)}{which}"

    def base(self) -> Spec | None:
        """The target that this one is built on: from the same environment if that has its package."""
        if not (name := self.info.built_on):
            return None
        base = Spec(name, name, registry.module_of(name))
        return (
            base._replace(python=self.interpreter())
            if self.info.package.startswith(base.info.package)
            else base
        )

    def interpreter(self) -> str:
        """Installs a release that was named with `==`, and nothing else."""
        if self.python:
            return self.python
        if self.release:
            return str(installer.install(self.name, self.release))
        if self.info.package and not self.is_beside_padfuzz():
            return str(installer.find(self.name) or sys.executable)
        return sys.executable

    def is_beside_padfuzz(self) -> bool:
        return bool(self.info.package) and any(
            True for _ in importlib.metadata.distributions(name=self.info.package)
        )

    def is_installed(self) -> bool:
        return bool(self.info.package) and (self.is_beside_padfuzz() or installer.find(self.name) is not None)

    def how_to_get(self) -> str:
        if self.info.package and not registry.provider_of(self.name):
            return f"padfuzz targets install {self.name}"
        return f"build it, and pass --target {self.name}@PYTHON"


def _command(text: str) -> Spec:
    try:
        words = shlex.split(text.removeprefix("cmd:"))
    except ValueError as error:
        raise InputError(f"Cannot read the command in {text!r}: {error}.") from error
    if not words or not shutil.which(words[0]):
        raise InputError(f"The target {text!r} names no program that can be run.")
    return Spec(text, text, "command", (shlex.join(words),))


def parse(text: str) -> Spec:
    if text.startswith("cmd:"):
        return _command(text)
    if text.lower().endswith(".py"):
        path = Path(text).expanduser()
        if not path.is_file():
            raise InputError(f"The target file {text!r} does not exist.")
        return Spec(text, path.name, "user_file", (str(path.absolute()),))
    parts = _BUILT_IN.fullmatch(text.strip())
    if parts is None or not registry.is_built_in(name := registry.canonical(parts["name"].strip())):
        raise unknown("target", parts["name"] if parts else text, registry.NAMES)
    release, python, provider = parts["release"], parts["python"], registry.provider_of(name)
    if release is not None and not (release := release.strip()):
        raise InputError(f"The target {text!r} lacks a version after '=='.")
    if python is not None:
        if not (found := shutil.which(os.path.expanduser(python))):
            raise InputError(f"In the target {text!r}, {python!r} is not a Python that can be run.")
        python = os.path.abspath(found)
    passes = None if parts["passes"] is None else tuple(p.strip() for p in parts["passes"].split(","))
    if len({listed.startswith("-") for listed in passes or ()}) > 1:
        raise InputError(
            f"The target {text!r} must name either the passes to run, or with - those to leave out."
        )
    return Spec(
        text, name, registry.module_of(name), (provider,) if provider else (), passes, release, python
    )
