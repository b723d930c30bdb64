"""Reading what bug reporters send: models, inputs, folders, archives and scripts."""

from padfuzz.intake.sources import from_memory, load
from padfuzz.intake.submission import Submission

__all__ = ["Submission", "from_memory", "load"]
