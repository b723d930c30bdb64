"""The names of `experience.py` that concern refusals."""

from padfuzz.judge.experience import RefusalStats, Traits, traits

__all__ = ["RefusalStats", "Traits", "traits"]
