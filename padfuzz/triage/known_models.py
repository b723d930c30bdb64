"""Telling the causes of mismatches that have no plan apart, and explaining the new ones.

Such a mismatch is first cut down to the nodes that it needs (`model_parts`). Then each of their settings is
taken out in turn (`model_settings`). Two mismatches have one cause if what is left has the same
`ModelIdentity`, and the same passes show it. Sizes, ranks and the values of numbers do not count, since they
vary within one fault.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import onnx

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.measured import MeasuredTrial, trial_for
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Verdict, family
from padfuzz.model.walk import all_nodes
from padfuzz.ops import CONSTANT
from padfuzz.triage.blame import find_passes
from padfuzz.triage.budget import budget_for
from padfuzz.triage.cause import Cause, Way
from padfuzz.triage.confirm import Flaky
from padfuzz.triage.evidence import StoredCase
from padfuzz.triage.ids import digest
from padfuzz.triage.model_parts import failing_parts
from padfuzz.triage.model_settings import settings_of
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
_SHAPE_COMPLAINT = "ShapeInferenceError"
"""How onnx, and onnxruntime after it, mark a declared shape that the nodes do not give."""


class ModelIdentity(NamedTuple):
    """The facts by which the causes without a plan are told apart."""

    ops: list[str]
    """The ops of the nodes that the fault needs, sorted."""
    settings: list[str]
    """The settings without which the target is right, or fails in another way."""
    ops_added: list[str]
    """The ops that an optimizer puts in. Two rewrites of the same nodes are two pieces of code."""
    symptom: tuple[str, str]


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


def _essence(target: Target, mismatch: Mismatch) -> tuple[ModelIdentity, Mismatch]:
    """Takes out the settings that a fault does not need. Returns its identity, and the plainer case."""
    needed = set()
    # Each try of a hang would take the whole time limit.
    for setting in settings_of(model_of(mismatch.trial)) if mismatch.kind is not Kind.HANG else ():
        example = setting.without(model_of(mismatch.trial))
        if example is None:
            continue
        trial = edited(mismatch.trial, example, target)
        if trial is None:
            if setting.selects_a_mode:
                needed.add(setting.name)
            continue
        plainer = Mismatch(trial, target.judge(trial))
        if _is_same_fault(plainer, mismatch):
            mismatch = plainer
        else:
            needed.add(setting.name)
    if onnx.load_model_from_string(mismatch.trial.model).functions:
        needed.add("a local function")
    ops = sorted(ops_of(mismatch.trial))
    return ModelIdentity(ops, sorted(needed), _ops_added(mismatch), _symptom(mismatch.verdict)), mismatch


def _form(mismatch: Mismatch) -> Hashable:
    """All of a mismatch that its identity can depend on, apart from its sizes and its data."""
    trial = mismatch.trial
    network = MeasuredTrial.like(trial).network
    numbers = {name: x.tobytes() for name, x in network.small_constants.items() if x.dtype.kind == "i"}
    nodes = []
    for node in (network.protos[i] for i in network.non_constant or sorted(network.needed)):
        attributes = tuple(attribute.SerializeToString() for attribute in node.attribute)
        nodes.append((node.op_type, attributes, tuple(numbers.get(name, bool(name)) for name in node.input)))
    inputs = tuple((x.dtype, x.ndim, name in network.initializers) for name, x in trial.case.inputs.items())
    return tuple(nodes), inputs, trial.case.opset, tuple(_ops_added(mismatch)), _symptom(mismatch.verdict)


class KnownModels:
    """A target's known causes that have no plan, with what has been worked out about them so far.

    An identity is never stored. It is worked out from the cause's example, so the entries of every release
    are recognized, whichever way their ids were made.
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
            if self._has_identity(cause, identity) and self._is_shown_by(cause.passes, essence):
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
        repeats = budget_for(target, example.kind).repeats
        verdicts = target.judge_in_turn([example.trial] * repeats, fresh=True)
        if not all(verdict.failed and same_symptom(verdict, example.verdict) for verdict in verdicts):
            raise Flaky
        example = example._replace(verdict=with_right_outputs(target, example))
        cause = described_as_model(target, example, find_passes(target, example), identity.settings)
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

    def _has_identity(self, cause: Way, identity: ModelIdentity) -> bool:
        """Whether a cause's example, as the target fails it today, has this identity."""
        if set(identity.ops).isdisjoint(op for step in cause.trigger.steps for op in step.ops):
            return False
        if cause.example not in self._identities:
            trial = trial_for(*cause.example.parsed(), strict=cause.strict)
            mismatch = Mismatch(trial, self.target.judge(trial))
            own = None
            if mismatch.verdict.failed:
                # An example that an earlier release saved may have nodes that its fault does not need.
                own, _ = _essence(self.target, next(failing_parts(self.target, mismatch)))
            self._identities[cause.example] = own
        return self._identities[cause.example] == identity

    def _is_shown_by(self, passes: list[str], mismatch: Mismatch) -> bool:
        """Whether these passes alone make a case fail. Any case passes this test if none is to blame."""
        if not passes or not set(passes) <= set(self.target.passes):
            return True
        return self.target.judge(mismatch.trial, passes).failed
