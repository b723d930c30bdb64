"""From a mismatch to its cause, in a line of stages: see `pipeline.py` and docs/findings.md."""
