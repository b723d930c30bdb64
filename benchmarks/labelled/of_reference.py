"""The causes of onnx.reference, as it is released. Each is labelled with the fixes that its example needs."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from planted.exposure import drawn, exposes

from labelled.explaining import causes_of, save
from labelled.reference_fixes import FIXES, applied
from padfuzz.environments.spec import parse
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target
from padfuzz.store.entry import Entry

_CASES = 1500  # For each seed. They give about a hundred mismatches.


def _run(model: onnx.ModelProto, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    with warnings.catch_warnings(action="ignore"):
        return list(ReferenceEvaluator(model).run(None, inputs))  # type: ignore[arg-type]


def _failing(trials: Sequence[Trial], fixes: Iterable[str]) -> list[bool]:
    """For each trial, whether onnx.reference gets it wrong with these fixes."""
    with applied(fixes):
        return [exposes(trial, "runtime", _run) for trial in trials]


def fixes_needed(entries: Sequence[Entry]) -> list[list[str]]:
    """For each entry, the fixes without which its example fails. None are named if it fails with them all."""
    trials = [entry.trial for entry in entries]
    uncured = _failing(trials, FIXES)
    needed: list[list[str]] = [[] for _ in trials]
    for name in FIXES:
        others = [other for other in FIXES if other != name]
        for index, fails in enumerate(_failing(trials, others)):
            if fails and not uncured[index]:
                needed[index].append(name)
    return needed


def collect(folder: Path, seeds: Sequence[int]) -> None:
    """Saves the causes that onnx.reference gives on each seed."""
    target = Target(parse("onnx-reference")).start()
    try:
        for seed in seeds:
            entries = list(causes_of(target, drawn(seed, _CASES).values()))
            for number, (entry, fixes) in enumerate(zip(entries, fixes_needed(entries), strict=True)):
                save(
                    folder / f"reference-{seed}-{number}", entry, source="reference", seed=seed, faults=fixes
                )
            print(f"onnx-reference, seed {seed}", flush=True)
    finally:
        target.close()
