"""Which of the window kernels that onnxruntime picks for real networks do drawn cases reach?

./dev python benchmarks/kernel_kinds.py --cases 4000

The networks are the nine light CNNs in the onnx package. The kinds depend on the processor's vector width.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections import Counter
from pathlib import Path

import onnx

from padfuzz.interpreter.trial import try_from_plan
from padfuzz.strategies._scope import Scope
from padfuzz.targets.onnxruntime_opt import Adapter


def main() -> int:
    """Prints how many cases reach each kind of kernel.

    The exit status is 1 if more than one kind is missed.
    """
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    runtime = Adapter()
    scope = Scope()
    reached = Counter[str]()
    networks = sorted(Path(onnx.__file__).parent.glob("backend/test/data/light/*.onnx"))
    kinds = Counter(
        k for path in networks for k in runtime.paths(path.read_bytes()) if "Conv" in k or "Pool" in k
    )
    for index in range(options.cases):
        if trial := try_from_plan(scope.seeded(options.seed, index, runtime.max_opset or 13)):
            with contextlib.suppress(Exception):  # It refuses some, and then picks no kernel.
                reached.update(set(runtime.paths(trial.model)))
    print(f"{'kind':72}nodes  cases")
    for kind, nodes in kinds.most_common():
        print(f"{kind:72}{nodes:5}{reached[kind]:7}")
    missed = len(kinds.keys() - reached.keys())
    print(f"{len(kinds) - missed} of {len(kinds)} kinds, in {len(networks)} networks")
    return 1 if missed > 1 else 0


if __name__ == "__main__":
    sys.exit(main())
