"""The program that runs a reporter's snippet, in a process of its own, and records its sessions.

Each model and input set is on disk before onnxruntime sees it, since the reported fault may be a crash.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import random
import runpy
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import numpy_helper

from padfuzz.intake import limits
from padfuzz.intake.arrays import as_feeds
from padfuzz.intake.models import read_model
from padfuzz.intake.signature import graph_inputs_of


class Recorder:
    """Saves each model that a script loads, and each set of inputs that it runs, under `record`."""

    def __init__(self, record: Path) -> None:
        self.record = record
        self.models: dict[bytes, Path] = {}
        """By its hash, the folder of each model."""
        self.runs: set[tuple[Path, bytes]] = set()
        """The model's folder and the hash of the inputs, for each run that was saved."""

    def save(self, target: Path, contents: Mapping[str, bytes]) -> None:
        """Writes files into a new folder, which appears whole however the process ends."""
        partial = self.record / f"partial_{os.getpid()}"
        partial.mkdir(exist_ok=True)
        for name, data in contents.items():
            (partial / name).write_bytes(data)
        partial.rename(target)

    def model(self, source: Any) -> Path:
        """Saves a model, given as bytes or a path, unless it is known. Returns its folder."""
        data = source if isinstance(source, bytes) else read_model(Path(source)).SerializeToString()
        key = hashlib.sha256(data).digest()
        if key not in self.models:
            self.models[key] = self.record / f"model_{len(self.models):06}"
            self.save(self.models[key], {"model.onnx": data})
        return self.models[key]

    def run(self, folder: Path, feed: Mapping[str, Any]) -> None:
        """Saves one set of inputs in a model's folder, unless it is known or there are enough."""
        count = sum(model == folder for model, _ in self.runs)
        if count > limits.SCRIPT_RUNS:  # One more than is kept shows that some were dropped.
            return
        values = {name: x.numpy() if hasattr(x, "numpy") else x for name, x in feed.items()}
        if lists := {name: x for name, x in values.items() if not isinstance(x, np.ndarray)}:
            values |= as_feeds(lists, graph_inputs_of(read_model(folder / "model.onnx").graph), "The script")
        protos = [numpy_helper.from_array(values[name], name).SerializeToString() for name in sorted(values)]
        key = (folder, hashlib.sha256(b"".join(protos)).digest())
        if key not in self.runs:
            self.runs.add(key)
            self.save(folder / f"run_{count:06}", {f"{i}.pb": proto for i, proto in enumerate(protos)})

    def watch(self, session: Any) -> None:
        """Makes onnxruntime's session class record.

        The class is changed in place, so every way of importing it is covered.
        """
        create = session.__init__

        def created(this: Any, path_or_bytes: Any, *args: Any, **kwargs: Any) -> None:
            this._padfuzz_folder = self.model(path_or_bytes)
            create(this, path_or_bytes, *args, **kwargs)

        def watched(method: Callable[..., Any]) -> Callable[..., Any]:
            def ran(this: Any, *args: Any, **kwargs: Any) -> Any:
                feed = (
                    args[1]
                    if len(args) > 1
                    else kwargs.get("input_feed", kwargs.get("input_dict_ort_values"))
                )
                self.run(this._padfuzz_folder, feed or {})
                return method(this, *args, **kwargs)

            return ran

        session.__init__ = created
        for name in ("run", "run_with_ort_values"):
            setattr(session, name, watched(getattr(session, name)))


def _list_opened_files(listing: Path) -> None:
    """Writes the path of each file that Python opens from now on, with a NUL after it."""
    descriptor = os.open(listing, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            with contextlib.suppress(OSError, ValueError):
                os.write(descriptor, os.fsencode(os.path.abspath(arguments[0])) + b"\0")

    sys.addaudithook(hook)


def main(script: str, home: str, record: str) -> None:
    """Runs a script while recording. `home` is the folder from which it may import modules."""
    import onnxruntime

    Recorder(Path(record)).watch(onnxruntime.InferenceSession)
    # Snippets often draw their data without a seed.
    random.seed(0)
    np.random.seed(0)
    _list_opened_files(Path(record, "opened"))
    sys.argv = [script]
    sys.path.append(home)
    try:
        runpy.run_path(os.path.abspath(script), run_name="__main__")
    except Exception as error:
        summary = " ".join(f"{type(error).__name__}: {error}".split())[:300].removesuffix(":")
        Path(record, "raised").write_text(summary, encoding="utf-8", errors="replace")


if __name__ == "__main__":
    main(*sys.argv[1:])
