"""Telling the causes of mismatches that have no plan apart, and explaining the new ones.

Such a mismatch is first cut down to the nodes that it needs (`model_parts`). Then each of their settings is
taken out in turn (`model_settings`), and their whole numbers, sizes and rank are lowered (`model_sizes`). The
fault needs whatever the target is seen to be right without. A known cause takes in a mismatch if its
`ModelIdentity` covers what is left, and the same passes show it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.measured import MeasuredTrial, trial_for
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Verdict, family
from padfuzz.like.schemas import is_axis
from padfuzz.model.walk import all_nodes
from padfuzz.ops import CONSTANT
from padfuzz.reduce.models import ModelWithInputs
from padfuzz.triage.blame import find_passes
from padfuzz.triage.budget import budget_for
from padfuzz.triage.cause import Cause, Way
from padfuzz.triage.confirm import confirm
from padfuzz.triage.evidence import AsModel, StoredCase
from padfuzz.triage.ids import digest
from padfuzz.triage.model_parts import failing_parts
from padfuzz.triage.model_settings import settings_of
from padfuzz.triage.model_sizes import crops, lower_ranks, shape_of, whole_numbers
from padfuzz.triage.pipeline import Explained
from padfuzz.triage.planless import (
    described_as_model,
    edited,
    minimized,
    model_of,
    nodes_after,
    ops_of,
    with_right_outputs,
)
from padfuzz.triage.probe import Mismatch, same_symptom

_MOST_FORMS = 10_000  # Bounds the memory of a long run.
_MOST_ROUNDS = 4  # One edit may make another possible. Two rounds mostly leave nothing to do.
_LOW_NUMBERS = (0, 1, 2)
"""What is tried in place of a count or an index. Telling larger ones apart would give a fault that follows a
size, as one in the last index does, a finding for each size."""
_SHAPE_COMPLAINT = "ShapeInferenceError"
"""How onnx, and onnxruntime after it, mark a declared shape that the nodes do not give."""


class ModelIdentity(NamedTuple):
    """The facts by which the causes without a plan are told apart."""

    ops: list[str]
    """The ops of the nodes that the fault needs, sorted."""
    needs: list[str]
    """The settings, numbers and rank without which the target is right, or fails in another way."""
    long_axes: list[int]
    """The axes of the first input with which it is right once they have the size 1."""
    ops_added: list[str]
    """The ops that an optimizer puts in. Two rewrites of the same nodes are two pieces of code."""
    symptom: tuple[str, str]

    def covers(self, other: ModelIdentity) -> bool:
        """Whether another fault is taken to be this one. It may need more long axes, but not fewer.

        Which elements a mistake mixes up depends on the case, so some cases need more of them to show it.
        If the fault needs a node to name an axis, the long axes move with that, so they are only counted.
        """
        if any(map(is_axis, self.needs)):
            has_the_axes = len(self.long_axes) <= len(other.long_axes)
        else:
            has_the_axes = set(self.long_axes) <= set(other.long_axes)
        return has_the_axes and self._replace(long_axes=other.long_axes) == other


def _symptom(verdict: Verdict) -> tuple[str, str]:
    """A family of kinds, and for an error its signature.

    Only the declarations decide whether a result of the wrong shape is invalid, or valid and wrong.
    """
    if verdict.kind in (Kind.INVALID_OUTPUT, Kind.BREAKS_RUNTIME) and _SHAPE_COMPLAINT in verdict.message:
        return family(Kind.WRONG_SHAPE), ""
    return family(verdict.kind), verdict.signature


def _ops_added(mismatch: Mismatch) -> list[str]:
    """The ops of which an optimizer's result has more nodes than the original."""
    before = all_nodes(onnx.load_model_from_string(mismatch.trial.model).graph.node)
    added = Counter(node.op_type for node in nodes_after(mismatch.verdict))
    added -= Counter(node.op_type for node in before)
    return sorted(added.keys() - {CONSTANT})


def _is_same_fault(plainer: Mismatch, mismatch: Mismatch) -> bool:
    """Whether a case with one setting less still shows a mismatch's fault.

    A result that onnxruntime cannot run may be wrong as well, which shows once the same rewrite does run.
    """
    if not plainer.verdict.failed or _ops_added(plainer) != _ops_added(mismatch):
        return False
    was_hidden = mismatch.kind is Kind.BREAKS_RUNTIME and _symptom(plainer.verdict)[0] == "wrong"
    return was_hidden or _symptom(plainer.verdict) == _symptom(mismatch.verdict)


class _Simplifier:
    """Makes a failing model plainer for as long as it shows the same fault, and notes what that needs."""

    def __init__(self, target: Target, mismatch: Mismatch) -> None:
        self._target = target
        self.mismatch = mismatch
        self.settings: set[str] = set()
        """The needed ones. They are kept over the rounds, since a smaller model may be invalid without."""

    @property
    def _example(self) -> ModelWithInputs:
        return model_of(self.mismatch.trial)

    def _take_first(self, examples: Iterable[ModelWithInputs]) -> bool | None:
        """Goes on with the first edited model that shows the fault.

        Returns whether there was one, or None if none of them is valid.
        """
        outcome = None
        for example in examples:
            trial = edited(self.mismatch.trial, example, self._target)
            if trial is None:
                continue
            plainer = Mismatch(trial, self._target.judge(trial))
            if _is_same_fault(plainer, self.mismatch):
                self.mismatch = plainer
                return True
            outcome = False
        return outcome

    def drop_settings(self) -> None:
        """Takes out each setting that the fault does not need."""
        present = set()
        needed = set()
        for setting in settings_of(self._example):
            example = setting.without(self._example)
            if example is None:
                continue
            taken = self._take_first([example])
            if not taken:
                present.add(setting.name)
            if taken is False or (taken is None and setting.selects_a_mode):
                needed.add(setting.name)
        self.settings = needed | (self.settings & present)

    def lower_numbers(self) -> set[str]:
        """Gives each count and index its lowest failing value. Returns what the fault needs of them."""
        needs = set()
        for name, values, with_values in whole_numbers(self._example):
            first = np.asarray(values.flat[0])
            shows_with_a_scalar = (
                self._take_first([with_values(self._example, first)]) if values.ndim else True
            )
            if shows_with_a_scalar:
                values = first
            right_with = None
            for low in _LOW_NUMBERS:
                lower = np.where((values < 0) | (values > low), low, values).astype(values.dtype)
                if np.array_equal(lower, values):
                    break
                taken = self._take_first([with_values(self._example, lower)])
                if taken:
                    values = lower
                    break
                if taken is False:
                    right_with = low
            if right_with is not None:
                needs.add(f"negative {name}" if values.min() < 0 else f"{name} above {right_with}")
            elif shows_with_a_scalar is False:
                needs.add(f"{name} of rank 1 or more")
        return needs

    def shorten_axes(self) -> list[int]:
        """Cuts each axis as short as the fault allows. Returns those that must be longer than 1."""
        long_axes = []
        for axis in range(len(shape_of(self._example))):
            while (size := shape_of(self._example)[axis]) > 1:
                taken = self._take_first(crops(self._example, axis, 1))
                # Neither end may hold an element that shows the fault, but one of the halves does.
                if taken or (size > 2 and self._take_first(crops(self._example, axis, (size + 1) // 2))):
                    continue
                if taken is False:
                    long_axes.append(axis)
                break
        return long_axes

    def lower_rank(self) -> set[str]:
        """Takes out axes of size 1. Returns the rank as a need, if the target is right one below it."""
        while taken := self._take_first(lower_ranks(self._example)):
            pass
        return {f"rank {len(shape_of(self._example))}"} if taken is False else set()


def _essence(target: Target, mismatch: Mismatch) -> tuple[ModelIdentity, Mismatch]:
    """Takes out all that a fault does not need. Returns its identity, and the plainer case."""
    simplifier = _Simplifier(target, mismatch)
    needs: set[str] = set()
    long_axes: list[int] = []
    if mismatch.kind is not Kind.HANG:  # Each try of a hang would take the whole time limit.
        # The numbers are lowered only in the case as it came. In a plainer one, they may meet another fault.
        needs = simplifier.lower_numbers()
        for _ in range(_MOST_ROUNDS):
            simplifier.drop_settings()
            before = simplifier.mismatch
            long_axes = simplifier.shorten_axes()
            rank = simplifier.lower_rank()
            if simplifier.mismatch is before:
                break
        needs |= rank
    mismatch = simplifier.mismatch
    needs |= simplifier.settings
    if onnx.load_model_from_string(mismatch.trial.model).functions:
        needs.add("a local function")
    ops = sorted(ops_of(mismatch.trial))
    identity = ModelIdentity(ops, sorted(needs), long_axes, _ops_added(mismatch), _symptom(mismatch.verdict))
    return identity, mismatch


def _form(mismatch: Mismatch) -> Hashable:
    """All of a mismatch that its identity can depend on, apart from its exact sizes and its data."""
    trial = mismatch.trial
    network = MeasuredTrial.like(trial).network
    numbers = {
        name: (x.shape, x.tobytes()) for name, x in network.small_constants.items() if x.dtype.kind == "i"
    }
    nodes = []
    for node in (network.protos[i] for i in network.non_constant or sorted(network.needed)):
        attributes = tuple(attribute.SerializeToString() for attribute in node.attribute)
        nodes.append((node.op_type, attributes, tuple(numbers.get(name, bool(name)) for name in node.input)))
    inputs = tuple(
        (x.dtype, tuple(size > 1 for size in x.shape), name in network.initializers)
        for name, x in trial.case.inputs.items()
    )
    return tuple(nodes), inputs, trial.case.opset, tuple(_ops_added(mismatch)), _symptom(mismatch.verdict)


class KnownModels:
    """A target's known causes that have no plan, with what has been worked out about them so far.

    What a cause needs is stored with it. Were that worked out anew from its example, a later fault that
    spoils a plainer case would make the example look like its own, and be taken for known. The rest of an
    identity is worked out from the example, as is all of it for an entry of an earlier release.
    """

    def __init__(self, target: Target, causes: Sequence[Way] = ()) -> None:
        self.target = target
        self.causes = causes
        """The caller keeps these up to date."""
        self._identities: dict[StoredCase, ModelIdentity | None] = {}
        self._id_by_form: dict[Hashable, str] = {}

    def at_sight(self, mismatch: Mismatch) -> Cause | None:
        """The cause of an earlier mismatch of the same form, if any. The target is not asked."""
        if not self._id_by_form:
            return None
        cause_id = self._id_by_form.get(_form(mismatch))
        return next((cause for cause in self.causes if cause.id == cause_id), None)

    def known_cause_of(self, part: Mismatch) -> Cause | None:
        """The known cause of a mismatch that has only the nodes that it needs, if any."""
        if cause := self.at_sight(part):
            return cause
        ops = set(ops_of(part.trial))
        if not any(ops.intersection(step.ops) for cause in self.causes for step in cause.trigger.steps):
            return None
        identity, essence = _essence(self.target, part)
        for cause in self.causes:
            if self._covers(cause, identity) and self._is_shown_by(cause.passes, essence):
                if len(self._id_by_form) >= _MOST_FORMS:
                    self._id_by_form.clear()
                self._id_by_form[_form(part)] = cause.id
                return cause
        return None

    def explain(self, part: Mismatch) -> Explained:
        """Reduces a mismatch that has only the nodes that it needs, and describes it as a cause.

        Raises Flaky unless the reduced case fails each time in a fresh worker.
        """
        target = self.target
        identity, example = _essence(target, part)
        if example.kind is not Kind.HANG:
            # Cropping may lead to another fault, by which this one could not be recognized.
            smaller_identity, smaller = _essence(target, self._reduced(example))
            if smaller_identity == identity:
                example = smaller
        confirm(target, example, budget_for(target, example.kind).repeats)
        example = example._replace(verdict=with_right_outputs(target, example))
        cause = described_as_model(
            target, example, find_passes(target, example), identity.needs, identity.long_axes
        )
        cause.id = digest(cause.target, cause.passes, identity)
        return Explained(cause, example)

    def _reduced(self, mismatch: Mismatch) -> Mismatch:
        """The smallest form of a model that still fails in the same way."""
        symptom = mismatch.verdict
        verdicts = {mismatch.trial.fingerprint: symptom}

        def still_fails(trial: Trial) -> bool:
            verdict = verdicts[trial.fingerprint] = self.target.judge(trial)
            return verdict.failed and verdict.kind is symptom.kind and same_symptom(verdict, symptom)

        smallest = minimized(self.target, mismatch.trial, still_fails)
        return Mismatch(smallest, verdicts[smallest.fingerprint])

    def _covers(self, cause: Way, identity: ModelIdentity) -> bool:
        """Whether a fault with this identity is a known cause."""
        if set(identity.ops).isdisjoint(op for step in cause.trigger.steps for op in step.ops):
            return False
        if cause.example not in self._identities:
            self._identities[cause.example] = self._identity_of(cause)
        own = self._identities[cause.example]
        return own is not None and own.covers(identity)

    def _identity_of(self, cause: Way) -> ModelIdentity | None:
        """The identity of a known cause, or None if the target no longer fails its example."""
        trial = trial_for(*cause.example.parsed(), strict=cause.strict)
        mismatch = Mismatch(trial, self.target.judge(trial))
        if not mismatch.verdict.failed:
            return None
        seen = cause.sighting
        if isinstance(seen, AsModel) and seen.needs is not None:
            symptom = _symptom(mismatch.verdict)
            return ModelIdentity(sorted(seen.ops), seen.needs, seen.long_axes, _ops_added(mismatch), symptom)
        # An example that an earlier release saved may have nodes that its fault does not need.
        identity, _ = _essence(self.target, next(failing_parts(self.target, mismatch)))
        return identity

    def _is_shown_by(self, passes: list[str], mismatch: Mismatch) -> bool:
        """Whether these passes alone make a case fail. Any case passes this test if none is to blame."""
        if not passes or not set(passes) <= set(self.target.passes):
            return True
        return self.target.judge(mismatch.trial, passes).failed
