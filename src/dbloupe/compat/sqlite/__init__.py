"""In place of sqlite-mcp-server."""
