"""Plants each open silent finding of a corpus in a 50-node network, and audits and repairs that network.

    ./dev python benchmarks/audit_planted.py
    ./dev python benchmarks/audit_planted.py --grown --target opencv

The finding's nodes lie in the middle: their input comes from the first half of the network, and their results
go into the second half. They get the finding's own data, or with `--grown` more channels and elements where
the fault stays. A fault is *named* if the audit reproduces it, and accuses planted nodes only. It is
*repaired* if the audit says so, and the target, asked here without the audit's code, gets the result right.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from padfuzz.environments.spec import parse
from padfuzz.errors import TargetUnavailable
from padfuzz.interpreter import Value
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.compare import all_match
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind
from padfuzz.model.edits import with_feeds
from padfuzz.model.lower import lowered
from padfuzz.plans.edits import lead_axes
from padfuzz.reduce.refit import refit
from padfuzz.store.corpus import SHIPPED, Corpus
from padfuzz.store.entry import Entry
from padfuzz.targets.base import Role
from padfuzz.targets.registry import DEFAULT
from padfuzz.triage.probe import same_symptom

TARGETS = (*DEFAULT, "onnxslim", "opencv", "openvino")
SILENT = (Kind.WRONG_VALUE, Kind.WRONG_SHAPE, Kind.WRONG_DTYPE)
NODES, CHANNELS, SIDE = 50, 4, 8
PLANTED = "planted/"
_BROADCASTS_SINCE, _NUMBERED_TYPES_SINCE = 7, 6
_GROWTH = ((8, 12), (4, 6), (1, 12), (1, 6), (4, 0))  # times the channels, and elements added to each axis


class Host:
    """The network, written with ops that every opset has."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.rng = np.random.default_rng(0)
        self.graph = helper.make_graph([], "network", [], [])
        self.inputs: dict[str, np.ndarray] = {}

    def add(self, op: str, *inputs: str, **attrs: Any) -> str:
        """Appends a node, and returns the name of its output."""
        name = f"host/{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op, inputs, [name], f"{name}/{op}", **attrs))
        return name

    def constant(self, x: np.ndarray) -> str:
        """Adds an initializer, and returns its name."""
        name = f"host/constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(x, name))
        return name

    def scalar_op(self, op: str, x: str, scalar: str) -> str:
        """Appends an op whose second operand is a scalar, which old opsets must be told to broadcast."""
        return self.add(op, x, scalar, **({} if self.opset >= _BROADCASTS_SINCE else {"broadcast": 1}))

    def cast(self, x: str, source: np.dtype, to: Any) -> str:
        """Appends a Cast, unless the types are the same."""
        code = helper.np_dtype_to_tensor_dtype(np.dtype(to))
        spelt = code if self.opset >= _NUMBERED_TYPES_SINCE else TensorProto.DataType.Name(code)
        return x if source == to else self.add("Cast", x, to=spelt)

    def layers(self, x: str, count: int) -> str:
        """Residual blocks, cut short after so many nodes."""
        skip = x
        for position in range(count):
            if position % 5 in (0, 2):
                weights = self.rng.normal(size=(CHANNELS, CHANNELS, 3, 3)).astype(np.float32) / 8
                x = self.add("Conv", x, self.constant(weights), kernel_shape=[3, 3], pads=[1] * 4)
            elif position % 5 == 3:
                x = self.add("Add", x, skip)
            elif position % 5 == 1:
                x = self.add("Relu", x)
            else:
                x = skip = self.add("Tanh", x)
        return x


def _output(name: str, rank: int, elem_type: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, elem_type, [None] * rank)


def planted(trial: Trial) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """The network and its inputs. After its own output come those of the trial, transposed."""
    model = onnx.compose.add_prefix(onnx.load_model_from_string(trial.model), PLANTED)
    inner = model.graph
    host = Host(trial.case.opset)
    graph = host.graph
    first, *others = inner.input
    image = host.rng.normal(size=(1, CHANNELS, SIDE, SIDE))
    data = next(iter(trial.case.inputs.values()))
    inputs = {"image": image.astype(np.float32), "data": data.astype(np.float32)}
    inputs |= {PLANTED + name: x for name, x in list(trial.case.inputs.items())[1:]}
    graph.input.extend(
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, image.shape), first, *others]
    )
    graph.input[1].name = "data"
    graph.input[1].type.tensor_type.elem_type = TensorProto.FLOAT
    trunk = host.layers("image", 20)
    # Adding a computed 0 makes the planted nodes depend on the first half, and leaves their data as it is.
    zero = host.scalar_op(
        "Mul", host.add("ReduceMax", trunk, keepdims=0), host.constant(np.zeros((), np.float32))
    )
    joined = host.scalar_op("Add", "data", zero)
    if data.dtype not in (np.float32, np.float64):
        host.cast(joined, np.dtype(np.float32), data.dtype)
    elif data.dtype == np.float64:  # Its values need not fit float32.
        del graph.node[-1]
        inputs["data"] = data
        graph.input[1].type.tensor_type.elem_type = TensorProto.DOUBLE
        host.scalar_op("Add", "data", host.cast(zero, np.dtype(np.float32), np.float64))
    graph.node[-1].output[0] = first.name
    for number, node in enumerate(inner.node):
        node.name = f"{PLANTED}{number}/{node.op_type}"
    graph.node.extend(inner.node)
    graph.initializer.extend(inner.initializer)
    graph.value_info.extend([*inner.value_info, *inner.output])
    shown = []
    for info, y in zip(inner.output, trial.expected, strict=True):
        flipped = host.add("Transpose", info.name, perm=list(range(y.ndim))[::-1]) if y.ndim else info.name
        shown.append(_output(flipped, y.ndim, info.type.tensor_type.elem_type))
        if y.size:
            bounded = host.add("Tanh", host.cast(flipped, y.dtype, np.float32))
            trunk = host.scalar_op("Add", trunk, host.add("ReduceSum", bounded, keepdims=0))
    graph.output.extend([_output(host.layers(trunk, NODES - len(graph.node)), 4), *shown])
    network = helper.make_model(
        graph, opset_imports=model.opset_import, ir_version=model.ir_version, doc_string=model.doc_string
    )
    return network, inputs


def grown(trial: Trial, target: Target) -> Trial:
    """The largest case that fails as this one does."""
    plan = trial.lifted(fold=False)
    verdict = target.judge(trial)
    lead = lead_axes(plan)
    for times, more in _GROWTH:

        def larger(x: Any, times: int = times, more: int = more) -> Any:
            if x.dtype == "int64":
                return x
            sizes = list(x.shape)
            for axis, size in enumerate(x.shape):
                if size and axis >= lead:
                    sizes[axis] = size + more
                elif axis > 0:
                    sizes[axis] = size * times
            return x._replace(shape=tuple(sizes), data="mixed")

        other = refit(with_feeds(plan, larger), strict=trial.strict)
        if other and (seen := target.judge(other)).failed and same_symptom(seen, verdict):
            return other
    return trial


def is_right(
    target: Target, runtimes: list[Target], model: onnx.ModelProto, inputs: Any, trial: Trial
) -> bool:
    """Whether the planted nodes' results come out right. An optimizer's result goes to any of `runtimes`."""
    if target.role is not Role.RUNTIME:
        status, value, *_ = target.ask("optimize", model.SerializeToString(), {})
        return status == "model" and any(
            is_right(runtime, [], onnx.load_model_from_string(value), inputs, trial) for runtime in runtimes
        )
    readable = lowered(model, target.max_opset, target.max_ir)
    status, outputs, *_ = target.ask("run", readable.SerializeToString(), inputs)
    return status == "outputs" and any(
        all_match(list(map(_with_room, answer.outputs)), [y.T for y in outputs[1:]])
        for answer in trial.truth.answers
    )


def _with_room(y: Value) -> Value:
    """A right output with a wider tolerance, since an equal model may round where the original did not."""
    if y.array.dtype.kind != "f":
        return y
    room = 8 * np.finfo(y.array.dtype).eps * float(np.abs(y.array[np.isfinite(y.array)]).max(initial=0))
    return y._replace(tolerance=np.asarray(room) + (0 if y.tolerance is None else y.tolerance))


def measure(entry: Entry, target: Target, runtimes: list[Target], folder: Path, grow: bool) -> dict[str, Any]:
    """Plants one finding, audits and repairs the network, and says which of the claims hold."""
    trial = grown(entry.trial, target) if grow else entry.trial
    model, inputs = planted(trial)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "net.onnx")
    np.savez(folder / "inputs.npz", **inputs)  # type: ignore[arg-type]
    (fixed := folder / "fixed.onnx").unlink(missing_ok=True)
    line = f"audit net.onnx --input inputs.npz --target {target.spec.text} --repair {fixed.name} --json"
    if trial.strict:
        line += " --strict"
    done = subprocess.run([sys.executable, "-m", "padfuzz", *line.split()], cwd=folder, capture_output=True)
    report = json.loads(done.stdout or "{}")
    rows = report.get("affected", [])
    nodes = {name for row in rows for name in row["nodes"]}
    reproduced = done.returncode == 1 and any(row["evidence"] == "reproduced" for row in rows)
    claimed = reproduced and all(row["repaired"] for row in rows)
    repaired = claimed and is_right(target, runtimes, onnx.load(fixed), inputs, trial)
    reasons = [row["reason"] for row in (report.get("repair") or {}).get("unrepaired", ())]
    return {
        "shows in the network": not is_right(target, runtimes, model, inputs, trial),
        "named": reproduced and all(name.startswith(PLANTED) for name in nodes),
        "with its own id": entry.finding.id in [row["finding"] for row in rows],
        "workaround": any(row["workaround"] for row in rows),
        "repaired": repaired,
        "called repaired, but wrong": claimed and not repaired,
        "remark": "; ".join([*sorted(nodes), *reasons[:1]]) if report.get("nodes") else done.stderr[-300:],
    }


def main() -> None:
    """Measures each chosen finding, and prints the totals."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ids", nargs="*", help="Only these findings.")
    parser.add_argument("--corpus", type=Path, default=SHIPPED)
    parser.add_argument("--target", action="append")
    parser.add_argument("--grown", action="store_true")
    parser.add_argument("--keep", type=Path, help="Keep the networks and their reports in this folder.")
    options = parser.parse_args()
    runtimes = [Target(parse(name), 60).start() for name in ("onnxruntime", "onnx-reference")]
    entries = Corpus(options.corpus).entries()
    totals = Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.target or TARGETS:
            own = [e for e in entries if e.finding.target == name and e.finding.state != "fixed"]
            own = [e for e in own if e.finding.kind in SILENT]
            if options.ids:
                own = [e for e in own if e.finding.id in options.ids]
            try:
                target = Target(parse(name), 60).start() if own else runtimes[0]
            except TargetUnavailable as error:
                print(f"{len(own)} findings were not tried. {error}")
                continue
            for entry in own:
                folder = (options.keep or Path(scratch)) / entry.finding.id
                result = measure(entry, target, runtimes, folder, options.grown)
                remark = result.pop("remark")
                totals.update(result | {"findings": 1})
                facts = ", ".join(key for key, holds in result.items() if holds)
                print(f"{name} {entry.finding.id}: {facts} [{remark}]", flush=True)
    for key, count in totals.items():
        print(f"{key}: {count} ({count / totals['findings']:.0%})")


if __name__ == "__main__":
    main()
