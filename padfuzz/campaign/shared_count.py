"""A count that a task raises in its job, and that the main process reads while the task still runs."""

from __future__ import annotations

from pathlib import Path


class SharedCount:
    """A count that is kept as the size of a file, so it needs no lock and can be pickled with a task.

    Without a file it counts nothing.
    """

    def __init__(self, file: Path | None = None) -> None:
        self._file = file
        self.reset()

    def reset(self) -> None:
        """Sets the count to zero."""
        if self._file:
            self._file.write_bytes(b"")

    def increment(self, amount: int = 1) -> None:
        """Adds to the count."""
        if self._file:
            with self._file.open("ab", buffering=0) as stream:
                stream.write(b"." * amount)

    @property
    def value(self) -> int:
        """The count at this moment."""
        return self._file.stat().st_size if self._file else 0


UNCOUNTED = SharedCount()
"""For a task whose progress is not shown."""
