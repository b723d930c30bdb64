"""Values as source text. Whatever a user or a target wrote goes through here, and comes out inert."""

from __future__ import annotations

import re
import sys
import textwrap
from typing import Any

import numpy as np

_WIDTH = 100


def printable(text: str) -> str:
    """Line breaks, controls and direction overrides become their escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def comment(text: str, mark: str = "#") -> str:
    """Each line of the text, wrapped. None can end a block comment, or continue onto the next line of C++."""
    lines = []
    for line in text.split("\n"):
        safe = printable(line).replace("*/", "* /").replace("??/", "?? /")
        lines += textwrap.wrap(safe, _WIDTH, subsequent_indent="  ", break_on_hyphens=False) or [""]
    return "\n".join(f"{mark} {line}".rstrip() + "." * line.endswith("\\") for line in lines)


def _number(value: Any) -> str:
    return re.sub("inf|nan", r"np.\g<0>", str(value))


def _array(x: np.ndarray) -> str:
    if not x.size:
        return f'np.zeros({x.shape}, "{x.dtype}")'
    values = np.array2string(
        x, _WIDTH - 20, separator=", ", prefix="np.array(", threshold=sys.maxsize, formatter={"all": _number}
    )
    flat = " ".join(values.split())
    return f'np.array({flat if len(flat) < 60 else re.sub(chr(10) + "+", chr(10), values)}, "{x.dtype}")'


def python(value: Any) -> str:
    """A Python expression that gives this value exactly."""
    if isinstance(value, np.ndarray):
        return _array(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(python, value))}]"
    if isinstance(value, str | bytes):
        literal = ascii(value).replace("<", r"\x3c").replace("`", r"\x60")
        return literal if literal.count("'") != 2 or '"' in literal else literal.replace("'", '"')
    return _number(value) if isinstance(value, float | np.floating) else repr(value)


def prose(text: str) -> str:
    """One line of Markdown with no markup, link or mention in it."""
    text = printable(" ".join(text.split()))
    return re.sub(r"[&<>\\`*\[\]|~#@$]|(?<!\w)_|_(?!\w)|^[-+=]", lambda m: f"&#{ord(m[0])};", text)


def fenced(text: str, language: str = "text") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return "\n".join([fence + language, *map(printable, text.strip("\n").split("\n")), fence])
