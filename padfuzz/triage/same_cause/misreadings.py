"""Whether two causes are one, if either has a misreading. That predicts outputs, so it can be tested."""

from __future__ import annotations

import numpy as np

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind
from padfuzz.ops import MISREADINGS
from padfuzz.ops.core.misreading import SPECIAL_CASES
from padfuzz.plans.features import OPSET
from padfuzz.triage.identity import Identity
from padfuzz.triage.predict import changes_answer, predicts, refutes
from padfuzz.triage.same_cause.needs import are_narrow, lies_inside
from padfuzz.triage.same_cause.place import same_chain


def one_misreading(known: Identity, new: Identity, example: Trial, outputs: list[np.ndarray] | None) -> bool:
    """Whether the known misreading is at work in the new cause: both have it, or it predicts the example."""
    name = known.misreading
    if not name or known.passes != new.passes:
        return False
    if name == new.misreading:
        # The op that is misread may stand beside any other, which is then the main one.
        in_one_op = known.ops & new.ops or MISREADINGS[name].ops & known.all_ops & new.all_ops
        return bool(in_one_op) and not _are_on_separate_paths(known, new)
    if not new.misreading and _cannot_be_told_apart(known, new):
        return True
    if new.misreading and SPECIAL_CASES.get(new.misreading) != name:
        return False
    if not (_is_on_its_path(known, new, example) and changes_answer(name, example)):
        return False
    if new.cause.kind is Kind.ERROR:
        return not refutes(name, example, None)  # It gives sizes that do not fit.
    return predicts((name,), example, outputs)


def _are_on_separate_paths(first: Identity, second: Identity) -> bool:
    """Whether two causes with one misreading lie in different code, such as the kernels of two modes.

    Each needs another geometry, since one misreading can stand for several mistakes. Or each needs a setting
    that the other does not, and without which it was seen free of the misreading. Two ways of writing a graph
    are no such settings, since many of those lead to the same code.
    """
    if first.has_other_geometry_than(second):
        return True
    ours, theirs = first.settings.keys(), second.settings.keys()
    spellings = {*first.form, *second.form} - {OPSET.id}
    if ours <= theirs or theirs <= ours or ours ^ theirs <= spellings:
        return False
    return bool(first.decisive_settings - theirs or second.decisive_settings - ours)


def _cannot_be_told_apart(known: Identity, new: Identity) -> bool:
    """Whether both always fail in one way, by the very same narrow needs.

    The known misreading is then at work in the new example, though a further fault may change the output.
    """
    if known.cause.trigger.has_exceptions or new.cause.trigger.has_exceptions or not same_chain(known, new):
        return False
    ours, theirs = ((own.cause.kind, own.settings, own.routes, own.data) for own in (known, new))
    return ours == theirs and are_narrow(known)


def _is_on_its_path(known: Identity, new: Identity, example: Trial) -> bool:
    """Whether a new cause lies in the code where a known one's misreading is at work."""
    if known.ops.isdisjoint(new.ops):
        return False
    if known.settings:
        in_common = known.settings.keys() & new.settings.keys()
        return bool(in_common) and known.decisive_settings <= in_common
    if new.cause.kind is not Kind.ERROR:
        return True
    # Such a misreading changes the sizes of many cases, whatever they raise for.
    same_needs = bool(known.routes) and known.routes == new.routes and not new.settings
    return same_needs and lies_inside(example, known.cause.trigger)
