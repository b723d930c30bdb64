"""The traits, operand roles and output ranges of ops that the interpreter lacks.

An op that the interpreter covers has these in its own definition, and is not listed here.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from padfuzz.ops.core.traits import Trait

_NAMES = {
    Trait.EXACT: "Compress ReverseSequence Unique",
    Trait.INTERPOLATES: "DeformConv",
    Trait.APPROXIMATED: "RNN GRU LSTM",
    Trait.RANDOM: "RandomNormal RandomNormalLike RandomUniform RandomUniformLike Multinomial Bernoulli",
}
OPS_BY_TRAIT = {trait: frozenset(names.split()) for trait, names in _NAMES.items()}

OPERAND_ROLES: dict[str, Mapping[str, Sequence[int]]] = {"ReverseSequence": {"index": (1,)}}
"""By op, what `Op.operand_roles` would be."""
OUTPUT_RANGES: dict[str, tuple[float, float]] = {"Bernoulli": (0, 1)}
"""By op, the least and the largest value that it gives, whatever its input."""
