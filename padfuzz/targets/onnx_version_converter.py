"""The opset converter in the onnx package. Each conversion is a pass, and is judged on its own."""

from __future__ import annotations

from .base import Info, Role
from .onnx_package import OnnxAdapter

REFUSALS = ((r"No Adapter (To|From) Version|No Adapter For", "no adapter between these opsets"),)
INFO = Info("onnx-version-converter", Role.CONVERTER, "onnx", refusals=REFUSALS, slow=True)


class Adapter(OnnxAdapter):
    passes = ("one-down", "one-up", "to-newest")

    def optimize(self, model: bytes, passes: list[str] | None) -> bytes:
        from onnx import version_converter

        proto, newest = self.load(model), self.onnx.defs.onnx_opset_version()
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
