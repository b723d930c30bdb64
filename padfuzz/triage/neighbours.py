"""Cases near a given one, with other sizes, kernels, strides and pads. Always the same ones."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence

from padfuzz.reduce.driver import fingerprint
from padfuzz.reduce.knobs import knobs, turned
from padfuzz.triage.view import View, feature_named

_GEOMETRY = ("rank", "padding", "strides", "dilations", "kernel", "data")


def _moved(view: View, rng: random.Random, spread: bool) -> View | None:
    if spread and rng.random() < 0.4:
        name = rng.choice(_GEOMETRY)
        view = next(
            view.with_value(
                name, rng.choice(feature_named(name).values[-3:] + ("negative",) * (name == "data"))
            ),
            view,
        )
    plan = view.main.plan
    lead = 2 if view.main.x.ndim > 2 and view.main.op not in ("Pad", "Reshape") else 0
    options = [knob for knob in knobs(plan) if not 0 <= knob.axis < lead]
    for knob in rng.sample(options, min(len(options), rng.randint(1, 4))):
        most = 7 if knob.name in ("size", "output_shape") else 4 if knob.name == "kernel" else 3
        plan = turned(plan, knob, -rng.randint(1, 2) if knob.value < 0 else rng.randint(knob.least, most))
    return view.edited(plan)


def neighbours(
    bases: Sequence[View],
    wanted: Callable[[View], bool],
    *,
    tries: int = 120,
    spread: bool = True,
    seed: int = 0,
) -> Iterator[View]:
    """`bases` may grow meanwhile. With `spread`, attributes that the bases lack are brought in too."""
    rng, seen = random.Random(seed), {fingerprint(base.trial) for base in bases}
    for _ in range(tries):
        view = _moved(rng.choice(bases), rng, spread)
        if view and view.main.y.size < 4000 and wanted(view) and (key := fingerprint(view.trial)) not in seen:
            seen.add(key)
            yield view
