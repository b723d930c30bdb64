"""What an error says, as far as that can be compared between the errors of different graphs.

A signature is stored and may never change, so it keeps words that are about the case: the names of newer ops,
and what stands in nested brackets. It also drops what tells two errors apart, such as a native source line.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.error_signature import signature_of
from padfuzz.judge.verdict import Kind
from padfuzz.ops import OPS
from padfuzz.targets.base import NO_REASON
from padfuzz.triage.cause import Cause
from padfuzz.triage.probe import DISTINCTIVE_WORDS

_WORD = re.compile(r"[A-Za-z_]{2,}")
_BRACKETS = re.compile(r"\[[^\[\]]*\]|\([^()]*\)|\{[^{}]*\}")
_QUOTED = re.compile(r"""'([^'\n]*)'|"([^"\n]*)\"""")
_NATIVE_LINE = re.compile(r"[\w.-]+\.(?:c|cc|cpp|cu|h|hpp|rs):\d+")
_SHORTEST_ABBREVIATION = 6  # Letters of an op's name. "Layer" is a word, and "LayerNorm" is an op.
_PART_OF_A_NAME = re.compile(r"[A-Za-z][a-z]*")
# "size" is missing, since assertions about any container have it.
_WORD_FOR_SHAPES = re.compile(r"shapes?|rank|dims?|dimensions?|axis|axes|broadcast|bounds|elements", re.I)


class Error(NamedTuple):
    """An error without what it says about its case."""

    words: frozenset[str]
    """Their order is left out, since what a signature keeps of a dumped node can move a word forward."""
    place: tuple[str, ...]
    """The native source lines that it names, or else the Python function that raises it."""

    @classmethod
    def of(cls, cause: Cause) -> Error | None:
        """The error of a cause, if it names a line or has enough words to tell it from others."""
        text, function = _text_and_function(cause.signature)
        ops = {op for step in cause.trigger.steps for op in step.ops}
        in_brackets = set(_WORD.findall(cause.message)) - set(_WORD.findall(_outside_brackets(cause.message)))
        words = [word for word in text.split() if word not in in_brackets and not _names_an_op(word, ops)]
        lines = tuple(_NATIVE_LINE.findall(cause.message))
        if not words or NO_REASON in cause.message or (len(words) < DISTINCTIVE_WORDS and not lines):
            return None
        return cls(frozenset(words), lines or (function,))


def _text_and_function(signature: str) -> tuple[str, str]:
    """The words of a signature, and the Python function that it ends in, if any."""
    text, _, function = signature.rpartition(" at ")
    return (text, function) if ":" in function else (signature, "")


def _outside_brackets(text: str) -> str:
    count = 1
    while count:
        text, count = _BRACKETS.subn(" ", text)
    return text


def _names_an_op(word: str, ops: set[str]) -> bool:
    """Whether a word is the name of any op, or the beginning of the name of one of these."""
    return word in OPS or (len(word) >= _SHORTEST_ABBREVIATION and any(op.startswith(word) for op in ops))


def innermost_error(cause: Cause) -> str:
    """The signature of the last line of an error that has several, if that has enough words to tell it.

    The lines before it name the stages that it passed through, and a constant operand changes those.
    """
    *outer, last = cause.message.splitlines() or [""]
    words = signature_of(last)
    is_telling = len(words.split()) >= DISTINCTIVE_WORDS and NO_REASON not in cause.message
    return words if cause.kind is Kind.ERROR and outer and is_telling else ""


def is_about_shapes(cause: Cause) -> bool:
    """Whether a cause raises an error which says that a shape or an axis does not fit.

    Its model is valid, so the target has worked out a wrong shape and has noticed.
    """
    if cause.kind is not Kind.ERROR:
        return False
    text, _ = _text_and_function(cause.signature)
    return any(map(_WORD_FOR_SHAPES.fullmatch, _PART_OF_A_NAME.findall(text)))


def quotes_the_same(known: Cause, new: Cause, example: Trial) -> bool:
    """Whether a known error has all that a new one quotes, apart from the tensors of the new one's example.

    So two errors about a missing attribute differ if they miss different attributes. What stands in brackets
    is left out: there a target lists operands, under names that its earlier passes have made up.
    """
    case = example.case
    tensors = {*case.inputs, *case.initializers, *(name for node in case.nodes for name in node.outputs)}
    known_text = _outside_brackets(known.message)
    for single, double in _QUOTED.findall(_outside_brackets(new.message)):
        quoted = single or double
        # A target names what it adds after a tensor, as in "y.bias".
        if re.split(r"\W", quoted)[0] not in tensors and quoted not in known_text:
            return False
    return True
