"""The facts by which causes are told apart."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import NamedTuple

from padfuzz.judge.verdict import Kind, family
from padfuzz.ops import OPS
from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import DATA, DTYPE, FEATURES, OPSET
from padfuzz.triage.cause import Cause
from padfuzz.triage.errors import is_about_shapes
from padfuzz.triage.ids import opset_bounds, telling_needs
from padfuzz.triage.source import function_of
from padfuzz.triage.trigger import Trigger

_GROUP = "group"
_PLANE_COUNTS = frozenset({_GROUP, "batch", "input_channels", "output_channels"})
"""Each of these gives a case several planes, and a fault that mixes planes up shows with any of them."""
_DECLARATIONS = frozenset({"declared", "value_info"})
"""What a model declares of its tensors only decides whether the checker notices a wrong rewrite."""


class Identity(NamedTuple):
    """The facts by which causes are told apart. They follow from a cause, and are not stored."""

    cause: Cause
    passes: frozenset[str]
    ops: frozenset[str]
    """The ops of the main step. Any one of them shows the fault."""
    all_ops: frozenset[str]
    """The ops of all its steps."""
    chain: tuple[frozenset[str], ...]
    """The ops of each step that leads to the main one."""
    misreading: str | None
    error: tuple[str, str] | None
    """The signature of its error message, and the line that raises it if that is known."""
    symptoms: frozenset[tuple[str, str]]
    """Each way in which it was seen to show: a family of kinds, and for an error what marks that."""
    has_wrong_shape: bool
    """It gives a wrong shape, or an error which says that a shape does not fit."""
    settings: Mapping[str, frozenset[str]]
    """By feature id, the failing values of each setting that it needs."""
    routes: frozenset[str]
    """The ids of the sizes, geometry and conditions that it needs."""
    conditions: frozenset[str]
    """The ids of just those conditions."""
    omissions: frozenset[str]
    """The ids of the attributes that it needs to be left out."""
    data: frozenset[str]
    """The kinds of input data of which it needs one. It is empty if any data will do."""

    @classmethod
    def of(cls, cause: Cause) -> Identity:
        """The identity of a cause whose trigger was learnt."""
        trigger = cause.trigger
        settings, routes = _settings_and_routes(trigger)
        if cause.kind is Kind.INVALID_OUTPUT:
            settings = {id: values for id, values in settings.items() if id not in _DECLARATIONS}
        error = None
        if cause.signature:
            error = (cause.signature, cause.source if cause.kind is Kind.ERROR else "")
        return cls(
            cause=cause,
            all_ops=frozenset(op for step in trigger.steps for op in step.ops),
            passes=frozenset(cause.passes),
            ops=frozenset(trigger.ops),
            chain=tuple(frozenset(trigger.steps[index].ops) for index in trigger.steps[trigger.main].after),
            misreading=cause.misreading,
            error=error,
            symptoms=_symptoms(cause),
            has_wrong_shape=Kind.WRONG_SHAPE in cause.kinds or is_about_shapes(cause),
            settings=settings,
            routes=routes,
            conditions=routes.intersection(key.feature.id for key in trigger.conditions()),
            omissions=_omissions(cause),
            data=frozenset(
                value for key in trigger.needs() if key.feature is DATA for value in trigger[key].fails
            ),
        )

    @property
    def needs_empty_input(self) -> bool:
        """Whether it shows only with an input that has no elements."""
        return self.data == {"empty"}

    @property
    def is_unexplained(self) -> bool:
        """Whether it has a need that was not found: its trigger has none, and yet many cases were right."""
        return self.cause.trigger.has_exceptions and not (self.settings or self.routes or self.data)

    @property
    def misreads_only_some(self) -> bool:
        """Whether it has a misreading, and yet many cases inside its trigger were right."""
        return bool(self.misreading) and self.cause.trigger.has_exceptions

    @property
    def decisive_settings(self) -> frozenset[str]:
        """The ids of the settings without which a case was right, though its misreading matters to it.

        Any other setting may be needed only for the misreading to matter.
        """
        decisive = (key.feature.id for key, seen in self.cause.trigger.constraints() if seen.decisive)
        return frozenset(self.settings.keys() & decisive)

    @property
    def geometry(self) -> frozenset[str]:
        """Its routes without the sizes. Where a small example hides a fault, any larger size may show it."""
        return frozenset(id for id in self.routes if id in FEATURES and FEATURES[id].sort is not Sort.SIZE)

    @property
    def settings_of_its_ops(self) -> frozenset[str]:
        """The ids of the needed settings that are its ops' own, unlike a type or an opset."""
        return frozenset(self.settings.keys() & features_of(self.all_ops))

    @property
    def form(self) -> dict[str, frozenset[str]]:
        """The settings that it needs of how the graph is written, such as its opset or its constants."""
        of_values = features_of(self.all_ops) | {DTYPE.id}
        return {id: values for id, values in self.settings.items() if id not in of_values}

    def has_settings_of(self, other: Identity, but: Set[str] = frozenset()) -> bool:
        """Whether it needs each setting of another cause, with a value in common, `but` for these."""
        return all(
            values & self.settings.get(id, frozenset())
            for id, values in other.settings.items()
            if id not in but
        )

    def has_other_geometry_than(self, other: Identity) -> bool:
        """Whether each needs some geometry, and none that the other needs."""
        return bool(self.geometry and other.geometry) and self.geometry.isdisjoint(other.geometry)


def features_of(ops: Set[str]) -> set[str]:
    """The ids of the features that belong to these ops, and not to the graph or its input."""
    return {feature.id for op in ops if op in OPS for feature in OPS[op].features}


def _symptoms(cause: Cause) -> frozenset[tuple[str, str]]:
    """The ways in which a cause shows, each as wide as one mistake tends to vary."""
    symptoms = set()
    for kind in cause.kinds:
        if kind is Kind.INVALID_OUTPUT:
            # Only the sizes decide whether what a wrong rewrite makes is invalid, or valid and wrong.
            symptoms.add((family(Kind.WRONG_SHAPE), ""))
        else:
            symptoms.add((family(kind), cause.signature if kind is cause.kind else ""))
    if cause.kind is Kind.ERROR and cause.source:
        # The sizes also decide at which line of a function a mistake is noticed, and in which words.
        symptoms.add((family(Kind.ERROR), function_of(cause.source)))
    return frozenset(symptoms)


def _omissions(cause: Cause) -> frozenset[str]:
    """The ids of the features with which it fails if they are absent, and is right if they are written.

    A misreading tells by itself that the written default is right, so that case is not run.
    """
    return frozenset(
        key.feature.id
        for key, seen in cause.trigger.constraints()
        if "absent" in seen.fails and seen.is_cured_by_writing_out(key.feature, run=not cause.misreading)
    )


def _settings_and_routes(trigger: Trigger) -> tuple[dict[str, frozenset[str]], frozenset[str]]:
    """Splits what a trigger needs into `settings` and `routes`."""
    settings: dict[str, frozenset[str]] = {}
    routes = {key.feature.id for key in trigger.conditions() if key.feature.sort is not Sort.INCIDENTAL}
    # A fault at a setting's default needs nothing of it, but another fault at another value bounds it.
    bounded = [key for key, constraint in trigger.constraints() if constraint.other_faults]
    for key in (*telling_needs(trigger), *bounded):
        id = key.feature.id
        if key.feature.sort is Sort.SETTING:
            settings[id] = settings.get(id, frozenset()).union(trigger[key].fails)
        else:
            routes.add(id)
    # A fault that ends at some opset is in the code for an op's old version, which is as good as a setting.
    if last_opset := opset_bounds(trigger).get("to opset"):
        settings[OPSET.id] = frozenset([last_opset])
    if settings.keys() - {_GROUP} and not _PLANE_COUNTS.isdisjoint({*settings, *routes}):
        settings.pop(_GROUP, None)
        routes = (routes - _PLANE_COUNTS) | {"planes"}
    return settings, frozenset(routes)
