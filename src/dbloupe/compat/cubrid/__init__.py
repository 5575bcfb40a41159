"""In place of cubrid-mcp-server."""
