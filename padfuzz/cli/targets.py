"""The `targets` command: what is installed, and installing more."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from padfuzz.cli import options
from padfuzz.errors import InputError, PadfuzzError

if TYPE_CHECKING:
    from padfuzz.environments.spec import Spec


def _row(spec: Spec) -> dict[str, Any]:
    """Starts the target, so that a broken install shows as one."""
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
    passes = {key: list(target.worker.facts[key]) for key in ("passes", "optional_passes")}
    return row | {"status": "installed", "version": target.version, "device": target.device, **passes}


def _print(rows: list[dict[str, Any]], as_json: bool, passes: bool = False) -> None:
    if as_json:
        click.echo(json.dumps({"format": 1, "targets": rows}))
        return
    for row in rows:
        state = row["version"] or f"{row['status']}: {row.get('install') or row['problem']}"
        state += f" on {row['device']}" if row.get("device") else ""
        click.echo(f"{row['name']:<24}{row['role']:<11}{'default' * row['default']:<9}{state}")
        for key, label in (("passes", "passes"), ("optional_passes", "off by default")):
            if passes and row.get(key):
                click.echo(click.wrap_text(f"{label}: {' '.join(row[key])}", 100, "    ", "      "))


@click.group(invoke_without_command=True)
@click.option("--passes", is_flag=True, help="Also list the passes that NAME:PASS can choose.")
@options.as_json
@click.pass_context
def targets(ctx: click.Context, passes: bool, as_json: bool) -> None:
    """List each target with its version, or the command that installs it."""
    if ctx.invoked_subcommand is None:
        from concurrent.futures import ThreadPoolExecutor

        from padfuzz.targets.registry import NAMES

        with ThreadPoolExecutor(4) as pool:
            _print(list(pool.map(_row, options.specs_of(NAMES))), as_json, passes)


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
    row = _row(spec._replace(python=str(environments.install(spec.name, spec.release))))
    _print([row], as_json or bool(ctx.parent and ctx.parent.params["as_json"]))
    ctx.exit(0 if row["version"] else 3)


COMMANDS = (targets,)
