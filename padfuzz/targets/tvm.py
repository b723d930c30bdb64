"""Apache TVM: the Relax ONNX frontend, compiled by LLVM and run on the virtual machine."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .base import BaseAdapter, Export, Info, Role
from .model_file import refuse_overrides

if TYPE_CHECKING:
    import numpy as np

    from .base import Runner

# An op without a converter raises a NotImplementedError of TVM's own.
REFUSALS = (
    (r"Dynamic pads are not supported yet", "Pad takes only constant pads"),
    (r"for (size|scale) is currently unsupported", "Resize takes only constant scales and sizes"),
    (r"Unsupported coordinate_transformation_mode", "no such Resize transform"),
    (r"CodeGenVM cannot emit this Relax operator", "an op or a broadcast that it has no lowering for"),
    (r"only statically known unit-size axes can be squeezed", "Squeeze takes only axes of a fixed size"),
    (r"LRN only supports", "LRN in 3-D"),
    (r"^OpAttributeInvalid: ", "the frontend does not take this attribute value"),
)
EXPORT = Export(
    """
def attempt():
    module = from_onnx(make_model())
    machine = relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
{% if earlier %}
    machine["main"](*map(tvm.runtime.tensor, EARLIER_INPUTS.values()))
{% endif %}
    result = machine["main"](*map(tvm.runtime.tensor, INPUTS.values()))
    return [y.numpy() for y in ([result] if hasattr(result, "numpy") else result)]
""",
    ("tvm", "from tvm import relax", "from tvm.relax.frontend.onnx import from_onnx"),
)
INFO = Info(
    "tvm",
    Role.RUNTIME,
    EXPORT,
    "apache-tvm",
    extras=("onnx",),
    refusals=REFUSALS,
    graph_dump="Offending call:",
    slow=True,
    timeout=30.0,
)


class TvmAdapter(BaseAdapter):
    """Compiles a model with TVM for this CPU, and runs it."""

    own_code = ("tvm/relax/frontend/onnx/",)

    def __init__(self) -> None:
        import onnx
        import tvm
        from tvm import relax
        from tvm.relax.frontend.onnx import from_onnx

        self.onnx = onnx
        self.tvm = tvm
        self.relax = relax
        self.from_onnx = from_onnx
        self.version = tvm.__version__
        self.max_opset = onnx.defs.onnx_opset_version()
        self.max_ir = onnx.IR_VERSION

    def prepare(self, model: bytes, passes: list[str] | None) -> Runner:
        module = self.from_onnx(self.onnx.load_model_from_string(model))
        machine = self.relax.VirtualMachine(self.tvm.compile(module, target="llvm"), self.tvm.cpu())

        def run(inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
            if len(module["main"].params) < len(inputs):
                refuse_overrides(model, inputs, "TVM")
            result = machine["main"](*map(self.tvm.runtime.tensor, inputs.values()))
            return [y.numpy() for y in ([result] if hasattr(result, "numpy") else result)]

        return run


Adapter = TvmAdapter
