"""MCP's official conformance suite. The scenarios left out ask for its own sample tools, prompts or resources."""

import json
import subprocess

import pytest

from tests.support.http_server import over_http
from tests.support.node import installed, node
from tests.support.programs import PATIENCE_SECONDS

ALWAYS = [
    "tools-list",
    "resources-list",
    "prompts-list",
    "completion-complete",
    "dns-rebinding-protection",
    "server-sse-multiple-streams",
]
SCENARIOS = {
    "2025-11-25": [*ALWAYS, "server-initialize", "ping"],
    "2026-07-28": [*ALWAYS, "server-stateless", "caching", "http-header-validation", "sep-2164-resource-not-found"],
}
NEED_A_SAMPLE_TOOL = {"sep-2575-server-rejects-undeclared-capability", "sep-2575-missing-capability-http-400"}


@pytest.mark.parametrize("version", SCENARIOS)
def test_every_scenario_that_applies_passes(version, tmp_path):
    suite = [node(), installed(f"conformance-{version[:4]}/dist/index.js"), "server", "--suite=all"]
    with over_http("--demo") as server:
        command = [*suite, f"--spec-version={version}", f"--url={server.url}", f"--output-dir={tmp_path}"]
        run = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=5 * PATIENCE_SECONDS)
    for scenario in SCENARIOS[version]:
        reports = tmp_path.glob(f"server-{scenario}-[0-9]*/checks.json")
        checks = [check for report in reports for check in json.loads(report.read_bytes())]
        assert checks, f"{scenario} did not run: {run.stderr}"
        assert [each for each in checks if each["status"] == "FAILURE" and each["id"] not in NEED_A_SAMPLE_TOOL] == []
