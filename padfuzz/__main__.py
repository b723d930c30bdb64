"""Runs the command line for `python -m padfuzz`."""

from padfuzz.startup import main

main()
