"""Reading how a case asks to be run: with threads, or after a first run at another size.

These hints are in the model's doc string, so a saved or exported case keeps them. `Trial.hints` writes them.
"""

from __future__ import annotations

import re

import numpy as np

_SEARCHED_BYTES = 256  # The doc string comes before the graph, so the model need not be parsed.
_MOST_GROWTH = 256  # A hint comes from a file, and must not be able to ask for a huge array.


def is_threaded(model: bytes) -> bool:
    """Whether the model asks for what a user's session has: threads, a memory arena and planned buffers."""
    return b"padfuzz: threaded" in model[:_SEARCHED_BYTES]


def earlier_inputs(model: bytes, inputs: dict[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    """The inputs of each run that is to come before the judged one, on the same loaded model.

    There is at most one: the same inputs, with the first at another size. It shows a stale cache of shapes.
    """
    found = re.search(rb"padfuzz: first at ([\dx]+)\.", model[:_SEARCHED_BYTES])
    if not found:
        return []
    name, x = next(iter(inputs.items()))
    shape = tuple(map(int, found[1].split(b"x")))
    if len(shape) != x.ndim or np.prod(shape, dtype=float) > _MOST_GROWTH * x.size:
        return []
    return [{**inputs, name: np.resize(x, shape)}]
