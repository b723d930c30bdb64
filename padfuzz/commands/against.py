"""`audit --against`: whether a second file is still the same model, and if not, where the two part."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import onnx

from padfuzz.against.closeness import difference_between
from padfuzz.against.execution import ModelRunner, RunFailed
from padfuzz.against.interface import interface_changes
from padfuzz.against.lockstep import Lockstep
from padfuzz.against.partings import (
    Parting,
    amplified_parting,
    partings_before_failure,
    partings_of,
    shared_outputs,
)
from padfuzz.against.probing import RewriteProber
from padfuzz.against.reading import undeclared
from padfuzz.audit.report import (
    INTERFACE,
    Affected,
    Difference,
    Evidence,
    ModelReport,
    Stage,
    TargetSummary,
    WholeModelOutcome,
    WholeModelResult,
)
from padfuzz.audit.run import alarm_at, finite_copy
from padfuzz.campaign.engine import versions
from padfuzz.campaign.report import TargetReport
from padfuzz.commands.audit import input_sets
from padfuzz.errors import InputError, TargetUnavailable
from padfuzz.graphs.cut import is_finite, is_plain
from padfuzz.graphs.declarations import Feeds
from padfuzz.intake import Submission
from padfuzz.intake.signature import conform, graph_inputs_of, required
from padfuzz.intake.witness import is_exhaustion
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.verdict import Kind, Oracle, first_line
from padfuzz.judge.witnesses import Witnesses
from padfuzz.model.decode import opset_of

_MOST_NOTICES = 3  # of harmless changes to the inputs. A model that lists its weights as inputs has hundreds.


class ModelFiles(NamedTuple):
    """The two files to compare."""

    submission: Submission
    """The first, with the inputs for both."""
    original: onnx.ModelProto
    rewritten: onnx.ModelProto
    """The two models as they are written."""


class _CannotCompare(Exception):
    """The models cannot be compared, for a reason that is no fault of the second."""


def _fits(model: onnx.ModelProto, feeds: Feeds) -> bool:
    """Whether a model's declarations accept these inputs. It need not take all of them."""
    try:
        graph_inputs = graph_inputs_of(model.graph)
        for name in feeds.keys() & graph_inputs.keys():
            conform(graph_inputs[name], feeds[name], {})
    except InputError:
        return False
    return feeds.keys() >= set(required(graph_inputs))


def _symptom(parting: Parting) -> tuple[Kind, str]:
    """The kind of a parting, and a sentence about its first tensor."""
    a, b = parting.original_value, parting.rewritten_value
    tensor = repr(parting.rewritten_name)
    if parting.original_name != parting.rewritten_name:
        tensor += f", which stands for {parting.original_name!r},"
    if a.shape != b.shape:
        return Kind.WRONG_SHAPE, f"{tensor} has shape {list(b.shape)} instead of {list(a.shape)}"
    if a.dtype != b.dtype and (
        parting.output == parting.rewritten_name or "f" not in (a.dtype.kind, b.dtype.kind)
    ):
        return Kind.WRONG_DTYPE, f"{tensor} is {b.dtype} instead of {a.dtype}"
    return Kind.WRONG_VALUE, f"{tensor} has other values"


class FileComparison:
    """One run of `audit --against`. It fills in a report, which must name both files already."""

    def __init__(self, report: ModelReport, files: ModelFiles, witnesses: Witnesses) -> None:
        self._report = report
        self._files = files
        self._witnesses = witnesses
        self._fed = {name for feeds in files.submission.input_sets for name in feeds}
        self._original = ModelRunner(undeclared(files.submission.model), self._fed, witnesses)
        self._rewritten = ModelRunner(undeclared(files.rewritten), self._fed, witnesses)
        self._name = report.against or ""
        self._account = report.accounts[self._name] = TargetSummary()
        report.nodes = len(self._original.network.non_constant)

    def stages(self) -> Iterator[Stage]:
        """Compares the files, and yields its progress. It ends with the first data on which they part."""
        self._compare_interfaces()
        submission = self._files.submission
        sets = input_sets(submission)
        sets = [*sets[:1], *submission.other_size, *sets[1:]]
        sets += [finite_copy(feeds) for feeds in sets if not all(map(is_finite, feeds.values()))]
        if not all(is_plain(x) for x in sets[0].values()) or not all(
            map(self._original.can_fetch, self._original.network.outputs)
        ):
            raise _CannotCompare("An input or output is not a tensor of numbers")
        outputs = self._rewritten.network.outputs
        if not all(map(self._rewritten.can_fetch, outputs)) and self._report.affected:
            return
        sets = [feeds for feeds in sets if _fits(self._files.rewritten, feeds)]
        if not sets and not self._report.affected:
            raise _CannotCompare(f"The inputs do not fit what {self._name} declares")
        to_probe = None
        for done, feeds in enumerate(sets):
            yield Stage("Comparing the tensors", done, len(sets))
            lockstep = self._compare(feeds, is_first=done == 0)
            if lockstep is None or self._account.whole.outcome is WholeModelOutcome.DIFFERS:
                return
            if to_probe is None and all(map(is_finite, feeds.values())):
                to_probe = lockstep
        if to_probe is not None:
            yield from self._probe(to_probe)

    def _compare_interfaces(self) -> None:
        changes = interface_changes(self._files.original, self._files.rewritten, self._fed)
        # An optimizer may correct a stale declaration of an output, as reading the first file does.
        repaired = self._files.submission.as_written
        corrected = {info.name for info in repaired.graph.output}
        corrected -= {change.name for change in interface_changes(repaired, self._files.rewritten, self._fed)}
        changes = [change for change in changes if change.name not in corrected]
        harmless = [change.text for change in changes if change.is_harmless]
        if len(harmless) > _MOST_NOTICES:
            harmless = [f"{harmless[0]}; {len(harmless) - 1:,} more inputs with defaults are gone or new"]
        self._report.notices += [f"{self._name}: {text}." for text in harmless]
        for change in changes:
            if not change.is_harmless:
                row = self._row("The inputs or outputs differ", INTERFACE, change.text, [], [], change.name)
                self._report.affected.append(row)

    def _compare(self, feeds: Feeds, *, is_first: bool) -> Lockstep | None:
        """Compares the models on one set of inputs. Returns None if the second does not run."""
        original, rewritten = self._original, self._rewritten
        try:
            original_values = original.run(feeds)
        except RunFailed as failure:
            why = first_line(str(failure))
            raise _CannotCompare(f"onnxruntime does not run {self._report.model}: {why}") from failure
        given = {name: name for name in feeds if name in rewritten.network.inputs}
        try:
            own_values = rewritten.run(feeds)
        except RunFailed as failure:
            is_too_new = opset_of(self._files.rewritten) > self._witnesses.onnxruntime.max_opset
            if is_too_new or is_exhaustion(failure.reply.status, str(failure)):
                why = first_line(str(failure))
                raise _CannotCompare(f"onnxruntime does not run {self._name}: {why}") from failure
            lockstep = Lockstep(original, rewritten, original_values, rewritten.given_values(feeds), given)
            self._add_failure(str(failure), feeds, lockstep)
            return None
        lockstep = Lockstep(original, rewritten, original_values, own_values, given)
        if lockstep.failed_node is not None:
            label = rewritten.network.label(lockstep.failed_node)
            raise _CannotCompare(f"onnxruntime does not run {label} of {self._name} by itself")
        partings = partings_of(lockstep)
        if not partings and (amplified := amplified_parting(lockstep)):
            partings = [amplified]
        self._add_partings(partings, Evidence.REPRODUCED)
        self._note_outputs(lockstep, partings, feeds)
        if is_first and not partings:
            witness = self._witnesses.onnxruntime
            # The runs above were made without the declarations, which a runtime may refuse.
            refusal = witness.refusal(self._files.rewritten.SerializeToString())
            is_too_new = opset_of(self._files.rewritten) > witness.max_opset
            if refusal and not is_too_new and not witness.refusal(self._files.original.SerializeToString()):
                self._add_failure(refusal, feeds, lockstep)
                return None
        return lockstep

    def _probe(self, real: Lockstep) -> Iterator[Stage]:
        prober = RewriteProber(real)
        yield Stage("Probing borders", 0, len(prober.tensors))
        self._add_partings(prober.probe_inputs(), Evidence.LATENT)
        for done, name in enumerate(prober.tensors):
            yield Stage("Probing borders", done, len(prober.tensors))
            network = self._rewritten.network
            named = {label for row in self._report.affected for label in row.nodes_in_against}
            if network.label(network.producers[name]) not in named:
                self._add_partings(prober.probe(name), Evidence.LATENT)

    def _note_outputs(self, lockstep: Lockstep, partings: Sequence[Parting], feeds: Feeds) -> None:
        """Keeps the worst result so far at the outputs, as each model computes them by itself."""
        random = self._original.network.random_values | self._rewritten.network.random_values
        names = [name for name in shared_outputs(lockstep) if name not in random]
        found = (difference_between(lockstep.original_values[y], lockstep.own_values[y]) for y in names)
        worst = max(filter(None, found), key=lambda difference: difference.relative, default=None)
        if not shared_outputs(lockstep):
            outcome = WholeModelOutcome.NOT_COMPARED
        elif not partings:
            outcome = WholeModelOutcome.AGREES
            if worst:
                worst.wrong_cells = 0
        elif all(parting.doubt for parting in partings):
            outcome = WholeModelOutcome.UNDECIDED
        else:
            outcome = WholeModelOutcome.DIFFERS
        self._keep(WholeModelResult(outcome=outcome, difference=worst), feeds)
        self._report.judged_nodes = self._account.judged_nodes = self._report.nodes

    def _keep(self, result: WholeModelResult, feeds: Feeds) -> None:
        result.inputs = {name: list(x.shape) for name, x in feeds.items()}
        kept = self._account.whole
        if kept.outcome is WholeModelOutcome.NOT_RUN or result.gravity() > kept.gravity():
            self._account.whole = result

    def _add_failure(self, message: str, feeds: Feeds, lockstep: Lockstep) -> None:
        """Reports that the second model does not run, at the nodes that lead to that if they are known."""
        partings = partings_before_failure(lockstep)
        before = {i for parting in partings for i in parting.original_nodes}
        after = {i for parting in partings for i in parting.rewritten_nodes}
        if lockstep.failed_node is not None and not partings:
            network = self._rewritten.network
            after = set(
                self._rewritten.nodes_behind(network.writes[lockstep.failed_node][0], lockstep.agreeing)
            )
            before = lockstep.next_in_original(lockstep.failed_node)
        message = first_line(message)
        title = f"{self._name} does not run"
        row = self._row(title, Kind.BREAKS_RUNTIME, message, sorted(before), sorted(after), self._name)
        self._report.affected.append(row)
        self._keep(WholeModelResult(outcome=WholeModelOutcome.FAILS, detail=message), feeds)

    def _add_partings(self, partings: Sequence[Parting], evidence: Evidence) -> None:
        for parting in partings:
            kind, message = _symptom(parting)
            if parting.output != parting.rewritten_name:
                message += f", and that reaches the output {parting.output!r}"
            if parting.doubt:
                message += f"; {parting.doubt}"
            nodes = self._original.network.nodes
            ops = "→".join(nodes[i].op for i in parting.original_nodes if i in self._original.network.live)
            row = self._row(
                f"The files part at {ops or 'an output'}",
                kind,
                message,
                parting.original_nodes,
                parting.rewritten_nodes,
                parting.output,
                difference_between(parting.original_value, parting.rewritten_value),
            )
            row.evidence = Evidence.UNDECIDED if parting.doubt else evidence
            if not any(
                (old.nodes, old.evidence) == (row.nodes, row.evidence) for old in self._report.affected
            ):
                self._report.affected.append(row)

    def _row(
        self,
        title: str,
        kind: str,
        message: str,
        original_nodes: Sequence[int],
        rewritten_nodes: Sequence[int],
        otherwise: str,
        error: Difference | None = None,
    ) -> Affected:
        """A row of the report. If it has no nodes, `otherwise` names the place."""
        before = list(map(self._original.network.label, original_nodes))
        after = list(map(self._rewritten.network.label, rewritten_nodes))
        nodes = list(dict.fromkeys([*before, *after])) or [otherwise]
        return Affected(
            nodes=nodes,
            places=[nodes],
            nodes_in_model=before,
            nodes_in_against=after,
            target=self._name,
            finding=None,
            title=title,
            kind=kind,
            message=message,
            evidence=Evidence.REPRODUCED,
            error=error,
            ruled_out_by=[],
            oracle=Oracle.ORIGINAL,
            workaround=None,
            workaround_target=None,
        )


def against(report: ModelReport, files: ModelFiles, deadline: float, show: Callable[[Stage], None]) -> None:
    """Compares two files by the `deadline`, and fills in the report. `show` is told of the progress."""
    name = report.against or ""
    report.versions = versions()
    report.targets = [TargetReport(name=name, spec=name)]
    witnesses = Witnesses()
    for worker in witnesses.workers:
        worker.deadline = deadline
    stage = Stage("Reading the models")
    try:
        with alarm_at(deadline):
            for stage in FileComparison(report, files, witnesses).stages():
                show(stage)
    except KeyboardInterrupt:
        report.interrupted = True
        report.unfinished = f"Interrupted ({stage})."
    except OutOfTime:
        report.timed_out = True
        report.unfinished = f"Time ran out ({stage})."
    except (_CannotCompare, TargetUnavailable) as error:
        report.unfinished = f"{str(error).rstrip('.')}."
    finally:
        witnesses.close()
