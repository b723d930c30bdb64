"""The command line: the `padfuzz` group of commands, and how it reports errors.

The commands are in `campaigns`, `models`, `entries` and `targets`. They parse options and print; the work is
done in `padfuzz.commands`. Each imports what it needs only when it runs, so that `--help` is instant.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any

import click

from padfuzz import config
from padfuzz.cli import campaigns, entries, models, options, targets
from padfuzz.errors import InputError, PadfuzzError


def _end_output(wants_json: bool, message: str, status: int) -> None:
    """Prints the JSON document for an error if one is wanted, and flushes standard output."""
    try:
        if wants_json:
            print(json.dumps({"format": options.JSON_FORMAT, "error": message, "exit_status": status}))
        print(end="", flush=True)  # Unlike sys.stdout.flush(), this accepts a closed standard output.
    except OSError:
        # Standard output may be what failed. If Python tried it again at exit, the status would change.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _CommandGroup(click.Group):
    """Turns whatever a command raises into a message and the documented exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        """Runs the command that was named."""
        wants_json = "--json" in ctx.args  # The error may be that the options cannot be parsed.
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            _end_output(wants_json, error.format_message(), InputError.exit_status)
            raise  # click prints it, with the usage.
        except (PadfuzzError, OSError) as error:
            status = error.exit_status if isinstance(error, PadfuzzError) else PadfuzzError.exit_status
            _end_output(wants_json, str(error), status)
            click.echo(f"Error: {error}", err=True)
            ctx.exit(status)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(PadfuzzError.exit_status)
        except (click.exceptions.Exit, click.Abort):
            raise
        except Exception:
            # Python's own status for this would be 1, which here means a new finding.
            sys.excepthook(*sys.exc_info())
            click.echo("Error: this is a bug in padfuzz itself. Findings so far are in the corpus.", err=True)
            ctx.exit(PadfuzzError.exit_status)


@click.group(
    cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="padfuzz")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Find, minimize and explain bugs in ONNX padding, pooling and convolution.

    A target is a runtime, an optimizer or a converter under test. A case is a small model with its
    inputs. A finding is one distinct bug, and the corpus is the folder in which findings are kept.

    Exit status: 0 nothing new, 1 a new finding or a regression, 2 bad usage or input, 3 padfuzz or a
    target could not do its job.
    """
    if any(command.name == ctx.invoked_subcommand for command in campaigns.COMMANDS):
        # Their arrays are tiny, so NumPy's threads would only spin on the cores that the jobs need.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The settings file gives the defaults of every command's options.
    ctx.default_map = dict.fromkeys(main.commands, config.load(Path()))


for _module in (campaigns, models, entries, targets):
    for _command in _module.COMMANDS:
        main.add_command(_command)
