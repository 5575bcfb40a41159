"""In place of `dbterm mcp serve`."""
