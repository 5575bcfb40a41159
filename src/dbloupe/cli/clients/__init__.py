"""What `dbloupe setup` knows of MCP clients, and how it changes their files."""
