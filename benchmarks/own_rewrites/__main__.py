"""Whether `padfuzz run` catches the mistake in each of three rewrites, and accuses none that is corrected.

    PYTHONPATH=benchmarks python -m own_rewrites [--cases 2000] [--seed 1] [NAME...]
    PYTHONPATH=benchmarks python -m own_rewrites --blind [--seconds 600]

Each rewrite gets `--like` and one example that it handles rightly. With `--blind`, the two merges get no
example, and the run is stopped at its first finding. The exit status is 1 if anything is missed or accused.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from own_rewrites import REWRITES, example_of, write_target

_DRAWN_WITHOUT_LIKE = ("pool_merge", "conv_merge")
_POLL_SECONDS = 0.5


def _run(
    name: str, arguments: list[str], *, corrected: bool, until_a_finding: bool = False
) -> tuple[int, dict]:
    """Runs padfuzz on a rewrite in an empty folder, and returns its exit status and its report."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        target = write_target(folder, name, corrected=corrected)
        command = [sys.executable, "-m", "padfuzz", "run", "--target", target.name, *arguments]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) as process:
            while process.poll() is None:
                if until_a_finding and any(folder.glob("corpus/[!.]*/finding.json")):
                    process.send_signal(signal.SIGTERM)
                    process.wait()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
        report = folder / "reports" / "report.json"
        if not report.exists():
            sys.exit(f"padfuzz wrote no report, and exited with {process.returncode}: {' '.join(command)}")
        return process.returncode, json.loads(report.read_text())


def _print_row(label: str, status: int, report: dict, rewritten: str) -> None:
    """Prints one run: `rewritten` is the key of the count of graphs that the rewrite changed."""
    (target,) = report["targets"]
    first = min((line["first_case"] for line in report["findings"] if line["first_case"]), default=None)
    counts = f"{target['cases']:,} | {target[rewritten]:,} | {first or '-'} | {len(report['findings'])}"
    print(f"| {label} | {counts} | {report['seconds']:.0f} | {status} |", flush=True)
    for line in report["findings"]:
        print(f"  {line['id']} {line['title']}", file=sys.stderr)
    if target["problem"]:
        print(f"  {target['problem']}", file=sys.stderr)


def main() -> int:
    """Prints a table with a row for each run, and returns the exit status."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(REWRITES)}")
    parser.add_argument("--cases", default="2000")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--jobs", default="1")
    parser.add_argument("--blind", action="store_true", help="give no example")
    parser.add_argument("--seconds", default="600", help="the time limit of a blind run")
    options = parser.parse_args()
    if unknown := set(options.names) - set(REWRITES):
        parser.error(f"there is no rewrite {min(unknown)}")
    common = ["--seed", options.seed, "--jobs", options.jobs]
    print("| Rewrite | Cases | Rewritten | First failing case | Findings | Seconds | Exit status |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    as_expected = []
    for name in options.names or (_DRAWN_WITHOUT_LIKE if options.blind else REWRITES):
        if options.blind:
            status, report = _run(
                name, [*common, "--time", options.seconds], corrected=False, until_a_finding=True
            )
            _print_row(f"{name}, blind", status, report, "changed")
            as_expected.append(bool(report["findings"]))
            continue
        arguments = [*common, "--cases", options.cases, "--like", str(example_of(name))]
        for corrected, right_status in ((False, 1), (True, 0)):
            status, report = _run(name, arguments, corrected=corrected)
            _print_row(f"{name}, corrected" if corrected else name, status, report, "variants_rewritten")
            as_expected.append(status == right_status)
    return 0 if all(as_expected) else 1


if __name__ == "__main__":
    sys.exit(main())
