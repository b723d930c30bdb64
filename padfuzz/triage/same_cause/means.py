"""Needs that are only a means. Two causes may come by different means to the one thing that both need."""

from __future__ import annotations

from padfuzz.judge.verdict import Kind
from padfuzz.plans.features import DTYPE, FEATURES
from padfuzz.triage.identity import Identity

_MIXED_TYPES, _QUANTIZED_TYPE, _OPERAND_TYPE = "qdq_types_differ", "qdq_type", "operand_type"
_DIRECTION = frozenset({DTYPE.id, _QUANTIZED_TYPE, _OPERAND_TYPE, "swapped", "qdq_zeros"})
"""Where two types must differ: which one comes first, and what takes numbers out of the other's range."""
_QUANTIZATION = frozenset({"qdq_scales", "qdq_zeros"})


def without_means(own: Identity, other: Identity) -> Identity:
    """A cause with what it needs in the end, as far as the other one needs that too."""
    settings, data = dict(own.settings), own.data
    if _mixes_types(own) and _mixes_types(other):
        settings = {id: values for id, values in settings.items() if id not in _DIRECTION}
        settings[_MIXED_TYPES], data = frozenset({"yes"}), frozenset()
    elif _overlooked_differences(own) and _overlooked_differences(other):
        for id in _overlooked_differences(own):
            settings["quantizations"] = settings.pop(id)
    elif own.settings_of_its_ops and _fails_with_type_of(own, other) and _fails_with_type_of(other, own):
        settings[DTYPE.id] |= other.settings[DTYPE.id]
    for condition in own.conditions & other.conditions:
        data = frozenset()
        implied = FEATURES[condition].implies if condition in FEATURES else ()
        for id in settings.keys() & implied:
            settings[id] |= other.settings.get(id, frozenset())
    if _need_one_form_of_graph(own, other):
        settings, data = own.form, frozenset()
    return own._replace(settings=settings, data=data)


def _mixes_types(own: Identity) -> bool:
    """Whether a cause needs two quantized values to have different types."""
    of_operand = own.settings.get(_OPERAND_TYPE)
    of_data = own.settings.get(DTYPE.id) or own.settings.get(_QUANTIZED_TYPE)
    return _MIXED_TYPES in own.settings or bool(of_operand and of_data and of_operand.isdisjoint(of_data))


def _overlooked_differences(own: Identity) -> set[str]:
    """The ids of the respects in which two quantizations must differ, and of which a pass takes no notice."""
    overlooked = _QUANTIZATION.intersection(own.cause.overlooked, own.settings)
    return {id for id in overlooked if own.settings[id] == frozenset({"differing"})}


def _fails_with_type_of(own: Identity, other: Identity) -> bool:
    """Whether both need a type, and one's example did not work with the other's either.

    If that holds both ways, they only need some type that is not the usual one.
    """
    if DTYPE.id not in own.settings or DTYPE.id not in other.settings:
        return False
    return any(
        key.feature is DTYPE and other.settings[DTYPE.id].issubset(seen.unclear)
        for key, seen in own.cause.trigger.constraints()
    )


def _need_one_form_of_graph(first: Identity, second: Identity) -> bool:
    """Whether the settings of their ops only bring out what a pass does to one form of graph.

    That is so if their examples run the very same lines, or leave the answer open under the same conditions.
    """
    known, new = first.cause, second.cause
    if not first.passes or first.passes != second.passes or first.form != second.form:
        return False
    if known.kind is new.kind is Kind.MAKES_AMBIGUOUS:
        return bool(first.conditions) and first.conditions == second.conditions
    same_lines = bool(known.lines_run) and known.lines_run == new.lines_run
    return same_lines and bool(first.form) and Kind.ERROR not in (known.kind, new.kind)
