"""Stage 4: learning the trigger of a fault, by varying its example.

A trigger is proposed from a few cases, and then put to the test. It keeps only the bounds that stand.

1. `values` gives each feature each of its values. Those with which the case passes are proposed as harmless.
   `like_steps` tries those in all the steps of one op at once.
2. `conditions` proposes the thresholds and the conditions that tell failing cases from passing ones.
3. `refute` tries each bound on the varied cases that `crossing` makes. If one fails by the same fault, the
   bound falls, and conditions are proposed anew.
4. `other_ops` tries other ops in place of the trigger's own.
5. `controls` marks what a report may say of the example, and `bystanders` what it should leave out,
   such as what is `needless`. `unnamed` adds what the example needs and no feature has a name for.

`fault` decides whether a case shows this fault and not another, and `study` holds what is known so far.
"""

from __future__ import annotations

from padfuzz.triage.budget import Budget
from padfuzz.triage.learn.conditions import propose_relation, propose_thresholds, survey
from padfuzz.triage.learn.fault import FaultTest
from padfuzz.triage.learn.like_steps import try_values_together
from padfuzz.triage.learn.refute import refute_bounds
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.learn.values import (
    set_other_faults_apart,
    try_defaults_on_other_cases,
    try_each_value,
    try_values_that_need_room,
)
from padfuzz.triage.location import Location


def learn_trigger(example: Location, test: FaultTest, budget: Budget) -> TriggerStudy:
    """Steps 1 to 3: the trigger of a fault in its example's own ops."""
    study = TriggerStudy(example, test, budget)
    try_each_value(study)
    try_values_together(study)
    propose_relation(study)
    propose_thresholds(study)
    survey(study)
    try_values_that_need_room(study)
    try_defaults_on_other_cases(study)
    refute_bounds(study)
    set_other_faults_apart(study)
    return study
