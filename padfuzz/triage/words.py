"""Putting a cause into words."""

from __future__ import annotations

from itertools import groupby

from padfuzz.judge.verdict import Kind
from padfuzz.model.case import GLOBAL_POOLS, UNDEFINED_OP, WINDOWED
from padfuzz.triage.cause import Trigger
from padfuzz.triage.view import FIRST

_SYMPTOMS = {
    Kind.WRONG_VALUE: "wrong values",
    Kind.WRONG_SHAPE: "wrong shape",
    Kind.WRONG_DTYPE: "wrong type",
    Kind.INVALID_OUTPUT: "invalid result",
    Kind.BREAKS_RUNTIME: "result that onnxruntime refuses",
    Kind.ACCEPTS_INVALID: "runs instead of being refused",
    Kind.ERROR: "raises",
    Kind.CRASH: "crashes",
    Kind.HANG: "hangs",
}
_RULES_BY_KIND = {
    Kind.INVALID_OUTPUT: "What a tool makes of a valid model must be valid, with the same outputs.",
    Kind.BREAKS_RUNTIME: "A model that onnxruntime loads must still load after it is optimized.",
    Kind.ACCEPTS_INVALID: "A model that uses an op which its opsets do not define must be refused.",
    Kind.ERROR: "The model is valid and the spec gives it an answer, so it must be handled "
    "or declined as unsupported.",
    Kind.CRASH: "No model may bring the process down.",
    Kind.HANG: "A model this small must be handled or refused in bounded time.",
    Kind.WRONG_DTYPE: "An op's output has the type that its schema gives it.",
}
_WINDOW = "Window o reads the cells o * stride - begin + t * dilation"
_RULES_BY_OP = {
    "MaxPool": f"{_WINDOW}; MaxPool gives the largest that lies in the input, and its index there.",
    "AveragePool": f"{_WINDOW}; AveragePool divides their sum by the number in the input, "
    "or with count_include_pad=1 by the kernel's size.",
    "LpPool": f"{_WINDOW}; LpPool gives the p-th root of the sum of |x|^p "
    "over those in the input, with no divisor.",
    "Conv": f"{_WINDOW}; Conv sums them, padding as 0, times the weights "
    "of the output channel's group, plus its bias.",
    "ConvTranspose": "ConvTranspose adds input i times tap t at i * stride + t * dilation - begin, "
    "within each group.",
    "ConvInteger": f"{_WINDOW}; ConvInteger subtracts the zero points first, so padding counts as nothing.",
    "QLinearConv": f"{_WINDOW}; QLinearConv subtracts the zero points first, so padding counts as nothing.",
    "Pad": "Pad's output cell o is the input's cell o - begin; outside the input, the mode decides.",
    "Reshape": "Reshape keeps the elements in order; 0 copies a dimension unless allowzero=1, "
    "and -1 is inferred.",
}
_FOLDS = {
    "MaxPool": "MaxPool ignores its own padding, so only a Pad of -inf may be folded into it.",
    "AveragePool": "Only a Pad of 0 may be folded into AveragePool, "
    "and only if all the padding is then counted as before.",
    "Conv": "Conv pads with 0, so only a Pad of 0 may be folded into it.",
    "ConvInteger": "ConvInteger pads with its zero point, so only a Pad of that value may be folded into it.",
}


def either(values: list[str]) -> str:
    return values[0] if len(values) == 1 else f"{', '.join(values[:-1])} or {values[-1]}"


def _ranges(values: list[str]) -> list[str]:
    runs = [
        [n for _, n in run] for _, run in groupby(enumerate(sorted(map(int, values))), lambda p: p[1] - p[0])
    ]
    return [str(run[0]) if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]


def _phrase(trigger: Trigger, name: str) -> str:
    values, label = trigger.fails[name], name if trigger.lead in trigger.ops else name.removeprefix(FIRST)
    if name == "opset":
        return f"opset {either(_ranges(values))}"
    if name == "rank" and trigger.ops[0] in WINDOWED + GLOBAL_POOLS:
        return either([f"{int(value) - 2}-D" for value in values])
    if name == "data":
        return f"{either(values)} data"
    if values in (["yes"], ["no"], ["some"]):
        return f"no {label}" if values == ["no"] else label
    return f"{label} {either(values)}"


def _condition(trigger: Trigger, name: str) -> str:
    return f"{name.removeprefix(FIRST)} in the first {trigger.lead}" if name.startswith(FIRST) else name


def chain(trigger: Trigger) -> str:
    ops = ["an undefined op" if op == UNDEFINED_OP else op for op in trigger.ops]
    steps = "→".join(
        [*filter(None, [trigger.lead]), "/".join(ops) if len(ops) <= 4 else f"{ops[0]} and other ops"]
    )
    return f"{steps} (with {', '.join(trigger.beside)})" if trigger.beside else steps


def explanation(trigger: Trigger) -> str:
    steps = f"{trigger.lead}, then {either(trigger.ops)}" if trigger.lead else either(trigger.ops)
    parts = [steps, *(f"a {op} beside it" for op in trigger.beside)]
    parts += [_phrase(trigger, name) for name in dict.fromkeys([*trigger.needs, *trigger.harmless])]
    parts += [_condition(trigger, name) for name in trigger.conditions]
    free = [
        name
        for name in ("opset", "rank", "dtype")
        if name not in trigger.harmless and trigger.fails.get(name, [])[1:]
    ]
    return "; ".join(
        ["needs " + parts[0], *parts[1:], *([", ".join(f"any {name}" for name in free)] if free else [])]
    )


def only_with(trigger: Trigger, names: list[str]) -> str:
    phrases = [
        _phrase(trigger, name) for name in sorted(names, key=lambda name: name not in trigger.needs)[:3]
    ]
    return f", with {'; '.join(phrases)}" if phrases else ""


def title(trigger: Trigger, kind: Kind, as_if: str | None) -> str:
    if as_if:
        return f"{chain(trigger)} behaves as if {as_if}"
    # Any fault of a Pad needs it to pad something, and any fault of a window may need it to be one.
    dull = {"opset", "kernel"} | {name for name in trigger.needs if "positive" in trigger.fails[name]}
    telling = [_phrase(trigger, name) for name in trigger.needs if name not in dull][:3]
    telling += [_condition(trigger, name) for name in trigger.conditions[: len(telling) < 2]]
    if "opset" in trigger.harmless:
        telling.append(_phrase(trigger, "opset"))
    return f"{chain(trigger)}: {_SYMPTOMS[kind]}" + (f" with {'; '.join(telling)}" if telling else "")


def rule(trigger: Trigger, kind: Kind, rewrites: bool) -> str:
    op = trigger.ops[0].removeprefix("Global")
    if kind in _RULES_BY_KIND:
        return _RULES_BY_KIND[kind]
    if kind == Kind.WRONG_SHAPE and op in WINDOWED and "auto_pad" in trigger.needs and op != "ConvTranspose":
        return "SAME gives ceil(size / stride) windows whatever the dilation, and VALID pads nothing."
    if kind == Kind.WRONG_SHAPE and op in WINDOWED and op != "ConvTranspose":
        return (
            "An axis has (size + pads - dilated kernel) / stride + 1 windows, rounded down, "
            "or with ceil_mode rounded up, less a last one that starts past the input."
        )
    if rewrites and trigger.lead == "Pad" and op in _FOLDS:
        return _FOLDS[op]
    return _RULES_BY_OP.get(op, "A graph's outputs are what its ops' definitions give.")
