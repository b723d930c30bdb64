"""Runs the issue's script and the pytest export of every open entry, through the target's own API.

    ./dev python benchmarks/check_exports.py [--corpus DIR] [--target NAME[@PYTHON]]... [--format NAME]
        [--jobs N] [--install]

Each must fail for the reason in the title on the releases that its entry fails on, and pass on those that it
passes on. They run in the target's environment, where padfuzz cannot be imported: see `export_host.py`.
Packages that the environment lacks, such as pytest, come from a temporary folder, so that it stays as it is.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.metadata
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from padfuzz import environments
from padfuzz.campaign.replays import replayed
from padfuzz.environments.cache import PackageCache
from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import PadfuzzError
from padfuzz.export import export, issue
from padfuzz.judge.error_signature import signature_of
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Status
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.targets import registry
from padfuzz.targets.base import Role
from padfuzz.triage.wording.quotation import reason_of

FORMATS = ("issue", "pytest")
_HOST = Path(__file__).with_name("export_host.py")
_LOANS = {"onnx": ("onnx", "protobuf", "ml_dtypes", "typing_extensions"), "onnxruntime": ("onnxruntime",)}
"""By the module that an export may import, the packages that an environment without it is lent."""
_OWN_FAILURE = re.compile(f"({'|'.join(Kind)}): (.*)", re.DOTALL)
"""The message of a failure that an export raises itself."""
_CHECKS_OF_A_RESULT = ("onnx.checker.check_model(result", "outputs = run(result)")
"""The lines of an issue's script at which another tool objects to an optimizer's result."""
_SCRIPT = re.compile(r"^(`{3,})python\n(.*?)^\1$", re.DOTALL | re.MULTILINE)
_LONGEST_DETAIL = {"WRONG": 600, "fails": 70}


class Failure(NamedTuple):
    """How an export failed."""

    kind: str
    message: str
    printed: str = ""
    """For an error, the target's log, in which some give the reason."""


class Job(NamedTuple):
    """Some entries of one target, to be checked on those of its builds that they have a record for."""

    spec: Spec
    folders: list[Path]
    formats: tuple[str, ...]
    scratch: Path


@cache
def package_folder(scratch: Path, python: str, *requirements: str) -> Path:
    """Installs packages for that Python into a temporary folder, once, and returns the folder."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    command = ["uv", "pip", "install", "--quiet", "--python", python, "--target", str(folder), *requirements]
    subprocess.run([sys.executable, "-m", *command], check=True)
    return folder


def _environment(spec: Spec, python: str, scratch: Path) -> dict[str, str]:
    """The environment variables with which a target's Python can run exports."""
    wanted = ["pytest", "onnx", *([] if spec.info.role is Role.RUNTIME else ["onnxruntime"])]
    probe = f"import importlib.util as u; print(*(name for name in {wanted} if not u.find_spec(name)))"
    folders = []
    for name in subprocess.check_output([python, "-c", probe], text=True).split():
        requirements = [name]
        if name in _LOANS:  # Their own dependencies would hide the environment's NumPy.
            requirements = ["--no-deps", f"{name}=={importlib.metadata.version(name)}", *_LOANS[name][1:]]
        folders.append(package_folder(scratch, python, *requirements))
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, folders)),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "TARGET_FILE" if spec.module == "user_file" else "TARGET_COMMAND": "".join(spec.arguments),
    }


def _prelude(spec: Spec) -> str:
    """The code that imports what a target's exports have in common."""
    needs = spec.info.export
    modules = ["numpy", "onnx", "pytest", *needs.imports]
    imports = [name if name.startswith("from ") else f"import {name}" for name in modules]
    return "\n".join(["import os, sys", needs.before_imports, *imports])


@contextlib.contextmanager
def host_for(spec: Spec, scratch: Path) -> Iterator[subprocess.Popen[str]]:
    """Starts `export_host.py` in a target's environment."""
    python = spec.interpreter()
    command = [python, str(_HOST), _prelude(spec)]
    environment = _environment(spec, python, scratch)
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=environment, cwd=scratch, stdin=pipe, stdout=pipe, text=True) as host:
        yield host


def run_file(host: subprocess.Popen[str], path: Path) -> Failure | None:
    """Runs an exported file, and returns how it failed."""
    assert host.stdin and host.stdout
    print(path, file=host.stdin, flush=True)
    return failure_of(json.loads(host.stdout.readline()))


def failure_of(outcome: dict[str, Any]) -> Failure | None:
    """Reads the host's answer. An export names the kind of its own failures, and not of the target's."""
    status, raised = outcome["status"], outcome["failure"]
    if status == -signal.SIGALRM or (status and "Timeout (" in outcome["printed"]):
        return Failure(Kind.HANG, "it ran out of time")
    if status:
        return Failure(Kind.CRASH, signal.Signals(-status).name if status < 0 else f"exit status {status}")
    if raised is None:
        return None
    if own := _OWN_FAILURE.match(raised["message"]):
        return Failure(own[1], own[2])
    if raised["type"] == "SystemExit" and "killed by signal" in raised["message"]:  # A program that it ran.
        return Failure(Kind.CRASH, raised["message"])
    message = f"{raised['type']}: {raised['message']}"
    if raised.get("line", "").startswith(_CHECKS_OF_A_RESULT):
        return Failure(Kind.INVALID_OUTPUT, message)
    return Failure(Kind.ERROR, message, outcome["printed"])


def has_words_of(failure: Failure, recorded: str) -> bool:
    """Whether a failure has the words of a recorded error, or of the reason that a title quotes of it.

    An export calls the target a little differently from padfuzz, so half of them are enough.
    """
    recorded = recorded.partition("\n(raised as")[0]
    lines = [failure.message, *failure.printed.splitlines()]
    seen = {word for line in lines for word in signature_of(line).split()}
    wordings = (signature_of(text).split() for text in (recorded, reason_of(recorded) or recorded))
    return any(2 * sum(word in seen for word in words) >= len(words) for words in wordings)


def is_for_the_reason(failure: Failure, finding: Finding) -> bool:
    """Whether an export failed as a finding's title says: with its kind, and for an error with its words."""
    if finding.kind is Kind.BREAKS_RUNTIME:  # That is onnxruntime's error, or the checker's word for it.
        return failure.kind != Kind.CRASH and has_words_of(failure, finding.message)
    if failure.kind == Kind.ERROR:
        return Kind.ERROR in finding.kinds and has_words_of(failure, finding.message)
    if finding.kind in (Kind.CHANGES_READING, Kind.MAKES_AMBIGUOUS):  # These show as another output.
        return failure.kind in (finding.kind, Kind.WRONG_VALUE, Kind.WRONG_SHAPE)
    return failure.kind in finding.kinds


def exported(entry: Entry, target: Target, job: Job) -> Iterator[tuple[str, Finding, Path]]:
    """Writes an entry's exports. Yields a name for each, the finding that it should show, and its file."""
    out = Path(tempfile.mkdtemp(dir=job.scratch))
    (out / "padfuzz.py").write_text("raise ImportError('an export must do without padfuzz')")
    if "pytest" in job.formats:
        yield "pytest", entry.finding, export(entry, "pytest", out)[0]
    if "issue" in job.formats:
        scripts = [found[2] for found in _SCRIPT.finditer(issue.markdown(entry, target.witnesses))]
        examples = filter(None, [entry, entry.with_ordinary_example()])
        for name, example, script in zip(("issue", "layer"), examples, scripts, strict=False):
            if target.version in example.finding.fails_on + example.finding.passes_on:
                (out / f"{name}.py").write_text(script)
                yield name, example.finding, out / f"{name}.py"


def outcome_of(entry: Entry, finding: Finding, target: Target, failure: Failure | None) -> tuple[str, str]:
    """Returns "passes", "fails", "unsupported" or "WRONG" for one run of an export, and a detail."""
    seen = f"{failure.kind}: {failure.message}" if failure else "it passes"
    if target.version in finding.passes_on:
        if failure is None:
            return "passes", ""
    elif failure and is_for_the_reason(failure, finding):
        return "fails", seen
    verdict = replayed(target.start(), entry.finding, entry.trial).verdict
    if verdict.status is Status.UNSUPPORTED:
        return "unsupported", verdict.message
    return "WRONG", f"{seen}, where padfuzz now sees {verdict.kind or 'no fault'}: {verdict.message}"


def run_job(job: Job) -> tuple[list[tuple[Path, str]], Counter[str]]:
    """Checks entries on one build, and prints a line for each export.

    Returns the pairs of an entry and a version that it has checked, and the count of each outcome.
    """
    checked: list[tuple[Path, str]] = []
    totals: Counter[str] = Counter()
    with contextlib.closing(Target(job.spec)) as target:
        try:
            target.launch()
        except PadfuzzError as error:
            print(error, file=sys.stderr)
            return checked, totals
        entries = [entry for entry in map(Entry, job.folders) if target.version in versions_of(entry)]
        if not entries:
            return checked, totals
        with host_for(job.spec, job.scratch) as host:
            for entry in entries:
                checked.append((entry.folder, target.version))
                for name, finding, path in exported(entry, target, job):
                    outcome, detail = outcome_of(entry, finding, target, run_file(host, path))
                    totals[outcome] += 1
                    detail = " ".join(detail.split())[: _LONGEST_DETAIL.get(outcome)]
                    line = f"{outcome:<12}{name:<7}{entry.folder.name} on {target.version}  {detail}"
                    print(line, flush=True)
    return checked, totals


def versions_of(entry: Entry) -> list[str]:
    """The versions that an entry has a record for."""
    return entry.finding.fails_on + entry.finding.passes_on


def builds(name: str, versions: set[str], named: list[Spec], install: bool) -> Iterator[Spec]:
    """Yields the builds of a target that may have one of these versions: named, installed or cached."""
    yield from (spec for spec in named if spec.name == name)
    if not registry.is_built_in(name):
        return
    package = parse(name).info.package
    if not package:
        return
    yield parse(name)
    for version in sorted(versions):
        # OpenCV's packages have one more part to their version than OpenCV reports.
        spellings = [version, *(link.name for link in PackageCache(package).folder.glob(f"{version}.*"))]
        releases = [release for release in spellings if environments.find(name, release)]
        if install and not releases:
            releases = [version]
        yield from (parse(f"{name}=={release}") for release in releases)


def main() -> int:
    """Returns 1 if an export does the wrong thing, or if none could be run."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--target", action="append", default=[], help="check only these targets' entries")
    parser.add_argument("--format", choices=FORMATS, help="check only this export")
    parser.add_argument("--jobs", type=int, default=1, help="how many exports to run at once")
    parser.add_argument("--install", action="store_true", help="install the releases that are not cached")
    arguments = parser.parse_args()
    named = [parse(text) for text in arguments.target]
    formats = (arguments.format,) if arguments.format else FORMATS

    by_target: dict[str, list[Entry]] = defaultdict(list)
    for owner in Corpus.existing(arguments.corpus).entries():
        for entry in (owner, *owner.shared()):
            is_wanted = not named or any(spec.name == entry.finding.target for spec in named)
            if is_wanted and entry.finding.state != "withdrawn":
                by_target[entry.finding.target].append(entry)
    left = {
        (entry.folder, version): name
        for name, entries in by_target.items()
        for entry in entries
        for version in versions_of(entry)
    }

    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(arguments.jobs) as pool:
        for name, entries in by_target.items():
            versions = {version for entry in entries for version in versions_of(entry)}
            for spec in builds(name, versions, named, arguments.install):
                # Two builds may have one version, so each gets only what those before it have left.
                folders = list(dict.fromkeys(folder for (folder, _), of in left.items() if of == name))
                shares = filter(None, (folders[i :: arguments.jobs] for i in range(arguments.jobs)))
                jobs = [Job(spec, share, formats, Path(scratch)) for share in shares]
                for checked, counts in pool.map(run_job, jobs):
                    totals += counts
                    for pair in checked:
                        left.pop(pair, None)
    for (name, version), count in Counter((name, version) for (_, version), name in left.items()).items():
        totals["not run"] += count
        print(f"{'not run':<12}{count} of {name} {version}, which is not installed")
    print(", ".join(f"{outcome}: {count}" for outcome, count in totals.items()))
    return 1 if totals["WRONG"] or totals["fails"] + totals["passes"] == 0 else 0


if __name__ == "__main__":
    sys.exit(main())
