"""Running many trials as disjoint subgraphs of one model, which saves a session for each.

Only a pass is taken from a batch. Whatever else happens there is decided again alone.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import Job
from padfuzz.judge.outputs import judge_outputs
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Verdict
from padfuzz.model.encode import encode_model

_SIZE = 24


def _job(trials: list[Trial]) -> Job:
    inputs = {f"{name}_{i}": x for i, trial in enumerate(trials) for name, x in trial.case.inputs.items()}
    graphs = [trial.graph(f"_{i}") for i, trial in enumerate(trials)]
    return Job("run", encode_model(trials[0].case.opset, *graphs), inputs)


def judge_together(target: Target, trials: Sequence[Trial]) -> list[Verdict | None]:
    """The verdicts that the batches settled."""
    by_opset = defaultdict(list)
    for i, trial in enumerate(trials):
        by_opset[trial.case.opset].append(i)
    batches = [group[i : i + _SIZE] for group in by_opset.values() for i in range(0, len(group), _SIZE)]
    replies = target.worker.ask([_job([trials[i] for i in batch]) for batch in batches], target.timeout)
    verdicts: list[Verdict | None] = [None] * len(trials)
    for batch, reply in zip(batches, replies, strict=True):
        outputs = iter(reply.value)
        for i in batch if reply.status == "outputs" else ():
            verdict = judge_outputs(trials[i], list(islice(outputs, len(trials[i].case.outputs))))
            if not verdict.failed:
                verdicts[i] = verdict
    return verdicts
