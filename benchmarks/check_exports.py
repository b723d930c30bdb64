"""Runs the pytest export of every corpus entry on the releases that it is recorded to fail and pass on.

    ./dev python benchmarks/check_exports.py [--corpus DIR] [--target NAME[@PYTHON]]... [--install]

Each export runs in its target's environment, where padfuzz cannot be imported. pytest comes from a
temporary folder, so that the environments stay as they are.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

from padfuzz import environments
from padfuzz.campaign.replays import replayed
from padfuzz.environments.cache import PackageCache
from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import PadfuzzError
from padfuzz.export import export
from padfuzz.judge.error_signature import signature_of
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Verdict
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry
from padfuzz.targets import registry


@cache
def package_folder(scratch: Path, python: str, *requirements: str) -> Path:
    """Installs packages for that Python into a temporary folder, once, and returns the folder."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    command = ["uv", "pip", "install", "--quiet", "--python", python, "--target", str(folder), *requirements]
    subprocess.run([sys.executable, "-m", *command], check=True)
    return folder


def run_export(entry: Entry, spec: Spec, scratch: Path) -> str:
    """Runs an entry's pytest export. Returns the first failure's message, which is empty if it passes."""
    python = spec.interpreter()
    out = Path(tempfile.mkdtemp(dir=scratch))
    (path,) = export(entry, "pytest", out)
    (out / "padfuzz.py").write_text("raise ImportError('an export must do without padfuzz')")
    folders = [out, package_folder(scratch, python, "pytest")]
    needs_onnxruntime = entry.finding.kind in (Kind.BREAKS_RUNTIME, Kind.CHANGES_READING)
    if needs_onnxruntime and spec.info.package != "onnxruntime":
        runtime = f"onnxruntime=={importlib.metadata.version('onnxruntime')}"
        folders.append(package_folder(scratch, python, "--no-deps", runtime))
    target_variable = "TARGET_FILE" if spec.module == "user_file" else "TARGET_COMMAND"
    settings = {
        "PYTHONPATH": os.pathsep.join(map(str, folders)),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": os.environ.get("PYTHONPYCACHEPREFIX", str(scratch / "bytecode")),
        target_variable: "".join(spec.arguments),
    }
    command = [python, "-m", "pytest", "--junitxml=report.xml", path.name]
    done = subprocess.run(command, cwd=out, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode == 0:
        return ""
    if done.returncode != 1:
        return f"pytest ended with status {done.returncode}: {done.stdout[-300:]}"
    failure = ElementTree.parse(out / "report.xml").find(".//failure")
    if failure is None:
        return done.stdout[-300:]
    return failure.get("message", "").removeprefix("Failed: ")


def same_reason(failure: str, verdict: Verdict, kinds: list[Kind]) -> bool:
    """Whether an export failed with one of the finding's kinds, and for an error with the same words."""
    kind, _, message = failure.partition(": ")
    if kind not in kinds:
        return False
    if kind not in (Kind.ERROR, Kind.BREAKS_RUNTIME):
        return True
    # The export calls the target a little differently from padfuzz, so half of the words are enough.
    expected_words = signature_of(verdict.message.partition("\n")[0]).split()
    seen_words = signature_of(message).split()
    common = [word for word in expected_words if word in seen_words]
    return 2 * len(common) >= len(expected_words)


def check(entry: Entry, target: Target, scratch: Path) -> tuple[str, str]:
    """Runs one export on one build. Returns "passes", "fails", "unsupported" or "WRONG", and a detail."""
    finding = entry.finding
    verdict = replayed(target, finding, entry.trial).verdict
    if verdict.status == "unsupported":
        return "unsupported", verdict.message
    failure = run_export(entry, target.spec, scratch)
    if target.version in finding.passes_on:
        return ("WRONG", failure) if failure else ("passes", "")
    if same_reason(failure, verdict, finding.kinds):
        return "fails", failure
    return "WRONG", f"{failure or 'it passes'}, where padfuzz sees {verdict.kind}: {verdict.message}"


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


def check_target(
    name: str, entries_by_version: dict[str, list[Entry]], named: list[Spec], install: bool, scratch: Path
) -> Counter[str]:
    """Checks one target's entries on each of its builds, prints a line for each, and counts the outcomes."""
    totals: Counter[str] = Counter()
    left = dict(entries_by_version)
    for spec in builds(name, set(left), named, install):
        try:
            target = Target(spec).start()
        except PadfuzzError as error:
            print(error, file=sys.stderr)
            continue
        for entry in left.pop(target.version, []):
            outcome, detail = check(entry, target, scratch)
            totals[outcome] += 1
            longest = 600 if outcome == "WRONG" else 70
            detail = " ".join(detail.split())[:longest]
            print(f"{outcome:<12}{entry.folder.name} on {target.version}  {detail}", flush=True)
        target.close()
    for version, entries in left.items():
        totals["not run"] += len(entries)
        print(f"{'not run':<12}{len(entries)} of {name} {version}, which is not installed")
    return totals


def main() -> int:
    """Returns 1 if an export does the wrong thing, or if none could be run."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--target", action="append", default=[], help="check only these targets' entries")
    parser.add_argument("--install", action="store_true", help="install the releases that are not cached")
    arguments = parser.parse_args()
    named = [parse(text) for text in arguments.target]

    entries: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in Corpus.existing(arguments.corpus).entries():
        finding = entry.finding
        if not named or any(spec.name == finding.target for spec in named):
            for version in finding.fails_on + finding.passes_on:
                entries[finding.target][version].append(entry)

    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for name, entries_by_version in entries.items():
            totals += check_target(name, entries_by_version, named, arguments.install, Path(scratch))
    print(", ".join(f"{outcome}: {count}" for outcome, count in totals.items()))
    if totals["WRONG"] or totals["fails"] + totals["passes"] == 0:
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
