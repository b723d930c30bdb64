"""The optimizers that are mutated: which files hold their default rules, and edited copies of them."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import TargetUnavailable

_COMMON = "onnxscript/rewriter/rules/common"

RULE_FILES = {
    # The modules behind `onnxscript.rewriter._DEFAULT_REWRITE_RULES`. A test keeps the two in step.
    "onnxscript": (
        f"{_COMMON}/_basic_rules.py",
        f"{_COMMON}/_broadcast_to_matmul.py",
        f"{_COMMON}/_cast_constant_of_shape.py",
        f"{_COMMON}/_collapse_slices.py",
        f"{_COMMON}/_fuse_batchnorm.py",
        f"{_COMMON}/_fuse_pad_into_conv.py",
        f"{_COMMON}/_fuse_relus_clips.py",
        f"{_COMMON}/_materialize_reshape_shape.py",
        f"{_COMMON}/_min_max_to_clip.py",
        f"{_COMMON}/_no_op.py",
        f"{_COMMON}/_redundant_scatter_nd.py",
        f"{_COMMON}/_remove_optional_bias.py",
    ),
    "onnxslim": (
        "onnxslim/core/optimization/*.py",
        "onnxslim/core/pattern/elimination/*.py",
        "onnxslim/core/pattern/fusion/*.py",
    ),
}
"""For each optimizer, glob patterns for the files of the rules that it runs by default."""

LEFT_OUT = {
    f"{_COMMON}/_broadcast_to_matmul.py": "its rules are about MatMul's broadcasting",
    f"{_COMMON}/_cast_constant_of_shape.py": "its rules are about ConstantOfShape",
    f"{_COMMON}/_redundant_scatter_nd.py": "its rules are about ScatterND",
    "onnxslim/core/pattern/fusion/reduce.py": "its rules are about ReduceSum",
}
"""The rule files that are not mutated. The only permitted reason is that their ops are out of scope."""


class Subject(NamedTuple):
    """An installed optimizer. Paths within it start with its package's name."""

    name: str
    python: str
    site: Path
    """The folder that holds its package."""

    def rule_sources(self) -> dict[str, str]:
        """Returns the text of each rule file that is mutated, by its path."""
        files = sorted(file for pattern in RULE_FILES[self.name] for file in self.site.glob(pattern))
        sources = {file.relative_to(self.site).as_posix(): file.read_text("utf-8") for file in files}
        return {path: source for path, source in sources.items() if path not in LEFT_OUT}

    def copy_to(self, folder: Path, edited: Mapping[str, str]) -> None:
        """Makes a copy of the package in `folder`, in which some files have another text.

        The other files are links, so that a copy costs little and their bytecode stays valid.
        """
        shutil.rmtree(folder / self.name, ignore_errors=True)
        shutil.copytree(self.site / self.name, folder / self.name, copy_function=os.symlink)
        for path, source in edited.items():
            file = folder / path
            for bytecode in file.parent.glob(f"__pycache__/{file.stem}.*.pyc"):
                bytecode.unlink()
            file.unlink()  # Writing through the link would change the installed package.
            file.write_text(source, "utf-8")

    def spec_of_copy(self, folder: Path) -> Spec:
        """Returns the target `NAME@PYTHON`, for a Python that imports the copy in `folder`."""
        python = folder / "python"
        path = shlex.quote(str(folder))
        python.write_text(f'#!/bin/sh\nPYTHONPATH={path} exec {shlex.quote(self.python)} "$@"\n')
        python.chmod(0o755)
        return parse(f"{self.name}@{python}")


@cache
def find_subject(name: str) -> Subject:
    """Finds the release that `--target NAME` would use. Raises TargetUnavailable if there is none."""
    spec = parse(name)
    if not spec.is_installed():
        raise TargetUnavailable(f"{name} is not installed. To get it: {spec.how_to_get()}")
    python = spec.interpreter()
    script = f"import importlib.util; print(importlib.util.find_spec({name!r}).origin)"
    origin = subprocess.check_output([python, "-I", "-c", script], text=True).strip()
    return Subject(name, python, Path(origin).parents[1])
