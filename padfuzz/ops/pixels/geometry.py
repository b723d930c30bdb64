"""The conditions and misreadings of pools that also suit an op whose windows lie in its output."""

from __future__ import annotations

from padfuzz.ops.core.features import Feature
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.window.features import CONDITIONS
from padfuzz.ops.window.misreadings import OF_A_POOL


def conditions_named(*ids: str) -> list[Feature]:
    """The conditions of a window op that have these ids."""
    by_id = {feature.id: feature for feature in CONDITIONS}
    return [by_id[id] for id in ids]


def misreadings_named(*names: str) -> list[type[Misreading]]:
    """The misreadings of a pool that have these names."""
    by_name = {misreading.name: misreading for misreading in OF_A_POOL}
    return [by_name[name] for name in names]
