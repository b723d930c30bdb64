"""The ONNX interpreter in burn-python. Nobody publishes a build, so users name theirs: `burn@PYTHON`."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

from .base import BaseAdapter, Export, Info, Role
from .model_file import ParsedGraph, on_disk, refuse_overrides
from .native_log import native_log

if TYPE_CHECKING:
    import numpy as np

REFUSALS = (
    (r"^RuntimeError: unsupported ONNX op\(s\):|Unknown node type", "no such op"),
    (
        r"Config extraction failed: .*(is not supported|Unsupported 'auto_pad'|Invalid pad mode)",
        "its parser does not support this attribute value",
    ),
    (r"Type inference failed: .*Unsupported 'auto_pad'", "ConvTranspose with auto_pad"),
    (r"requires opset \d+\+|Unexpected attribute for", "its parser does not support this attribute"),
    (r"Only lp_pool 1d and 2d are supported", "3-D LpPool"),
)
EXPORT = Export(
    """
def attempt():
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.onnx")
        with open(path, "wb") as file:
            file.write(MODEL)
        return list(burn_python.load_onnx(path)(list(INPUTS.values())))
""",
    ("tempfile", "burn_python"),
    has_onnx=False,
    wraps_errors=True,
)
INFO = Info("burn", Role.RUNTIME, EXPORT, refusals=REFUSALS)


class BurnAdapter(BaseAdapter):
    """Runs a model with `burn_python.load_onnx`, and turns Rust panics into errors that differ by file."""

    def __init__(self) -> None:
        import burn_python
        from burn_python import _burn_python as extension

        self.load = burn_python.load_onnx
        # Its version number stays the same from commit to commit.
        digest = hashlib.sha256(Path(extension.__file__).read_bytes()).hexdigest()
        self.version = f"{burn_python.__version__}+{digest[:8]}"

    def run(self, model: bytes, inputs: dict[str, np.ndarray], passes: list[str] | None) -> list[np.ndarray]:
        dtypes = [x.dtype for x in inputs.values()] + [value.dtype for value in ParsedGraph(model).outputs()]
        if any(dtype != "float32" for dtype in dtypes):
            raise NotImplementedError("burn-python takes and returns only float32")
        refuse_overrides(model, inputs, "Burn")  # Inputs go by position, and its parser leaves these out.
        with on_disk(model) as path, native_log() as printed:
            try:
                return self.load(path)(list(inputs.values()))
            except BaseException as error:  # A Rust panic is not an Exception.
                # Early builds skip an unsupported op, and then panic wherever its output is needed.
                if "warn: unimplemented op" in printed():
                    raise NotImplementedError("no such op") from None
                # Rust's stock messages say little, so the file that panics tells one from another.
                if panic := re.search(r"panicked at \S*?(\w+)\.rs:", printed()):
                    raise RuntimeError(f"it panics in {panic[1]}: {error}") from None
                raise


Adapter = BurnAdapter
