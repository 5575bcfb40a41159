"""In place of hdbconnect-mcp."""
