"""The end of `--help` for the commands that draw cases: what each group and each pattern draws."""

from __future__ import annotations

from collections.abc import Sequence

import click

_MOST_OPS_NAMED = 3
"""Of a step that may have more ops, the rest are left out, so that most patterns fit on a line."""


def _step_in_words(ops: Sequence[str]) -> str:
    shown = "/".join(ops[:_MOST_OPS_NAMED])
    return f"{shown}/..." if len(ops) > _MOST_OPS_NAMED else shown


class DrawingCommand(click.Command):
    """A command that takes `--pattern`. Patterns are listed only for `--help`, since that imports onnx."""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Writes the groups, and the ops of each pattern's steps."""
        from padfuzz.strategies._patterns import GROUP_SUMMARIES, PATTERNS

        with formatter.section("Groups of patterns"):
            formatter.write_dl(GROUP_SUMMARIES.items())
        with formatter.section("Patterns, with the ops that each step may have"):
            formatter.write_dl(
                (name, ", ".join(_step_in_words(use.names) for use in PATTERNS[name][0].steps))
                for name in PATTERNS
                if name not in GROUP_SUMMARIES
            )
