"""Reading the settings in `padfuzz.toml`, or in the `[tool.padfuzz]` table of `pyproject.toml`.

They are the defaults of the command line's options, which also check their values.
"""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Any

from padfuzz.errors import InputError, unknown

# Each setting, and the TOML types that it may have. Where a list is allowed, one value stands for a list.
_TYPES: dict[str, tuple[type, ...]] = {
    "targets": (list, str),
    "time": (str, int, float),
    "cases": (int,),
    "seed": (int,),
    "jobs": (int,),
    "corpus": (str,),
    "reports": (str,),
    "strict": (bool,),
    "ops": (list, str),
    "opsets": (list, str, int),
    "patterns": (list, str),
    "like": (list, str),
    "scope": (str,),
    "timeout": (str, int, float),
    "scheduler": (str,),
    "fail_on": (str,),
}
_TYPE_NAMES = {
    list: "a list",
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
}


def _read_table(path: Path) -> Any:
    """Returns the settings in a file, unchecked, or None if it has none for padfuzz."""
    if not path.is_file():
        return None
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (see byte {error.start}). Save it as UTF-8.") from error
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}.") from error
    tools = document.get("tool")
    if isinstance(tools, dict) and "padfuzz" in tools:
        return tools["padfuzz"]
    return document if path.name == "padfuzz.toml" else None


def _checked(path: Path, table: Any) -> dict[str, Any]:
    """Checks the keys and types of a file's settings, and returns them in the form of options' values."""
    if not isinstance(table, dict):
        raise InputError(f"In {path}, tool.padfuzz must be a table.")
    settings = {}
    for spelling, value in table.items():
        key = spelling.replace("-", "_")
        if key not in _TYPES:
            raise unknown(f"setting in {path}:", key, _TYPES)
        types = _TYPES[key]
        if type(value) not in types:  # Not `isinstance`, for which `true` is a whole number.
            wanted = " or ".join(_TYPE_NAMES[allowed] for allowed in types)
            raise InputError(f"In {path}, {key} is {value!r}, but must be {wanted}.")
        if list in types:
            items = value if isinstance(value, list) else [value]
            value = [str(item) for item in items]
        settings[key] = value
    if "time" in settings and "cases" in settings:
        raise InputError(f"In {path}, set time or cases, not both.")
    return settings


def load(folder: Path) -> dict[str, Any]:
    """Returns the settings of the project in a folder, by option name. Raises InputError if they are bad."""
    found = []
    for path in (folder / "padfuzz.toml", folder / "pyproject.toml"):
        table = _read_table(path)
        if table is not None:
            found.append((path, table))
    if not found:
        return {}
    if len(found) > 1:
        raise InputError("Both padfuzz.toml and pyproject.toml have settings for padfuzz. Keep them in one.")
    path, table = found[0]
    return _checked(path, table)
