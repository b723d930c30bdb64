"""Whether two causes that the target has traced to the same code are one mistake there.

The same code is one pass, sibling passes that mostly run the same lines, one function or kernel of a runtime,
or the fusion of ops that fail only together. That is little code, so less must agree than for other causes:

- In a pass, further steps do not count. They only bring the graph into the form on which it fires.
- One pass may have a rule for each of several ops. Causes in different ops are compared as those of siblings.
- Whatever is wrong with a rewritten graph is one symptom, since the numbers decide who notices it.
- The causes must need the same. In a pass or a fusion, one may need more: see `_is_a_special_case`.
- To a pass, all the ways of leaving a size unknown are one setting. So are those in which two quantizations
  can differ, if it overlooks each.
- If a pass or its siblings overlook the same settings of their ops in both, then either their symptoms may
  differ, or their routes and one's further settings.
"""

from __future__ import annotations

from padfuzz.judge.verdict import Kind, family
from padfuzz.ops import OPS
from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import DTYPE, FEATURES, OPSET
from padfuzz.plans.storage import CONSTANTS
from padfuzz.targets import registry
from padfuzz.triage.errors import is_about_shapes
from padfuzz.triage.identity import Identity, need_the_same, routes_fit, same_settings
from padfuzz.triage.probe import is_distinctive
from padfuzz.triage.source import function_of, place_of

_BAD_RESULT = family(Kind.WRONG_SHAPE)
_UNKNOWN_SIZES = frozenset({"symbolic", "open_axes", "unnamed_sizes", "value_info"})
_QUANTIZATION = frozenset({"qdq_scales", "qdq_zeros"})


def one_mistake_in_shared_code(first: Identity, second: Identity) -> bool:
    """Whether two causes lie in the same code and are one there, by this module's rule."""
    if first.cause.mark != second.cause.mark:  # The mistake behind a mark lies in no pass's own code.
        return False
    if not (first.passes and second.passes):
        return first.passes == second.passes and (
            _one_in_a_function(first, second)
            or _one_in_a_fusion(first, second)
            or _one_in_a_kernel(first, second)
        )
    if _raise_alike(first, second):
        return True
    if _symptoms_in_a_pass(first).isdisjoint(_symptoms_in_a_pass(second)):
        same_needs = same_settings(first, second) and routes_fit(first, second)
        return same_needs and _overlook_the_same(first, second)
    if _in_one_rule(first, second):
        return _one_in_a_pass(first, second)
    return _are_siblings(first, second) and _one_in_siblings(first, second)


def _one_in_a_function(first: Identity, second: Identity) -> bool:
    """Whether two causes of a runtime are one wrong shape, in the function that both are blamed on.

    If one line raises both, their needs do not matter. Where the wrong shape happens to fit, it gives wrong
    values. A function of a user's file tells nothing, since it may only call the runtime that has the faults.
    """
    known, new = first.cause, second.cause
    if not registry.is_built_in(known.target):
        return False
    if not known.source or function_of(known.source) != function_of(new.source):
        return False
    if first.ops.isdisjoint(second.ops):
        return False
    if is_about_shapes(known) and is_about_shapes(new) and known.source == new.source:
        return True
    is_one_symptom = all(
        is_about_shapes(cause) or family(cause.kind) == _BAD_RESULT for cause in (known, new)
    )
    return is_one_symptom and bool(first.settings) and _same_needs(first, second)


def _one_in_a_fusion(first: Identity, second: Identity) -> bool:
    """Whether one cause is a special case of the other, in the code that fuses their ops.

    One fusion often takes the kin of an op too, such as Gemm for MatMul. Then both must need the very same.
    """
    ours, theirs = first.cause.trigger.steps, second.cause.trigger.steps
    if not len(ours) == len(theirs) > 1:
        return False
    if _share_their_steps(first, second):
        return _is_a_special_case(first, of=second) or _is_a_special_case(second, of=first)
    pairs = list(zip(ours, theirs, strict=True))
    differing = [(a.ops, b.ops) for a, b in pairs if set(a.ops).isdisjoint(b.ops)]
    if len(differing) != 1 or not _are_kin(*differing[0]) or any(a.after != b.after for a, b in pairs):
        return False
    same_needs = (first.settings, first.routes, first.data) == (second.settings, second.routes, second.data)
    shows_alike = first.cause.kind is second.cause.kind and first.error == second.error
    return same_needs and shows_alike and bool(first.settings_of_its_ops)


def _are_kin(ops: list[str], others: list[str]) -> bool:
    """Whether all these ops are so alike that one module of `padfuzz.ops` describes them."""
    return len({type(OPS[op]).__module__ for op in (*ops, *others)}) == 1


def _one_in_a_kernel(first: Identity, second: Identity) -> bool:
    """Whether a group of ops is fused into the kernel of a single op, as a QDQ group is into a QLinear op.

    The sign of that is wrong values from the very same size on, under the same conditions.
    """
    single, group = sorted((first.cause.trigger, second.cause.trigger), key=lambda own: len(own.steps))
    if not (len(single.steps) == 1 < len(group.steps)):
        return False
    threshold = single.steps[0].at_least
    if not threshold or threshold != group.steps[group.main].at_least:
        return False
    are_wrong_values = first.cause.kind is second.cause.kind is Kind.WRONG_VALUE
    return are_wrong_values and bool(first.conditions) and first.routes == second.routes


def _symptoms_in_a_pass(identity: Identity) -> set[str]:
    """How a cause in a pass shows: as a bad result, as an error in a method of some name, or as it is."""
    cause = identity.cause
    symptoms = {f"{kind} {detail}".strip() for kind, detail in identity.symptoms}
    if cause.kind is Kind.ERROR and cause.source:
        symptoms.add(cause.source.rpartition(" in ")[2].rpartition(".")[2])
    elif cause.kind is Kind.BREAKS_RUNTIME or is_about_shapes(cause):
        symptoms.add(_BAD_RESULT)
    return symptoms


def _raise_alike(first: Identity, second: Identity) -> bool:
    """Whether both raise one error in one file, and need some value of a setting in common.

    A signature ends in the name of the method. Each sibling pass may have its own method of that name.
    """
    known, new = first.cause, second.cause
    if not (known.kind is new.kind is Kind.ERROR and is_distinctive(new) and _in_one_file(first, second)):
        return False
    in_common = any(values & second.settings.get(id, frozenset()) for id, values in first.settings.items())
    return known.signature == new.signature and in_common


def _overlook_the_same(first: Identity, second: Identity) -> bool:
    """Whether the same code takes no notice of the same settings of its ops in both. One check cures both.

    One cause may need a further setting, without which the pass does not fire. A type or an opset will not
    do: a pass fires whatever they are, and each of its lines can be wrong for them in its own way.
    """
    if not (_in_one_rule(first, second) or _are_siblings(first, second)):
        return False
    ours, theirs = (set(identity.cause.overlooked) - {DTYPE.id} for identity in (first, second))
    if ours != theirs or ours.isdisjoint(first.settings_of_its_ops):
        return False
    if first.settings.get(OPSET.id) != second.settings.get(OPSET.id) or first.data != second.data:
        return False
    return first.has_settings_of(second) or second.has_settings_of(first)


def _in_one_rule(first: Identity, second: Identity) -> bool:
    """Whether both lie in the same passes, and in what those do to the same ops."""
    return first.passes == second.passes and _share_their_steps(first, second)


def _in_one_file(first: Identity, second: Identity) -> bool:
    """Whether both are blamed on lines of one file."""
    (file, _), (other_file, _) = place_of(first.cause.source), place_of(second.cause.source)
    return bool(file) and file == other_file


def _are_siblings(first: Identity, second: Identity) -> bool:
    """Whether at least half of the lines that one example runs in the blamed file are run by the other."""
    if not _in_one_file(first, second) or first.cause.learnt_on != second.cause.learnt_on:
        return False
    fewer, more = sorted((set(first.cause.lines_run), set(second.cause.lines_run)), key=len)
    return bool(fewer) and 2 * len(fewer & more) >= len(fewer)


def _share_their_steps(first: Identity, second: Identity) -> bool:
    """Whether the cause with more steps has an op for each step of the other."""
    fewer, more = sorted((first.cause.trigger.steps, second.cause.trigger.steps), key=len)
    return all(any(set(step.ops) & set(other.ops) for other in more) for step in fewer)


def _one_in_a_pass(first: Identity, second: Identity) -> bool:
    """Whether two causes that fail alike in one pass need the same of it."""
    if first.needs_empty_input and second.needs_empty_input:
        return True  # A pass that does not expect a size of 0 goes wrong by many settings.
    if not (first.settings and second.settings):
        return False
    if _same_needs(first, second) or _differ_in_what_is_not_read(first, second):
        return True
    if _overlook_the_same(first, second) or _differ_in_what_hides_a_size(first, second):
        return True
    if _never_compares_quantizations(first, second):
        return True
    return _is_a_special_case(first, of=second) or _is_a_special_case(second, of=first)


def _one_in_siblings(first: Identity, second: Identity) -> bool:
    """Whether two causes that fail alike in sibling passes need the same of what those share.

    Each pass reads its ops' own settings in its own code. So a special case counts only if the general one
    needs none of those.
    """
    if need_the_same(first, second) or _overlook_the_same(first, second):
        return True
    return any(
        _is_a_special_case(special, of=general) and general.form == general.settings
        for special, general in ((first, second), (second, first))
    )


def _same_needs(first: Identity, second: Identity) -> bool:
    """Whether both need the same settings, and routes that fit. At one blamed line, sizes do not count.

    No route counts if the pass overlooks one of the settings in both, since one check of it would cure both.
    """
    if not same_settings(first, second):
        return False
    if first.settings.keys() & first.cause.overlooked & set(second.cause.overlooked):
        return True
    one_line = bool(first.cause.source) and first.cause.source == second.cause.source
    nested = first.geometry <= second.geometry or second.geometry <= first.geometry
    return routes_fit(first, second) or (one_line and nested)


def _is_a_special_case(special: Identity, of: Identity) -> bool:
    """Whether a cause needs all that another does, and shows as that one does.

    Had the general one been found first, the special one's example would have been a hit of it. So merging
    them only makes the findings independent of their order. A last opset is never a mere further need, since
    an op's old version has code of its own.
    """
    if not of.settings or special.settings.get(OPSET.id) != of.settings.get(OPSET.id):
        return False
    if _needs_what_cures(special, of):
        return False
    shows_alike = not special.symptoms.isdisjoint(of.symptoms) or (
        special.has_wrong_shape and of.has_wrong_shape
    )
    has_its_data = not of.data or bool(special.data and special.data <= of.data)
    return shows_alike and has_its_data and special.has_settings_of(of) and _has_the_routes(special, of)


def _has_the_routes(special: Identity, general: Identity) -> bool:
    """Whether one cause needs all the routes of another, as far as they count.

    For wrong shapes, that two sizes are equal only decides whether the mistake is noticed. And no route
    counts if a pass overlooks one setting of its ops in both.
    """
    missing = general.routes - special.routes
    if not (special.has_wrong_shape and general.has_wrong_shape):
        return not missing
    if general.settings_of_its_ops.intersection(general.cause.overlooked, special.cause.overlooked):
        return True
    return all(id in FEATURES and FEATURES[id].sort is Sort.RELATION for id in missing)


def _needs_what_cures(special: Identity, general: Identity) -> bool:
    """Whether one cause needs a further setting, with which the other was seen not to show."""
    return any(
        key.feature.id not in general.settings and special.settings[key.feature.id] <= set(seen.excluded)
        for key, seen in general.cause.trigger.constraints()
        if key.feature.id in special.settings
    )


def _differ_in_what_hides_a_size(first: Identity, second: Identity) -> bool:
    """Whether both need a size to be unknown, and differ only in how the graph brings that about."""
    if any(_UNKNOWN_SIZES.isdisjoint(own.settings) for own in (first, second)):
        return False
    means = _UNKNOWN_SIZES | {CONSTANTS.id}  # A node with a fed operand has an output of unknown size.
    same_needs = first.has_settings_of(second, but=means) and second.has_settings_of(first, but=means)
    return same_needs and first.routes == second.routes and first.cause.source == second.cause.source


def _never_compares_quantizations(first: Identity, second: Identity) -> bool:
    """Whether a pass overlooks in both that two quantizations differ, in their scales or zero points."""
    for own in (first, second):
        needed = own.settings.keys() & _QUANTIZATION
        if not needed or not all(own.settings[id] == {"differing"} for id in needed):
            return False
        if not needed.issubset(own.cause.overlooked):
            return False
    same_needs = first.has_settings_of(second, _QUANTIZATION) and second.has_settings_of(first, _QUANTIZATION)
    return same_needs and first.routes == second.routes


def _differ_in_what_is_not_read(first: Identity, second: Identity) -> bool:
    """Whether two wrong rewrites differ only in settings of which the pass was seen to take no notice.

    That is so for other values of the same settings at one blamed line. It is so for any settings of the ops,
    if both need the same form of graph, and their examples run the very same lines.
    """
    known, new = first.cause, second.cause
    if Kind.ERROR in (known.kind, new.kind) or not known.source or not routes_fit(first, second):
        return False
    if known.source == new.source and first.settings.keys() == second.settings.keys():
        return True
    same_lines = bool(known.lines_run) and known.lines_run == new.lines_run and _in_one_file(first, second)
    return same_lines and bool(first.form) and first.form == second.form
