"""The command that makes a release or a model which `compare` tried."""

import shlex
from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any

from veilfit.errors import flag


def shell_command(table: Any, label: str, method: str | None, options: Mapping[str, Any]) -> str:
    """Spell the command. `options` are the method's and the reading options; in-memory input gets a stand-in name.

    With no `method`, it trains a model.

    >>> shell_command("my data.csv", "$y", "groups", {"group_size": 32, "drop": ["id"], "sheet": None})
    "veilfit protect 'my data.csv' --label '$y' --method groups --group-size 32 --drop id -o release"
    """
    path = fspath(table) if isinstance(table, str | PathLike) else "table.csv"
    words = ["veilfit", "protect" if method else "train", f"./{path}" if path.startswith("-") else path]
    words += ["--label", label]
    for name, value in _given({"method": method, **options}).items():
        if name == "columns" and not isinstance(value, str):
            value = ",".join(map(str, value))
        elif isinstance(value, Mapping):
            value = f"{name}.toml"
        for each in value if isinstance(value, list | tuple) else [value]:
            words += [flag(name), str(each)]
    return shlex.join([*words, "-o", "release" if method else "model.veilfit"])


def python_call(table: Any, label: Any, method: str | None, options: Mapping[str, Any]) -> str | None:
    """Spell the call, if some input is one that a command cannot name.

    >>> python_call({"a": [1]}, "y", "pca", {"threshold": 0.5})
    "veilfit.protect(table, label='y', method='pca', threshold=0.5)"
    """
    given, is_file = _given({"method": method, **options}), isinstance(table, str | PathLike)
    names = given.get("columns", "")
    commas = not isinstance(names, str) and any("," in str(name) for name in names)
    if is_file and not commas and not isinstance(given.get("schema"), Mapping):
        return None
    words = [repr(fspath(table)) if is_file else "table"]
    words += [f"label={label!r}" if isinstance(label, str | int) else "label=labels"]
    for name, value in given.items():
        plain = fspath(value) if isinstance(value, PathLike) else value
        words.append(f"{name}={name if isinstance(value, Mapping) else repr(plain)}")
    return f"veilfit.{'protect' if method else 'train'}({', '.join(words)})"


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value not in ((), [])}
