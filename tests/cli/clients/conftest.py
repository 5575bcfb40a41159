from dataclasses import dataclass

import pytest

from dbloupe.cli.main import main

_MOVES_A_FILE = "XDG_CONFIG_HOME APPDATA LOCALAPPDATA CLAUDE_CONFIG_DIR CODEX_HOME GEMINI_CLI_HOME"
_MOVES_A_FILE += " VSCODE_PORTABLE VSCODE_APPDATA"


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test may find a real client's file."""
    folder = tmp_path / "home"
    folder.mkdir()
    for name in [*_MOVES_A_FILE.split(), "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    monkeypatch.setenv("DBLOUPE_CONFIG_DIR", str(tmp_path / "saved"))
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def setup(capsys, monkeypatch):
    monkeypatch.setattr("dbloupe.cli.main.log_to_stderr", lambda: None)
    return lambda *arguments: Outcome(main(["setup", *map(str, arguments)]), *capsys.readouterr())
