"""Serving many callers over streamable HTTP."""
