"""Hypothesis strategies for valid ONNX models that pad, pool, convolve or reshape, with their inputs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import onnx
from hypothesis import strategies as st

from padfuzz.interpreter.trial import from_plan
from padfuzz.model.plan import Plan
from padfuzz.strategies._scope import OPS, Scope
from padfuzz.strategies._tape import TAPE_SIZE

__all__ = ["OPS", "Example", "cases", "chains", "single_nodes"]


class Example(NamedTuple):
    model: onnx.ModelProto
    inputs: dict[str, np.ndarray]

    def __repr__(self) -> str:
        return f"Example({onnx.printer.to_text(self.model)!r}, {self.inputs!r})"


def _example(plan: Plan) -> Example:
    trial = from_plan(plan)
    inputs = {name: x.copy() for name, x in trial.case.inputs.items()}
    return Example(onnx.load_model_from_string(trial.model), inputs)


def _examples(scope: Scope) -> st.SearchStrategy[Example]:
    return st.binary(min_size=TAPE_SIZE, max_size=TAPE_SIZE).map(lambda tape: _example(scope.plan(tape)))


def cases(*, ops: Iterable[str] = (), opsets: Iterable[int] = ()) -> st.SearchStrategy[Example]:
    """Single nodes and chains that hold one of `ops`, at one of `opsets`. The default is any."""
    return _examples(Scope(ops, opsets))


def single_nodes(*, ops: Iterable[str] = (), opsets: Iterable[int] = ()) -> st.SearchStrategy[Example]:
    """One op, with nothing beside it but what gives its constants."""
    return _examples(Scope(ops, opsets, chains=False))


def chains(*, ops: Iterable[str] = (), opsets: Iterable[int] = ()) -> st.SearchStrategy[Example]:
    """A Pad with its consumers and neighbours, or two Reshapes: what optimizers rewrite."""
    return _examples(Scope(ops, opsets, chains=True))
