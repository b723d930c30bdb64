"""padfuzz's end of the file in which a worker records the lines that it runs: see `targets/journal.py`."""

from __future__ import annotations

import fcntl
import os
import tempfile
from typing import IO


class JournalFile:
    """The records of one worker, over all the processes that it has had."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._offset = 0
        self._unread: dict[bytes, None] = {}
        """The records in order. Each is kept once, since every new process repeats them."""

    def open(self) -> int:
        """Makes a file for a new process to append to, and returns its descriptor."""
        self.close()
        self._file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._offset = 0
        # `tempfile` opens the file itself, so the mode alone does not make writes append.
        fcntl.fcntl(self._file, fcntl.F_SETFL, os.O_APPEND)
        return self._file.fileno()

    def close(self) -> None:
        """Closes the file. What it held can still be read."""
        if self._file is not None:
            self._collect()
            self._file.close()
            self._file = None

    def read(self) -> list[bytes]:
        """Returns the records that were written since this was last called."""
        self._collect()
        records = list(self._unread)
        self._unread.clear()
        return records

    def _collect(self) -> None:
        if self._file is None:
            return
        descriptor = self._file.fileno()
        data = os.pread(descriptor, os.fstat(descriptor).st_size - self._offset, self._offset)
        *records, unfinished = data.split(b"\n")
        self._offset += len(data) - len(unfinished)
        self._unread.update(dict.fromkeys(records))
