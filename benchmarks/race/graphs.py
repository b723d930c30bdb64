"""The distinct graphs that a target is sent, and that it rewrites, for each CPU second of a run.

They are counted from a copy of the requests to the target's worker, so both checkouts are counted alike. A
model may hold several graphs side by side. Each counts once, and as rewritten only if it changed itself.
"""

from __future__ import annotations

import marshal
import random
import shlex
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import onnx

from padfuzz.environments.spec import parse
from padfuzz.judge.target import Target
from padfuzz.targets import wire
from race.checkouts import Checkout
from race.parts import Part, identity_of, is_part_rewritten, parts_of

_SAMPLE = 1000  # Of the distinct graphs, so many are optimized again to see which are rewritten.
_LONG_RUN = 600  # seconds. A run is paced by its `--time`, and is killed long before this.


class Rates(NamedTuple):
    """What a run has done for each CPU second."""

    models: float
    """The distinct models that were judged."""
    judged: float
    """The distinct graphs in those."""
    rewritten: float
    """Those of the graphs that the target changed."""


def _tapping_python(folder: Path) -> Path:
    """Writes a stand-in for Python, which copies what each worker is sent into this folder."""
    python = folder / "python"
    copy = f"{shlex.quote(str(folder))}/requests-$$"
    python.write_text(f'#!/bin/bash\nexec {shlex.quote(sys.executable)} "$@" < <(exec tee {copy})\n')
    python.chmod(0o755)
    return python


def _screened_models(requests: bytes) -> Iterator[bytes]:
    """The models of new cases. Those come many to a request, and triage's questions come one by one."""
    position = 0
    while position + wire.HEADER <= len(requests):
        start = position + wire.HEADER
        position = start + int.from_bytes(requests[position:start], "little")
        if start < position <= len(requests):
            jobs = marshal.loads(requests[start:position])[0]
            if len(jobs) > 1:
                yield from (model for _, model, *_ in jobs)


def _distinct_graphs(models: Iterable[bytes]) -> list[tuple[bytes, Part]]:
    """Each distinct graph of some models, with the first model that holds it."""
    graphs: dict[bytes, tuple[bytes, Part]] = {}
    for model in models:
        parsed = onnx.load_model_from_string(model)
        for part in parts_of(parsed):
            graphs.setdefault(identity_of(parsed, part), (model, part))
    return list(graphs.values())


def _share_rewritten(name: str, graphs: list[tuple[bytes, Part]]) -> float:
    """Sends a target the models of a sample of the graphs again, and sees how many of those it changes."""
    sample = random.Random(0).sample(graphs, min(_SAMPLE, len(graphs)))
    rewritten = 0
    with closing(Target(parse(name)).start()) as target:
        for model, part in sample:
            reply = target.ask("optimize", model, {})
            if reply.status == "model":
                before, after = map(onnx.load_model_from_string, (model, reply.value))
                rewritten += is_part_rewritten(before, after, part)
    return rewritten / len(sample)


def rates(checkout: Checkout, name: str, seed: int, cpu_seconds: float, corpus: Path) -> Rates:
    """Runs a target for so many CPU seconds, start-up included, from a corpus of its known bugs."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with checkout.running(f"{name}@{_tapping_python(folder)}", seed, _LONG_RUN, corpus) as run:
            while (used := run.cpu_seconds) < cpu_seconds:
                if run.process.poll() is not None:
                    raise SystemExit(f"The {checkout.name} checkout cannot test {name}.")
                time.sleep(0.1)
        models = {
            model for file in folder.glob("requests-*") for model in _screened_models(file.read_bytes())
        }
    graphs = _distinct_graphs(sorted(models))
    judged = len(graphs) / used
    return Rates(len(models) / used, judged, judged * _share_rewritten(name, graphs))
