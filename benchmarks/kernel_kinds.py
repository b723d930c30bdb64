"""Which of the window kernels that onnxruntime picks for real networks do drawn cases reach?

./dev python benchmarks/kernel_kinds.py --cases 4000

The networks are the nine light CNNs in the onnx package. The kinds depend on the processor's vector width.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from pathlib import Path

import onnx

from padfuzz.environments.spec import parse
from padfuzz.interpreter.trial import try_from_plan
from padfuzz.judge.target import Target
from padfuzz.strategies._scope import Scope


def kernels_for(runtime: Target, model: bytes) -> list[str]:
    """The kind of kernel that the runtime picks for each node. A model that it does not load has none."""
    reply = runtime.ask("paths", model, {})
    return reply.value if reply.status == "paths" else []


def main() -> int:
    """Prints how many cases reach each kind of kernel.

    The exit status is 1 if more than one kind is missed.
    """
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    runtime = Target(parse("onnxruntime-opt")).start()  # It runs in a worker, since some cases crash it.
    scope = Scope()
    reached = Counter[str]()
    networks = sorted(Path(onnx.__file__).parent.glob("backend/test/data/light/*.onnx"))
    picked = (kind for path in networks for kind in kernels_for(runtime, path.read_bytes()))
    kinds = Counter(kind for kind in picked if "Conv" in kind or "Pool" in kind)
    for index in range(options.cases):
        if trial := try_from_plan(scope.seeded(options.seed, index, runtime.max_opset)):
            reached.update(set(kernels_for(runtime, trial.model)))
    runtime.close()
    print(f"{'kind':72}nodes  cases")
    for kind, nodes in kinds.most_common():
        print(f"{kind:72}{nodes:5}{reached[kind]:7}")
    missed = len(kinds.keys() - reached.keys())
    print(f"{len(kinds) - missed} of {len(kinds)} kinds, in {len(networks)} networks")
    return 1 if missed > 1 else 0


if __name__ == "__main__":
    sys.exit(main())
