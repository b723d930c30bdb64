"""Settings, from `padfuzz.toml` or the `[tool.padfuzz]` table of `pyproject.toml`. Options override them."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Any

from padfuzz.errors import InputError, unknown

_TEXT, _NUMBER, _SWITCH = (str,), (int,), (bool,)
_TYPES: dict[str, tuple[type, ...]] = {
    "targets": (list, str),
    "time": (str, int, float),
    "cases": _NUMBER,
    "seed": _NUMBER,
    "jobs": _NUMBER,
    "corpus": _TEXT,
    "reports": _TEXT,
    "strict": _SWITCH,
    "ops": (list, str),
    "opsets": (list, str, int),
    "patterns": (list, str),
    "scope": _TEXT,
    "timeout": (str, int, float),
    "scheduler": _TEXT,
    "fail_on": _TEXT,
}
_WORDS = {
    list: "a list",
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
}


def _table(path: Path) -> Any:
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


def load(folder: Path) -> dict[str, Any]:
    tables = {path: _table(path) for path in (folder / "padfuzz.toml", folder / "pyproject.toml")}
    found = [(path, table) for path, table in tables.items() if table is not None]
    if not found:
        return {}
    if len(found) > 1:
        raise InputError("Both padfuzz.toml and pyproject.toml have settings for padfuzz. Keep them in one.")
    ((path, table),) = found
    if not isinstance(table, dict):
        raise InputError(f"In {path}, tool.padfuzz must be a table.")
    table = {key.replace("-", "_"): value for key, value in table.items()}
    for key, value in table.items():
        if key not in _TYPES:
            raise unknown(f"setting in {path}:", key, _TYPES)
        if type(value) not in _TYPES[key]:
            raise InputError(
                f"In {path}, {key} is {value!r}, but must be {' or '.join(_WORDS[t] for t in _TYPES[key])}."
            )
    if "time" in table and "cases" in table:
        raise InputError(f"In {path}, set time or cases, not both.")
    listed = {key for key, types in _TYPES.items() if list in types}
    return {
        k: [str(x) for x in (v if isinstance(v, list) else [v])] if k in listed else v
        for k, v in table.items()
    }
