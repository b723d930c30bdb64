"""Faults that depend on the names of tensors, which padfuzz itself chose.

A target that confuses `w` with `w_` goes wrong wherever a graph has two weights. Without this check, each
such graph would give a finding of its own, and each would blame its ops.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind, Verdict, family
from padfuzz.triage.probe import Mismatch, Prober

_NEUTRAL = ["".join(letters) for letters in product("aeiou", "bdgkmnprsv", "aeiou", "lnrt")]
_DIGITS = "0123456789"
_STRIDE = 211  # It has no factor in common with their number, and makes each name start with another letter.
_ROUNDING = 2e-3  # Relative. It is that of float16.


def _names(trial: Trial) -> list[str]:
    case = trial.case
    made = (name for node in case.nodes for name in node.outputs if name)
    return list(dict.fromkeys([*case.inputs, *case.initializers, *made]))


def renamed(trial: Trial, chosen: Callable[[str], bool]) -> Trial:
    """The same case, with neutral names for the `chosen` tensors: four letters, and none like another."""
    old = [name for name in _names(trial) if chosen(name)]
    new = {name: _NEUTRAL[index * _STRIDE % len(_NEUTRAL)] for index, name in enumerate(old)}

    def spelt(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(new.get(name, name) for name in names)

    case = trial.case
    case = case._replace(
        nodes=[node._replace(inputs=spelt(node.inputs), outputs=spelt(node.outputs)) for node in case.nodes],
        inputs={new.get(name, name): x for name, x in case.inputs.items()},
        initializers={new.get(name, name): x for name, x in case.initializers.items()},
        outputs=spelt(case.outputs),
        open_shapes={new.get(name, name): shape for name, shape in case.open_shapes.items()},
        source=None,
        hints=trial.hints,
    )
    return Trial(case, strict=trial.strict)


def _is_cured(prober: Prober, trial: Trial, chosen: Callable[[str], bool]) -> bool:
    """Whether a failing case is right with other names, or gets as far as being declined."""
    if not any(map(chosen, _names(trial))):
        return False
    verdict = prober.target.judge(renamed(trial, chosen))
    return verdict.right or verdict.declined


def _outline(trial: Trial, verdict: Verdict) -> list[tuple[tuple[int, ...], bool]]:
    """The shape of each output that a target gave, and whether it is about right. An error gives none."""
    return [
        (y.shape, y.shape == right.shape and np.allclose(y, right, _ROUNDING, equal_nan=True))
        for y, right in zip(verdict.actual or [], trial.expected, strict=False)
    ]


def _loses_its_symptom(prober: Prober, mismatch: Mismatch, chosen: Callable[[str], bool]) -> bool:
    """Whether a case is free of its symptom with other names, though it may then meet another fault."""
    trial, before = mismatch
    if not any(map(chosen, _names(trial))):
        return False
    other = renamed(trial, chosen)
    after = prober.target.judge(other)
    if not after.failed:
        return after.right or after.declined
    if before.kind is not Kind.ERROR:
        # Any name moves damage to memory, which then gives other wrong values or a crash. Neither counts.
        if not before.actual or after.kind in (Kind.CRASH, Kind.HANG):
            return False
        return _outline(other, after) != _outline(trial, before)
    changed_words = set(before.signature.split()) ^ set(after.signature.split())
    names = {name.rstrip(_DIGITS) for name in (*_names(trial), *_names(other))}
    return family(after.kind) != family(before.kind) or not changed_words <= names


def _has_an_underscore(name: str) -> bool:
    """Whether a name ends in an underscore, by which padfuzz tells it from another that is the same."""
    return name.endswith("_")


def _clash_before_another_fault(prober: Prober, example: Mismatch) -> list[str]:
    """The clashing names without which an example fails in another way. Empty if there are none."""
    names = _names(example.trial)
    needed = [name for name in names if _loses_its_symptom(prober, example, name.__eq__)]
    if not needed and _loses_its_symptom(prober, example, _has_an_underscore):
        # Where three names clash, two still do once any one is changed.
        stems = {name.rstrip("_") for name in names if _has_an_underscore(name)}
        needed = [name for name in names if name.rstrip("_") in stems]
    # An error that changes with every name only varies by itself.
    return needed if clash(needed) and needed != names else []


def names_that_matter(prober: Prober, example: Mismatch) -> list[str]:
    """The names in an example without which it lacks its symptom. Empty if it has that with neutral names."""
    trial = example.trial
    if not _loses_its_symptom(prober, example, lambda _: True):
        return []
    if not _is_cured(prober, trial, lambda _: True):
        return _clash_before_another_fault(prober, example)
    needed = [name for name in _names(trial) if _is_cured(prober, trial, name.__eq__)]
    # Where either of two decoys is enough, only the name that they are made from is needed by itself.
    decoys = [decoy.base + decoy.ending for decoy in trial.plan.spelling.decoys if [decoy.base] == needed]
    names = needed + decoys or _names(trial)
    # Whether damage to memory ends in a crash depends on where things lie, and any other name moves them.
    return names if example.kind is not Kind.CRASH or clash(names) else []


def clash(names: Sequence[str]) -> tuple[str, ...]:
    """The endings by which some names differ from each other, if they are otherwise the same.

    padfuzz tells names apart by underscores or by numbers, and a decoy has an ending that optimizers append.
    """
    if len(names) < 2:
        return ()
    for characters in ("_", _DIGITS):
        if len({name.rstrip(characters) for name in names}) == 1:
            return tuple(characters)
    base, *longer = sorted(names, key=len)
    if all(name.startswith(base) for name in longer):
        return tuple(name.removeprefix(base) for name in longer)
    return ()


def is_due_to_clashing_names(prober: Prober, trial: Trial) -> bool:
    """Whether a failing case is right without the names that differ from another only by underscores."""
    return _is_cured(prober, trial, _has_an_underscore)


def is_due_to(prober: Prober, names: Sequence[str], mismatch: Mismatch) -> bool:
    """Whether a mismatch loses its symptom once it has none of these names, nor any that clash as they do."""
    endings, own = clash(names), _names(mismatch.trial)
    # Nearly every case has one of the names, and asking the target about each would slow all of triage.
    if not (set(names) <= set(own) or any(name.endswith(endings) for name in own)):
        return False
    return _loses_its_symptom(prober, mismatch, lambda name: name in names or name.endswith(endings))
