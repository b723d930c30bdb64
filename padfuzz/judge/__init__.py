"""Handing trials to a target, and deciding whether it got them right."""
