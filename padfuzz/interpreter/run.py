"""Interpreting a whole graph, once for every reading that the spec permits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnx

from padfuzz.model.case import Case, Node
from padfuzz.model.opsets import CHECKED_OPSET
from padfuzz.ops import OPS
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.ties import alternatives, any_of, without_ties
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import MISFITS, Invalid, Undefined, Unknown, Value

_TYPES = frozenset(map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]))
"""The types that the interpreter covers."""
_MOST_READINGS = 256
"""A graph with more readings than this is taken to have no answer, since each costs a whole evaluation."""


class Answer(NamedTuple):
    """The outputs of a graph under one reading of the spec."""

    outputs: list[Value]
    reading: dict[str, str]
    """The option that this reading takes on each ambiguity that it met."""


class Truth(NamedTuple):
    """Every answer that the spec permits. The first follows its newest text."""

    answers: list[Answer]
    ambiguities: frozenset[str]
    """The names of the ambiguities that any reading met."""
    values: dict[str, np.ndarray]
    """All the graph's values in the first answer."""


def _apply(node: Node, args: list[Any], sem: Semantics) -> list[Value]:
    """Evaluates one node by a reading.

    An operand's tolerance that the op would drop is refused, since the result would be judged too narrowly.
    """
    for slot, arg in enumerate(args[1:], 1):
        is_inexact = arg is not None and arg.tolerance is not None and arg.tolerance.any()
        if is_inexact and slot not in OPS[node.op].inexact_operands:
            raise Unknown(f"{node.op} with an inexact operand")
    as_read, args = sem.read(node, args)
    return sem.write(node, args, OPS[as_read.op].evaluate(sem, as_read, *args))


def _results(node: Node, args: list[Any], sem: Semantics) -> list[Value]:
    """Evaluates one node, and carries its operands' ties into its outputs.

    An op that selects elements is applied to each tied value in turn. For any other, ties become a tolerance.
    """
    op = OPS[node.op]
    tied = [slot for slot, arg in enumerate(args) if arg is not None and arg.ties is not None]
    if not tied or Trait.KEEPS_TIES in op.traits:
        return _apply(node, args, sem)
    only_data_is_tied = all(slot == 0 or slot in op.inexact_operands for slot in tied)
    if Trait.SELECTS not in op.traits or not only_data_is_tied:
        return _apply(node, [None if arg is None else without_ties(arg) for arg in args], sem)
    plain = [None if arg is None else arg._replace(ties=None) for arg in args]
    others = []
    for slot in tied:
        for array in alternatives(args[slot]):
            others.append(_apply(node, [*plain[:slot], Value(array), *plain[slot + 1 :]], sem))
    return [any_of(first, rest) for first, *rest in zip(_apply(node, plain, sem), *others, strict=True)]


def _evaluate(case: Case, sem: Semantics) -> dict[str, Any]:
    """Evaluates a graph under one reading, and returns all its values by name."""
    values: dict[str, Any] = {"": None}
    for source in (case.initializers, case.inputs):
        for name, array in source.items():
            if array.dtype not in _TYPES:
                raise Unknown(f"the type {array.dtype}")
            values[name] = Value(array)
    for node in case.nodes:
        if node.op not in OPS:
            raise Unknown(f"the op {node.op}")
        if (
            case.opset > CHECKED_OPSET
            and onnx.defs.get_schema(node.op, case.opset).since_version > CHECKED_OPSET
        ):
            raise Unknown(f"{node.op} as of opset {case.opset}")
        try:
            results = _results(node, [values[name] for name in node.inputs], sem)
        except MISFITS as error:
            # NumPy checks ranks, axes and broadcasts for the small ops; operands may also be missing.
            raise Invalid(f"{node.op} cannot take these operands: {error!r}") from error
        if results[0].array.dtype not in _TYPES:
            raise Unknown(f"the type {results[0].array.dtype}")
        values.update(zip(node.outputs, results, strict=False))
    del values[""]
    if missing := [name for name in case.outputs if name not in values]:
        raise Invalid(f"nothing computes the output {missing[0]!r}")
    return values


def interpret(case: Case, *, strict: bool = False, semantics: Callable[..., Semantics] = Semantics) -> Truth:
    """Computes every answer that the spec permits for a case.

    `strict` holds every opset to the newest text, and `semantics` may be a misreading. Raises `Invalid`,
    `Undefined` or `Unknown` where there is no answer to give.
    """
    answers: list[Answer] = []
    notes: set[str] = set()
    pending: list[dict[str, str]] = [{}]
    with np.errstate(all="ignore"):
        for reading in pending:  # The list grows as ambiguities are met.
            sem = semantics(case.opset, reading, strict=strict)
            try:
                values = _evaluate(case, sem)
            except Invalid:
                # A later node may fit only one of the permitted shapes, which rules this reading out.
                if len(pending) == 1 and not sem.choices:
                    raise
                values = {}
            notes |= sem.notes
            # Each ambiguity that this reading met for the first time leads to a reading for each other
            # option.
            taken = dict(reading)
            for key, options in sem.choices.items():
                if key not in reading:
                    pending += [taken | {key: option} for option in options[1:]]
                    taken[key] = options[0]
            if values:
                if not answers:
                    arrays = {name: value.array for name, value in values.items()}
                answers.append(Answer([values[name] for name in case.outputs], taken))
            if len(pending) > _MOST_READINGS:
                raise Undefined(min(notes))
        if not answers:
            # This raises the first reading's error again. Keeping that in a variable would make a reference
            # cycle through its traceback, which holds all that the callers have until garbage is collected.
            _evaluate(case, semantics(case.opset, {}, strict=strict))
            raise Invalid("the graph computes nothing")
    return Truth(answers, frozenset(notes), arrays)
