"""Three rewrites as a maintainer might write them, each with one mistake, and an example that passes.

`python -m own_rewrites` tests them through the command line. Each module has `optimize(model, corrected)`.
"""

from __future__ import annotations

from pathlib import Path

FOLDER = Path(__file__).parent
REWRITES = ("pool_merge", "conv_merge", "mean_to_pool")


def example_of(name: str) -> Path:
    """The model that a rewrite handles rightly, with its mistake or without."""
    return FOLDER / f"{name}.onnxtxt"


def write_target(folder: Path, name: str, *, corrected: bool) -> Path:
    """Writes a rewrite as a user's target file, and returns its path."""
    path = folder / f"{name}{'_corrected' if corrected else ''}.py"
    path.write_text(
        f"import sys\nsys.path.insert(0, {str(FOLDER.parent)!r})\nfrom own_rewrites import {name}\n\n\n"
        f"def optimize(model):\n    return {name}.optimize(model, corrected={corrected})\n"
    )
    return path
