"""Reading what bug reporters send: models, inputs, folders, archives and scripts.

`sources.load` reads the files. `submission.complete` then checks the model, makes up the inputs that are
missing, and repairs stale declarations. Bad input raises InputError.
"""

from padfuzz.intake.sources import from_memory, load
from padfuzz.intake.submission import Submission

__all__ = ["Submission", "from_memory", "load"]
