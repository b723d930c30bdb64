"""ONNX Script's optimizer. Its rewrite rules can be chosen; constant folding always runs."""

from __future__ import annotations

from typing import Any

from .base import Export, Info, Role
from .journal import JOURNAL
from .lines import shown_path
from .onnx_package import OnnxAdapter

EXPORT = Export(
    """
def attempt():
    return onnxscript.optimizer.optimize(make_model())
""",
    ("onnxscript.optimizer",),
)


def _turn_off(passes: list[str]) -> str:
    """A line of Python that runs the default rules except these.

    `optimize` has no setting for that, so the line edits the list that it reads.
    """
    rules = "onnxscript.rewriter._DEFAULT_REWRITE_RULES"
    name = "(r.name or 'unnamed-rules').replace('ConvInteger', 'Conv')"
    return f"{rules} = [r for r in {rules} if {name} not in {passes!r}]; onnxscript.optimizer.optimize(model)"


INFO = Info("onnxscript", Role.OPTIMIZER, EXPORT, "onnxscript", turn_off=_turn_off)
PAD_RULES = {"FuseConvPad", "NormalizePadFormatConv"}
"""The rules that have a test file of their own in ONNX Script's repository, which an export can extend."""
PAD_RULE_OPS = {"Pad", "Conv", "ConvInteger", "Constant"}
"""The ops that those rules match."""


def _name(rule: Any) -> str:
    """The name of the pass that a rewrite rule belongs to.

    A rule for ConvInteger is a subclass of the one for Conv and shares its faults, so the two are one pass.
    """
    return (rule.name or "unnamed-rules").replace("ConvInteger", "Conv")


class OnnxScriptAdapter(OnnxAdapter):
    """Optimizes a model with `onnxscript.optimizer.optimize`. Its passes are the default rewrite rules."""

    pass_code = ("onnxscript/rewriter/rules/",)
    own_code = (*pass_code, "onnxscript/optimizer/")

    def __init__(self) -> None:
        super().__init__()
        JOURNAL.watch(lambda path: shown_path(path, self.own_code))
        import onnxscript
        import onnxscript.optimizer
        import onnxscript.rewriter

        self.optimizer = onnxscript.optimizer
        self.rewriter = onnxscript.rewriter
        self.version = onnxscript.__version__
        # `optimize` takes no list of rules. It reads this one, in the releases that have it.
        self.rules = getattr(self.rewriter, "_DEFAULT_REWRITE_RULES", ())
        self.passes = tuple(dict.fromkeys(map(_name, self.rules)))
        # A ConvInteger rule can also be chosen alone, by its own name.
        subclasses = (rule.name for rule in self.rules if rule.name and rule.name not in self.passes)
        self.pass_parts = tuple(dict.fromkeys(subclasses))

    def optimize(self, model: bytes, passes: list[str] | None) -> bytes:
        if passes is None or not self.rules:
            return self._optimized(model)
        # The rewriter refuses an empty list, so one rule that never matches stays in it.
        idle = self.rewriter.pattern.RewriteRule(
            lambda op, x: op.Abs(x), lambda op, x: x, lambda *_, **__: False
        )
        chosen = (idle, *(rule for rule in self.rules if _name(rule) in passes or rule.name in passes))
        self.rewriter._DEFAULT_REWRITE_RULES = chosen
        try:
            return self._optimized(model)
        finally:
            self.rewriter._DEFAULT_REWRITE_RULES = self.rules

    def _optimized(self, model: bytes) -> bytes:
        return self.optimizer.optimize(self.load(model)).SerializeToString()


Adapter = OnnxScriptAdapter
