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
from padfuzz.environments.cache import Shelf
from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import PadfuzzError
from padfuzz.export import export
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Verdict, signature_of
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry
from padfuzz.targets import registry


@cache
def borrowed(scratch: Path, python: str, *requirements: str) -> Path:
    """A folder with these packages for that Python."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    command = ["uv", "pip", "install", "--quiet", "--python", python, "--target", str(folder), *requirements]
    subprocess.run([sys.executable, "-m", *command], check=True)
    return folder


def run_export(entry: Entry, spec: Spec, scratch: Path) -> str:
    """The first failure's message, or nothing if the export passes."""
    python, out = spec.interpreter(), Path(tempfile.mkdtemp(dir=scratch))
    (path,) = export(entry, "pytest", out)
    (out / "padfuzz.py").write_text("raise ImportError('an export must do without padfuzz')")
    folders = [out, borrowed(scratch, python, "pytest")]
    if (
        entry.finding.kind in (Kind.BREAKS_RUNTIME, Kind.CHANGES_READING)
        and spec.info.package != "onnxruntime"
    ):
        runtime = f"onnxruntime=={importlib.metadata.version('onnxruntime')}"
        folders.append(borrowed(scratch, python, "--no-deps", runtime))
    settings = {
        "PYTHONPATH": os.pathsep.join(map(str, folders)),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": os.environ.get("PYTHONPYCACHEPREFIX", str(scratch / "bytecode")),
        "TARGET_FILE" if spec.module == "user_file" else "TARGET_COMMAND": "".join(spec.arguments),
    }
    command = [python, "-m", "pytest", "--junitxml=report.xml", path.name]
    done = subprocess.run(command, cwd=out, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode != 1:
        return f"pytest ended with status {done.returncode}: {done.stdout[-300:]}" if done.returncode else ""
    failure = ElementTree.parse(out / "report.xml").find(".//failure")
    return done.stdout[-300:] if failure is None else failure.get("message", "").removeprefix("Failed: ")


def same_reason(failure: str, verdict: Verdict, titled: list[Kind]) -> bool:
    kind, _, message = failure.partition(": ")
    if kind not in set(Kind) or kind not in titled:
        return False
    words, seen = signature_of(verdict.message.partition("\n")[0]).split(), signature_of(message).split()
    return kind not in ("error", "breaks-runtime") or 2 * sum(word in seen for word in words) >= len(words)


def check(entry: Entry, target: Target, scratch: Path) -> tuple[str, str]:
    finding, verdict = entry.finding, replayed(target, entry.finding, entry.trial).verdict
    if verdict.status == "unsupported":
        return "unsupported", verdict.message
    failure = run_export(entry, target.spec, scratch)
    if target.version in finding.passes_on:
        return ("WRONG", failure) if failure else ("passes", "")
    if same_reason(failure, verdict, finding.kinds):
        return "fails", failure
    return "WRONG", f"{failure or 'it passes'}, where padfuzz sees {verdict.kind}: {verdict.message}"


def builds(name: str, versions: set[str], named: list[Spec], install: bool) -> Iterator[Spec]:
    """The builds at hand that may have one of these versions."""
    yield from (spec for spec in named if spec.name == name)
    if registry.is_built_in(name) and (package := parse(name).info.package):
        yield parse(name)
        for version in sorted(versions):
            # OpenCV's packages have one more part to their version than OpenCV reports.
            spellings = [version, *(link.name for link in Shelf(package).folder.glob(f"{version}.*"))]
            cached = [release for release in spellings if environments.find(name, release)]
            yield from (parse(f"{name}=={release}") for release in cached or [version] * install)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--target", action="append", default=[], help="check only these targets' entries")
    parser.add_argument("--install", action="store_true", help="install the releases that are not cached")
    arguments = parser.parse_args()
    named, totals = [parse(text) for text in arguments.target], Counter[str]()
    wanted: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in Corpus.existing(arguments.corpus).entries():
        if not named or entry.finding.target in [spec.name for spec in named]:
            for version in entry.finding.fails_on + entry.finding.passes_on:
                wanted[entry.finding.target][version].append(entry)
    with tempfile.TemporaryDirectory() as scratch:
        for name, by_version in wanted.items():
            for spec in builds(name, set(by_version), named, arguments.install):
                try:
                    target = Target(spec).start()
                except PadfuzzError as error:
                    print(error, file=sys.stderr)
                    continue
                for entry in by_version.pop(target.version, []):
                    outcome, detail = check(entry, target, Path(scratch))
                    totals[outcome] += 1
                    detail = " ".join(detail.split())[: 600 if outcome == "WRONG" else 70]
                    print(f"{outcome:<12}{entry.folder.name} on {target.version}  {detail}", flush=True)
                target.close()
            for version, entries in by_version.items():
                totals["not run"] += len(entries)
                print(f"{'not run':<12}{len(entries)} of {name} {version}, which is not installed")
    print(", ".join(f"{outcome}: {count}" for outcome, count in totals.items()))
    return int(bool(totals["WRONG"]) or not totals["fails"] + totals["passes"])


if __name__ == "__main__":
    sys.exit(main())
