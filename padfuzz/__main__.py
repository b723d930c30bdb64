"""Runs the command line for `python -m padfuzz`."""

from padfuzz.cli import main

main(prog_name="padfuzz")
