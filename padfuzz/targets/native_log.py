"""Capturing what native code prints, for targets that report a failure only there."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def native_log(descriptor: int = 2) -> Iterator[Callable[[], str]]:
    """Diverts a file descriptor, and yields a function that returns what was written to it, up to 64 KiB."""
    with tempfile.TemporaryFile() as log:
        original = os.dup(descriptor)
        os.dup2(log.fileno(), descriptor)
        try:
            yield lambda: os.pread(log.fileno(), 1 << 16, 0).decode(errors="replace")
        finally:
            os.dup2(original, descriptor)
            os.close(original)
