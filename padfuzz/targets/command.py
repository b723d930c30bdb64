"""A program in any language. It is handed a folder in the backend-test layout and writes outputs there."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from .base import Info, Role
from .onnx_package import OnnxAdapter

if TYPE_CHECKING:
    import numpy as np

INFO = Info("cmd", Role.RUNTIME, slow=True, timeout=20.0)
UNSUPPORTED_STATUS = 77


class Adapter(OnnxAdapter):
    def __init__(self, command: str) -> None:
        super().__init__()
        self.words, self.version = shlex.split(command), "unversioned"

    def run(self, model: bytes, inputs: dict[str, np.ndarray], passes: list[str] | None) -> list[np.ndarray]:
        convert = self.onnx.numpy_helper
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "test_data_set_0")
            data.mkdir()
            Path(folder, "model.onnx").write_bytes(model)
            for i, (name, x) in enumerate(inputs.items()):
                self.onnx.save_tensor(convert.from_array(x, name), str(data / f"input_{i}.pb"))
            done = subprocess.run([*self.words, folder], capture_output=True, text=True, errors="replace")
            last_words = "".join(done.stderr.replace(folder, "FOLDER").strip().splitlines()[-1:])
            if done.returncode < 0:
                # The worker dies the same way, which is how a crash is reported.
                if done.returncode != -signal.SIGKILL:
                    signal.signal(-done.returncode, signal.SIG_DFL)
                os.kill(os.getpid(), -done.returncode)
            if done.returncode == UNSUPPORTED_STATUS:
                raise NotImplementedError(last_words)
            if done.returncode:
                raise RuntimeError(f"exit status {done.returncode}: {last_words}")
            paths = [data / f"output_{i}.pb" for i in range(len(self.load(model).graph.output))]
            if missing := [path.name for path in paths if not path.exists()]:
                raise RuntimeError(f"the command did not write test_data_set_0/{missing[0]}")
            return [convert.to_array(self.onnx.load_tensor(str(path))) for path in paths]
