"""In place of CamusDB's own MCP server."""
