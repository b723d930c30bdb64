"""How much of other people's models the interpreter judges, and `run` draws.

    ./dev python benchmarks/model_reach.py FOLDER [--cases 30000] [--seed 1]

It reads each model under the folder as `repro` does. `NAME.npz` beside `NAME.onnx` gives its inputs. A node
is judged if the interpreter computes it on the model's own values, and leaves none of its elements open.
A pair is an op and one that reads its output. It can be drawn if one of a default run's first cases has it.
"""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from padfuzz import intake
from padfuzz.errors import InputError
from padfuzz.graphs.network import Network
from padfuzz.interpreter.trial import try_from_plan
from padfuzz.judge.evaluation import Evaluation
from padfuzz.judge.witnesses import Witnesses
from padfuzz.model.case import Node
from padfuzz.ops import CONSTANT
from padfuzz.strategies._scope import campaign_scope

Pair = tuple[str, str]


def pairs_in(nodes: Sequence[Node]) -> Iterator[Pair]:
    """The ops of each producer and consumer, once for each value that one hands to the other."""
    producers = {name: node.op for node in nodes if node.op != CONSTANT for name in node.outputs if name}
    for node in nodes:
        for name in node.inputs:
            if name in producers:
                yield producers[name], node.op


def drawn_pairs(seed: int, count: int) -> set[Pair]:
    """The pairs in the first cases of a default run."""
    scope = campaign_scope((), ())
    pairs: set[Pair] = set()
    for number in range(count):
        if trial := try_from_plan(scope.seeded(seed, number)):
            pairs.update(pairs_in(trial.case.nodes))
    return pairs


def evaluations(paths: Sequence[Path]) -> Iterator[Evaluation]:
    """Evaluates each valid model on its first set of inputs."""
    with closing(Witnesses()) as witnesses:
        for path in paths:
            inputs = path.with_suffix(".npz")
            try:
                submission = intake.load(path, [str(inputs)] if inputs.exists() else [])
            except InputError:
                continue
            feeds = submission.input_sets[0]
            network = Network(submission.model, feeds)
            evaluation = Evaluation(network, feeds, witnesses, strict=False).computed()
            if not evaluation.refused_as_broken:
                yield evaluation


def print_share(what: str, part: int, whole: int, rest: Counter[str]) -> None:
    """Prints a share, and what the remainder consists of."""
    print(f"{what}: {part} of {whole} ({part / max(whole, 1):.1%})")
    for name, count in rest.most_common():
        print(f"{count:8}  {name}")


def main() -> None:
    """Prints the shares of judged nodes, of covered models and of pairs that can be drawn."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", type=int, default=30_000, help="how many cases to draw; 0 for none")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    paths = sorted(options.folder.rglob("*.onnx"))
    valid = covered = nodes = 0
    unjudged = Counter[str]()
    pairs = Counter[Pair]()
    for evaluation in evaluations(paths):
        network = evaluation.network
        reasons = dict.fromkeys(evaluation.open_nodes, "some elements are left open") | evaluation.declined
        valid += 1
        if not evaluation.declined:
            covered += 1
        nodes += len([node for node in network.nodes if node.op != CONSTANT])
        unjudged.update(f"{network.nodes[i].op}: {reason}" for i, reason in reasons.items())
        pairs.update(pairs_in(network.nodes))

    print(f"{valid} of {len(paths)} models are valid.")
    print_share("Valid models whose every node the interpreter computes", covered, valid, Counter())
    print_share("Nodes that it judges", nodes - unjudged.total(), nodes, unjudged)
    if options.cases:
        drawn = drawn_pairs(options.seed, options.cases)
        missing = Counter({"→".join(pair): count for pair, count in pairs.items() if pair not in drawn})
        print_share("Pairs that are drawn", pairs.total() - missing.total(), pairs.total(), missing)


if __name__ == "__main__":
    main()
