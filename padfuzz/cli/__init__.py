"""The command line. Commands import what they need when they run, so that `--help` is instant."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any

import click

from padfuzz import config
from padfuzz.cli import campaigns, entries, models, targets
from padfuzz.errors import PadfuzzError


def _print_if_possible(text: str, end: str = "\n") -> None:
    """Standard output may be what failed. If Python tried it again at exit, the status would change."""
    try:
        print(text, end=end, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        wants_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except (PadfuzzError, OSError, click.UsageError) as error:
            usage = isinstance(error, click.UsageError)
            message = error.format_message() if isinstance(error, click.UsageError) else str(error)
            status = 2 if usage else getattr(error, "exit_status", 3)
            if wants_json:
                _print_if_possible(json.dumps({"format": 1, "error": message, "exit_status": status}))
            else:
                _print_if_possible("", end="")
            if usage:
                raise
            click.echo(f"Error: {message}", err=True)
            ctx.exit(status)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(3)
        except (click.exceptions.Exit, click.Abort):
            raise
        except Exception:
            # Python's own status for this would be 1, which here means a new finding.
            sys.excepthook(*sys.exc_info())
            click.echo(
                "Error: this is a fault in padfuzz itself. Findings so far are in the corpus.", err=True
            )
            ctx.exit(3)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="padfuzz")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Find, minimize and explain bugs in ONNX padding, pooling and convolution.

    Exit status: 0 nothing new, 1 a new finding or a regression, 2 bad usage or input, 3 padfuzz or a
    target could not do its job.
    """
    if ctx.invoked_subcommand in [command.name for command in campaigns.COMMANDS]:
        # Their arrays are tiny, so NumPy's threads would only spin on the cores that the jobs need.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    ctx.default_map = dict.fromkeys(main.commands, config.load(Path()))


for _module in (campaigns, models, entries, targets):
    for _command in _module.COMMANDS:
        main.add_command(_command)
