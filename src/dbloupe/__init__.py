"""An MCP server that lets an AI assistant look into SQL databases without being able to hurt them."""

__version__ = "0.1.0"
