"""How often `audit --against` names the node of a single change, and whether it accuses real optimizers.

    ./dev python benchmarks/against.py FOLDER [--changes 100] [--seed 1] [--slim] [--optimizers]

The changes go to the folder's models in turn. `NAME.npz` beside `NAME.onnx` gives its inputs. A change counts
if the model stays valid and plain onnxruntime then gives other outputs, by however little. With `--slim`, the
changed model goes through onnxslim, and then loses all its inner names.
"""

from __future__ import annotations

import argparse
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from padfuzz import intake
from padfuzz.audit.report import ModelReport
from padfuzz.campaign.report import TargetReport
from padfuzz.commands.against import FileComparison, ModelFiles
from padfuzz.environments.spec import parse
from padfuzz.graphs.network import Network
from padfuzz.intake import Submission
from padfuzz.judge.process import TargetProcess
from padfuzz.judge.witnesses import Witnesses
from padfuzz.model.walk import label

Change = Callable[[onnx.ModelProto, onnx.NodeProto, np.random.Generator], bool]
"""Changes one node of a model in place. It returns False if it does not apply to that node."""

_OTHER_OPS = {
    **dict.fromkeys(["Sigmoid", "HardSwish", "Mish", "Gelu", "Elu", "LeakyRelu", "Tanh"], "Relu"),
    "Relu": "Abs",
    "Add": "Sub",
    "Mul": "Add",
    "GlobalAveragePool": "GlobalMaxPool",
    "ReduceMean": "ReduceMax",
}
_OTHER_MODES = {
    b"constant": b"edge",
    b"reflect": b"edge",
    b"wrap": b"reflect",
    b"edge": b"reflect",
    b"nearest": b"linear",
    b"linear": b"nearest",
    b"cubic": b"linear",
    b"zeros": b"border",
    b"border": b"zeros",
    b"half_pixel": b"asymmetric",
    b"asymmetric": b"half_pixel",
    b"align_corners": b"half_pixel",
    b"CRD": b"DCR",
    b"DCR": b"CRD",
    b"avg": b"max",
    b"none": b"tanh",
}
_MOST_TRIES = 2000  # for one change of one kind. A model may have no node that it applies to.
_SECONDS = 120.0  # for one run of an optimizer


def move_pad(model: onnx.ModelProto, node: onnx.NodeProto, rng: np.random.Generator) -> bool:
    """Moves one element of padding to the other end of its axis, which keeps the shape."""
    for attribute in node.attribute:
        if attribute.name == "pads" and any(attribute.ints):
            position = int(rng.choice(np.flatnonzero(attribute.ints)))
            attribute.ints[position] -= 1
            attribute.ints[position - len(attribute.ints) // 2] += 1
            return True
    return False


def change_attribute(model: onnx.ModelProto, node: onnx.NodeProto, rng: np.random.Generator) -> bool:
    """Changes a mode, a flag, a factor or the order of a permutation."""
    if not node.attribute:
        return False
    attribute = node.attribute[int(rng.integers(len(node.attribute)))]
    if attribute.type == attribute.FLOAT:
        attribute.f = attribute.f * 1.25 if attribute.f > 0.01 else attribute.f + 0.01
    elif attribute.type == attribute.INT and attribute.i in (0, 1):
        attribute.i = 1 - attribute.i
    elif attribute.s in _OTHER_MODES:
        attribute.s = _OTHER_MODES[attribute.s]
    elif attribute.name == "perm":
        attribute.ints[:] = rng.permutation(attribute.ints).tolist()
    else:
        return False
    return True


def change_weight(model: onnx.ModelProto, node: onnx.NodeProto, rng: np.random.Generator) -> bool:
    """Moves one element of a constant by half of its largest, in a copy that only this node reads."""
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    positions = [position for position, name in enumerate(node.input) if name in tensors]
    if not positions:
        return False
    position = int(rng.choice(positions))
    x = numpy_helper.to_array(tensors[node.input[position]]).copy()
    if not x.size:
        return False
    at = int(rng.integers(x.size))
    step = max(float(np.abs(x.astype(np.float64)).max()) / 2, 0.01 if x.dtype.kind == "f" else 1)
    x.flat[at] = float(x.flat[at]) + (-step if x.flat[at] > 0 else step)
    node.input[position] += "_changed"
    model.graph.initializer.append(numpy_helper.from_array(x, node.input[position]))
    return True


def swap_operands(model: onnx.ModelProto, node: onnx.NodeProto, rng: np.random.Generator) -> bool:
    """Swaps the first two operands."""
    if len(node.input) < 2:
        return False
    node.input[0], node.input[1] = node.input[1], node.input[0]
    return True


def change_op(model: onnx.ModelProto, node: onnx.NodeProto, rng: np.random.Generator) -> bool:
    """Replaces the op by a similar one."""
    if node.op_type not in _OTHER_OPS:
        return False
    if _OTHER_OPS[node.op_type] == "Relu":
        del node.attribute[:]
    node.op_type = _OTHER_OPS[node.op_type]
    return True


CHANGES: list[Change] = [move_pad, change_attribute, change_weight, swap_operands, change_op]


def without_names(model: onnx.ModelProto) -> onnx.ModelProto:
    """Gives each node and each inner tensor a name that says nothing."""
    graph = model.graph
    kept = {info.name for info in (*graph.input, *graph.output)} | {""}
    inner = [name for node in graph.node for name in node.output if name not in kept]
    new = {name: f"t{number}" for number, name in enumerate(inner)}
    for number, node in enumerate(graph.node):
        node.name = f"n{number}"
        node.input[:] = [new.get(name, name) for name in node.input]
        node.output[:] = [new.get(name, name) for name in node.output]
    for info in graph.value_info:
        info.name = new.get(info.name, info.name)
    return model


def changed_copy(
    submission: Submission, rng: np.random.Generator, witnesses: Witnesses
) -> tuple[onnx.ModelProto, str, str]:
    """A valid model that gives other outputs, the label of its one changed node, and the kind of change."""
    original, feeds = submission.model, submission.input_sets[-1]
    expected = witnesses.onnxruntime.run(original, feeds).value
    needed = sorted(Network(original, feeds).needed)
    for _ in range(_MOST_TRIES):
        change = CHANGES[int(rng.integers(len(CHANGES)))]
        model = onnx.ModelProto()
        model.CopyFrom(original)
        nodes = (model.graph.node[int(i)] for i in rng.permutation(needed))
        node = next((node for node in nodes if change(model, node, rng)), None)
        if node is None or (change is swap_operands and node.op_type in ("Add", "Mul")):
            continue
        try:
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
            continue
        reply = witnesses.onnxruntime.run(model, feeds)
        if reply.status == "outputs" and not all(map(np.array_equal, expected, reply.value)):
            return model, label(node), change.__name__
    raise SystemExit("No change alters this model's outputs.")


def optimized(optimizer: TargetProcess, model: onnx.ModelProto) -> onnx.ModelProto:
    """What an optimizer makes of a model."""
    reply = optimizer.ask("optimize", model.SerializeToString(), {})
    if reply.status != "model":
        raise SystemExit(f"{optimizer.spec.text} fails: {reply.value}")
    return onnx.load_model_from_string(reply.value)


def compare(submission: Submission, other: onnx.ModelProto, witnesses: Witnesses) -> ModelReport:
    """The report of `audit --against`. The workers are shared, which saves starting them each time."""
    report = ModelReport(command="audit", model="A", against="B", targets=[TargetReport(name="B", spec="B")])
    files = ModelFiles(submission, submission.as_written, other)
    for _ in FileComparison(report, files, witnesses).stages():
        pass
    return report


def started(name: str) -> TargetProcess:
    """An optimizer in its worker."""
    optimizer = TargetProcess(parse(name), _SECONDS)
    optimizer.launch()
    return optimizer


def check_optimizers(models: dict[str, Submission], witnesses: Witnesses) -> None:
    """Prints the exit status for what each optimizer really makes of each model."""
    for name in ("onnxsim", "onnxslim"):
        optimizer = started(name)
        for model, submission in models.items():
            result = optimized(optimizer, submission.as_written)
            began = time.time()
            report = compare(submission, result, witnesses)
            print(f"{name} on {model}: exit {report.exit_status} in {time.time() - began:.1f} s", flush=True)
            for row in report.affected:
                print(f"    {row.evidence} at {row.nodes}: {row.message}")
        optimizer.close()


def check_changes(models: dict[str, Submission], options: argparse.Namespace, witnesses: Witnesses) -> None:
    """Prints each change that is not named, and the share of those that are."""
    slim = started("onnxslim") if options.slim else None
    counts = Counter[str]()
    sizes = []
    for number in range(options.changes):
        name = list(models)[number % len(models)]
        rng = np.random.default_rng([options.seed, number])
        model, node, kind = changed_copy(models[name], rng, witnesses)
        if slim:
            model = without_names(optimized(slim, model))
        report = compare(models[name], model, witnesses)
        named = {label for row in report.affected if report.fails(row) for label in row.nodes_in_model}
        counts[f"exit {report.exit_status}"] += 1
        if node in named:
            sizes.append(len(named))
        else:
            print(
                f"{number}: {name}, {kind} at {node}: exit {report.exit_status}, {sorted(named)}", flush=True
            )
    if slim:
        slim.close()
    share = len(sizes) / options.changes
    print(f"Named {len(sizes)} of {options.changes} changes ({share:.0%}): {dict(counts)}")
    if sizes:
        print(f"Nodes of the first file in those reports: median {np.median(sizes):g}, most {max(sizes)}")


def main() -> None:
    """Runs the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--changes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--slim", action="store_true", help="Pass each changed model through onnxslim.")
    parser.add_argument(
        "--optimizers", action="store_true", help="Check onnxsim's and onnxslim's own results."
    )
    options = parser.parse_args()
    models = {}
    for path in sorted(options.folder.glob("*.onnx")):
        inputs = [str(path.with_suffix(".npz"))] if path.with_suffix(".npz").exists() else []
        models[path.stem] = intake.load(path, inputs, realistic=True)
    if not models:
        parser.error(f"{options.folder} has no .onnx files")
    witnesses = Witnesses()
    try:
        if options.optimizers:
            check_optimizers(models, witnesses)
        if options.changes:
            check_changes(models, options, witnesses)
    finally:
        witnesses.close()


if __name__ == "__main__":
    main()
