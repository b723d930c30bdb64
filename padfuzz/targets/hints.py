"""How a case asks to be run. It says so in the model's doc string, so that a saved one does too."""

from __future__ import annotations

import re

import numpy as np

_START = 256  # The doc string comes before the graph.


def is_threaded(model: bytes) -> bool:
    """Whether to use what a user's session has: threads, a memory arena, planned buffers."""
    return b"padfuzz: threaded" in model[:_START]


def earlier_inputs(model: bytes, inputs: dict[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    """What the loaded model is to be run on first: the same inputs, with the first at another size."""
    if not (found := re.search(rb"padfuzz: first at ([\dx]+)\.", model[:_START])):
        return []
    name, x = next(iter(inputs.items()))
    shape = tuple(map(int, found[1].split(b"x")))
    return (
        [{**inputs, name: np.resize(x, shape)}]
        if len(shape) == x.ndim and np.prod(shape, dtype=float) <= 256 * x.size
        else []
    )
