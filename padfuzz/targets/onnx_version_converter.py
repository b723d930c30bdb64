"""The opset converter in the onnx package. Each conversion is a pass, and is judged on its own."""

from __future__ import annotations

from .base import Export, Info, Role
from .onnx_package import OnnxAdapter

CONVERSIONS = ("one-down", "one-up", "to-newest")
REFUSALS = ((r"No Adapter (To|From) Version|No Adapter For", "no adapter between these opsets"),)
EXPORT = Export(
    """
def attempt(conversion):
    newest = onnx.defs.onnx_opset_version()
    opset = {"one-down": {{ opset - 1 }}, "one-up": {{ opset + 1 }}, "to-newest": newest}[conversion]
    if not 1 <= opset <= newest:
        raise NotImplementedError("there is no such opset")
    try:
        return onnx.version_converter.convert_version(make_model(), opset)
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        if opset > {{ opset }}:
            raise
        raise NotImplementedError(f"an older opset need not be able to say this: {error}") from None
""",
    ("onnx.version_converter",),
    facts=lambda model, passes: {"conversions": [c for c in CONVERSIONS if c in passes] or CONVERSIONS},
)
INFO = Info("onnx-version-converter", Role.CONVERTER, EXPORT, "onnx", refusals=REFUSALS, slow=True)


class VersionConverterAdapter(OnnxAdapter):
    """Converts a model to another opset. The one pass that it is given says which."""

    passes = CONVERSIONS

    def optimize(self, model: bytes, passes: list[str] | None) -> bytes:
        from onnx import version_converter

        proto = self.load(model)
        newest = self.onnx.defs.onnx_opset_version()
        opset = next(entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx"))
        (name,) = passes or ["to-newest"]
        wanted = {"one-down": opset - 1, "one-up": opset + 1, "to-newest": newest}[name]
        if not 1 <= wanted <= newest:
            raise NotImplementedError("there is no such opset")
        try:
            return version_converter.convert_version(proto, wanted).SerializeToString()
        except (RuntimeError, version_converter.ConvertError) as error:
            if wanted > opset:
                raise
            # A newer opset can say all that an older one can, but not the reverse.
            raise NotImplementedError("it declines to convert this model down") from error


Adapter = VersionConverterAdapter
