"""Triage: from a mismatch to its cause. `route.cause_of` is the way in.

A mismatch goes through six stages, which `pipeline` runs in order:

1. `recognize`: is it a further hit of a known cause?
2. `reduce`: make it a small, clear example.
3. `blame`: find the misreading or the passes behind it.
4. `learn`: learn its trigger, and try to refute that.
5. `identify`: is the cause a known one after all, perhaps in one of its `disguises`? If not, what is its id?
6. `confirm`: does the example fail again in a fresh worker?

`cause`, `trigger` and `evidence` are the records that result, and `wording` puts them into words. Faults for
which no trigger can be learnt are in `names`, `unsteady`, `batched`, `unlearnt` and `planless`, whose
parts are `model_parts`, `model_settings` and `known_models`.
"""
