"""MCP wiring. The only importer of the SDK."""
