"""The `targets` command: what is installed, and installing more."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from padfuzz.cli import options
from padfuzz.errors import InputError, PadfuzzError

if TYPE_CHECKING:
    from padfuzz.environments.spec import Spec


_STARTED_AT_ONCE = 4
"""Each target starts in a process of its own, and some take much memory."""
_PASS_LISTS = {"passes": "passes", "optional_passes": "off by default"}
"""By the JSON key of a list of passes, its label in the text."""


def _describe(spec: Spec) -> dict[str, Any]:
    """A target's record in the JSON. It starts the target, so that a broken install shows as one."""
    from padfuzz.isolation.worker import TargetMissing
    from padfuzz.judge.target import Target
    from padfuzz.targets.registry import DEFAULT

    row = {"name": spec.name, "role": spec.info.role, "default": spec.name in DEFAULT, "version": None}
    target = Target(spec)
    try:
        target.start()
    except TargetMissing:
        return row | {"status": "missing", "install": spec.how_to_get()}
    except PadfuzzError as error:
        return row | {"status": "broken", "problem": str(error)}
    finally:
        target.close()
    passes = {key: list(target.worker.facts[key]) for key in _PASS_LISTS}
    return row | {"status": "installed", "version": target.version, "device": target.device, **passes}


def _state(row: dict[str, Any]) -> str:
    """A target's version and device, or what to do about its having none."""
    if row["status"] == "missing":
        return f"missing: {row['install']}"
    if row["status"] == "broken":
        return f"broken: {row['problem']}"
    if row["device"]:
        return f"{row['version']} on {row['device']}"
    return row["version"]


def _print(rows: list[dict[str, Any]], as_json: bool, passes: bool = False) -> None:
    if as_json:
        click.echo(json.dumps({"format": options.JSON_FORMAT, "targets": rows}))
        return
    for row in rows:
        default = "default" if row["default"] else ""
        click.echo(f"{row['name']:<24}{row['role']:<11}{default:<9}{_state(row)}")
        for key, label in _PASS_LISTS.items():
            if passes and row.get(key):
                listed = f"{label}: {' '.join(row[key])}"
                click.echo(
                    click.wrap_text(listed, width=100, initial_indent="    ", subsequent_indent="      ")
                )


@click.group(invoke_without_command=True)
@click.option("--passes", is_flag=True, help="Also list the passes that NAME:PASS can choose.")
@options.as_json
@click.pass_context
def targets(ctx: click.Context, passes: bool, as_json: bool) -> None:
    """List each target with its version, or the command that installs it."""
    if ctx.invoked_subcommand is None:
        from concurrent.futures import ThreadPoolExecutor

        from padfuzz.targets.registry import NAMES

        with ThreadPoolExecutor(_STARTED_AT_ONCE) as pool:
            rows = list(pool.map(_describe, options.specs_of(NAMES)))
        _print(rows, as_json, passes)


@targets.command()
@click.argument("name", metavar="NAME[==VERSION]")
@options.as_json
@click.pass_context
def install(ctx: click.Context, name: str, as_json: bool) -> None:
    """Install a target into an environment of its own, in padfuzz's cache."""
    from padfuzz import environments

    (spec,) = options.specs_of([name])
    if not spec.info.package or spec.python or spec.arguments:
        raise InputError(f"{name} has no published release to install. Name your own build with NAME@PYTHON.")
    click.echo(f"Installing {name}", err=True)
    python = environments.install(spec.name, spec.release)
    row = _describe(spec._replace(python=str(python)))
    if ctx.parent and ctx.parent.params["as_json"]:  # As in `padfuzz targets --json install NAME`.
        as_json = True
    _print([row], as_json)
    if row["status"] != "installed":
        ctx.exit(PadfuzzError.exit_status)


COMMANDS = (targets,)
