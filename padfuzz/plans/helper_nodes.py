"""The nodes that only spell a plan in an unusual way, and how they are told again when a case is lifted."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from padfuzz.model.case import Case, Node
from padfuzz.model.spelling import Decoy

HIDES_RANK_SINCE = 5  # The opset from which Reshape takes its shape as an operand.
_BESIDE_DECOYS = "other"
_JOINED_DECOYS = "joined"


def computing(array: np.ndarray, source: str, name: str) -> tuple[np.ndarray, Node]:
    """A stored tensor, and the node that computes this array from it under `name`.

    Exporters transpose the weights of a dense layer, and copy a tensor that two layers share.
    """
    if array.ndim < 2:
        return array, Node("Identity", (source,), (name,), {})
    return array.T, Node("Transpose", (source,), (name,), {})


def computing_in_words(rank: int) -> str:
    """What `computing` writes for a constant of this rank.

    A Transpose can meet a fault of its own whatever it reads, so its words do not ask for a constant.
    """
    return "an Identity on a constant" if rank < 2 else "an operand from a Transpose without perm"


def is_computing(node: Node) -> bool:
    """Whether a node is of a kind that `computing` writes."""
    return node.op in ("Identity", "Transpose")


def hide_rank(case: Case, name: str) -> str:
    """Adds a copy of a graph input whose rank no tool can infer, and returns its name.

    The checker wants a rank for each graph input. So the copy is reshaped to sizes that are fed, and whose
    number is not declared.
    """
    sizes, copy = f"{name}_sizes", f"{name}_of_any_rank"
    case.inputs[sizes] = np.array(case.inputs[name].shape, np.int64)
    case.nodes.append(Node("Reshape", (name, sizes), (copy,), {}))
    return copy


def without_hidden_rank(case: Case) -> Case | None:
    """The case without what `hide_rank` added, or None if it has no such node."""
    for node in case.nodes:
        if node.op != "Reshape" or node.inputs[0] not in case.inputs or node.outputs[0] in case.outputs:
            continue
        name, sizes = node.inputs[0], node.inputs[-1]
        if sizes == name or sizes not in case.open_shapes:
            continue
        if tuple(case.inputs[sizes]) != case.inputs[name].shape:
            continue
        nodes = [
            other._replace(inputs=tuple(name if x == node.outputs[0] else x for x in other.inputs))
            for other in case.nodes
            if other is not node
        ]
        still_read = any(sizes in other.inputs for other in nodes)
        return case._replace(
            nodes=nodes, inputs={k: x for k, x in case.inputs.items() if k != sizes or still_read}
        )
    return None


def with_decoys(case: Case, decoys: Sequence[Decoy]) -> Case:
    """The case with these decoys, apart from those whose name it has already.

    They are joined to a further graph input, so that no optimizer can fold them away.
    """
    taken = {*case.inputs, *case.initializers, *case.inner_names, *case.outputs}
    names = [name for name in dict.fromkeys(base + ending for base, ending in decoys) if name not in taken]
    if not names:
        return case
    return case._replace(
        nodes=[*case.nodes, Node("Concat", (_BESIDE_DECOYS, *names), (_JOINED_DECOYS,), {"axis": 0})],
        inputs=case.inputs | {_BESIDE_DECOYS: np.zeros(1, np.float32)},
        # Their values differ from each other's and from those of drawn constants, so none is merged.
        initializers=case.initializers
        | {name: np.array([i + 100.5], np.float32) for i, name in enumerate(names)},
        outputs=(*case.outputs, _JOINED_DECOYS),
    )


def without_decoys(case: Case) -> tuple[Case, tuple[Decoy, ...]]:
    """The case without what `with_decoys` added, and its decoys."""
    last = case.nodes[-1] if case.nodes else None
    if last is None or (last.inputs[:1], last.outputs) != ((_BESIDE_DECOYS,), (_JOINED_DECOYS,)):
        return case, ()
    rest = case._replace(
        nodes=case.nodes[:-1],
        inputs={name: x for name, x in case.inputs.items() if name not in last.inputs},
        initializers={name: x for name, x in case.initializers.items() if name not in last.inputs},
        outputs=tuple(name for name in case.outputs if name != _JOINED_DECOYS),
    )
    bases = [*rest.inputs, *rest.initializers, *rest.inner_names, *rest.outputs]
    return rest, tuple(_as_decoy(name, bases) for name in last.inputs[1:])


def _as_decoy(name: str, bases: Iterable[str]) -> Decoy:
    base = max((base for base in bases if name.startswith(base)), key=len, default="")
    return Decoy(base, name.removeprefix(base))
