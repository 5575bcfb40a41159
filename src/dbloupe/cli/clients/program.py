"""The command that starts this dbloupe from a client, which has neither the user's PATH nor their working folder."""

import json
import os
import re
import shutil
import sys
import sysconfig
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from dbloupe.model.errors import SettingsError

_NAME = "dbloupe"
_PART_OF_EXTRA = re.compile(r"(?P<package>[\w.-]+).*\bextra == ['\"](?P<extra>[\w.-]+)['\"]")
_INSTALL_IT = "Install it for good with `uv tool install` or `pipx install`, and run setup from there"


def program() -> list[str]:
    # uvx and `pipx run` keep their environments in a folder that is marked as a cache, and may be emptied any day.
    if any((folder / "CACHEDIR.TAG").exists() for folder in Path(sys.prefix).resolve().parents):
        return _through_a_runner()
    # Joined first, since on Windows a search for a bare name starts in the working folder.
    script = Path(sysconfig.get_path("scripts"), f"{_NAME}.exe" if sys.platform == "win32" else _NAME)
    # Without -P, a file in the folder that the client has open could stand in for a module.
    return [str(script)] if script.is_file() else [sys.executable, "-P", "-m", _NAME]


def _through_a_runner() -> list[str]:
    installed = metadata.distribution(_NAME)
    extras = ",".join(_installed_extras(installed))
    requirement = f"{_NAME}{f'[{extras}]' if extras else ''} @ {_source(installed)}"
    # The name on the PATH outlasts an upgrade, which the file that uv reports as its own may not.
    if uv := shutil.which("uv") or os.environ.get("UV"):
        python = sysconfig.get_python_version()
        return [str(Path(uv).absolute()), "tool", "run", "--python", python, "--from", requirement, _NAME]
    if pipx := shutil.which("pipx"):
        return [str(Path(pipx).absolute()), "run", "--spec", requirement, _NAME]
    raise SettingsError(f"this dbloupe runs from a cache, and neither uv nor pipx is on the PATH. {_INSTALL_IT}")


def _source(installed: metadata.Distribution) -> str:
    """As the installer recorded it (PEP 610). A bare name would fetch whatever an index holds under that name."""
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    source: str = origin.get("url", "")
    url = urlsplit(source)
    if not source or url.password or url.query or (url.username and url.scheme != "ssh"):
        raise SettingsError(
            f"this dbloupe runs from a cache, and its source is unknown or needs a login. {_INSTALL_IT}"
        )
    if checkout := origin.get("vcs_info"):
        # The very commit, so that a start waits for no fetch and runs no code that the user has not chosen.
        source = f"{checkout['vcs']}+{source}@{checkout['commit_id']}"
    return source + (f"#subdirectory={origin['subdirectory']}" if origin.get("subdirectory") else "")


def _installed_extras(installed: metadata.Distribution) -> list[str]:
    parts = [found for requirement in installed.requires or () if (found := _PART_OF_EXTRA.match(requirement))]
    lacking = {part["extra"] for part in parts if not any(metadata.distributions(name=part["package"]))}
    return sorted({part["extra"] for part in parts} - lacking)
