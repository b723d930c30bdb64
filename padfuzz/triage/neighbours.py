"""Cases near a given one, with other sizes, kernels, strides and pads. Always the same ones."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence

from padfuzz.ops.core.features import Sort
from padfuzz.plans.edits import SIZE, lead_axes, parameters, with_parameter
from padfuzz.plans.features import DATA, RANK, VECTOR
from padfuzz.triage.location import Location

_MOST_CELLS = 4000  # A larger output costs more to interpret than the target takes to answer.
_NEW_FEATURE_SHARE = 0.4
_MOST_CHANGES = 4
_TELLING_SIZES = (2, 3, VECTOR, VECTOR + 1, VECTOR + 3, 2 * VECTOR, 2 * VECTOR + 1, 3 * VECTOR)


def _moved(base: Location, rng: random.Random, spread: bool) -> Location | None:
    if spread and rng.random() < _NEW_FEATURE_SHARE:
        geometry = [
            key
            for key in base.features()
            if key.step == base.main_place and key.feature.sort is Sort.GEOMETRY
        ]
        key = rng.choice(
            [base.at_main(RANK), *geometry, *(key for key in base.features() if key.feature is DATA)]
        )
        base = next(
            base.with_value(
                key, rng.choice(key.feature.values[-3:] if key.feature is RANK else key.feature.values[:3])
            ),
            base,
        )
    plan = base.trial.plan
    options = [owned for owned in parameters(plan) if not 0 <= owned.parameter.axis < lead_axes(plan)]
    for owned in rng.sample(options, min(len(options), rng.randint(1, _MOST_CHANGES))):
        p = owned.parameter
        plan = with_parameter(
            plan, owned, -rng.randint(1, 2) if p.value < 0 else rng.randint(p.least, p.most)
        )
    return base.edited(plan)


def neighbours(
    bases: Sequence[Location],
    wanted: Callable[[Location], bool],
    *,
    tries: int = 120,
    spread: bool = True,
    seed: int = 0,
) -> Iterator[Location]:
    """`bases` may grow meanwhile. With `spread`, attributes that the bases lack are brought in too."""
    rng, seen = random.Random(seed), {base.trial.fingerprint for base in bases}
    for _ in range(tries):
        found = _moved(rng.choice(bases), rng, spread)
        if (
            found
            and found.main.y.size < _MOST_CELLS
            and wanted(found)
            and found.trial.fingerprint not in seen
        ):
            seen.add(found.trial.fingerprint)
            yield found


def other_sizes(base: Location) -> Iterator[Location]:
    """With other channel counts, other lengths, or both, on and off the multiples of a vector."""
    plan = base.trial.plan
    channels = [owned for owned in parameters(plan) if owned.parameter.axis == 1]
    lengths = [
        owned for owned in parameters(plan) if owned.parameter.axis > 1 and owned.parameter.name == SIZE
    ]
    largest = max((owned.parameter.value for owned in (*channels, *lengths)), default=0)
    beyond = [largest + more for more in (1, 3, VECTOR) if largest > 2 * VECTOR]
    for size in (*_TELLING_SIZES, *beyond):
        for chosen in (channels, *([owned] for owned in lengths), *([*channels, owned] for owned in lengths)):
            resized = plan
            for owned in chosen:
                resized = with_parameter(resized, owned, size)
            if (found := base.edited(resized)) and found.trial.fingerprint != base.trial.fingerprint:
                yield found
