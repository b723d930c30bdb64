"""What native code prints, for targets that report a failure only there."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def native_log() -> Iterator[Callable[[], str]]:
    """Diverts descriptor 2, and gives a function that returns what it has received so far."""
    with tempfile.TemporaryFile() as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield lambda: os.pread(log.fileno(), 1 << 16, 0).decode(errors="replace")
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
