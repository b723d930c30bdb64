"""`Joining`: what an op implements if the values that it reads may differ in shape."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from padfuzz.model.plan import Shape, Step


class Joining(ABC):
    """A drawn op that can read values of several shapes. The generator gives any other op only equal ones."""

    @abstractmethod
    def fits(self, step: Step, shapes: Sequence[Shape]) -> bool:
        """Whether a step is valid for operands of these shapes. If it is not, it is drawn again."""
