"""The public name of the strategy for variants of a model."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import onnx

from padfuzz.strategies._example import Example

if TYPE_CHECKING:
    from hypothesis import strategies as st


def like(
    model: onnx.ModelProto | Example | str | os.PathLike[str], inputs: Mapping[str, Any] | None = None
) -> st.SearchStrategy[Example]:
    """A strategy for variants of a model: other attributes, sizes, types, opsets, neighbours and spellings.

    A path may be any that `padfuzz repro` reads, and inputs that are left out are made up. A large model is
    cut into small blocks. An example shrinks to one of those with only the changes that a failure needs.
    Raises InputError if the model cannot be read, or no part of it can be varied.
    """
    # Variants are made by a later layer, which itself builds on this package. So it is loaded on first use.
    return importlib.import_module("padfuzz.like.strategy").examples_like(model, inputs)
