"""Handing trials to a target, and deciding whether it got them right.

Start at `target.py`. It runs a trial through `process.py`, and `replies.py` turns the reply into a `Verdict`.
"""
