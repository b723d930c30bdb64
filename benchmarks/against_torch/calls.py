"""What the modules that translate ops into PyTorch share."""

from __future__ import annotations

from typing import Any

from torch.nn import functional


class Inexpressible(Exception):
    """PyTorch has no way to say this."""


def call(name: str, *args: Any, **kwargs: Any) -> Any:
    """Calls a function of torch.nn.functional. If it refuses its arguments, the case is left out."""
    try:
        return getattr(functional, name)(*args, **kwargs)
    except (RuntimeError, NotImplementedError, ValueError) as error:
        raise Inexpressible(f"{name} refuses it") from error


def last_axis_first(begins: Any, ends: Any) -> list[int]:
    """Pads in PyTorch's order: (begin, end) pairs from the last axis back."""
    return [amount for pair in zip(begins[::-1], ends[::-1], strict=True) for amount in pair]
