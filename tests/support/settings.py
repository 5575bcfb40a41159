"""Writing settings files, and running the commands that read them."""

import json
import os
import subprocess

import pytest

from dbloupe.cli.main import parse_command_line
from dbloupe.model.errors import SettingsError
from tests.support.assistant import DBLOUPE, in_process

# Every character that has a meaning in a URL.
AWKWARD_PASSWORD = "p@s#/%?:x"


def config(folder, top=None, **connections):
    """The flag for a new settings file. Each keyword is a connection's table, and `top` what stands above them."""
    lines = _assignments(top or {})
    for name, table in connections.items():
        lines += [f"[connections.{name}]", *_assignments(table)]
    file = folder / "dbloupe.toml"
    file.write_text("\n".join(lines))
    return f"--config={file}"


def _assignments(table):
    return [f"{json.dumps(key)} = {_toml(value)}" for key, value in table.items()]


def _toml(value):
    return f"{{{', '.join(_assignments(value))}}}" if isinstance(value, dict) else json.dumps(value, default=str)


def refusal(*arguments):
    """Why `dbloupe serve` does not start."""
    with pytest.raises(SettingsError) as refused, in_process(*arguments):
        pass
    return str(refused.value)


def names(assistant):
    return [connection["name"] for connection in assistant.records("list_connections")]


def connections(*arguments):
    """Runs `dbloupe connections` in this process. A complaint is raised."""
    _, options = parse_command_line(["connections", *map(str, arguments)])
    return options.action(options)


def shell(*arguments, stdin="", **variables):
    """Runs dbloupe as a process of its own."""
    command = [*DBLOUPE, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", env=os.environ | variables)
