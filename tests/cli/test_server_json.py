"""The entry for the MCP registry."""

import json
import re
from pathlib import Path

from dbloupe import __version__

ENTRY = json.loads((Path(__file__).parents[2] / "server.json").read_bytes())


def test_it_has_the_packages_version():
    assert ENTRY["version"] == __version__


def test_its_name_and_texts_are_within_the_registrys_bounds():
    assert re.fullmatch(r"[a-zA-Z0-9.-]+/dbloupe", ENTRY["name"])
    assert all(0 < len(ENTRY[key]) <= 100 for key in ("title", "description"))
