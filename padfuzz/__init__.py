"""A differential fuzzer for ONNX padding, pooling and convolution."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from padfuzz.errors import PadfuzzError

if TYPE_CHECKING:
    from padfuzz.checking import check

__all__ = ["PadfuzzError", "__version__", "check"]
__version__: str


def __getattr__(name: str) -> Any:
    """Loads `check` and `__version__` on first use.

    pytest imports this package at every start, for the plug-in, and must not have to load onnx and NumPy.
    """
    if name == "check":
        from padfuzz.checking import check

        return check
    if name == "__version__":
        import importlib.metadata

        return importlib.metadata.version("padfuzz")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
