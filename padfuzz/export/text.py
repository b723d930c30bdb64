"""Writes values as source code, comments or Markdown.

Whatever a user or a target wrote goes through here, so that it can never become code or markup.
"""

from __future__ import annotations

import ast
import re
import sys
import textwrap
from typing import Any

import numpy as np

_WIDTH = 100
_ARRAY_WIDTH = 80
"""This leaves room for the indentation and the dtype around an array."""
_LONGEST_ONE_LINE_ARRAY = 60
_INDENT = "    "
_MARKUP = re.compile(r"[\\`~$@#]|\S\*|\*\S|<[\w/!?]|&\w+;|\][(\[:]|(?<![^\W_])_|_(?![^\W_])")
"""What can have a meaning in a word of Markdown, or to a tracker, which links issue numbers and mentions.

A `*` between spaces has none, nor has an underscore inside a word.
"""
_SPAN_OR_WORD = re.compile(r"(`[^`]+`[.,;:)]*(?!\S))|(\S+)")
"""A code span that the text has already, which is inert as it is, or else one word."""
_OPENS_A_BLOCK = re.compile(r"[-+*=]+|>.*|\d+[.)]")
"""A word that has a meaning as the first of a line."""


def printable(text: str) -> str:
    """Replaces line breaks, control characters and direction overrides with their Python escapes."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def comment(text: str, mark: str = "#") -> str:
    """Makes wrapped line comments of a text. None can end a block comment, or run on into a line of code."""
    comments = []
    for line in text.split("\n"):
        # In C++, ??/ is a trigraph for a backslash.
        safe = printable(line).replace("*/", "* /").replace("??/", "?? /")
        for part in textwrap.wrap(safe, _WIDTH, subsequent_indent="  ", break_on_hyphens=False) or [""]:
            if part.endswith("\\"):  # In C++ it would join the next line to the comment.
                part += "."
            comments.append(f"{mark} {part}".rstrip())
    return "\n".join(comments)


def python(value: Any) -> str:
    """A Python expression that gives this value exactly. It may use NumPy, as `np`."""
    if isinstance(value, np.ndarray):
        return _array(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(python, value))}]"
    if isinstance(value, str | bytes):
        return _string(value)
    if isinstance(value, float | np.floating):
        return _number(value)
    return repr(value)


def _number(value: Any) -> str:
    return re.sub("inf|nan", r"np.\g<0>", str(value))


def _string(value: str | bytes) -> str:
    # The source may be pasted into HTML or into a code fence.
    literal = ascii(value).replace("<", r"\x3c").replace("`", r"\x60")
    has_quotes_inside = literal.count("'") != 2 or '"' in literal
    return literal if has_quotes_inside else literal.replace("'", '"')


def _array(array: np.ndarray) -> str:
    if not array.size:  # Nested empty lists cannot spell every empty shape.
        return f'np.zeros({array.shape}, "{array.dtype}")'
    values = np.array2string(
        array,
        _ARRAY_WIDTH,
        separator=", ",
        prefix=_INDENT,
        threshold=sys.maxsize,
        formatter={"all": _number},
    )
    on_one_line = " ".join(values.split())
    if len(on_one_line) < _LONGEST_ONE_LINE_ARRAY or "\n" not in values:
        return f'np.array({on_one_line}, "{array.dtype}")'
    values = re.sub("\n+", "\n", values)  # NumPy leaves blank lines between blocks.
    # The rows start on a line of their own, so they stay aligned whatever stands before the expression.
    return f'np.array(\n{_INDENT}{values}, "{array.dtype}")'


def prose(text: str) -> str:
    """Makes one line of Markdown with no markup in it.

    A word that could be taken for markup becomes a code span, which also reads well before it is rendered.
    """
    words: list[str] = []
    for span, word in _SPAN_OR_WORD.findall(printable(" ".join(text.split()))):
        if span:
            word = span
        elif _MARKUP.search(word) or (not words and _OPENS_A_BLOCK.fullmatch(word)):
            bare = word.rstrip(".,;:") or word
            word = code(bare) + word[len(bare) :]
        words.append(word)
    return " ".join(words)


def code(text: str) -> str:
    """Makes a Markdown code span, between more backticks than the text has in a row."""
    marks = "`" * (_longest_backticks(text) + 1)
    space = " " if "`" in text else ""
    return f"{marks}{space}{printable(text)}{space}{marks}"


def _longest_backticks(text: str) -> int:
    return max((len(run) for run in re.findall("`+", text)), default=0)


def fenced(text: str, language: str = "text") -> str:
    """Makes a Markdown code block, with a fence longer than any run of backticks in the text."""
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return "\n".join([fence + language, *map(printable, text.strip("\n").split("\n")), fence])


def names_in(source: str) -> set[str]:
    """The variables and modules that some Python code names."""
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
