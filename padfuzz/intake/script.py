"""Running a reporter's snippet to see what it hands to onnxruntime. This is no sandbox."""

from __future__ import annotations

import ast
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from padfuzz.errors import InputError
from padfuzz.graphs.declarations import Feeds
from padfuzz.intake import files, folder, limits, tensors
from padfuzz.intake.arrays import read_tensor
from padfuzz.intake.models import read_model


def capture(script: Path, notices: list[str]) -> tuple[onnx.ModelProto, list[Feeds]]:
    """Runs a script, and returns the first model that it runs, with the inputs of each run.

    If it runs none, the first model that it loads is returned.
    """
    with tempfile.TemporaryDirectory(prefix="padfuzz-", ignore_cleanup_errors=True) as scratch:
        work = Path(scratch, "work")
        record = Path(scratch, "record")
        record.mkdir()
        _stage(script, work)
        ending = _run(script, work, record)
        if (opened := record / "opened").exists():
            for name in set(opened.read_bytes().split(b"\0")[:-1]):
                files.record(Path(os.fsdecode(name)))
        models = sorted(record.glob("model_*"))
        if not models:
            raise InputError(
                f"{script} handed no model to onnxruntime.InferenceSession. It {ending or 'ran to its end'}."
            )
        chosen = next((path for path in models if any(path.glob("run_*"))), models[0])
        if ending:
            notices.append(f"The script {ending}. What it had handed to onnxruntime by then is used.")
        if len(models) > 1:
            notices.append(
                f"The script loaded {len(models)} models; number {models.index(chosen) + 1} is used."
            )
        runs = sorted(chosen.glob("run_*"))
        most = limits.SCRIPT_RUNS
        if len(runs) > most:
            notices.append(
                f"The script ran more than {most} input sets. Those after the first {most} are dropped."
            )
        try:
            sets = [dict(map(read_tensor, sorted(run.iterdir()))) for run in runs[:most]]
            return read_model(chosen / "model.onnx"), sets
        except InputError as error:
            raise InputError(
                str(error).replace(str(chosen / "model.onnx"), f"The model of {script}")
            ) from error


def _stage(script: Path, work: Path) -> None:
    """Copies the script and the files that it names, so that a relative path reads and writes a copy."""
    files.vet(script, limits.TEXT_BYTES)
    try:
        tree = ast.parse(script.read_bytes())
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{script} is not valid Python: {error}.") from error
    literals = {n.value for n in ast.walk(tree) if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    paths = {script, *(path for literal in literals for path in _named(script.parent, literal))}
    limits.at_most(
        limits.FILE_BYTES, sum(path.stat().st_size for path in paths), script, "bytes of files to copy"
    )
    for path in paths:
        copy = work / os.path.relpath(path, script.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        files.record(path)


def _named(home: Path, literal: str) -> Iterator[Path]:
    """The files in `home` that a string may mean, with the external data of the models among them."""
    with contextlib.suppress(InputError, OSError, DecodeError):  # Most strings are not paths.
        named = files.inside(home, literal, home)
        if ".." in literal or named == home:
            return
        for path in folder.listing(named) if named.is_dir() else [named]:
            if files.contained(home, path).is_file():
                yield path
                if path.suffix.lower() == ".onnx":
                    stored = tensors.stored(onnx.ModelProto.FromString(files.read_bytes(path)))
                    locations = {
                        entry.get("location", "") for entry in map(tensors.external, stored) if entry
                    }
                    data = [files.inside(path.parent, location, path) for location in locations]
                    yield from filter(Path.is_file, data)


def _run(script: Path, work: Path, record: Path) -> str:
    """Runs the script under `recorder.py`. Returns how it ended, or nothing if it ended well."""
    command = [
        sys.executable,
        "-B",
        "-P",
        "-m",
        "padfuzz.intake.recorder",
        script.name,
        str(script.parent.resolve()),
        str(record),
    ]
    process = subprocess.Popen(
        command,
        cwd=work,
        env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        status = process.wait(limits.SCRIPT_SECONDS)
    except subprocess.TimeoutExpired:
        return f"was stopped at the time limit of {limits.SCRIPT_SECONDS:g} seconds"
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if (raised := record / "raised").exists():
        return f"raised {raised.read_text(encoding='utf-8').rstrip('.')}"
    if status < 0:
        return f"was killed by signal {-status}"
    if status > 0:
        return f"exited with status {status}"
    return ""
