"""Learning a fault's trigger by varying its minimized case, one feature at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, islice

from padfuzz.reduce.features import OF_A_STEP, OP
from padfuzz.reduce.knobs import knobs, turned
from padfuzz.triage.cause import Trigger
from padfuzz.triage.neighbours import neighbours
from padfuzz.triage.view import FIRST, GEOMETRY, View, feature_named

Test = Callable[[View], bool | None]
"""True if the case has the fault, False if the target gets it right, and None if neither."""

_MAIN_OPSETS = (5, 7, 10, 11, 13, 14, 18, 19, 22, 25)
_SYNONYMS = {
    "NOTSET",
    "0",
    "-0",
    "all 0",
    "all 1",
    "constant",
    "given",
    "node",
    "int32",
    "lowest",
    "inf",
    "4",
}
CIRCUMSTANTIAL = ("opset", "data", "kernel")
"""What one fault needs of these differs from op to op."""
_SWITCHES = {feature.name for feature in OF_A_STEP} - set(GEOMETRY)
_PAD_VALUE = FIRST + "Pad value"


class Learner:
    """`effort` is 1 for a slow target, else 3. `differs` says if a case fails only a later check."""

    def __init__(self, example: View, test: Test, effort: int, differs: Test = lambda _: False) -> None:
        self.example, self.test, self.effort, self.differs = example, test, effort, differs
        self.names = example.names()
        steps = example.main.plan.steps
        roles = (example.main.index, example.lead.index if example.lead else None)
        self.trigger = Trigger(
            ops=[example.main.op],
            lead=example.lead.op if example.lead else "",
            beside=sorted(step.op for i, step in enumerate(steps) if i not in roles),
            fails={name: [example[name]] for name in self.names},
        )
        self.failing, self.passing = [example], list[View]()
        self.witnesses: dict[tuple[str, str], View] = {}
        """For each harmless value, a case with it that the target gets right."""

    def learn(self) -> Trigger:
        self._vary_features()
        self._doubt_kernel()
        self._find_conditions()
        self._doubt_harmless_values()
        self._fill_opsets()
        self.name_needs()
        return self.trigger

    def name_needs(self) -> None:
        trigger, self.trigger.needs = self.trigger, []
        for name, values in trigger.fails.items():
            place = feature_named(name).place
            values.sort(key=place)
            if any(place(value) < place(values[0]) for value in trigger.harmless.get(name, ())):
                trigger.needs.append(name)

    def _values(self, name: str) -> list[str]:
        values = feature_named(name).values
        if self.effort > 1:
            return list(values)
        if name == "opset":
            return [value for value in values if int(value) in _MAIN_OPSETS]
        # A slow target is not asked about other spellings of a default, or about rare values.
        usual = self.example[name] == values[0] and name not in ("rank", "padding")
        return [value for value in values if not (usual and value in _SYNONYMS)]

    @cached_property
    def _roomier(self) -> View | None:
        wanted = self.effort > 1 and self.example["kernel"] == "1"
        return next(filter(self.test, islice(self.example.with_value("kernel", "above 1"), 2 * wanted)), None)

    def _vary_features(self) -> None:
        fails, passed = self.trigger.fails, dict[tuple[str, str], View]()
        for name in self.names:
            for value in (v for v in self._values(name) if v not in fails[name]):
                for view in islice(self.example.with_value(name, value), self.effort + (name == "rank")):
                    outcome = self.test(view)
                    if outcome is None and name != "kernel" and self._roomier:
                        # The smallest case often meets a second bug, or a refusal, that a roomier one avoids.
                        view = next(self._roomier.with_value(name, value), view)
                        outcome = self.test(view)
                    if outcome:
                        fails[name].append(value)
                        break
                    # A feature without which the symptom is another is needed for this one.
                    switched_off = name in _SWITCHES and value == feature_named(name).values[0]
                    if outcome is False or (switched_off and self.differs(view)):
                        passed.setdefault((name, value), view)
        for (name, value), view in passed.items():
            simpler = feature_named(name).place(value) < feature_named(name).place(self.example[name])
            # Setting one feature can move another, which may be the one that made the difference.
            alone = all(other == name or view[other] in fails[other] for other in self.names)
            if value not in fails[name] and (alone or simpler):
                self.trigger.harmless.setdefault(name, []).append(value)
                self.witnesses[name, value] = view
        for name in filter(_SWITCHES.__contains__, self.names):
            off = feature_named(name).values[0]
            # Without it the example is not valid, or has no answer.
            if (
                off not in fails[name]
                and name not in self.trigger.harmless
                and not any(self.example.with_value(name, off))
            ):
                self.trigger.harmless[name] = [off]

    def _doubt_kernel(self) -> None:
        """A fault seldom needs a kernel of 1 as such. It needs a relation that wider ones have too."""
        if self.trigger.harmless.get("kernel") == ["above 1"]:
            plan = self.witnesses["kernel", "above 1"].main.plan
            for knob in knobs(plan):
                if (
                    knob.axis > 1
                    and knob.name != "kernel"
                    and (knob.name == "size" or knob.value > knob.least)
                ):
                    plan = turned(plan, knob, 7 if knob.name == "size" else knob.value + 1)
            scaled = filter(None, [self.example.edited(plan)])
            self._sample(chain(scaled, self._others_with("kernel", "above 1")), 4 * self.effort)
            if len(self.failing) > 1:
                del self.trigger.harmless["kernel"], self.witnesses["kernel", "above 1"]
                self.trigger.fails["kernel"].append("above 1")
            else:
                self.passing.clear()

    def _sample(self, views: Iterator[View], count: int) -> None:
        for view in islice(views, count):
            if (outcome := self.test(view)) is not None:
                (self.failing if outcome else self.passing).append(view)

    def _best_conditions(self) -> list[str]:
        """Few conditions that all failing cases meet, and that most passing ones do not."""
        common = [c for c in self.example.conditions() if all(view.meets(c) for view in self.failing)]
        chosen, passing = list[str](), self.passing
        while common and len(chosen) < 2:
            best = min(common, key=lambda c: sum(view.meets(c) for view in passing))
            left = [view for view in passing if view.meets(best)]
            if len(passing) - len(left) < 2:
                break
            chosen.append(best)
            passing = left
        return chosen

    def _find_conditions(self) -> None:
        trigger = self.trigger
        self._sample(neighbours(self.failing, lambda view: view.within(trigger)), 10 * self.effort)
        tested: set[str] = set()
        for _ in range(2 * self.effort):
            trigger.conditions = self._best_conditions()
            if not (doubted := next((c for c in trigger.conditions if c not in tested), None)):
                return
            tested.add(doubted)

            def lacks_only_it(view: View, doubted: str = doubted) -> bool:
                return not view.meets(doubted) and view.within(trigger, but=doubted)

            self._sample(neighbours(self.failing, lacks_only_it, seed=len(tested)), 3 * self.effort)
        trigger.conditions = [c for c in self._best_conditions() if c in tested]

    def _others_with(self, name: str, value: str) -> Iterator[View]:
        """Cases with this value that are otherwise as the trigger wants them."""

        def wanted(view: View) -> bool:
            return view[name] == value and view.within(self.trigger, but=name)

        bases = [view for base in self.failing[:0:-1][:6] for view in islice(base.with_value(name, value), 1)]
        yield from filter(wanted, bases)
        if name in GEOMETRY:
            yield from neighbours([self.witnesses[name, value], *bases], wanted, tries=40)

    def _doubt_harmless_values(self) -> None:
        """The minimized case is a special one, in which a value may be harmless by coincidence."""
        trigger = self.trigger
        for (name, value), witness in self.witnesses.items():
            place = feature_named(name).place
            simpler = place(value) < place(self.example[name])
            # A needed feature stays needed, or another bug among the neighbours could pass for this one.
            # The exception is one that served only to bring a condition about.
            if name == "opset" or (
                simpler and name != "data" and all(map(witness.meets, trigger.conditions))
            ):
                continue
            outcomes = [self.test(view) for view in islice(self._others_with(name, value), self.effort + 1)]
            failures, passes = outcomes.count(True), outcomes.count(False)
            if (
                (failures >= 2 and not passes)
                if simpler and name != "data"
                else (failures and failures >= passes)
            ):
                trigger.harmless[name].remove(value)
                trigger.fails[name].append(value)
        if "mixed" in trigger.harmless.get("data", ()) and {"positive", "negative"} & set(
            trigger.fails["data"]
        ):
            # Mixed data holds both signs, so somewhere it meets what either sign does.
            trigger.harmless["data"].remove("mixed")
            trigger.fails["data"].append("mixed")
        trigger.harmless = {name: values for name, values in trigger.harmless.items() if values}

    def _fill_opsets(self) -> None:
        """An opset that was not tried goes with the one below it, since no op changed in between."""
        lists = (self.trigger.fails["opset"], self.trigger.harmless.get("opset", []))
        for opset in sorted(map(int, set(feature_named("opset").values) - set(self._values("opset")))):
            for values in lists:
                if str(opset - 1) in values and str(opset) not in lists[0] + lists[1]:
                    values.append(str(opset))
        lists[1].sort(key=feature_named("opset").place)

    def other_ops(self) -> Iterator[tuple[str, list[View]]]:
        """For each other op, the failing cases rewritten for it, at an opset that lets it take them."""
        newer = [v for v in ("19", "22") if v in self.trigger.fails["opset"]]
        bases = [self.example, *(view for v in newer for view in self.example.with_value("opset", v))]
        for op in OP.values:
            if op != self.example.main.op and op != self.trigger.lead:
                base = next((b for b in bases if any(b.with_value("op", op))), None)
                if base is not None:
                    opset = base.main.plan.opset
                    others = (
                        b.edited(b.main.plan._replace(opset=opset)) for b in self.failing[1 : self.effort * 2]
                    )
                    wider = islice(
                        base.with_value("kernel", "above 1"), max(base.main.kernel, default=2) == 1
                    )
                    swapped = (view for b in (base, *wider, *others) if b for view in b.with_value("op", op))
                    fitting = [view for view in swapped if view.within(self.trigger)][: self.effort + 1]
                    # Each op folds a Pad of another value: -inf for MaxPool, and 0 for the rest.
                    neutral = "-inf" if op == "MaxPool" else "absent"
                    if (
                        fitting
                        and self.trigger.lead == "Pad"
                        and self.example[_PAD_VALUE] in ("absent", "-inf")
                    ):
                        fitting += islice(
                            fitting[0].with_value(_PAD_VALUE, neutral), neutral != fitting[0][_PAD_VALUE]
                        )
                    yield op, fitting

    def adopt(self, view: View) -> None:
        """Adds a failing case's op. What was harmless to the example's op may not be to this one."""
        trigger = self.trigger
        trigger.ops.append(view.main.op)
        for name, values in trigger.harmless.items():
            doubted = self.effort > 1 and name in (*CIRCUMSTANTIAL, _PAD_VALUE)
            for value in list(values):
                outcomes = list(map(self.test, islice(view.with_value(name, value), doubted)))
                if value == view[name] or any(outcomes):
                    values.remove(value)
                    trigger.fails[name].append(value)
                elif name == _PAD_VALUE and outcomes == [None]:
                    values.remove(value)
        trigger.harmless = {name: values for name, values in trigger.harmless.items() if values}

    def needs_the_same(self, view: View) -> bool:
        """Whether a failing case passes without each thing that the example needs, if it needs any."""
        needs = [
            name
            for name in self.trigger.needs
            if name not in CIRCUMSTANTIAL and view[name] == self.example[name]
        ]
        # A neighbour with more features may fail in the other op by a bug that is that op's own.
        if any(view[name] != self.example[name] for name in GEOMETRY if name != "kernel"):
            return False
        for name in needs if set(needs) - {FIRST + "Pad amounts"} else self.trigger.needs:
            options = (
                v for value in self.trigger.harmless.get(name, [])[:2] for v in view.with_value(name, value)
            )
            if next((o for o in map(self.test, islice(options, 3)) if o is not None), False):
                return False
        return bool(self.trigger.needs)
