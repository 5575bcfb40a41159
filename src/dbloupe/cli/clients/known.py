"""The clients: where each keeps its servers for all of a user's projects, and how it spells one."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from dbloupe.cli.clients.json_syntax import Json
from dbloupe.cli.clients.launch import Launch
from dbloupe.cli.clients.toml_syntax import Toml


class Syntax(Protocol):
    def read(self, text: str) -> dict[str, Any]:
        """Raises `ValueError`, in words that repeat no value of the text."""

    def merged(self, text: str, wanted: dict[str, Any]) -> str:
        """With `wanted` laid over it, table by table, and all else as it was typed."""


@dataclass(frozen=True, slots=True)
class Client:
    title: str
    file: Callable[[], Path]
    syntax: Syntax
    servers_key: str = "mcpServers"
    names_transport: bool = False
    # A client hands on one of its own variables either by a reference in `env`, or by a list of names, or not at all.
    reference: str = ""
    variables_key: str = ""

    @property
    def passes_variables(self) -> bool:
        return bool(self.reference or self.variables_key)

    def entry(self, launch: Launch) -> dict[str, Any]:
        entry: dict[str, Any] = {"type": "stdio"} if self.names_transport else {}
        entry |= {"command": launch.command[0], "args": launch.command[1:]}
        references = {name: self.reference % name for name in launch.needed_variables if self.reference}
        if self.variables_key and launch.needed_variables:
            entry[self.variables_key] = launch.needed_variables
        if variables := launch.variables | references:
            entry["env"] = variables
        return entry


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).absolute()


def _application_data() -> Path:
    """Where Electron puts an application's folder."""
    if sys.platform == "win32":
        return _folder("APPDATA", Path.home() / "AppData" / "Roaming")
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    return _folder("XDG_CONFIG_HOME", Path.home() / ".config")


def _claude_desktop() -> Path:
    name = "claude_desktop_config.json"
    usual = _application_data() / "Claude" / name
    if sys.platform != "win32":
        return usual
    # Windows gives a packaged application a private folder, and shows it the usual file only while that has none.
    packages = _folder("LOCALAPPDATA", Path.home() / "AppData" / "Local") / "Packages"
    private = [folder / name for folder in sorted(packages.glob("Claude_*/LocalCache/Roaming/Claude"))]
    files = [*private, usual]
    return next(filter(Path.exists, files), files[0])


def _vscode() -> Path:
    installed = _folder("VSCODE_APPDATA", _application_data()) / "Code"
    portable = os.environ.get("VSCODE_PORTABLE")
    return (Path(portable, "user-data").absolute() if portable else installed) / "User" / "mcp.json"


CLIENTS = {
    "claude-desktop": Client("Claude Desktop", _claude_desktop, Json()),
    "claude-code": Client(
        "Claude Code",
        lambda: _folder("CLAUDE_CONFIG_DIR", Path.home()) / ".claude.json",
        Json(),
        names_transport=True,
        reference="${%s}",
    ),
    "cursor": Client(
        "Cursor",
        lambda: Path.home() / ".cursor" / "mcp.json",
        Json(with_comments=True),
        names_transport=True,
        reference="${env:%s}",
    ),
    "vscode": Client(
        "VS Code", _vscode, Json(with_comments=True), "servers", names_transport=True, reference="${env:%s}"
    ),
    "codex": Client(
        "Codex",
        lambda: _folder("CODEX_HOME", Path.home() / ".codex") / "config.toml",
        Toml(),
        "mcp_servers",
        variables_key="env_vars",
    ),
    "gemini": Client(
        "Gemini CLI",
        lambda: _folder("GEMINI_CLI_HOME", Path.home()) / ".gemini" / "settings.json",
        Json(with_comments=True),
        reference="${%s}",
    ),
}
