"""The target `cmd:COMMAND`: a runtime in any language.

The program is handed a folder in the layout of ONNX's backend tests, and writes its outputs there.
"""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from .base import NO_REASON, Export, Info, Role
from .build import fingerprint
from .onnx_package import OnnxAdapter

if TYPE_CHECKING:
    import numpy as np

EXPORT = Export(
    """
{{ ("The fault was found with: " ~ finding.target[4:]) | comment }}
COMMAND = shlex.split(os.environ.get("TARGET_COMMAND", ""))
if not COMMAND or not shutil.which(COMMAND[0]):
    raise FileNotFoundError("Set TARGET_COMMAND to the command to test. It is given the case's folder.")


def attempt():
    with tempfile.TemporaryDirectory() as folder:
        data = os.path.join(folder, "test_data_set_0")
        os.mkdir(data)
        onnx.save(make_model(), os.path.join(folder, "model.onnx"))
        for i, (name, x) in enumerate(INPUTS.items()):
            onnx.save_tensor(onnx.numpy_helper.from_array(x, name), os.path.join(data, f"input_{i}.pb"))
        status = subprocess.run([*COMMAND, folder]).returncode
        if status < 0:
            raise SystemExit(f"the command was killed by signal {-status}")
        if status == 77:
            raise NotImplementedError("exit status 77")
        if status:
            raise RuntimeError(f"exit status {status}")
        paths = [os.path.join(data, f"output_{i}.pb") for i in range({{ outputs | length }})]
        return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]
""",
    ("shlex", "shutil", "subprocess", "tempfile"),
    facts=lambda *_: {"advice": "Set TARGET_COMMAND to the command to test.", "exit_is_crash": True},
)
INFO = Info("cmd", Role.RUNTIME, EXPORT, slow=True, timeout=20.0, spawns=True)
UNSUPPORTED_STATUS = 77
"""The exit status by which a command says "unsupported". In Automake's tests, it means "skipped"."""


class CommandAdapter(OnnxAdapter):
    """Runs the user's command once for each model. Its version is a hash of the files that it names."""

    def __init__(self, command: str) -> None:
        super().__init__()
        self.words = shlex.split(command)
        named = [shutil.which(self.words[0]) or "", *self.words[1:]]
        self.version = f"sha-{fingerprint(Path(word) for word in named if os.path.isfile(word))}"

    def run(self, model: bytes, inputs: dict[str, np.ndarray], passes: list[str] | None) -> list[np.ndarray]:
        convert = self.onnx.numpy_helper
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "test_data_set_0")
            data.mkdir()
            Path(folder, "model.onnx").write_bytes(model)
            for i, (name, x) in enumerate(inputs.items()):
                self.onnx.save_tensor(convert.from_array(x, name), str(data / f"input_{i}.pb"))
            done = subprocess.run([*self.words, folder], capture_output=True, text=True, errors="replace")
            # The folder's name is random, and must not make equal errors differ.
            printed = done.stderr.replace(folder, "FOLDER").strip().splitlines()
            last_line = printed[-1] if printed else ""
            if done.returncode < 0:
                # The worker dies the same way, which is how a crash is reported.
                if done.returncode != -signal.SIGKILL:
                    signal.signal(-done.returncode, signal.SIG_DFL)
                os.kill(os.getpid(), -done.returncode)
            if done.returncode == UNSUPPORTED_STATUS:
                raise NotImplementedError(last_line)
            if done.returncode:
                reason = f": {last_line}" if last_line else NO_REASON
                raise RuntimeError(f"exit status {done.returncode}{reason}")
            paths = [data / f"output_{i}.pb" for i in range(len(self.load(model).graph.output))]
            if missing := [path.name for path in paths if not path.exists()]:
                raise RuntimeError(f"the command did not write test_data_set_0/{missing[0]}{NO_REASON}")
            return [convert.to_array(self.onnx.load_tensor(str(path))) for path in paths]


Adapter = CommandAdapter
