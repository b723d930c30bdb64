"""Reading the limits that a user gives to a strategy, such as `opsets=13` or `dtypes=[np.float32]`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from padfuzz.errors import InputError, unknown


def _whole_number(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise InputError(f"{name} takes whole numbers, not {value!r}.")
    return int(value)


def _op(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} takes the names of ops, not {value!r}.")
    return value


def _dtype(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    raise InputError(f"{name} takes NumPy's types or their names, such as 'float32', not {value!r}.")


_READERS: dict[str, Callable[[str, Any], Any]] = {
    "ops": _op,
    "opsets": _whole_number,
    "dtypes": _dtype,
    "ranks": _whole_number,
}
"""For each limit that is a list, what reads one of its values."""


def read_limits(given: Mapping[str, Any], accepted: Collection[str]) -> dict[str, Any]:
    """The limits as a `Scope` takes them. One value stands for a list of it, and None for no limit.

    Raises InputError for a limit that is not among those `accepted`, or a value of the wrong type.
    """
    limits: dict[str, Any] = {}
    for name, value in given.items():
        if name not in accepted:
            raise unknown("limit", name, sorted(accepted))
        if value is None:
            continue
        if name not in _READERS:
            limits[name] = _whole_number(name, value)
            continue
        if isinstance(value, np.ndarray):
            value = value.tolist()
        is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes)
        limits[name] = [_READERS[name](name, each) for each in (value if is_many else [value])]
    return limits
