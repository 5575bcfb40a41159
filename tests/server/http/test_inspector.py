"""MCP's official inspector, whose strict check finds schemas that some clients cannot take."""

import json
import subprocess

from tests.support.assistant import DBLOUPE
from tests.support.node import installed, node
from tests.support.programs import PATIENCE_SECONDS
from tests.support.settings import config


def test_the_strict_check_finds_nothing_in_the_tools_that_read_or_write(tmp_path, monkeypatch):
    # Or it would open the contributor's own keychain.
    monkeypatch.setenv("MCP_INSPECTOR_SECRET_STORE", "memory")
    queries = {"named": {"sql": "SELECT 1 WHERE 1 IN (:ids)", "params": {"ids": "array"}}}
    # Listing tools opens no database.
    shop = {"url": "postgresql://127.0.0.1/shop", "write": True, "create": True, "queries": queries}
    settings = config(tmp_path, {"export_dir": "exports", "save_connections": True}, shop=shop)
    command, *arguments = *DBLOUPE, "serve", "--demo", settings
    servers = tmp_path / "servers.json"
    servers.write_text(json.dumps({"mcpServers": {"dbloupe": {"command": command, "args": arguments}}}))
    inspector = [node(), installed("@modelcontextprotocol/inspector/clients/launcher/build/index.js"), "--cli"]
    inspector += [f"--config={servers}", "--server=dbloupe", f"--connect-timeout={PATIENCE_SECONDS * 1000}"]
    run = subprocess.run([*inspector, "--method=tools/list", "--strict"], capture_output=True, encoding="utf-8")
    # Only errors change the exit status. Warnings go to stderr, among the inspector's notes on itself.
    findings = [line for line in run.stderr.splitlines() if not line.startswith("[mcp-inspector]")]
    assert (run.returncode, findings) == (0, [])
    listed = {tool["name"] for tool in json.loads(run.stdout)["tools"]}
    assert listed >= {"query", "diagnose", "insert_rows", "create_table", "export_query", "save_connection", "named"}
