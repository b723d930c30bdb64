"""ncnn, on the CPU in single precision, after its converter pnnx."""

from __future__ import annotations

import importlib.util
import os
import re
import signal
import subprocess
import sys
import tempfile

import numpy as np

from . import onnxruntime
from .base import NO_REASON, BaseAdapter, Export, Info, Role
from .hints import is_threaded
from .model_file import ParsedGraph, refuse_overrides
from .native_log import native_log

# pnnx infers shapes by a copy of onnxruntime, and so declines what that declines.
REFUSALS = (
    *onnxruntime.REFUSALS,
    ("No Op registered", "an unknown op"),
    (r"convert numpy.ndarray to ncnn.Mat", "more axes than ncnn has"),
)
# pnnx prints what it cannot convert, and then carries on with another meaning. These are its ways to say so.
_ANNOUNCEMENTS = (
    r"^todo ",
    r"unsupported|not supported|not handled|not possible",
    r"may lead to incorrect",  # It pads a pool with `auto_pad` as if the strides were 1.
    r"can not resolve",
    r"fallback to",
    r"(?:rank|axis \d+) is unknown$",
    r"exceeds int32 range",
)
_GAP = re.compile("|".join(_ANNOUNCEMENTS))


def announced_gap(log: str) -> str:
    """The first gap that pnnx's log announces, without what differs from case to case. Empty if none."""
    for line in log.splitlines():
        if line.startswith("ignore "):  # The op's type is followed by its name and its parameters.
            return " ".join(line.split()[:2])
        if _GAP.search(line):
            return re.sub(r"with stride[ \d]+", "with strides ", line)
    return ""


def run_pnnx(model: bytes, folder: str, *options: str) -> subprocess.CompletedProcess:
    """Runs pnnx on a model in this folder. It is run as a program, since importing it would need torch."""
    program = os.path.join(importlib.util.find_spec("pnnx").submodule_search_locations[0], "pnnx")  # type: ignore
    with open(os.path.join(folder, "model.onnx"), "wb") as file:
        file.write(model)
    command = [program, "model.onnx", "fp16=0", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")


def convert_with_pnnx(model: bytes, shapes: list[tuple[int, ...]], folder: str) -> str:
    """Converts a model to model.ncnn.param and model.ncnn.bin in this folder, and returns pnnx's log."""
    listed = ",".join(f"[{','.join(map(str, shape))}]" for shape in shapes)
    done = run_pnnx(model, folder, f"inputshape={listed}")
    refusal = re.search(r"^ort \w+ failed .*", done.stderr, re.MULTILINE)
    if done.returncode and refusal:
        raise RuntimeError(f"pnnx: {refusal[0]}")
    if done.returncode < 0:  # This process dies of the same signal, so that it shows as a crash.
        print(f"pnnx was killed by signal {-done.returncode}", file=sys.stderr, flush=True)
        if done.returncode != -signal.SIGKILL:  # That one has no handler to reset.
            signal.signal(-done.returncode, signal.SIG_DFL)
        signal.raise_signal(-done.returncode)
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise RuntimeError(f"pnnx: {last_line or f'exit status {done.returncode}{NO_REASON}'}")
    return done.stderr


def run_with_ncnn(folder: str, inputs: list[np.ndarray], threads: int) -> list[np.ndarray]:
    """Runs the converted model in this folder, and returns its outputs.

    ncnn's tensors have no batch axis. The test script that pnnx writes says which axis of each one that is.
    """
    import ncnn

    with open(os.path.join(folder, "model_ncnn.py")) as file:
        script = file.read()
    if script.count("ex.input(") != len(inputs):
        raise NotImplementedError("pnnx leaves out an input that is unused, or only passed on")
    axes = {name: int(axis) for name, axis in re.findall(r"(\w+)\.numpy\(\)?,? ?batch_index=(\d+)", script)}
    # Older releases take one sample, without that axis.
    dropped = {name: int(axis) for name, axis in re.findall(r"(\w+)\)*\.(?:un)?squeeze\((\d+)\)", script)}
    outputs = []
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    path = os.path.join(folder, "model.ncnn")
    if net.load_param(f"{path}.param") or net.load_model(f"{path}.bin"):
        raise RuntimeError("ncnn does not load what pnnx wrote")
    with net.create_extractor() as extractor:
        for i, x in enumerate(inputs):
            name = f"in{i}"
            if name in dropped and x.shape[dropped[name]] != 1:
                raise NotImplementedError("this release takes no batches")
            x = np.ascontiguousarray(x.squeeze(dropped.get(name, ())))
            options = {"batch_index": axes[name]} if axes else {}
            extractor.input(name, ncnn.Mat(x, **options).clone())
        for name in re.findall(r'extract\("(\w+)"\)', script):
            status, y = extractor.extract(name)
            if status:
                raise RuntimeError(f"extract gives the status {status}")
            y = np.array(y.numpy(batch_index=axes[name]) if axes else y)
            outputs.append(np.expand_dims(y, dropped.get(name, ())))
    return outputs


EXPORT = Export(
    r"""
{% set shapes = inputs.values() | map(attribute="shape") | map("list") | join(",") | replace(" ", "") %}
def attempt():
    pnnx = Path(importlib.util.find_spec("pnnx").origin).with_name("pnnx")  # Importing it would need torch.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.onnx").write_bytes(MODEL)
        command = [pnnx, "model.onnx", "fp16=0", "inputshape={{ shapes }}"]
{% if finding.kind == "crash" or "pnnx: " in finding.message %}
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
{% if finding.kind == "crash" %}
        if done.returncode < 0 and not re.search(r"(?m)^ort \w+ failed", done.stderr):
            raise SystemExit(f"pnnx was killed by signal {-done.returncode}")
{% endif %}
        if done.returncode:
            raise RuntimeError(f"pnnx: {done.stderr}")
{% else %}
        subprocess.run(command, cwd=folder, check=True)
{% endif %}
        script, net = Path(folder, "model_ncnn.py").read_text(), ncnn.Net()
        net.opt.num_threads = {{ 4 if threaded else 1 }}
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
        if net.load_param(f"{folder}/model.ncnn.param") or net.load_model(f"{folder}/model.ncnn.bin"):
            raise RuntimeError("ncnn does not load what pnnx wrote")
    # pnnx's script names each tensor's batch axis, which older releases drop.
    batch = {k: {"batch_index": int(i)} for k, i in re.findall(r"(\w+)\.numpy\W+batch_index=(\d+)", script)}
    dropped = {k: int(i) for k, i in re.findall(r"(\w+)\)*\.(?:un)?squeeze\((\d+)\)", script)}
    with net.create_extractor() as extractor:
        for i, x in enumerate(INPUTS.values()):
            x = np.ascontiguousarray(x.squeeze(dropped.get(f"in{i}", ())))
            extractor.input(f"in{i}", ncnn.Mat(x, **batch.get(f"in{i}", {})).clone())
        mats = {name: extractor.extract(name) for name in re.findall(r'extract\("(\w+)"\)', script)}
        if status := min(status for status, _ in mats.values()):
            raise RuntimeError(f"extract gives the status {status}")
        arrays = {k: np.array(y.numpy(**batch[k]) if batch else y) for k, (_, y) in mats.items()}
    return [np.expand_dims(y, dropped.get(name, ())) for name, y in arrays.items()]
""",
    ("importlib.util", "re", "subprocess", "tempfile", "from pathlib import Path", "ncnn"),
    has_onnx=False,
    facts=lambda *_: {"exit_is_crash": True, "converter": "pnnx"},
)
INFO = Info(
    "ncnn",
    Role.RUNTIME,
    EXPORT,
    "ncnn",
    extras=("pnnx<={last}",),
    left_out=("torch", "opencv-python", "requests"),
    refusals=REFUSALS,
    unlike_default="in float32, though by default pnnx stores weights in float16 and ncnn may compute in it",
    fixes_sizes=True,
    slow=True,
    timeout=30.0,
    batch=8,
    large_tiles=("Conv",),
    spawns=True,
    fork_per_case=True,
)


def _run_checking_log(folder: str, inputs: list[np.ndarray], threads: int) -> list[np.ndarray]:
    """Like `run_with_ncnn`, but an error has the reason that ncnn prints, or is a gap if it lacks a layer."""
    with native_log() as printed:
        try:
            return run_with_ncnn(folder, inputs, threads)
        except NotImplementedError:  # It is a kind of RuntimeError.
            raise
        except RuntimeError as error:
            if missing_layer := re.search(r"layer \S+ not exists", printed()):
                raise NotImplementedError(missing_layer[0]) from None
            log = printed().strip()
            raise RuntimeError(f"{error}\n{log}" if log else f"{error}{NO_REASON}") from None


class NcnnAdapter(BaseAdapter):
    """Converts a model with pnnx for the sizes of its inputs, and runs it with ncnn."""

    def __init__(self) -> None:
        import ncnn

        if not importlib.util.find_spec("pnnx"):
            raise ModuleNotFoundError("No module named 'pnnx'")
        self.version = ncnn.__version__
        self.max_ir = self._limit(onnxruntime.identity_model(99, 13), r"max supported IR version: (\d+)")
        self.max_opset = self._limit(onnxruntime.identity_model(4, 99), r"is till opset (\d+)")

    def _limit(self, too_new: bytes, pattern: str) -> int | None:
        """Reads a version limit from the message with which pnnx refuses a model that is too new."""
        with tempfile.TemporaryDirectory() as folder:
            found = re.search(pattern, run_pnnx(too_new, folder).stderr)
        return int(found[1]) if found else None

    def run(self, model: bytes, inputs: dict[str, np.ndarray], passes: list[str] | None) -> list[np.ndarray]:
        graph = ParsedGraph(model)
        if any(value.dtype != "float32" for value in (*graph.inputs(), *graph.outputs())):
            raise NotImplementedError("ncnn takes and returns only float32")
        if any(not x.size or not x.ndim for x in inputs.values()):
            raise NotImplementedError("ncnn has no scalars and no empty tensors")
        refuse_overrides(model, inputs, "ncnn")
        with tempfile.TemporaryDirectory() as folder:
            log = convert_with_pnnx(model, [x.shape for x in inputs.values()], folder)
            if gap := announced_gap(log):
                raise NotImplementedError(f"pnnx: {gap}")
            return _run_checking_log(folder, list(inputs.values()), 4 if is_threaded(model) else 1)


Adapter = NcnnAdapter
